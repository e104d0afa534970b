"""Where `allow-delete` counts."""

import pytest

from tests.support.worlds.world import NOW, World, beside
from webhook.graph.records import CascadeOverride
from webhook.graph.refs import SECRET
from webhook.messages.verdicts import explain
from webhook.policy.verdict import needed_in


@pytest.fixture
def world():
    world = World()
    world.home = world.namespace("team")
    world.prod = world.cluster("team/prod")
    world.ca = beside(world.prod, SECRET, "-ca")
    return world


@pytest.mark.parametrize("on", ["ca", "prod"], ids=["on the object", "on the dependent"])
def test_it_lets_the_delete_through_and_keeps_the_reason(world, on):
    marked = world.override(getattr(world, on), "leaked")
    verdict = world.judge(world.ca)
    assert not verdict.refuses
    assert [hold.override[:2] for hold in verdict.overridden] == [(marked, "leaked")]


@pytest.mark.parametrize("reason", ["", " \n"])
def test_an_empty_reason_does_not_count(world, reason):
    world.override(world.prod, reason)
    assert world.outcome(world.override(world.ca, reason)) == "deny"


def test_one_tenants_override_does_not_hide_the_warning_for_another(world):
    world.namespace("platform", None)
    world.namespace("other")
    shared = world.add("ClusterClass.cluster.x-k8s.io", "platform/gold")
    topology = {"classRef": {"name": "gold", "namespace": "platform"}}
    world.override(world.cluster("team/dead", topology=topology))
    assert world.outcome(shared) == "allow"

    world.cluster("other/prod", topology=topology)

    assert world.outcome(shared) == "warn"
    assert "other/prod" in " ".join(explain(world.judge(shared)))


def test_on_a_namespace_it_counts_only_once_that_is_deleted(world):
    assert world.outcome(world.override(world.home)) == "allow"
    assert world.outcome(world.ca) == "deny"
    world.start_deleting(world.home)
    assert world.outcome(world.ca) == "allow"


def test_on_a_root_it_covers_the_cascade_after_the_root_has_gone(world):
    root = world.override(world.kustomization("flux-system/team", world.home))
    covers = {node.uid: node.ref for node in needed_in(world.judge(root))}
    world.graph.records.put(CascadeOverride(root, world.graph.get(root).uid, "ana", "dead", covers, NOW))
    assert world.outcome(world.ca) == "deny"

    world.remove(root)

    assert world.outcome(world.ca) == "allow"
    world.remove(world.ca)
    assert world.outcome(world.add(SECRET, world.ca.path)) == "deny"
