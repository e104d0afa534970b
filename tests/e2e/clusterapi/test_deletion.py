"""Deleting a Cluster is the safe way, and goes through to the very end."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops, references
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import exists, force_delete, wait_until_gone


def guarded(lab, cluster):
    verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")
    return cluster


@pytest.mark.overlap
def test_deleting_a_cluster_that_owns_its_credentials_in_the_foreground_leaves_nothing(lab, guard):
    tenant = lab.namespace("tenant", "enforce")
    cluster = guarded(lab, WorkloadCluster(lab, tenant, provider="vsphere-secret", class_in=tenant).create())

    assert verdicts.delete(lab, cluster.cluster, propagation="Foreground").only_warns_of_loss

    cluster.wait_until_gone()
    assert cluster.in_cloud() == []
    assert verdicts.delete(lab, cluster.classes[0]).verdict == "allow"


@pytest.mark.twin
def test_unguarded_a_foreground_deletion_collects_the_kubeconfig_too_early(lab):
    cluster = WorkloadCluster(lab, lab.namespace("tenant")).create()
    cluster.hold()

    lab.api.delete(*address(cluster.cluster), propagation="Foreground")

    wait_until_gone(lab, cluster.kubeconfig)
    cluster.release()
    assert "prod-kubeconfig not found" in cluster.wait_until_stranded()
    cluster.abandon()


@pytest.mark.overlap
def test_the_garbage_collector_is_refused_the_kubeconfig_only_until_the_machines_have_gone(lab, guard):
    """What deploys to the cluster keeps neither it nor its kubeconfig."""
    cluster = guarded(lab, WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create())
    remote = [
        set_up(lab, cluster.namespace, cluster.kubeconfig).dependent
        for set_up in (references.remote_kustomization, references.remote_app)
    ]
    cluster.hold()

    assert not verdicts.delete(lab, cluster.cluster, propagation="Foreground").denial

    verdicts.wait_for_event(lab, cluster.kubeconfig, "DeleteDenied")
    assert exists(lab, cluster.kubeconfig)
    cluster.release()
    cluster.wait_until_gone()
    assert cluster.in_cloud() == []
    for obj in remote:
        assert exists(lab, obj)
        force_delete(lab, obj)


@pytest.mark.overlap
@pytest.mark.parametrize("maker", ["Kustomization", "HelmRelease"])
def test_deleting_what_holds_only_a_cluster_leaves_nothing(lab, guard, maker):
    tenant = lab.namespace("tenant", "enforce")
    cluster = WorkloadCluster(lab, tenant)
    cluster.create_prerequisites()
    if maker == "Kustomization":
        root = gitops.deploy(lab, cluster.manifests)
    else:
        root = lab.api.create(gitops.installer(lab, maker, "prod", tenant, cluster.manifests))
        gitops.wait_until_installed(lab, root)
    cluster.wait_until_running()
    guarded(lab, cluster)

    assert verdicts.delete(lab, root).only_warns_of_loss

    cluster.wait_until_gone()
    wait_until_gone(lab, root)
    assert cluster.in_cloud() == []
    assert lab.api.list("Secret", tenant, labels="owner=helm") == []
