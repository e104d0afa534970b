"""One annotation lets a delete through, and who did it and why is recorded."""

import pytest

from lab import verdicts
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import annotate, exists, wait_until_gone

ALLOW_DELETE = "pruneguard.io/allow-delete"
REASON = 'leaked in "build 7"; $(rotate) it'


@pytest.fixture
def cluster(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create()
    for provider in (cluster.certificates[0], *cluster.credentials):
        verdicts.wait_for_verdict(lab, provider, "deny")
    yield cluster
    # All clusters in the lab need the same controllers, so this override would show in other tests' answers.
    annotate(lab, cluster.cluster, ALLOW_DELETE, None)


def test_a_leaked_credential_is_revoked_with_one_annotation(lab, guard, cluster):
    credential = cluster.credentials[-1]
    overrides = guard.metric("pruneguard_reviews_total", verdict="override")
    annotate(lab, credential, ALLOW_DELETE, REASON)

    assert not verdicts.delete(lab, credential).denial

    assert not exists(lab, credential)
    message = verdicts.wait_for_event(lab, credential, "DeleteOverridden")["message"]
    assert "admin" in message
    assert "$(rotate) it" in message
    assert guard.metric("pruneguard_reviews_total", verdict="override") > overrides
    assert verdicts.ask(lab, cluster.certificates[0]).verdict == "deny"


def test_annotating_a_dead_cluster_frees_all_that_it_holds(lab, cluster):
    cluster.pause()
    annotate(lab, cluster.cluster, ALLOW_DELETE, "the account is closed")

    for provider in (cluster.kubeconfig, *cluster.certificates, *cluster.credentials):
        assert not verdicts.delete(lab, provider).denial

    event = verdicts.wait_for_event(lab, cluster.credentials[0], "DeleteOverridden")
    assert "the account is closed" in event["message"]
    assert event["metadata"]["namespace"] == "default"


def test_an_override_on_a_root_covers_its_cascade_after_the_root_has_gone(lab, guard):
    incident = cluster_prune(lab, "enforce", nesting=1)
    cluster = incident.cluster
    cluster.hold()
    verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")
    annotate(lab, incident.root, ALLOW_DELETE, "a test cluster")

    assert not verdicts.delete(lab, incident.root).denial

    wait_until_gone(lab, *incident.kustomizations, cluster.kubeconfig, *cluster.certificates)
    assert len(cluster.machines()) == 3
    assert "a test cluster" in verdicts.wait_for_event(lab, incident.root, "DeleteOverridden")["message"]
    cluster.abandon()
