"""A delete is judged over everything that goes with it, at any depth."""

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import gitops
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import live
from lab.standins.metadata import manifest, owner_reference


@pytest.fixture(scope="module")
def nested(lab):
    return cluster_prune(lab, "enforce", nesting=3)


@pytest.fixture
def cluster(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("tenant", "enforce"), provider="openstack").create()
    verdicts.wait_for_verdict(lab, cluster.credentials[0], "deny")
    return cluster


def give_owner(lab, obj, namespace):
    owner = lab.api.create(manifest("v1/ConfigMap", unique("owner"), namespace))
    owners = [
        *live(lab, obj)["metadata"].get("ownerReferences", []),
        owner_reference(owner, controller=False),
    ]
    lab.api.patch(*address(obj), {"metadata": {"ownerReferences": owners}})
    return owner


def test_every_level_above_the_cluster_is_refused(lab, guard, nested):
    verdicts.wait_for_verdict(lab, nested.cluster.certificates[0], "deny")

    for root in (nested.namespace, nested.organization, *nested.kustomizations):
        answer = verdicts.ask(lab, root)
        assert answer.denial.startswith(f"deleting {root['kind']} "), answer
        assert f"would strand Cluster {nested.cluster.namespace}/prod" in answer.denial


def test_a_kustomization_that_holds_itself_is_judged_like_any_other(lab, cluster):
    root = gitops.deploy(lab, [])
    gitops.commit(lab, root, [root])
    assert verdicts.ask(lab, root).verdict == "allow"

    gitops.commit(lab, root, [root, *cluster.credentials])
    assert verdicts.ask(lab, root).verdict == "deny"


def test_an_owner_is_refused_unless_its_delete_orphans(lab, cluster):
    owner = give_owner(lab, cluster.credentials[0], cluster.namespace)
    above = give_owner(lab, owner, cluster.namespace)

    for root in (owner, above):
        assert "would strand" in verdicts.wait_for_verdict(lab, root, "deny").denial
        assert verdicts.ask(lab, root, propagation="Foreground").verdict == "deny"
        assert verdicts.ask(lab, root, propagation="Orphan").verdict == "allow"


def test_one_of_two_owners_may_go(lab, cluster):
    first = give_owner(lab, cluster.credentials[0], cluster.namespace)
    verdicts.wait_for_verdict(lab, first, "deny")

    give_owner(lab, cluster.credentials[0], cluster.namespace)

    assert verdicts.ask(lab, first).verdict == "allow"


def test_a_namespace_is_refused_when_it_holds_only_the_credentials_of_a_cluster(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("tenant", "enforce"), provider="vsphere").create()
    verdicts.wait_for_verdict(lab, cluster.credentials[-1], "deny")

    home = manifest("v1/Namespace", cluster.credentials[-1]["metadata"]["namespace"])
    assert "would strand" in verdicts.ask(lab, home).denial
