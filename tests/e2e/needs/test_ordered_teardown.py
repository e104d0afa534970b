"""With `teardown: ordered`, a delete is admitted and finishes by itself in a safe order."""

import pytest

from lab import verdicts
from lab.lab import MODE_LABEL, unique
from lab.scenarios import gitops
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import annotate, exists, live, shared_namespace, wait_until_gone
from lab.standins.metadata import condition, is_deleting, manifest, marked
from lab.wait import wait_for

TEARDOWN = "pruneguard.io/teardown"


@pytest.mark.overlap
@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(
            {"nesting": 1, "credentials_in_git": True}, id="its child applies Cluster and credentials"
        ),
        pytest.param({"made_by": "App", "provider": "azure"}, id="an App makes the Cluster"),
    ],
)
def test_a_kustomization_takes_its_cluster_down_first_and_leaves_nothing(lab, guard, shape):
    incident = cluster_prune(lab, "enforce", **shape)
    cluster = incident.cluster
    cluster.hold()
    for provider in (cluster.certificates[0], cluster.credentials[-1]):
        verdicts.wait_for_verdict(lab, provider, "deny")
    assert verdicts.ask(lab, incident.root).verdict == "deny"

    annotate(lab, incident.root, TEARDOWN, "ordered")
    assert not verdicts.delete(lab, incident.root).denial

    cluster.wait_until_draining()
    verdicts.wait_for_event(lab, incident.organization, "DeleteDenied")
    for needed in (incident.namespace, cluster.kubeconfig, *cluster.credentials):
        assert not is_deleting(live(lab, needed))
    cluster.release()
    incident.wait_until_gone()
    assert cluster.in_cloud() == []
    # Those of Azure are in the Namespace.
    assert not any(exists(lab, obj) for obj in cluster.credentials)


@pytest.mark.overlap
def test_an_argo_application_takes_its_cluster_down_before_its_namespace(lab, guard):
    name = unique("tenant")
    namespace = marked(manifest("v1/Namespace", name), "labels", {MODE_LABEL: "enforce"})
    cluster = WorkloadCluster(lab, name)
    cluster.create_prerequisites()
    application, _ = gitops.application(lab, shared_namespace(lab, "argocd"), [namespace, *cluster.manifests])
    cluster.wait_until_running()
    cluster.hold()
    verdicts.wait_for_verdict(lab, application, "deny")

    annotate(lab, application, TEARDOWN, "ordered")
    assert not verdicts.delete(lab, application).denial

    verdicts.wait_for_event(lab, namespace, "DeleteDenied")
    assert exists(lab, cluster.kubeconfig)
    cluster.release()
    wait_until_gone(lab, namespace, application)
    assert cluster.in_cloud() == []


def take_namespace(lab, cluster):
    """Delete a Kustomization that has only the Cluster's Namespace, and wait until that cannot be emptied."""
    namespace = manifest("v1/Namespace", cluster.namespace)
    root = gitops.deploy(lab, [namespace])
    cluster.hold()
    verdicts.wait_for_verdict(lab, root, "deny")
    annotate(lab, root, TEARDOWN, "ordered")
    assert not verdicts.delete(lab, root).denial

    def refusal():
        failure = condition(live(lab, namespace), "NamespaceDeletionContentFailure")
        return failure.get("status") == "True" and failure["message"]

    assert "would strand" in wait_for(refusal, "the namespace controller to be refused")
    assert all(exists(lab, obj) for obj in (cluster.kubeconfig, *cluster.certificates))
    return root, namespace


@pytest.mark.overlap
def test_a_terminating_namespace_keeps_the_secrets_until_its_cluster_has_finished(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("slow", "enforce"), provider="hetzner").create()
    root, namespace = take_namespace(lab, cluster)

    cluster.release()

    wait_until_gone(lab, root, namespace)
    assert cluster.in_cloud() == []


@pytest.mark.overlap
def test_a_terminating_namespace_gives_up_the_secrets_of_a_cluster_that_is_abandoned(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("dead", "enforce")).create()
    take_namespace(lab, cluster)

    annotate(lab, cluster.cluster, "pruneguard.io/allow-delete", "the region is closed")

    wait_until_gone(lab, cluster.kubeconfig, *cluster.certificates)
    event = verdicts.wait_for_event(lab, cluster.certificates[0], "DeleteOverridden")
    assert event["metadata"]["namespace"] == "pruneguard-system"
    assert "the region is closed" in event["message"]
    cluster.abandon()
