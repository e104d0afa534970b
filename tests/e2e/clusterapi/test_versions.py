"""Both versions of Cluster API are guarded, and a running server follows the CRDs from one to the other."""

import pytest

from lab import crds, verdicts
from lab.guard import Guard
from lab.lab import Lab
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.helm.chartparts import without_descriptions
from lab.scenarios.objects import exists
from lab.standins import everything
from lab.wait import wait_for


@pytest.fixture(scope="module")
def lab():
    """Not the shared one, which serves v1beta2."""
    with Lab(crds=without_descriptions([*crds.cluster_api("v1beta1"), *crds.ecosystems()])) as lab:
        everything.start(lab)
        yield lab


def upgrade_to_v1beta2(lab):
    definitions = without_descriptions(crds.cluster_api("v1beta2"))
    for version in (version for crd in definitions for version in crd["spec"]["versions"]):
        version["served"] = version["name"] == "v1beta2"
    lab.install_crds(definitions)
    wait_for(lambda: not lab.api.discovery.serves("cluster.x-k8s.io/v1beta1/Cluster"), "v1beta1 to go")


def test_v1beta1_is_guarded_and_so_is_v1beta2_after_an_upgrade(lab, keep):
    guard = keep(Guard(lab))
    incident = cluster_prune(lab, "enforce")
    tenant, classes = lab.namespace("tenant", "enforce"), lab.namespace("classes", "enforce")
    old = WorkloadCluster(lab, tenant, "old", provider="azure", class_in=classes).create()
    assert old.cluster["apiVersion"] == "cluster.x-k8s.io/v1beta1"

    for provider in (*old.certificates, *old.credentials, *old.classes):
        verdicts.wait_for_verdict(lab, provider, "deny")
    verdicts.wait_for_verdict(lab, old.kubeconfig, "warn")
    assert "(3 Machines, 1 MachinePool)" in verdicts.wait_for_verdict(lab, incident.root, "deny").denial

    old.hold()
    assert verdicts.delete(lab, old.cluster, propagation="Foreground").only_warns_of_loss
    incident.remove_cluster_from_git()
    verdicts.wait_for_event(lab, old.kubeconfig, "DeleteDenied")
    assert exists(lab, old.kubeconfig)
    old.release()
    for cluster in (old, incident.cluster):
        cluster.wait_until_gone()
        assert cluster.in_cloud() == []
    assert verdicts.ask(lab, incident.root).verdict == "allow"

    upgrade_to_v1beta2(lab)

    upgraded = WorkloadCluster(lab, tenant, "upgraded", class_in=classes).create()
    assert upgraded.cluster["apiVersion"] == "cluster.x-k8s.io/v1beta2"
    for provider in (*upgraded.certificates, *upgraded.credentials, *upgraded.classes):
        assert f"{tenant}/upgraded" in verdicts.wait_for_verdict(lab, provider, "deny").denial
    assert guard.running
