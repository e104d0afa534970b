"""A protected Cluster is not taken apart, and its workers can still come and go."""

from dataclasses import replace

import pytest

from tests.support.worlds.storage import claim, confirm, protect
from tests.support.worlds.world import APPLICATION, CLUSTER, CONTROL_PLANE, FLUX, MACHINE, NOW, World
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.pieces import SAME_COMMAND_SECONDS, note_refusal
from webhook.planning.plan import Plan
from webhook.policy.confirmations import annotations_confirming
from webhook.policy.judge import is_plainly_allowed
from webhook.policy.live_reads import live_reads_for

HOME = namespace_ref("acme")
PROD, PLANE, NETWORK, POOL = (
    Ref(kind, "acme", "prod")
    for kind in (
        CLUSTER,
        CONTROL_PLANE,
        "AWSCluster.infrastructure.cluster.x-k8s.io",
        "MachineDeployment.cluster.x-k8s.io",
    )
)
MOVED = {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}


@pytest.fixture
def world():
    """Nothing has adopted the AWSCluster yet, as after a restore."""
    world = World()
    protect(world, world.namespace("acme"))
    reference = {
        "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2",
        "kind": "AWSCluster",
        "name": "prod",
    }
    world.cluster(PROD.path, machines=0, infrastructureRef=reference)
    world.add(NETWORK.kind, NETWORK.path)
    world.add(POOL.kind, POOL.path, owners=[PROD])
    return world


def lost(world, ref, **request):
    """What the webhook would refuse the delete for."""
    if is_plainly_allowed(world.graph, world.catalog, ref, world.metadata(ref)["uid"]):
        return []
    return [loss.node.ref for loss in world.judge(ref, **request).losses]


@pytest.mark.parametrize("piece", [PLANE, NETWORK], ids=str)
def test_a_vital_piece_is_protected_with_its_cluster(world, piece):
    assert lost(world, piece) == [piece]
    assert PROD in live_reads_for(world.judge(piece)).refs
    assert piece in Plan(world.view(), world.graph.get(piece)).unconfirmed

    protect(world, HOME, "")
    assert lost(world, piece) == []
    protect(world, PROD)
    assert lost(world, piece) == [piece]


def test_so_it_is_under_a_kustomization_that_leaves_the_cluster(world):
    assert lost(world, world.kustomization("flux/all", PROD, PLANE, NETWORK)) == [PROD]
    assert lost(world, world.kustomization("flux/network", NETWORK)) == [NETWORK]

    world.mark(PROD, "annotations", {f"{FLUX}/prune": "disabled"})
    assert lost(world, world.kustomization("flux/all", PROD, PLANE, NETWORK)) == [PLANE, NETWORK]


RELEASES = {
    "the Cluster's loss is confirmed": lambda world: confirm(world, PROD),
    "its own is": lambda world: confirm(world, NETWORK),
    "the Cluster is being deleted": lambda world: world.start_deleting(PROD),
    "clusterctl has moved it": lambda world: world.mark(NETWORK, "annotations", MOVED),
    "it is exempt": lambda world: protect(world, NETWORK, "false"),
    "the Cluster is exempt": lambda world: protect(world, PROD, "false"),
}


@pytest.mark.parametrize("change", RELEASES.values(), ids=RELEASES)
def test_a_vital_piece_goes_if(world, change):
    change(world)

    assert lost(world, NETWORK) == []


def test_a_worker_pool_and_a_machine_go_by_themselves(world):
    assert lost(world, POOL) == lost(world, world.add(MACHINE, "acme/prod-0", owners=[PLANE])) == []


@pytest.mark.parametrize("refused", [PROD, NETWORK], ids=str)
@pytest.mark.parametrize(
    ("user", "seconds_ago", "losses"), [("ana", 0, [POOL]), ("ben", 0, []), ("ana", SAME_COMMAND_SECONDS, [])]
)
def test_a_worker_pool_stays_for_whoever_was_just_refused_its_cluster(
    world, refused, user, seconds_ago, losses
):
    note_refusal(replace(world.view(), now=NOW - seconds_ago), world.graph.get(refused), "ana")

    assert lost(world, POOL, user=user) == losses


@pytest.mark.parametrize(("drops_cluster", "losses"), [(True, [POOL]), (False, [])])
def test_argo_cd_prunes_a_worker_pool_only_if_it_keeps_the_cluster(world, drops_cluster, losses):
    world.metadata(POOL)["finalizers"] = ["cluster.x-k8s.io/machinedeployment"]
    world.sync(POOL)
    resources = [
        {
            "group": "cluster.x-k8s.io",
            "kind": kind,
            "namespace": "acme",
            "name": "prod",
            "requiresPruning": drops,
        }
        for kind, drops in (("Cluster", drops_cluster), ("MachineDeployment", True))
    ]
    spec = {"destination": {"name": "in-cluster"}}
    world.add(APPLICATION, "argocd/prod", spec=spec, status={"resources": resources})

    assert lost(world, POOL) == losses


def test_the_commands_confirmation_of_a_cluster_covers_its_pieces_but_no_data_that_it_gains(world):
    world.mark(PROD, "annotations", annotations_confirming("retired", world.graph.find([PROD]), NOW))
    later = claim(world, "acme/later", owners=[PROD])

    assert (lost(world, NETWORK), lost(world, PROD), lost(world, later)) == ([], [later], [later])
