"""A release changes its HelmRelease, its name or its form, and keeps its operator and its claim.

The HelmReleases have the default timeout of five minutes, so an uninstall that waits for a kept object fails
the test.
"""

import contextlib
import copy
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import verdicts
from lab.api import address
from lab.flux.objects import FINALIZER, HELM_CHART, HELM_RELEASE
from lab.scenarios.helm.chartparts import hook
from lab.scenarios.objects import annotate, exists, live, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, set_mode
from lab.scenarios.protection import CONFIRM, claim_manifest, is_intact, protect, wait_until_bound
from lab.standins.metadata import manifest
from lab.wait import wait_for
from tests.e2e.flux.commits import is_live, pending_event, repository, wait_until_ready
from tests.e2e.flux.contents import config, lingering, uid
from tests.e2e.flux.fluxes import FLUXES, if_real
from tests.support.cli import report

# The same helm-controller runs beside both versions of kustomize-controller.
pytestmark = pytest.mark.parametrize("flux", [one for one in FLUXES if one.id.endswith("1.9")], indirect=True)
OVER = ("superseded", "uninstalled")


def commit(lab, repo, *objects, namespaces=()):
    """Commit these, and wait until their HelmReleases are the only ones, and each has deployed."""
    repo.commit({"root": list(objects)}, wait=False)
    wanted = sorted(obj["metadata"]["name"] for obj in objects if obj["kind"] == "HelmRelease")

    def has_ended():
        homes = (repo.namespace, *namespaces)
        names = sorted(one["metadata"]["name"] for home in homes for one in lab.api.list(HELM_RELEASE, home))
        secrets = (one for home in homes for one in lab.api.list("Secret", home, labels="owner=helm"))
        statuses = [one["metadata"]["labels"]["status"] for one in secrets]
        return names == wanted and [one for one in statuses if one not in OVER] == ["deployed"] * len(wanted)

    wait_until_ready(repo)
    wait_for(has_ended, f"only the releases of {wanted}", timeout=60)
    wait_until_ready(repo)


def with_claim(lab, repo, *, protected):
    """Install a chart that has a claim. Returns the chart, the claim's manifest and the bound claim."""
    protect(lab, manifest("v1/Namespace", repo.namespace), "true" if protected else None)
    claim = claim_manifest(lab, "data", repo.namespace)
    chart = repo.chart("app", [claim, config(repo)])
    commit(lab, repo, repo.helm_release("app", chart))
    return chart, claim, wait_until_bound(lab, claim)


def nothing_is_postponed(lab, repo):
    def is_empty():
        status = report(lab, "status", "-n", repo.namespace)
        return not (status["deferred"] or status["pending"])

    wait_for(is_empty, "the postponed deletes to end")


@contextlib.contextmanager
def operator(lab, repo, deploy):
    """An operator with no mode, that serves an enforced tenant's Widget and has to go on doing so."""
    set_mode(lab, repo.namespace, None)
    with applied_operator(lab) as acme:
        parts = acme.controller(repo.namespace)
        commit(lab, repo, *deploy(parts))
        tenant = lab.namespace("tenant")
        widget = acme.finalized(tenant)
        set_mode(lab, tenant, "enforce")
        verdicts.wait_for_verdict(lab, parts[-1], "warn")
        yield parts
        assert is_live(lab, *parts)
        lab.api.delete(*address(widget))
        wait_until_gone(lab, widget)


def a_protected_claim_through_another_release_name_its_revert_and_another_chart(lab, repo):
    chart, claim, bound = with_claim(lab, repo, protected=True)
    fork = repo.chart("fork", [claim, config(repo)])
    for spec in ({"chart": chart, "releaseName": "other"}, {"chart": chart}, {"chart": fork}):
        commit(lab, repo, repo.helm_release("app", **spec))
        assert is_intact(lab, bound), spec
    nothing_is_postponed(lab, repo)


def a_claim_of_a_release_that_has_a_post_delete_hook_and_keeps_its_history(lab, repo):
    claim, farewell = claim_manifest(lab, "data", repo.namespace), config(repo, "farewell")
    chart, keeping = repo.chart("app", [claim, hook(farewell, "post-delete")]), {"keepHistory": True}
    commit(lab, repo, repo.helm_release("app", chart, uninstall=keeping))
    bound, renamed = wait_until_bound(lab, claim), repo.helm_release("app", chart, releaseName="other")

    commit(lab, repo, renamed | {"spec": renamed["spec"] | {"uninstall": keeping}})

    history = lab.api.list("Secret", repo.namespace, labels="name=app,status=uninstalled")
    assert (is_intact(lab, bound), exists(lab, farewell), len(history)) == (True, True, 1)
    wait_for(lambda: "disableWait" not in live(lab, renamed)["spec"]["uninstall"], "its spec to be put back")
    before = uid(lab, farewell)

    commit(lab, repo, repo.helm_release("last", chart))

    assert (is_intact(lab, bound), uid(lab, farewell) != before) == (True, True)


def a_revert_before_flux_has_repeated_an_uninstall_that_keeps_its_history(lab, repo):
    claim, slow = claim_manifest(lab, "data", repo.namespace), lingering(config(repo))
    app = repo.helm_release("app", repo.chart("app", [claim, slow]), uninstall={"keepHistory": True})
    commit(lab, repo, app)
    bound = wait_until_bound(lab, claim)
    repo.commit({"root": [app | {"spec": app["spec"] | {"releaseName": "other"}}]}, wait=False)
    wait_for(lambda: repo.ready(app)["reason"] == "UninstallFailed", "the uninstall to fail")
    repo.commit({"root": [app]}, wait=False)
    wait_for(lambda: repo.ready(app)["reason"] == "StateError", "Flux to give the uninstall up")

    lab.api.patch(*address(slow), {"metadata": {"finalizers": None}})

    commit(lab, repo, app)
    assert (is_intact(lab, bound), is_live(lab, slow)) == (True, True)


def a_claim_whose_helm_release_is_renamed_and_moved(lab, repo):
    chart, _, bound = with_claim(lab, repo, protected=False)
    home, other, settings = repo.namespace, lab.namespace("other"), uid(lab, config(repo))

    commit(lab, repo, repo.helm_release("renamed", chart, releaseName="app"))

    assert (is_intact(lab, bound), uid(lab, config(repo))) == (True, settings)
    assert [one["metadata"]["name"] for one in lab.api.list(HELM_CHART, home)] == [f"{home}-renamed"]
    for moved in (
        repo.helm_release("renamed", chart, other, releaseName="app", targetNamespace=home),
        repo.helm_release(
            "renamed", chart, other, releaseName="app", targetNamespace=home, storageNamespace=home
        ),
        repo.helm_release("last", chart),
    ):
        commit(lab, repo, moved, namespaces=[other])
        assert (is_intact(lab, bound), exists(lab, config(repo))) == (True, True), moved


def a_rename_that_is_reverted_before_the_old_helm_release_has_gone(lab, repo):
    chart, _, bound = with_claim(lab, repo, protected=False)
    old, new = lingering(repo.helm_release("app", chart)), repo.helm_release("new", chart)
    lab.api.patch(*address(old), {"metadata": {"finalizers": [FINALIZER, *old["metadata"]["finalizers"]]}})
    repo.commit({"root": [new]}, wait=False)
    wait_for(
        lambda: live(lab, old)["metadata"]["finalizers"] == old["metadata"]["finalizers"], "its uninstall"
    )
    wait_for(lambda: repo.ready(new).get("status") == "True", "the new release")

    repo.commit({"root": [repo.helm_release("app", chart)]}, wait=False)

    pending_event(repo, repo.root, f"HelmRelease {repo.namespace}/app is still being deleted")
    lab.api.patch(*address(old), {"metadata": {"finalizers": None}})
    wait_until_gone(lab, new)
    wait_until_ready(repo)
    assert (is_intact(lab, bound), repo.ready(old)["status"]) == (True, "True")


def a_claim_from_a_chart_to_manifests_and_back(lab, repo):
    chart, claim, bound = with_claim(lab, repo, protected=False)
    without_claim = repo.helm_release("app", repo.chart("app", [config(repo)]))
    for objects in ([claim, config(repo)], [repo.helm_release("app", chart)], [claim, without_claim]):
        commit(lab, repo, *objects)
        assert (is_intact(lab, bound), exists(lab, config(repo))) == (True, True)
        nothing_is_postponed(lab, repo)


def a_held_kustomization_whose_claim_a_chart_adopts_later(lab, repo):
    protect(lab, manifest("v1/Namespace", repo.namespace))
    old, claim = repo.kustomization("old"), claim_manifest(lab, "data", repo.namespace)
    repo.commit({"root": [old], "old": [claim]})
    bound = wait_until_bound(lab, claim)
    verdicts.wait_for_verdict(lab, old, "deny")
    repo.commit({"root": []})
    pending_event(repo, repo.root, "which is protected")

    repo.commit({"root": [repo.helm_release("app", repo.chart("app", [claim]))]}, wait=False)

    wait_until_gone(lab, old)
    assert is_intact(lab, bound)


def a_failed_first_install_that_is_fixed(lab, repo):
    protect(lab, manifest("v1/Namespace", repo.namespace))
    claim, invalid = claim_manifest(lab, "data", repo.namespace), config(repo, "invalid", data={"no key": ""})
    bound, install = wait_until_bound(lab, lab.api.create(claim)), {"remediation": {"retries": 1}}
    broken = repo.helm_release("app", repo.chart("app", [claim, invalid]), install=install)
    repo.commit({"root": [broken]}, wait=False)
    wait_for(lambda: exists(lab, broken) and repo.status(broken).get("installFailures") == 2, "both attempts")

    commit(lab, repo, repo.helm_release("app", repo.chart("app", [claim]), install=install))

    assert is_intact(lab, bound)


def a_claim_that_the_new_release_lacks(*, protected):
    def scenario(lab, repo):
        _, claim, bound = with_claim(lab, repo, protected=protected)

        commit(lab, repo, repo.helm_release("app", repo.chart("fork", [config(repo)])))

        if protected:
            wait_for(
                lambda: report(lab, "status", "-n", repo.namespace)["awaitingConfirmation"], "the report"
            )
            assert is_intact(lab, bound)
            annotate(lab, claim, CONFIRM, "it is not needed")
        wait_until_gone(lab, claim)

    return scenario


def an_operator_whose_release_and_helm_release_are_renamed(lab, repo):
    with operator(lab, repo, lambda parts: [repo.helm_release("old", repo.chart("widgets", parts))]) as parts:
        chart = repo.chart("widgets", parts)
        commit(lab, repo, repo.helm_release("old", chart, releaseName="other"))
        before = [uid(lab, part) for part in parts]
        for name, its_chart in (("new", chart), ("fork", repo.chart("fork", parts))):
            commit(lab, repo, repo.helm_release(name, its_chart))
            assert [uid(lab, part) for part in parts] == before, name

        old, name = list(parts), parts[-1]["metadata"]["name"]
        parts[:] = json.loads(json.dumps(old).replace(name, f"{name}-renamed"))
        commit(lab, repo, repo.helm_release("last", repo.chart("fork", parts)))
        wait_until_gone(lab, *old)


def an_operator_from_a_chart_to_manifests_and_to_a_chart_with_another_selector(lab, repo):
    with operator(lab, repo, lambda parts: [repo.helm_release("old", repo.chart("widgets", parts))]) as parts:
        before = uid(lab, parts[-1])
        commit(lab, repo, *parts)
        assert uid(lab, parts[-1]) == before

        changed = copy.deepcopy(parts)
        spec = changed[-1]["spec"]
        spec["selector"]["matchLabels"] = spec["template"]["metadata"]["labels"] = {"app": "other"}
        commit(lab, repo, repo.helm_release("new", repo.chart("widgets", changed)))
        assert live(lab, parts[-1])["spec"]["selector"] == spec["selector"]


def play(lab, flux, mode, *scenarios):
    def run(scenario):
        with repository(lab, flux, mode) as repo:
            scenario(lab, repo)

    with ThreadPoolExecutor(len(scenarios)) as pool:
        runs = [pool.submit(run, scenario) for scenario in scenarios]
    if failures := [failure for one in runs if (failure := one.exception())]:
        raise BaseExceptionGroup("scenarios failed", failures)


def test_a_claim_keeps_its_uid(lab, guard, flux):
    play(
        lab,
        flux,
        "enforce",
        a_protected_claim_through_another_release_name_its_revert_and_another_chart,
        a_claim_whose_helm_release_is_renamed_and_moved,
        a_claim_from_a_chart_to_manifests_and_back,
        a_held_kustomization_whose_claim_a_chart_adopts_later,
        a_claim_that_the_new_release_lacks(protected=False),
        *if_real(
            flux,
            a_claim_of_a_release_that_has_a_post_delete_hook_and_keeps_its_history,
            a_revert_before_flux_has_repeated_an_uninstall_that_keeps_its_history,
            a_rename_that_is_reverted_before_the_old_helm_release_has_gone,
            a_failed_first_install_that_is_fixed,
            a_claim_that_the_new_release_lacks(protected=True),
        ),
    )


def test_an_operator_goes_on_running(lab, guard, flux):
    play(
        lab,
        flux,
        "enforce",
        an_operator_whose_release_and_helm_release_are_renamed,
        an_operator_from_a_chart_to_manifests_and_to_a_chart_with_another_selector,
    )


@pytest.mark.twin
def test_unguarded_another_release_name_loses_the_claim(lab, no_guard, repo):
    chart, _, bound = with_claim(lab, repo, protected=False)

    repo.commit(
        {"root": [repo.helm_release("app", chart, releaseName="other", install={"disableWait": True})]}
    )

    assert not is_intact(lab, bound)
