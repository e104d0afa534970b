"""Deleting many objects at once, or only as a dry run, gets the verdicts of a single delete."""

import pytest

from lab import verdicts
from lab.api import ApiError
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import annotate, exists, secret

ALLOW_DELETE = "pruneguard.io/allow-delete"


@pytest.fixture
def cluster(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create()
    verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")
    return cluster


def test_kubectl_delete_all_takes_only_what_nothing_needs(lab, cluster):
    spare = lab.api.create(secret("spare", cluster.namespace))

    result = lab.kubectl("delete", "secrets", "--all", "--wait=false", "-n", cluster.namespace, check=False)

    assert result.returncode == 1
    assert result.stderr.count("denied the request") == len(cluster.certificates)
    assert all(exists(lab, certificate) for certificate in cluster.certificates)
    assert not exists(lab, spare)


def test_a_collection_is_judged_item_by_item_though_its_reviews_have_no_name(lab, cluster):
    with pytest.raises(ApiError, match=f"would strand Cluster {cluster.namespace}/prod"):
        lab.api.request("DELETE", f"/api/v1/namespaces/{cluster.namespace}/secrets")

    assert all(exists(lab, certificate) for certificate in cluster.certificates)


def test_a_dry_run_gets_the_same_answer_and_leaves_no_event(lab, cluster):
    rehearsed, deleted = cluster.certificates[:2]
    assert verdicts.ask(lab, rehearsed).verdict == "deny"

    assert verdicts.ask(lab, deleted) == verdicts.delete(lab, deleted)

    verdicts.wait_for_event(lab, deleted, "DeleteDenied")
    assert verdicts.events(lab, rehearsed, "DeleteDenied") == []


def test_a_dry_run_of_an_override_frees_nothing(lab, guard):
    incident = cluster_prune(lab, "enforce")
    verdicts.wait_for_verdict(lab, incident.cluster.certificates[0], "deny")
    annotate(lab, incident.root, ALLOW_DELETE, "only a rehearsal")

    assert not verdicts.ask(lab, incident.root).denial

    annotate(lab, incident.root, ALLOW_DELETE, None)
    assert verdicts.delete(lab, incident.organization).verdict == "deny"
    verdicts.wait_for_event(lab, incident.organization, "DeleteDenied")
    assert verdicts.events(lab, incident.root, "DeleteOverridden") == []
