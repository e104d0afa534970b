"""A deferred delete is under the user's control, and never takes what has become wanted meanwhile."""

import contextlib
import json

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops, records
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.scenarios.operators import any_operator
from lab.scenarios.operators.guarded_operator import guarded
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from tests.support.cli import kind_and_name, pruneguard, report

HOME = "pruneguard-system"


@contextlib.contextmanager
def slow_uninstall(lab, *flags, helm=4, **shape):
    """An uninstalled operator, all of which is deferred until `release.finish()` lets its resources go."""
    with guarded(any_operator.set_up(lab, helm, "enforce", count=1, **shape)) as release:
        role = release.part("ClusterRole")
        lab.api.patch(
            *address(role), [{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "watch"]}]
        )
        release.uninstall(*flags)

        def finish():
            lab.api.patch(*address(role), {"rules": role["rules"]})
            wait_for(lambda: not release.resources(), "the operator to finalize its resources")

        release.finish = finish
        yield release


def status(lab, release):
    return report(lab, "status", "-n", release.namespace)


def wait_until_settled(lab, release):
    wait_for(lambda: not records.deferrals(lab, release.namespace), "the deferrals to end")


def set_mode(lab, namespace, mode):
    lab.api.patch("Namespace", namespace, None, {"metadata": {"labels": {"pruneguard.io/mode": mode}}})


def test_off_pauses_a_deferred_delete_and_enforce_resumes_it_with_the_users_propagation(lab, guard):
    with slow_uninstall(lab, "--cascade=orphan", helm=3, early_kind=True) as release:
        deployment = release.part("Deployment")
        [pod], [resource] = release.pods(), release.resources()

        set_mode(lab, release.namespace, "off")

        [entry] = [one for one in status(lab, release)["deferred"] if one["object"]["kind"] == "Deployment"]
        assert (entry["state"], entry["reason"]) == ("paused", "its mode is off")
        assert [one["name"] for one in entry["waitFor"]] == [resource["metadata"]["name"]]
        assert entry["expires"] > entry["since"]
        assert f"expires at {entry['expires']}" in pruneguard(lab, "status", "-n", release.namespace).stdout
        lab.kubectl(
            "-n",
            release.namespace,
            "create",
            "rolebinding",
            "tenant",
            "--clusterrole=admin",
            f"--serviceaccount={release.namespace}:default",
        )
        tenant = lab.kubeconfig_for(lab.token(release.namespace, "default"), release.namespace)
        wait_for(
            lambda: "Deferred deletes: unknown" in pruneguard(lab, "status", kubeconfig=tenant).stdout,
            "the role",
        )
        release.finish()  # only an operator that is still there can do this
        # A new leader sets its gauge at the end of its first pass.
        guard.stop()
        guard.start()
        wait_for(lambda: guard.metric("pruneguard_deferred_deletes"), "a pass over the deferrals")
        assert all(exists(lab, part) for part in release.controller)

        set_mode(lab, release.namespace, "enforce")

        wait_until_gone(lab, deployment)
        [replica_set] = lab.api.list("ReplicaSet", release.namespace)
        assert "ownerReferences" not in replica_set["metadata"]
        assert "deletionTimestamp" not in live(lab, pod)["metadata"]


@pytest.mark.overlap
def test_what_flux_adopts_stays_and_so_does_a_namespace_with_a_newcomers_claim(lab, guard):
    with slow_uninstall(lab, own_namespaces=True) as release:
        home, deployment = manifest("v1/Namespace", release.operator_namespace), release.part("Deployment")
        size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}

        claim = lab.api.create(
            manifest("v1/PersistentVolumeClaim", "data", release.operator_namespace, spec=size)
        )
        occupied = verdicts.wait_for_event(lab, home, "DeferralCancelled")
        adopter = gitops.deploy(lab, [deployment])
        adopted = verdicts.wait_for_event(lab, deployment, "DeferralCancelled")
        release.finish()
        wait_until_settled(lab, release)

        assert f"PersistentVolumeClaim {release.operator_namespace}/data" in occupied["message"]
        assert f"Kustomization flux-system/{adopter['metadata']['name']} manages it" in adopted["message"]
        for obj in (home, claim, *release.controller):
            assert "deletionTimestamp" not in live(lab, obj)["metadata"]
        given_up = {kind_and_name(one["object"]): one["outcome"] for one in status(lab, release)["givenUp"]}
        assert given_up[f"Deployment/{deployment['metadata']['name']}"] == "adopted"
        assert given_up[f"Namespace/{release.operator_namespace}"] == "occupied"
        lab.api.patch(*address(adopter), {"spec": {"prune": False}})
        lab.api.delete(*address(adopter))


@pytest.mark.overlap
def test_what_a_reinstall_lacks_is_reported_with_a_command_that_removes_it(lab, guard):
    with slow_uninstall(lab) as release:
        dropped = release.part("Deployment")
        renamed = dropped | {"metadata": {"name": f"{dropped['metadata']['name']}-new"}}
        manifests = [obj for obj in release.controller if obj is not dropped]

        release.upgrade([*manifests, renamed], "--install", "--force-conflicts")

        wait_until_settled(lab, release)
        found = status(lab, release)
        [entry] = [one for one in found["givenUp"] if one["outcome"] != "adopted"]
        assert (entry["object"]["name"], entry["outcome"]) == (dropped["metadata"]["name"], "unlisted")
        assert found["exit"] == 1
        verdicts.paste(lab, entry["command"])
        assert not exists(lab, dropped)
        assert status(lab, release)["exit"] == 0


def test_records_that_cannot_be_read_are_named_and_counted(lab, guard):
    contents = {
        "pruneguard-deferral-later": json.dumps({"type": "deferral", "version": 2}),
        "pruneguard-deferral-short": '{"type":"deferral","version":1,"tar',
    }
    stored = [manifest("v1/ConfigMap", name, HOME, data={"record": one}) for name, one in contents.items()]
    try:
        for record in stored:
            lab.api.create(marked(record, "labels", {"pruneguard.io/record": "deferral"}))
        found = report(lab, "status", "-n", "default")
        wait_for(lambda: guard.metric("pruneguard_unreadable_records") == 2, "the gauge")
        retired = pruneguard(lab, "retire", "--yes")
    finally:
        for record in stored:
            lab.api.delete(*address(record))

    causes = {entry["object"]["name"]: entry["cause"] for entry in found["unreadableRecords"]}
    assert (found["exit"], causes.keys()) == (1, contents.keys())
    assert "of a later release" in causes["pruneguard-deferral-later"]
    assert "damaged" in causes["pruneguard-deferral-short"]
    assert all(f"ConfigMap {HOME}/{name}" in retired.stdout for name in contents)
    assert "No delete is deferred" not in retired.stdout
    wait_for(lambda: guard.metric("pruneguard_unreadable_records") == 0, "the gauge to fall")
    guard.wait_until_called()  # with --register-url, it registers again


def test_deleting_pruneguards_namespace_names_the_deletes_that_are_lost(lab, start_guard):
    home = lab.namespace("home")
    start_guard(namespace=home)
    with any_operator.set_up(lab, 4, "enforce", count=1) as release:
        deployment = release.part("Deployment")
        wait_for(
            lambda: lab.api.list("ConfigMap", home, labels="pruneguard.io/record=observation"), "learning"
        )
        lab.api.patch(*address(deployment), {"spec": {"replicas": 0}})
        wait_for(lambda: not release.pods(), "the operator to stop")
        release.uninstall()

        answer = verdicts.delete(lab, manifest("v1/Namespace", home))

        command = f"kubectl -n {release.namespace} delete deployment {deployment['metadata']['name']}"
        assert answer.verdict == "warn"
        assert command in answer.text
        assert command in verdicts.wait_for_event(lab, deployment, "DeferralAbandoned")["message"]
