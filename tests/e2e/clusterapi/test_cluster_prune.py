"""The cluster-prune incident, unguarded and guarded."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import live, wait_until_gone, wait_until_present
from lab.standins.metadata import is_deleting
from lab.wait import wait_for


@pytest.mark.twin
def test_unguarded_the_prune_strands_the_pool_whatever_made_the_cluster(lab):
    incidents = [cluster_prune(lab, made_by=maker) for maker in ("Kustomization", "App", "HelmRelease")]
    for incident in incidents:
        incident.cluster.hold()
        lab.api.delete(*address(incident.root))

    for incident in incidents:
        cluster = incident.cluster
        wait_until_gone(lab, cluster.kubeconfig)
        cluster.release()
        assert "prod-kubeconfig not found" in cluster.wait_until_stranded()
        wait_for(lambda: cluster.in_cloud() == ["network"], "the Machines to go undrained")  # noqa: B023
        assert is_deleting(live(lab, cluster.pool))
        assert is_deleting(live(lab, incident.namespace))
        cluster.abandon()


@pytest.mark.overlap
def test_the_prune_is_refused_until_the_cluster_has_left_git_and_gone(lab, guard):
    incident = cluster_prune(lab, "enforce")
    cluster = incident.cluster
    verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")
    assert verdicts.delete(lab, incident.root).verdict == "deny"

    cluster.hold()
    incident.remove_cluster_from_git()
    cluster.wait_until_draining()
    assert verdicts.delete(lab, incident.root).verdict == "deny"
    cluster.release()
    cluster.wait_until_gone()

    assert verdicts.delete(lab, incident.root).verdict == "allow"
    incident.wait_until_gone()
    assert cluster.in_cloud() == []


@pytest.mark.twin
def test_a_cluster_that_is_deleted_by_hand_comes_back_from_git(lab):
    incident = cluster_prune(lab)
    cluster = incident.cluster
    lab.api.delete(*address(cluster.cluster))
    cluster.wait_until_gone()

    # A short interval would race with the teardown, so this stands for Flux's next turn.
    gitops.commit(lab, incident.root, [incident.organization, *cluster.manifests])

    wait_until_present(lab, cluster.cluster)


@pytest.mark.overlap
def test_a_commit_that_removes_the_organization_with_its_cluster_takes_both_in_order(lab, guard):
    incident = cluster_prune(lab, "enforce")
    cluster = incident.cluster
    verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")

    gitops.commit(lab, incident.root, [])

    cluster.wait_until_gone()
    wait_until_gone(lab, incident.organization)
    event = verdicts.wait_for_event(lab, incident.organization, "DeleteDenied")
    assert event["metadata"]["namespace"] == "default"
    assert cluster.in_cloud() == []
