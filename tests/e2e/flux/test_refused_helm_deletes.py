"""A delete that is refused in a Helm upgrade, or in a HelmRelease's uninstall, is finished or reported."""

import shlex

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import references
from lab.scenarios.helm.chartparts import hook
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import exists, secret, wait_until_gone
from lab.standins.metadata import manifest
from lab.wait import wait_for
from tests.e2e.flux.commits import finalized, goes_after, pending_event, run_all, wait_until_ready
from tests.e2e.flux.contents import config, uid
from tests.e2e.flux.fluxes import FLUXES
from tests.support.cli import pruneguard, report
from tests.support.releases import hook_job


def block(lab, repo, needed):
    app = references.remote_app(lab, repo.namespace, needed).dependent
    verdicts.wait_for_verdict(lab, needed, "deny")
    return app


def an_upgrade_by_helm_3(lab, repo):
    needed = secret("needed", repo.namespace)
    release = Release(lab, 3, unique("keys"), repo.namespace, [needed, config(repo)])
    release.install()
    app = block(lab, repo, needed)

    release.upgrade([config(repo)])

    assert release.status() == "deployed"
    assert app["metadata"]["name"] in verdicts.wait_for_event(lab, needed, "DeletePending")["message"]
    lab.api.delete(*address(app))
    goes_after(lab, app, needed)


def an_upgrade_by_a_helm_release(**spec):
    def scenario(lab, repo):
        needed, data = secret("needed", repo.namespace), config(repo)
        old, new = (
            finalized(repo.helm_release("app", repo.chart("app", manifests), **spec))
            for manifests in ([needed, data], [data])
        )
        repo.commit({"root": [old]})
        app = block(lab, repo, needed)

        repo.commit({"root": [new]})

        assert "revert the change" in pending_event(repo, new, "would strand App")
        assert repo.not_ready().keys() == {"HelmRelease/app"}
        lab.api.delete(*address(app))
        goes_after(lab, app, needed)
        wait_until_ready(repo)

    return scenario


def refused_uninstall(lab, repo, referee):
    """Returns a deleted HelmRelease, the Secret whose delete was refused, and the App that needs that."""
    needed = referee.watched(secret("needed", repo.namespace))
    release = finalized(repo.helm_release("app", repo.chart("app", [needed])))
    repo.commit({"root": [release]})
    # The need has to begin after the HelmRelease's delete, which pruneguard would otherwise refuse.
    referee.refuse(needed)
    repo.commit({"root": []})
    referee.allow(needed)
    app = block(lab, repo, needed)
    repo.reconcile(release)
    pending_event(repo, release, "would strand App")
    return release, needed, app


def the_uninstall_of_a_deleted_helm_release(referee):
    def scenario(lab, repo):
        release, needed, app = refused_uninstall(lab, repo, referee)

        lab.api.delete(*address(app))
        goes_after(lab, app, needed)
        wait_until_gone(lab, release)

    return scenario


def a_refused_uninstall_whose_objects_are_adopted_later(referee):
    def scenario(lab, repo):
        release, needed, _ = refused_uninstall(lab, repo, referee)
        before = uid(lab, needed)

        repo.commit({"root": [needed]}, wait=False)

        wait_until_gone(lab, release)
        assert uid(lab, needed) == before

    return scenario


def an_uninstall_that_remediates(lab, repo):
    needed, invalid = secret("needed", repo.namespace), config(repo, "invalid", data={"not a key": ""})
    lab.api.create(needed)
    app = block(lab, repo, needed)
    spec = {"install": {"remediation": {"remediateLastFailure": True}}, "uninstall": {"timeout": "1s"}}
    release = finalized(repo.helm_release("app", repo.chart("app", [needed, invalid]), **spec))

    repo.commit({"root": [release]}, wait=False)

    verdicts.wait_for_event(lab, needed, "DeleteDeferred")
    wait_for(lambda: not lab.api.list("Secret", repo.namespace, labels="owner=helm"), "the uninstall to end")
    assert exists(lab, needed)
    lab.api.delete(*address(app))
    goes_after(lab, app, needed)


def a_persons_uninstall_under_a_helm_release(lab, repo):
    needed = secret("needed", repo.namespace)
    release = finalized(repo.helm_release("app", repo.chart("app", [needed])))
    repo.commit({"root": [release]})
    block(lab, repo, needed)

    assert lab.helm(4, "uninstall", "app", "-n", repo.namespace, check=False).returncode == 1

    blocked = pending_event(repo, release, "until the uninstall is repeated, and it waits for App")
    why = shlex.split(verdicts.commands_in(blocked)[-1])
    delete_app, *_ = verdicts.commands_in(pruneguard(lab, *why[1:]).stdout)
    verdicts.paste(lab, delete_app)
    *_, command = verdicts.commands_in(pending_event(repo, release, "is repeated.\n"))
    [pending] = report(lab, "status", "-n", repo.namespace)["pending"]
    assert (pending["state"], pending["command"], exists(lab, needed)) == ("left", command, True)
    verdicts.paste(lab, command)
    assert not exists(lab, needed)


def a_pre_delete_hook_that_comes_before_its_account(lab, repo):
    account = hook(manifest("v1/ServiceAccount", "cleaner"), "pre-delete", weight=5)
    chart = repo.chart("app", [config(repo), hook_job("clean", "pre-delete", "cleaner"), account])
    release = finalized(repo.helm_release("app", chart))
    repo.commit({"root": [release]})

    repo.commit({"root": []})

    [command] = verdicts.commands_in(repo.ready(release)["message"])
    assert command.startswith(f"kubectl -n {repo.namespace} patch helmrelease app ")
    verdicts.paste(lab, command)
    wait_until_gone(lab, release, config(repo))


# The same helm-controller runs beside both versions of kustomize-controller.
@pytest.mark.parametrize("flux", [one for one in FLUXES if one.id.endswith("1.9")], indirect=True)
def test_each_is_finished_or_reported(lab, guard, flux, referee):
    run_all(
        lab,
        flux,
        an_upgrade_by_helm_3,
        an_upgrade_by_a_helm_release(),
        an_upgrade_by_a_helm_release(upgrade={"remediation": {"remediateLastFailure": True}}),
        the_uninstall_of_a_deleted_helm_release(referee),
        a_refused_uninstall_whose_objects_are_adopted_later(referee),
        an_uninstall_that_remediates,
        a_persons_uninstall_under_a_helm_release,
        a_pre_delete_hook_that_comes_before_its_account,
    )
