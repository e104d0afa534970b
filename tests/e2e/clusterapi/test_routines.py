"""Everyday work on a live cluster passes in enforce mode."""

import random

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm import chartparts
from lab.scenarios.objects import (
    annotate,
    exists,
    force_delete,
    live,
    shared_namespace,
    wait_until_gone,
    wait_until_present,
)
from lab.scenarios.protection import protect
from lab.standins.kubelet.node import NODE, Kubelet
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for


def new_cluster(lab):
    tenant = lab.namespace("tenant", "enforce")
    return WorkloadCluster(lab, tenant, provider="azure", class_in=tenant).create()


def guarded(lab, cluster):
    for provider in (*cluster.certificates, *cluster.credentials, *cluster.classes):
        verdicts.wait_for_verdict(lab, provider, "deny")
    return cluster


@pytest.fixture(scope="module")
def shared_cluster(lab):
    return new_cluster(lab)


@pytest.fixture
def cluster(lab, guard, shared_cluster):
    """A test leaves it healthy."""
    return guarded(lab, shared_cluster)


def names(objects):
    return {obj["metadata"]["name"] for obj in objects}


def wait_until_replaced(cluster, old):
    def is_replaced():
        current = names(cluster.machines())
        return len(current) == 3 and not current & names(old)

    wait_for(is_replaced, "new Machines")
    cluster.wait_until_running()


def move_away(lab, cluster):
    """What `clusterctl move` does to the source. It returns the objects as they were."""
    cluster.pause()
    prerequisites = [*cluster.classes, *reversed(cluster.credentials)]
    objects = [*cluster.parts(), *(live(lab, obj) for obj in (cluster.cluster, *prerequisites))]
    for obj in objects:
        annotate(lab, obj, "clusterctl.cluster.x-k8s.io/delete-for-move", "")
        lab.api.patch(*address(obj), {"metadata": {"finalizers": None}})
        # A real delete may first be reviewed on the API server's stale copy, and keep that one's warnings.
        answer = verdicts.ask(lab, obj)
        assert answer.verdict == "allow", answer.text
        assert not verdicts.delete(lab, obj).denial
        force_delete(lab, obj)  # even a paused Cluster may have got its finalizer back meanwhile
    return objects


def test_deleting_a_healthy_clusters_kubeconfig_only_warns_and_it_is_regenerated(lab, cluster):
    old = live(lab, cluster.kubeconfig)

    assert verdicts.delete(lab, old).verdict == "warn"

    wait_until_present(lab, old)
    assert live(lab, old)["metadata"]["uid"] != old["metadata"]["uid"]


def test_machines_are_replaced_and_rolled_out(lab, cluster):
    first = cluster.machines()
    for machine in first:
        assert verdicts.delete(lab, machine, propagation="Foreground").verdict == "allow"
    wait_until_replaced(cluster, first)

    old_sets = lab.api.list("MachineSet", cluster.namespace)
    workers = [machine for machine in cluster.machines() if "workers" in machine["metadata"]["name"]]
    lab.api.patch(*address(cluster.deployment), {"spec": {"template": {"spec": {"version": "v1.35.0"}}}})
    wait_until_replaced(cluster, workers)

    bootstrap = [manifest("v1/Secret", name, cluster.namespace) for name in names([*first, *workers])]
    wait_until_gone(lab, *old_sets, *bootstrap)


def test_clusterctl_move_empties_a_protected_source_and_a_restore_in_any_order_is_guarded_again(lab, guard):
    cluster = guarded(lab, new_cluster(lab))
    namespace = manifest("v1/Namespace", cluster.namespace)
    protect(lab, namespace)
    verdicts.wait_for_verdict(lab, cluster.cluster, "deny")

    backup = move_away(lab, cluster)

    assert not any(exists(lab, obj) for obj in backup)
    assert len(cluster.in_cloud()) == 5
    protect(lab, namespace, None)
    random.Random(7).shuffle(backup)

    for obj in backup:
        # Velero keeps these fields, and drops UIDs, owners and status.
        kept = ("name", "namespace", "labels", "annotations", "finalizers")
        metadata = {field: value for field, value in obj["metadata"].items() if field in kept}
        lab.api.create({k: v for k, v in obj.items() if k != "status"} | {"metadata": metadata})
        # The API server itself dislikes the names of Cluster API's finalizers.
        assert [text for text in lab.api.warnings if not text.startswith("metadata.finalizers")] == []
    cluster.pause(False)

    guarded(lab, cluster)
    owned = (cluster.kubeconfig, *cluster.certificates)
    wait_for(lambda: all("ownerReferences" in live(lab, obj)["metadata"] for obj in owned), "their adoption")
    assert verdicts.delete(lab, cluster.cluster).only_warns_of_loss
    cluster.wait_until_gone()
    assert cluster.in_cloud() == []


def test_clusterctl_upgrade_replaces_the_provider_under_a_live_cluster(lab, cluster):
    Kubelet.of(lab)
    home = shared_namespace(lab, "capi-system")
    rule = chartparts.rule("cluster.x-k8s.io", "*", "*")
    components = [
        chartparts.deployment("capi-controller-manager", home, chartparts.pod_spec("capi-manager")),
        *chartparts.account("capi-manager", home, rule, cluster_wide=True),
    ]
    labels = {"cluster.x-k8s.io/provider": "cluster-api", "control-plane": "controller-manager"}
    for obj in reversed(components):
        lab.api.create(marked(obj, "labels", labels))
    # The controller is known to be needed: this is what an upgrade has to get past.
    verdicts.wait_for_verdict(lab, components[0], "warn")

    for obj in components:
        assert not verdicts.delete(lab, obj).denial

    assert not any(exists(lab, obj) for obj in components)


def test_a_node_is_drained(lab, guard):
    Kubelet.of(lab)
    tenant, name = lab.namespace("tenant", "enforce"), unique("web")
    lab.api.create(chartparts.deployment(name, tenant, chartparts.pod_spec()))
    (pod,) = wait_for(lambda: lab.api.list("Pod", tenant, fields="status.phase=Running"), "a running Pod")

    try:
        result = lab.kubectl("drain", NODE, f"--pod-selector=app={name}")
    finally:
        lab.kubectl("uncordon", NODE)

    assert result.stderr == ""
    assert not exists(lab, pod)
