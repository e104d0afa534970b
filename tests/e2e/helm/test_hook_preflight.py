"""A hook that cannot work is reported at install, and refused rather than left to hang."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios.helm import hook_account
from lab.scenarios.helm.chartparts import account, hook, manifest, rule
from lab.wait import wait_for
from tests.support.cli import report
from tests.support.releases import (
    helm_messages,
    hook_job,
    last_warnings,
    needs_upstream,
    release_of,
    wait_for_report,
)


def logged_hook_findings(lab, namespace):
    entries = report(lab, "status", "-n", namespace)["audit"]["entries"]
    return " ".join(one["message"] for one in entries if one["outcome"] == "hook-finding")


@pytest.mark.overlap
def test_an_install_and_an_upgrade_warn_of_delete_hooks_that_cannot_work(lab, guard):
    def manifests(namespace):
        token = manifest("v1", "Secret", "token")
        dangling, _, binding = account("dangling", namespace, rule("", "pods", "get"))
        own = [dangling, binding, *account("deleter", namespace, rule("", "pods", "get", "delete"))]
        return [
            token,
            *(hook(obj, "pre-delete", weight=-1) for obj in own),
            hook_job("no-account", "pre-delete", "nobody"),
            hook_job("no-settings", "pre-delete", mounts=[manifest("v1", "ConfigMap", "settings")]),
            hook_job("no-verbs", "pre-delete", "deleter", script="kubectl delete pod web"),
            hook_job("too-late", "post-delete", mounts=[token]),
        ]

    with release_of(lab, 4, "enforce", manifests) as release:
        at = release.namespace
        for output in (helm_messages(release.install()), helm_messages(release.upgrade())):
            assert f"ServiceAccount {at}/nobody, which is in neither the release nor the cluster" in output
            assert f"ConfigMap {at}/settings, which is in neither" in output
            assert f"Secret {at}/token, which the uninstall has deleted by then" in output
            assert f"RoleBinding {at}/dangling grants nothing" in output
            assert f"ServiceAccount {at}/deleter may not list, watch pods" in output
        wait_for_report(release, "HookPreflight", "[hook-verbs]")
        wait_for(lambda: "may not list, watch pods" in logged_hook_findings(lab, at), "the audit log")

        refused = release.uninstall(check=False)

        assert refused.returncode == 1
        assert "this hook cannot start" in helm_messages(refused)
        assert lab.api.get("Secret", "token", at)
        way_out = refused.stderr[refused.stderr.index("helm -n") :].splitlines()[0]
        verdicts.paste(lab, way_out)
        assert release.status() is None


@pytest.mark.overlap
def test_an_install_hook_that_precedes_its_account_is_refused_with_the_weight_to_set(lab, guard):
    def manifests(weight):
        return [
            hook(manifest("v1", "ServiceAccount", "setup"), "pre-install,pre-upgrade", weight=4),
            hook_job("migrate", "pre-install,pre-upgrade", "setup", weight=weight),
        ]

    with release_of(lab, 3, "enforce", manifests(None)) as release:
        refused = release.install(check=False)

        assert "this hook cannot start" in helm_messages(refused)
        assert 'Set helm.sh/hook-weight: "5" on the Job.' in helm_messages(refused)
        assert release.remaining() == []
        assert helm_messages(release.upgrade(manifests(5))) == ""


@pytest.mark.overlap
def test_a_hook_whose_secret_may_yet_come_only_warns(lab, guard):
    secret = manifest("v1", "Secret", "issued")
    with release_of(lab, 4, "enforce", [hook_job("use", "post-install", mounts=[secret])]) as release:
        install = lab.start_helm(4, "install", release.name, release.chart, "-n", release.namespace)
        wait_for(lambda: "issued" in install.stderr, "Helm to print the warning")

        lab.api.create(manifest("v1", "Secret", "issued", release.namespace))

        assert install.wait(60).returncode == 0


@pytest.mark.overlap
def test_a_hook_that_a_restore_brings_back_before_its_account_only_warns(lab, guard):
    restored = hook_job("cleanup", "pre-delete", "later")
    restored["metadata"]["namespace"] = lab.namespace("restore", "enforce")

    lab.api.create(restored, manager="velero-server")

    assert "cannot start until these exist: ServiceAccount" in last_warnings(lab)
    assert lab.api.delete(*address(restored))


@pytest.mark.overlap
@pytest.mark.parametrize(
    ("set_up", "helm"),
    [
        pytest.param(hook_account.set_up, 3, id="our chart with Helm 3"),
        pytest.param(hook_account.set_up_upstream, 4, id="interLink with Helm 4", marks=needs_upstream),
    ],
)
def test_a_hook_that_may_not_list_is_reported_and_fails_at_its_deadline(lab, guard, set_up, helm):
    with set_up(lab, helm, "enforce", "missing-verbs") as release:
        assert "may not list, watch nodes" in helm_messages(release.installation)
        short = {"metadata": {"annotations": {"pruneguard.io/hook-deadline-seconds": "2"}}}
        lab.api.patch("Namespace", release.namespace, None, short)
        release.hold_node()

        failed = release.uninstall(check=False)

        assert failed.returncode == 1
        wait_for(lambda: release.events("DeadlineExceeded"), "the Event of the deadline")
