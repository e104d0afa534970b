"""Both versions of Cluster API are guarded, and a running server follows the CRDs from one to the other."""

import pytest

from lab import verdicts
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import exists
from lab.scenarios.versions import install_cluster_api, remove_cluster_api
from lab.standins.everything import CLUSTER_API_VERSION
from lab.wait import wait_for


@pytest.fixture
def v1beta1(lab, guard):
    remove_cluster_api(lab)
    try:
        wait_for(lambda: guard.get("/readyz").status == 200, "pruneguard to be ready without Cluster API")
        install_cluster_api(lab, "v1beta1")
        yield
    finally:
        install_cluster_api(lab, CLUSTER_API_VERSION)


def test_v1beta1_is_guarded_once_it_appears_and_v1beta2_after_an_upgrade(lab, guard, v1beta1):
    server = guard.process
    incident = cluster_prune(lab, "enforce")
    tenant, classes = lab.namespace("tenant", "enforce"), lab.namespace("classes", "enforce")
    near = WorkloadCluster(lab, tenant, "near", provider="azure", class_in=tenant).create()
    far = WorkloadCluster(lab, tenant, "far", class_in=classes).create()
    assert near.cluster["apiVersion"] == "cluster.x-k8s.io/v1beta1"

    for cluster in (near, far):
        for provider in (*cluster.certificates, *cluster.credentials, *cluster.classes):
            verdicts.wait_for_verdict(lab, provider, "deny")
        verdicts.wait_for_verdict(lab, cluster.kubeconfig, "warn")
    assert "(3 Machines, 1 MachinePool)" in verdicts.wait_for_verdict(lab, incident.root, "deny").denial

    far.hold()
    assert verdicts.delete(lab, near.cluster).only_warns_of_loss
    assert verdicts.delete(lab, far.cluster, propagation="Foreground").only_warns_of_loss
    incident.remove_cluster_from_git()
    verdicts.wait_for_event(lab, far.kubeconfig, "DeleteDenied")
    assert exists(lab, far.kubeconfig)
    far.release()
    for cluster in (near, far, incident.cluster):
        cluster.wait_until_gone()
        assert cluster.in_cloud() == []
    assert verdicts.ask(lab, incident.root).verdict == "allow"

    install_cluster_api(lab, "v1beta2", only=True)

    wait_for(lambda: not lab.api.discovery.serves("cluster.x-k8s.io/v1beta1/Cluster"), "v1beta1 to go")
    upgraded = WorkloadCluster(lab, tenant, "upgraded", class_in=classes).create()
    assert upgraded.cluster["apiVersion"] == "cluster.x-k8s.io/v1beta2"
    for provider in (*upgraded.certificates, *upgraded.credentials, *upgraded.classes):
        assert f"{tenant}/upgraded" in verdicts.wait_for_verdict(lab, provider, "deny").denial
    assert guard.process is server
    assert guard.running
