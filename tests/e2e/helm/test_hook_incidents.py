"""The hook-account, hook-litter and stale-leases incidents end well under guard."""

from functools import partial

import pytest

from lab.scenarios.helm import hook_account, hook_litter, stale_leases
from lab.scenarios.helm.release import names
from lab.wait import wait_for
from tests.support.releases import (
    helm_messages,
    needs_upstream,
    side_by_side,
    wait_for_report,
    wait_until_swept,
)


def frees_its_name(lab, set_up, helm):
    with set_up(lab, helm, "enforce") as release:
        assert "[hook-not-repeatable]" in helm_messages(release.installation)
        pod = release.linger()
        assert "failed to delete release" in release.fail_uninstall().stderr
        assert lab.api.get("ServiceAccount", release.account, release.namespace)

        release.uninstall()

        assert release.status() is None
        assert lab.api.get("ServiceAccount", release.account, release.namespace)
        release.kubelet.release(pod)
        wait_for(lambda: not release.remaining() and not release.pods(), "all of the release to go")
        assert not release.events("FailedPreStopHook")
        release.install()


def leaves_no_litter(lab, set_up, helm):
    with set_up(lab, helm, "enforce") as release:
        jobs = lab.api.list("Job", release.namespace)
        assert [job["spec"]["ttlSecondsAfterFinished"] for job in jobs] == [604800] * len(release.jobs)
        assert f"Pod/{release.test_pod}" in release.leftovers()

        release.uninstall()

        wait_for(lambda: not release.leftovers(), "the leftovers to go")
        assert names(release.remaining()) == release.data
        for kept in release.data:
            wait_for_report(release, "LeftoversKept", kept.replace("/", f" {release.namespace}/"))
        wait_until_swept(lab, release.namespace)


def only_reports_litter(lab):
    with hook_litter.set_up(lab, 4, "audit") as release:
        release.uninstall()

        wait_for_report(release, "Swept", "audit: would remove")
        wait_until_swept(lab, release.namespace)
        left = [obj for obj in release.remaining() if not names([obj]) <= release.data]
        assert len(left) == 6
        for obj in left:
            wait_for_report(release, "Swept", f"{obj['kind']} {release.namespace}/{obj['metadata']['name']}")
            assert not any("pruneguard" in key for key in obj["metadata"]["annotations"])


def leads_again(lab, set_up, helm):
    with set_up(lab, helm, "enforce") as release:
        release.uninstall()
        release.wait_until_uninstalled()
        wait_for(lambda: not release.holders(), "the Leases to go")

        release.install()

        release.wait_until_available()
        wait_for(release.leads, "the new Pods to lead")
        assert not any("is held by" in release.kubelet.logs(pod) for pod in release.pods())


def only_reports_leases(lab):
    with stale_leases.set_up(lab, 4, "audit") as release:
        holders = release.holders()
        release.uninstall()

        wait_for_report(release, "Swept", "audit: would remove", *holders)

        wait_until_swept(lab, release.namespace)
        assert release.holders() == holders


@pytest.mark.overlap
@pytest.mark.parametrize(
    ("ends_well", "set_up", "helm"),
    [
        pytest.param(leaves_no_litter, hook_litter.set_up_upstream, 3, id="StackStorm", marks=needs_upstream),
        pytest.param(
            leads_again, stale_leases.set_up_upstream, 4, id="policy-controller", marks=needs_upstream
        ),
        pytest.param(frees_its_name, hook_account.set_up_upstream, 3, id="interLink", marks=needs_upstream),
        pytest.param(leaves_no_litter, hook_litter.set_up, 4, id="our chart with litter"),
        pytest.param(leads_again, stale_leases.set_up, 3, id="our chart with Leases"),
        pytest.param(frees_its_name, hook_account.set_up, 4, id="our chart with a clean-up hook"),
    ],
)
def test_each_incident_ends_well_with_either_helm(lab, guard, ends_well, set_up, helm):
    ends_well(lab, set_up, helm)


@pytest.mark.overlap
def test_audit_mode_reports_litter_and_leases_and_removes_nothing(lab, guard):
    side_by_side(partial(only_reports_litter, lab), partial(only_reports_leases, lab))
