"""`helm uninstall` never retries, so what it deletes too early is recorded and deleted later."""

import re

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import records
from lab.scenarios.helm import hook_account, still_running
from lab.scenarios.helm.release import names
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.wait import wait_for

helms = pytest.mark.parametrize("helm", [3, 4], ids=["Helm 3", "Helm 4"])


def said(result):
    """Helm prints each line of a warning as a log entry of its own."""
    return " ".join(" ".join(re.findall(r'"Warning: (.*)"', result.stderr)).split())


def wait_until_settled(lab, release):
    wait_for(lambda: not records.deferrals(lab, release.namespace), "the deferrals to end")


def defer_account(lab, release):
    """Uninstall, and return the Pod that the account is left to wait for."""
    pod = release.pod()
    release.uninstall()
    assert records.deferrals(lab, release.namespace).keys() == names([release.account])
    return pod


@pytest.mark.twin
def test_unguarded_a_running_hook_fails_once_its_release_is_uninstalled(lab):
    with still_running.set_up(lab, 3, with_hook=True) as release:
        release.uninstall()

        assert not release.finish_hook()


@pytest.mark.overlap
@helms
def test_an_uninstall_succeeds_and_each_delete_follows_its_last_blocker(lab, guard, helm):
    with still_running.set_up(lab, helm, "enforce", with_hook=True) as release:
        pod, held = release.pod(), [release.account, *release.hook_needs]

        output = said(release.uninstall())

        assert release.status() is None
        assert names(release.remaining()) == names(held) | {"Job/migrate"}
        for obj in held:
            assert f"{obj['kind']} {release.namespace}/{obj['metadata']['name']} stays for" in output
        stored = records.deferrals(lab, release.namespace)
        assert {name: record["version"] for name, record in stored.items()} == dict.fromkeys(names(held), 1)

        assert release.finish_hook()
        wait_until_gone(lab, *release.hook_needs)
        assert exists(lab, release.account)

        release.kubelet.release(pod)
        wait_until_gone(lab, release.account)
        wait_until_settled(lab, release)
        assert release.events("FailedPreStopHook") == []


def test_a_deferred_delete_survives_a_restart_unless_its_object_was_replaced(lab, guard, keep):
    same, replaced = (keep(still_running.set_up(lab, helm, "enforce")) for helm in (4, 3))
    pods = [defer_account(lab, release) for release in (same, replaced)]
    original = live(lab, replaced.account)
    # The server sees neither step, so the replacement is all that tells it.
    guard.stop()
    lab.api.delete(*address(original))
    copied = {field: original["metadata"][field] for field in ("name", "namespace", "annotations")}
    replacement = lab.api.create(replaced.account | {"metadata": copied})
    for pod in pods:
        same.kubelet.release(pod)
    wait_until_gone(lab, *pods)
    assert exists(lab, same.account)

    guard.start()

    wait_until_gone(lab, same.account)
    wait_until_settled(lab, replaced)
    assert live(lab, replaced.account)["metadata"]["uid"] == replacement["metadata"]["uid"]
    wait_for(lambda: guard.metric("pruneguard_deferrals_ended_total", outcome="replaced"), "the count")


@pytest.mark.overlap
@helms
def test_it_is_cancelled_when_a_reinstall_adopts_the_object(lab, guard, helm):
    with still_running.set_up(lab, helm, "enforce") as release:
        pod = defer_account(lab, release)
        uid = live(lab, release.account)["metadata"]["uid"]

        release.install()

        wait_until_settled(lab, release)
        release.kubelet.release(pod)
        wait_until_gone(lab, pod)
        release.wait_until_available()
        assert live(lab, release.account)["metadata"]["uid"] == uid


@pytest.mark.overlap
def test_audit_mode_says_what_it_would_defer_and_defers_nothing(lab, guard):
    with still_running.set_up(lab, 4, "audit", with_hook=True) as release:
        output = said(release.uninstall())

        assert "Enforce mode would defer this" in output
        for obj in (release.account, *release.hook_needs):
            assert f"{obj['kind']} {release.namespace}/{obj['metadata']['name']}" in output
        assert "unused" not in output
        assert names(release.remaining()) == {"Job/migrate"}
        assert records.deferrals(lab, release.namespace) == {}
        verdicts.wait_for_event(lab, release.account, "DeleteWouldBeDenied")


def test_one_that_waits_too_long_is_reported_and_in_the_end_given_up(lab, start_guard):
    guard = start_guard("--defer-warn-seconds", "0.1")
    with still_running.set_up(lab, 3, "enforce") as release:
        pod = defer_account(lab, release)

        overdue = verdicts.wait_for_event(lab, release.account, "DeferralOverdue")

        assert pod["metadata"]["name"] in overdue["message"]
        wait_for(lambda: guard.metric("pruneguard_deferred_deletes", state="overdue") == 1, "the gauge")

        guard.close()
        start_guard("--defer-limit-seconds", "0.1")

        abandoned = verdicts.wait_for_event(lab, release.account, "DeferralAbandoned")
        wait_until_settled(lab, release)
        assert exists(lab, release.account)
        release.kubelet.release(pod)
        wait_until_gone(lab, pod)
        verdicts.paste(lab, abandoned["message"].partition("yours to delete: ")[2])
        assert not exists(lab, release.account)


def test_with_deferral_off_the_uninstall_is_refused_and_can_be_repeated(lab, start_guard):
    start_guard("--no-defer")
    with hook_account.set_up(lab, 4, "enforce") as release:
        pod = release.linger()

        refused = release.uninstall(check=False)

        assert refused.returncode == 1
        assert f"would strand Pod {release.namespace}/{pod['metadata']['name']}" in said(refused)
        assert records.deferrals(lab, release.namespace) == {}
        # The pre-delete hook runs under these, and the next attempt runs it again.
        kinds = {obj["kind"] for obj in release.remaining()}
        assert kinds == {"ServiceAccount", "ClusterRole", "ClusterRoleBinding"}

        release.kubelet.release(pod)
        wait_until_gone(lab, pod)
        release.uninstall("--timeout", "60s")

        assert (release.status(), release.remaining()) == (None, [])
