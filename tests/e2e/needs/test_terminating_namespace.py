"""In a terminating Namespace, the namespace controller gets the verdicts of a single delete."""

from lab import verdicts
from lab.api import address
from lab.lab import MODE_LABEL
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import annotate, exists, live, wait_until_gone
from lab.scenarios.outage import controllers_stopped
from lab.standins.metadata import condition, manifest
from lab.wait import wait_for


def namespace_of(cluster):
    return manifest("v1/Namespace", cluster.namespace)


def test_secrets_are_held_until_the_cluster_has_finished_or_is_given_up(lab, guard):
    draining, dead = clusters = [
        WorkloadCluster(lab, lab.namespace(name)).create() for name in ("slow", "dead")
    ]
    draining.hold()
    dead.pause()
    with controllers_stopped(lab):
        for cluster in clusters:
            lab.api.delete(*address(namespace_of(cluster)))
            lab.api.patch(*address(namespace_of(cluster)), {"metadata": {"labels": {MODE_LABEL: "enforce"}}})
            verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")

    for cluster in clusters:

        def refusal(cluster=cluster):
            failure = condition(live(lab, namespace_of(cluster)), "NamespaceDeletionContentFailure")
            return failure.get("status") == "True" and failure["message"]

        assert "would strand" in wait_for(refusal, "the namespace controller to be refused")
        assert all(exists(lab, obj) for obj in (cluster.kubeconfig, *cluster.certificates))
    draining.release()
    annotate(lab, dead.cluster, "pruneguard.io/allow-delete", "the region is closed")

    wait_until_gone(lab, namespace_of(draining))
    assert draining.in_cloud() == []
    wait_until_gone(lab, dead.kubeconfig, *dead.certificates)
    event = verdicts.wait_for_event(lab, dead.certificates[0], "DeleteOverridden")
    assert event["metadata"]["namespace"] == "pruneguard-system"
    assert "the region is closed" in event["message"]
    dead.abandon()
