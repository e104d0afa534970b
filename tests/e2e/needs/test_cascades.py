"""A delete is judged over everything that goes with it, at any depth."""

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios.cluster_prune import cluster_prune
from lab.standins.metadata import manifest, owner_reference


@pytest.fixture(scope="module")
def nested(lab):
    return cluster_prune(lab, "enforce", nesting=1, provider="openstack")


def give_owner(lab, obj, namespace):
    owner = lab.api.create(manifest("v1/ConfigMap", unique("owner"), namespace))
    lab.api.patch(
        *address(obj), {"metadata": {"ownerReferences": [owner_reference(owner, controller=False)]}}
    )
    return owner


def test_every_level_above_the_cluster_is_refused(lab, guard, nested):
    verdicts.wait_for_verdict(lab, nested.cluster.certificates[0], "deny")

    for root in (nested.namespace, nested.organization, *nested.kustomizations):
        answer = verdicts.ask(lab, root)
        assert answer.denial.startswith(f"deleting {root['kind']} "), answer
        assert f"would strand Cluster {nested.cluster.namespace}/prod" in answer.denial


def test_an_owner_is_refused_unless_its_delete_orphans(lab, guard, nested):
    cluster = nested.cluster
    owner = give_owner(lab, cluster.credentials[0], cluster.namespace)
    above = give_owner(lab, owner, cluster.namespace)

    for root in (owner, above):
        assert "would strand" in verdicts.wait_for_verdict(lab, root, "deny").denial
        assert verdicts.ask(lab, root, propagation="Foreground").verdict == "deny"
        assert verdicts.ask(lab, root, propagation="Orphan").verdict == "allow"
