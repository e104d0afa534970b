"""What helm-controller does on an upgrade, a failure and a deletion, and when Helm's delete is refused."""

import pytest

from lab.scenarios.objects import exists, live, wait_until_gone
from tests.e2e.flux.contents import config, tenant, uid
from tests.e2e.flux.fluxes import FLUXES
from tests.support.referee import REFUSAL

# Helm is slow, and the same helm-controller runs beside both versions of kustomize-controller.
pytestmark = [
    pytest.mark.twin,
    pytest.mark.usefixtures("no_guard"),
    pytest.mark.parametrize("flux", [one for one in FLUXES if one.id != "stand-in-1.9"], indirect=True),
]


def records(lab, repo):
    return lab.api.list("Secret", repo.namespace, labels="owner=helm")


def statuses(lab, repo):
    return [record["metadata"]["labels"]["status"] for record in records(lab, repo)]


def test_an_upgrade_deletes_as_the_tenant_and_without_the_account_the_release_is_orphaned(lab, repo, referee):
    dropped, kept = referee.watched(config(repo, "dropped")), config(repo, "kept")
    for manifests in ([dropped, kept], [kept]):
        release = repo.helm_release("app", repo.chart("app", manifests), serviceAccountName="tenant")
        repo.commit({"root": [*tenant(repo), release]})

    assert repo.ready(release)["reason"] == "UpgradeSucceeded"
    history = [(one["chartVersion"], one["status"]) for one in repo.status(release)["history"]]
    assert history == [("1.0.1", "deployed"), ("1.0.0", "superseded")]
    [request] = referee.deletes(dropped)
    assert request["userInfo"]["username"] == f"system:serviceaccount:{repo.namespace}:tenant"
    assert live(lab, kept)["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"] == "app"
    for written in (live(lab, kept), *records(lab, repo)):
        assert {one["manager"] for one in written["metadata"]["managedFields"]} == {"helm-controller"}

    repo.commit({"root": [tenant(repo)[1], release]})
    repo.commit({"root": [tenant(repo)[1]]})

    assert (exists(lab, release), exists(lab, kept)) == (False, True)
    assert statuses(lab, repo) == ["superseded", "deployed"]


def test_a_refused_upgrade_stalls_and_a_refused_uninstall_is_retried(lab, repo, referee):
    dropped, kept = (referee.watched(config(repo, name)) for name in ("dropped", "kept"))
    referee.refuse(dropped)
    referee.refuse(kept)
    for manifests in ([dropped, kept], [kept]):
        release = repo.helm_release("app", repo.chart("app", manifests))
        repo.commit({"root": [release]})
    repo.reconcile(release)

    assert repo.not_ready() == {"HelmRelease/app": "UpgradeFailed"}
    assert REFUSAL in repo.ready(release)["message"]
    [request] = referee.deletes(dropped)
    assert request["userInfo"]["username"] == "system:serviceaccount:flux-system:helm-controller"
    assert request["options"]["propagationPolicy"] == "Background"

    repo.commit({"root": []})

    assert repo.not_ready() == {"HelmRelease/app": "UninstallFailed"}
    assert REFUSAL not in repo.ready(release)["message"]
    referee.allow(kept)
    wait_until_gone(lab, release)
    assert (exists(lab, kept), exists(lab, dropped), records(lab, repo)) == (False, True, [])


def test_a_refused_remediation_uninstall_is_not_repeated(lab, repo, referee):
    held, invalid = referee.watched(config(repo)), config(repo, "invalid", data={"not a key": ""})
    referee.refuse(held)
    release = repo.helm_release(
        "app", repo.chart("app", [held, invalid]), install={"remediation": {"retries": 3}}
    )

    repo.commit({"root": [release]})
    referee.allow(held)
    repo.reconcile(release)

    assert repo.not_ready() == {"HelmRelease/app": "StateError"}
    assert (statuses(lab, repo), len(referee.deletes(held))) == (["uninstalling"], 1)


def test_a_failed_upgrade_is_rolled_back_and_its_revert_is_ready(lab, repo):
    data, invalid = config(repo), config(repo, "invalid", data={"not a key": ""})
    good, remediate = repo.chart("app", [data]), {"remediation": {"remediateLastFailure": True}}
    repo.commit({"root": [repo.helm_release("app", good)]})
    original = uid(lab, data)

    repo.commit({"root": [repo.helm_release("app", repo.chart("app", [data, invalid]), upgrade=remediate)]})

    assert repo.not_ready() == {"HelmRelease/app": "RollbackSucceeded"}
    assert (statuses(lab, repo), uid(lab, data)) == (["superseded", "failed", "deployed"], original)

    repo.commit({"root": [repo.helm_release("app", good)]})

    assert (repo.not_ready(), statuses(lab, repo)) == ({}, ["superseded", "failed", "deployed"])
