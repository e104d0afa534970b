"""An uninstall, and nothing else, takes the release's finished hooks with it."""

from functools import partial

import pytest

from lab.api import address
from lab.lab import unique
from lab.scenarios.helm.chartparts import account, annotated, hook, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release, names
from lab.standins.kubelet.node import HOLD
from lab.wait import wait_for
from tests.support.releases import (
    HELMS,
    STAMP,
    hook_job,
    is_recorded,
    release_of,
    side_by_side,
    wait_for_report,
    wait_until_swept,
)

TTL = "ttlSecondsAfterFinished"


@pytest.mark.overlap
def test_only_an_uninstall_sweeps_and_keep_history_is_one(lab, guard):
    def manifests(namespace):
        rbac = account(namespace, namespace, rule("", "nodes", "get"), cluster_wide=True)
        return [manifest("v1", "ConfigMap", "settings"), *(hook(obj, "pre-install") for obj in rbac)]

    def hook_uids():
        return {obj["metadata"]["uid"] for obj in release.remaining() if obj["kind"] != "ConfigMap"}

    with release_of(lab, 4, "enforce", manifests) as release:
        release.install()
        sound, before = release.manifests, hook_uids()
        assert release.upgrade([*sound, manifest("v1", "ConfigMap", "In Valid")], check=False).returncode
        release.run("rollback", "1")
        release.upgrade(sound, "--history-max=1")
        assert not lab.api.get("Secret", f"sh.helm.release.v1.{release.name}.v1", release.namespace)
        assert not is_recorded(lab, release.namespace)
        assert len(before) == 3
        assert hook_uids() == before

        release.uninstall("--keep-history")

        wait_for(lambda: not release.remaining(), "the hooks to go")
        assert release.status() == "uninstalled"


@pytest.mark.overlap
@HELMS
def test_a_reinstall_straight_away_keeps_its_own_hooks(lab, guard, helm):
    def manifests(namespace):
        rbac = account("setup", namespace, rule("", "pods", "get"))
        return [hook(obj, "pre-install", policy="hook-failed") for obj in rbac]

    with release_of(lab, helm, "enforce", manifests) as release:
        release.install()

        release.uninstall()
        release.install()

        wait_until_swept(lab, release.namespace)
        assert len(release.remaining()) == 3


@pytest.mark.overlap
def test_what_is_failed_kept_in_use_or_owns_a_volume_stays(lab, guard):
    manifests = [
        hook(manifest("v1", "ServiceAccount", "borrowed"), "pre-install"),
        annotated(
            hook(manifest("v1", "ServiceAccount", "kept"), "pre-install"), {"helm.sh/resource-policy": "keep"}
        ),
        hook_job("backup", "post-install"),
        hook_job("running", "post-upgrade", pod_annotations={HOLD: "true"}),
        hook_job("failed", "pre-delete", script="exit 1"),
    ]
    with release_of(lab, 4, "enforce", manifests) as release:
        namespace = release.namespace
        release.install()
        release.upgrade(None, "--timeout=1s", check=False)
        release.wait_for_running_pod("running")
        backup = lab.api.require("Job", "backup", namespace)["metadata"]
        size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        claim = manifest("v1", "PersistentVolumeClaim", "dump", namespace, spec=size)
        claim["metadata"]["ownerReferences"] = [
            {"apiVersion": "batch/v1", "kind": "Job", "name": "backup", "uid": backup["uid"]}
        ]
        assert TTL in lab.api.require("Job", "backup", namespace)["spec"]
        lab.api.create(claim)
        wait_for(lambda: TTL not in lab.api.require("Job", "backup", namespace)["spec"], "the TTL to go")
        assert TTL in lab.api.require("Job", "running", namespace)["spec"]
        borrower = lab.api.create(manifest("v1", "Pod", "borrower", namespace, spec=pod_spec("borrowed")))
        assert release.uninstall(check=False).returncode

        release.uninstall("--no-hooks")

        wait_for_report(
            release,
            "LeftoversKept",
            "failed (it is a delete hook that failed)",
            "kept (it is marked to be kept)",
            f"backup (PersistentVolumeClaim {namespace}/dump would go with it)",
        )
        assert len(release.remaining()) == len(manifests)
        lab.api.delete(*address(borrower))
        release.kubelet.release(*lab.api.list("Pod", namespace, labels="job-name=running"))
        wait_until_swept(lab, namespace)
        assert names(release.remaining()) == {"ServiceAccount/kept", "Job/backup", "Job/failed"}


@pytest.mark.overlap
def test_hooks_older_than_the_opt_in_go_only_if_nobody_else_can_own_them(lab, guard):
    shared = hook(manifest("v1", "ServiceAccount", "shared"), "pre-install")
    own = hook(manifest("v1", "ServiceAccount", "own"), "pre-install")
    role = hook(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("older")), "pre-install")
    with release_of(lab, 3, None, [shared, own, role]) as release:
        release.install()
        Release(lab, 3, "neighbour", release.namespace, [shared]).install()
        assert not any(STAMP in obj["metadata"]["annotations"] for obj in release.remaining())
        lab.api.patch(
            "Namespace", release.namespace, None, {"metadata": {"labels": {"pruneguard.io/mode": "enforce"}}}
        )

        release.uninstall()

        wait_for_report(release, "LeftoversKept", "ties it to the release", "another release may list it")
        assert names(release.remaining()) == names([shared, role])


@pytest.mark.overlap
def test_an_account_that_two_releases_share_goes_only_with_the_last(lab, guard):
    def uninstall_both(order):
        shared = [hook(manifest("v1", "ServiceAccount", "shared"), "pre-install")]
        with release_of(lab, 4, "enforce", shared) as older:
            stamped = Release(lab, 4, "newer", older.namespace, shared)
            older.install()
            stamped.install()
            [before] = stamped.remaining()
            assert before["metadata"]["annotations"][STAMP] == f"{older.namespace}/newer"
            first, last = order((older, stamped))

            first.uninstall()
            wait_until_swept(lab, older.namespace)
            assert last.remaining() == [before]

            last.uninstall()
            wait_until_swept(lab, older.namespace)
            assert last.remaining() == []

    side_by_side(partial(uninstall_both, tuple), partial(uninstall_both, reversed))


def test_without_the_right_to_delete_a_kind_it_says_so_once_and_sweeps_the_rest(lab, start_guard):
    def manifests(namespace):
        accounts = [manifest("v1", "ServiceAccount", name) for name in ("one", "two")]
        role = manifest("rbac.authorization.k8s.io/v1", "Role", "setup")
        return [hook(obj, "pre-install") for obj in (*accounts, role)]

    home = lab.namespace("limited")
    rules = (
        rule("*", "*", "get", "list", "watch", "create", "update", "patch"),
        rule("", "configmaps", "delete"),
        rule("rbac.authorization.k8s.io", "roles", "delete"),
    )
    rights = [lab.api.create(obj) for obj in account(home, home, *rules, cluster_wide=True)]
    guard = start_guard("--kubeconfig", str(lab.kubeconfig_for(lab.token(home, home))))
    with release_of(lab, 4, "enforce", manifests) as release:
        release.install()

        release.uninstall()

        wait_for_report(release, "SweepOff", "ServiceAccount are not swept")
        wait_until_swept(lab, release.namespace)
        assert names(release.remaining()) == {"ServiceAccount/one", "ServiceAccount/two"}
        assert [line["event"] for line in guard.logs()].count("sweep-off") == 1
    guard.close()
    for obj in rights:
        lab.api.delete(*address(obj))
