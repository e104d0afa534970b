"""Hardening, judged by what Helm then does."""

import pytest

from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.helm import hook_account
from lab.scenarios.helm.chartparts import account, annotated, hook, job, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.scenarios.operators.applied_operator import set_mode
from lab.standins.kubelet.node import HOLD
from lab.wait import wait_for
from tests.support.charts import unpack
from tests.support.releases import (
    HELMS,
    STAMP,
    helm_messages,
    hook_job,
    last_warnings,
    record_secret,
    recorded_hooks,
    release_of,
)

HARDENED = "pruneguard.io/hardened"
WEEK = 604800


def admitted(lab, namespace, obj, *, dry_run=True):
    return lab.api.create(obj | {"metadata": obj["metadata"] | {"namespace": namespace}}, dry_run=dry_run)


def limits(obj):
    return obj["spec"].get("ttlSecondsAfterFinished"), obj["spec"].get("activeDeadlineSeconds")


@pytest.mark.overlap
def test_only_hooks_in_enforced_namespaces_are_patched(lab, guard):
    enforced, audited, other = (lab.namespace("harden", mode) for mode in ("enforce", "audit", None))
    cleanup = hook_job("cleanup", "pre-delete", policy="hook-succeeded")
    plain = job("plain", None, pod_spec())
    tracked = cleanup | {
        "metadata": cleanup["metadata"] | {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}
    }

    patched = admitted(lab, enforced, cleanup, dry_run=False)

    assert limits(patched) == (WEEK, 1800)
    assert patched["metadata"]["annotations"] == {
        "helm.sh/hook": "pre-delete",
        "helm.sh/hook-delete-policy": "hook-succeeded,before-hook-creation",
        HARDENED: f"ttlSecondsAfterFinished={WEEK} activeDeadlineSeconds=1800 "
        "helm.sh/hook-delete-policy=hook-succeeded,before-hook-creation",
    }
    cleanup["metadata"]["name"] = "again"
    assert admitted(lab, enforced, cleanup)["metadata"]["annotations"] == patched["metadata"]["annotations"]
    assert limits(admitted(lab, enforced, annotated(plain, {"argocd.argoproj.io/hook": "PreSync"}))) == (
        WEEK,
        None,
    )
    tracked["metadata"]["name"] = "tracked"
    synced = annotated(cleanup, {"configmanagement.gke.io/managed": "enabled"})
    for untouched in (plain, tracked, synced, annotated(cleanup, {"pruneguard.io/harden": "disabled"})):
        assert limits(admitted(lab, enforced, untouched)) == (None, None)
    assert limits(admitted(lab, other, cleanup)) == (None, None)
    assert admitted(lab, audited, cleanup)["metadata"]["annotations"] == cleanup["metadata"]["annotations"]
    assert f"would set {patched['metadata']['annotations'][HARDENED]}" in last_warnings(lab)


@pytest.mark.overlap
@HELMS
def test_a_delete_hook_runs_after_an_account_that_would_have_come_later(lab, guard, helm):
    with hook_account.set_up(lab, helm, "enforce", "late-account") as release:
        assert recorded_hooks(release)[f"Job/{release.job}"]["weight"] == 6
        assert f"{release.job}: weight 6" in record_secret(release)["metadata"]["annotations"][HARDENED]

        release.uninstall()

        assert not lab.api.get("Node", release.node)


@pytest.mark.overlap
def test_audit_mode_only_reports_such_a_hook(lab, guard):
    with hook_account.set_up(lab, 3, "audit", "late-account") as release:
        assert f"{release.job}: weight 6" in helm_messages(release.installation)
        assert "weight" not in recorded_hooks(release)[f"Job/{release.job}"]

        uninstall = release.start_uninstall()

        wait_for(lambda: release.events("FailedCreate"), "the Job to miss its account")
        assert uninstall.returncode is None
        wait_for(lambda: "would refuse" in uninstall.stderr, "Helm to print the audit warning")


def flaky(event):
    """A hook that fails until the ConfigMap `go` exists."""

    def manifests(namespace):
        check = hook_job("check", event, "check", script="kubectl get configmap go", policy="hook-succeeded")
        return [*account("check", namespace, rule("", "configmaps", "get")), check]

    return manifests


def second_try(lab, helm, mode, event):
    action = {"pre-upgrade": Release.upgrade, "pre-delete": Release.uninstall}[event]
    with release_of(lab, helm, mode, flaky(event)) as release:
        release.install()
        assert action(release, check=False).returncode
        lab.api.create(manifest("v1", "ConfigMap", "go", release.namespace))
        return action(release, check=False)


@pytest.mark.twin
@HELMS
def test_unguarded_a_failed_hook_kills_the_next_uninstall(lab, helm):
    assert second_try(lab, helm, None, "pre-delete").returncode == 1


@pytest.mark.overlap
@pytest.mark.parametrize(("helm", "event"), [(3, "pre-upgrade"), (4, "pre-delete")])
def test_a_failed_hook_does_not_kill_the_next_upgrade_or_uninstall(lab, guard, helm, event):
    result = second_try(lab, helm, "enforce", event)

    assert result.returncode == 0, result.stderr


@pytest.mark.overlap
def test_audit_mode_only_reports_the_failed_hook(lab, guard):
    result = second_try(lab, 4, "audit", "pre-upgrade")

    assert (result.returncode, "audit: would remove Job" in helm_messages(result)) == (1, True)


@pytest.mark.overlap
def test_a_leftover_that_is_still_running_is_not_removed(lab, guard):
    slow = hook_job("slow", "pre-upgrade", policy="hook-succeeded", pod_annotations={HOLD: "true"})
    with release_of(lab, 3, "enforce", [slow]) as release:
        release.install()
        release.upgrade(None, "--timeout=1ms", check=False)
        release.wait_for_running_pod("slow")
        [before] = release.remaining()
        assert before["metadata"]["annotations"][STAMP] == f"{release.namespace}/{release.name}"

        again = release.upgrade(check=False)

        assert "is in use" in helm_messages(again)
        assert lab.api.require(*address(before))["metadata"]["uid"] == before["metadata"]["uid"]


@pytest.mark.overlap
@HELMS
def test_helm_works_on_an_amended_record_with_and_without_pruneguard(lab, guard, helm):
    def manifests(_):
        return [
            manifest("v1", "ConfigMap", "settings"),
            hook(manifest("v1", "ServiceAccount", "a"), "pre-delete", policy="hook-failed"),
        ]

    with release_of(lab, helm, "enforce", manifests) as release:
        release.install("--set", "big=9007199254740993", "--set-string", "odd=<é&>")
        assert recorded_hooks(release)["ServiceAccount/a"]["delete_policies"] == [
            "hook-failed",
            "before-hook-creation",
        ]
        assert b"9007199254740993" in unpack(record_secret(release)["data"]["release"])

        release.upgrade()
        set_mode(lab, release.namespace, "off")
        release.run("rollback", "1")

        everything = lab.helm(helm, "get", "all", release.name, "-n", release.namespace).stdout
        assert "odd: <é&>" in everything
        assert "name: settings" in everything
        assert "REVISION: 3" in everything


@pytest.mark.overlap
def test_a_record_of_helm_controllers_is_not_changed_and_its_leftover_is_removed(lab, guard):
    namespace = lab.namespace("flux", "enforce")
    manifests = [*flaky("pre-delete")(namespace), hook_job("seed", "post-install")]
    installer = lab.api.create(gitops.installer(lab, "HelmRelease", "app", namespace, manifests))
    with Release(lab, 4, "app", namespace, manifests) as release:
        gitops.wait_until_installed(lab, installer)
        assert recorded_hooks(release)["Job/check"]["delete_policies"] == ["hook-succeeded"]
        assert "annotations" not in record_secret(release)["metadata"]

        lab.api.delete(*address(installer))
        wait_for(lambda: release.events("BackoffLimitExceeded"), "the hook to fail")
        assert recorded_hooks(release)["Job/check"]["delete_policies"] == ["hook-succeeded"]
        lab.api.create(manifest("v1", "ConfigMap", "go", namespace))

        wait_for(lambda: not lab.api.get(*address(installer)), "helm-controller to finish")
        wait_for(lambda: not release.remaining(), "the sweep")


def test_defaults_come_from_the_installation_then_the_namespace(lab, start_guard):
    start_guard("--hook-ttl-seconds", "0", "--hook-deadline-seconds", "70")
    namespace, cleanup = lab.namespace("defaults", "enforce"), hook_job("cleanup", "pre-delete")
    assert limits(admitted(lab, namespace, cleanup)) == (0, 70)

    own = {"pruneguard.io/hook-ttl-seconds": "90", "pruneguard.io/hook-deadline-seconds": "soon"}
    lab.api.patch("Namespace", namespace, None, {"metadata": {"annotations": own}})

    assert limits(admitted(lab, namespace, cleanup)) == (90, 70)
    assert f"hook-deadline-seconds on Namespace {namespace} is ignored" in last_warnings(lab)
