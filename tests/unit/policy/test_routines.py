"""Ordinary work goes on in a protected namespace: rotating snapshots, and freeing a scaled-down claim."""

import pytest

from tests.support.worlds.storage import claim, protect
from tests.support.worlds.world import World, may
from webhook.graph import refs
from webhook.graph.refs import Ref, namespace_ref

SNAPSHOT = "VolumeSnapshot.snapshot.storage.k8s.io"
TAKES_SNAPSHOTS = {
    "apiGroups": ["snapshot.storage.k8s.io"],
    "resources": ["*"],
    "verbs": ["create", "delete"],
}
EVERYTHING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
RUNS_ELASTICSEARCH = may("elasticsearch.k8s.elastic.co", "elasticsearches", "elasticsearches/status")


@pytest.fixture
def world():
    world = World()
    protect(world, world.namespace("acme"))
    return world


@pytest.fixture
def snapshot(world):
    return world.add(SNAPSHOT, "acme/nightly", status={"boundVolumeSnapshotContentName": "content"})


def sender(world, rule, name="tool", role="tool", binding="tool", home="tools"):
    world.add(refs.CLUSTER_ROLE, role, rules=[rule])
    world.bind(binding, role, Ref(refs.ACCOUNT, home, name))
    return f"system:serviceaccount:{home}:{name}"


@pytest.mark.parametrize(
    ("rule", "options", "outcome"),
    [
        pytest.param(TAKES_SNAPSHOTS, {}, "allow", id="its role names snapshots"),
        pytest.param(TAKES_SNAPSHOTS, {"binding": "acme/tool"}, "allow", id="in this namespace"),
        pytest.param(TAKES_SNAPSHOTS, {"binding": "other/tool"}, "deny", id="in another namespace"),
        pytest.param(TAKES_SNAPSHOTS, {"role": "edit"}, "deny", id="through a role for people"),
        pytest.param(TAKES_SNAPSHOTS | {"verbs": ["delete"]}, {}, "deny", id="it takes no snapshots"),
        pytest.param(EVERYTHING, {}, "deny", id="a dashboard with cluster-admin"),
        pytest.param(EVERYTHING, {"name": "velero"}, "allow", id="Velero with cluster-admin"),
        pytest.param(EVERYTHING, {"name": "velero-server"}, "allow", id="Velero from its chart"),
        pytest.param(EVERYTHING, {"name": "k10-k10", "home": "kasten-io"}, "allow", id="Kasten"),
        pytest.param(EVERYTHING, {"name": "k10-admin", "home": "kasten-io"}, "deny", id="a login to Kasten"),
    ],
)
def test_only_a_backup_tool_rotates_snapshots(world, snapshot, rule, options, outcome):
    assert world.outcome(snapshot, user=sender(world, rule, **options)) == outcome


def test_a_snapshot_with_its_own_label_is_not_rotated(world, snapshot):
    assert world.outcome(protect(world, snapshot), user=sender(world, TAKES_SNAPSHOTS)) == "deny"


def test_a_prune_is_no_rotation(world, snapshot):
    world.kustomization("acme/backups", snapshot)

    assert world.outcome(snapshot, user=sender(world, TAKES_SNAPSHOTS)) == "deny"


@pytest.mark.usefixtures("snapshot")
def test_deleting_the_namespace_is_no_rotation(world):
    assert world.outcome(namespace_ref("acme"), user=sender(world, TAKES_SNAPSHOTS)) == "deny"


@pytest.mark.parametrize(("rule", "outcome"), [(RUNS_ELASTICSEARCH, "allow"), (TAKES_SNAPSHOTS, "deny")])
def test_a_databases_operator_frees_a_claim_that_has_no_owner(world, rule, outcome):
    assert world.outcome(claim(world, "acme/data-2"), user=sender(world, rule)) == outcome
