"""A cluster's Secrets, ClusterClass and credentials are held for as long as it needs them."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import live, secret
from lab.scenarios.providers import PROVIDERS
from lab.standins.metadata import condition
from lab.wait import wait_for


@pytest.fixture(scope="module")
def tenant(lab):
    return lab.namespace("tenant", "enforce")


@pytest.fixture(scope="module")
def cluster(lab, tenant):
    return WorkloadCluster(lab, tenant, class_in=tenant).create()


def test_the_certificates_are_held(lab, guard, cluster):
    for certificate in cluster.certificates:
        answer = verdicts.wait_for_verdict(lab, certificate, "deny")
        assert f"would strand Cluster {cluster.namespace}/prod" in answer.denial


def test_secrets_that_only_look_like_the_clusters_are_not_held(lab, guard, cluster):
    bootstrap = lab.api.require("Secret", cluster.machines()[0]["metadata"]["name"], cluster.namespace)
    namesakes = [secret("prod-ca-backup", cluster.namespace), secret("other-kubeconfig", cluster.namespace)]
    verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")

    for obj in (bootstrap, *map(lab.api.create, namesakes)):
        assert verdicts.ask(lab, obj).verdict == "allow"


def test_the_cluster_class_is_held(lab, guard, cluster):
    answer = verdicts.wait_for_verdict(lab, cluster.classes[0], "deny")
    assert f"would strand Cluster {cluster.namespace}/prod" in answer.denial


@pytest.mark.twin
def test_unguarded_a_cluster_without_its_class_cannot_finish(lab):
    namespace = lab.namespace("tenant")
    cluster = WorkloadCluster(lab, namespace, class_in=namespace).create()

    lab.api.delete(*address(cluster.classes[0]))
    lab.api.delete(*address(cluster.cluster))

    stuck = wait_for(lambda: condition(live(lab, cluster.cluster), "Deleting"), "the Cluster to be stuck")
    assert f"ClusterClass {namespace}/prod-class not found" in stuck["message"]
    assert len(cluster.in_cloud()) == 5
    cluster.abandon()


@pytest.mark.overlap("tenant")
@pytest.mark.parametrize("provider", ["aws", "vsphere-secret"])
def test_every_link_to_the_credentials_is_held_until_the_cluster_has_gone(lab, guard, tenant, provider):
    cluster = WorkloadCluster(lab, tenant, provider, provider=provider).create()
    for link in cluster.credentials:
        assert f"{tenant}/{provider}" in verdicts.wait_for_verdict(lab, link, "deny").denial

    cluster.hold()
    assert verdicts.delete(lab, cluster.cluster).only_warns_of_loss
    cluster.wait_until_draining()
    assert {verdicts.ask(lab, link).verdict for link in (cluster.kubeconfig, *cluster.credentials)} == {
        "deny"
    }
    cluster.release()
    cluster.wait_until_gone()

    assert cluster.in_cloud() == []
    if provider == "vsphere-secret":
        assert lab.api.get(*address(cluster.credentials[0])) is None
    else:
        assert {verdicts.ask(lab, link).verdict for link in cluster.credentials} == {"allow"}


# vSphere's own finalizer keeps a Secret that its cluster names directly.
@pytest.mark.twin
@pytest.mark.parametrize("provider", [name for name in PROVIDERS if name != "vsphere-secret"])
def test_unguarded_a_cluster_without_its_credentials_keeps_running(lab, provider):
    cluster = WorkloadCluster(lab, lab.namespace("tenant"), provider=provider).create()
    lost = cluster.credentials[-1]

    lab.api.delete(*address(lost))
    lab.api.delete(*address(cluster.cluster))

    assert f"{lost['metadata']['name']} not found" in cluster.wait_until_stranded()
    assert len(cluster.in_cloud()) == 5
    cluster.abandon()
