"""A protected Cluster is not taken apart, and its workers can still come and go."""

import cProfile
import pstats

import pytest

from tests.support.worlds.argocd import ON_SPOKE, track
from tests.support.worlds.storage import claim, confirm, protect
from tests.support.worlds.world import APPLICATION, CLUSTER, CONTROL_PLANE, FLUX, MACHINE, NOW, World, may
from webhook.diagnosis.scan.roots import risks
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.index import Needs
from webhook.needs.pieces import pieces_of
from webhook.planning.plan import Plan
from webhook.policy.confirmations import annotations_confirming
from webhook.policy.judge import is_plainly_allowed
from webhook.policy.live_reads import live_reads_for

HOME = namespace_ref("acme")
PROD, PLANE, NETWORK, POOL, TEMPLATE = (
    Ref(kind, "acme", "prod")
    for kind in (
        CLUSTER,
        CONTROL_PLANE,
        "AWSCluster.infrastructure.cluster.x-k8s.io",
        "MachineDeployment.cluster.x-k8s.io",
        "AWSMachineTemplate.infrastructure.cluster.x-k8s.io",
    )
)
KUSTOMIZE = "system:serviceaccount:flux-system:kustomize-controller"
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
    machine = {"infrastructureRef": reference | {"kind": "AWSMachineTemplate"}}
    world.add(POOL.kind, POOL.path, owners=[PROD], spec={"template": {"spec": machine}})
    world.add(TEMPLATE.kind, TEMPLATE.path, owners=[PROD])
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


@pytest.mark.parametrize("user", ["ana", "system:serviceaccount:ci:runner", ""])
@pytest.mark.parametrize("piece", [POOL, TEMPLATE], ids=str)
def test_a_worker_pool_and_its_template_are_not_deleted_by_hand(world, piece, user):
    assert lost(world, piece, user=user) == [piece]
    world.kustomization("flux/all", PROD, POOL, TEMPLATE)
    assert lost(world, piece, user=user) == [piece]
    assert [loss.node.ref for loss in Plan(world.view(), world.graph.get(piece)).losses] == [piece]


def test_a_pools_own_infrastructure_stays_until_the_pool_goes(world):
    group = world.add(TEMPLATE.kind, TEMPLATE.path, owners=[POOL])

    assert lost(world, group, user="ana") == [group]
    assert world.graph.get(group) in pieces_of(world.view(), world.graph.get(PROD))
    world.start_deleting(POOL)
    assert lost(world, group, user="ana") == []


def test_a_machine_goes_by_hand_only_if_something_replaces_it(world):
    label = {"cluster.x-k8s.io/cluster-name": "prod"}
    replaced = world.add(MACHINE, "acme/prod-0", owners=[PLANE], labels=label)
    alone = world.add(MACHINE, "acme/prod-1", owners=[PROD], labels=label)

    assert [lost(world, one, user="ana") for one in (replaced, alone)] == [[], [alone]]


def test_an_old_template_goes_by_hand(world):
    assert lost(world, world.add(TEMPLATE.kind, "acme/old", owners=[PROD]), user="ana") == []


POOL_GOES = {
    "its loss is confirmed": lambda world: confirm(world, POOL),
    "the Cluster's is": lambda world: confirm(world, PROD),
    "the Cluster is being deleted": lambda world: world.start_deleting(PROD),
    "the Cluster is exempt": lambda world: protect(world, PROD, "false"),
    "clusterctl has moved it": lambda world: [
        world.mark(one, "annotations", MOVED) for one in (POOL, TEMPLATE)
    ],
    "Helm upgrades its release": lambda world: world.release(
        "acme/prod", PROD, POOL, TEMPLATE, status="pending-upgrade"
    ),
    "Helm uninstalls a release of its own": lambda world: world.uninstall("acme/pool", POOL, TEMPLATE),
}


@pytest.mark.parametrize("change", POOL_GOES.values(), ids=POOL_GOES)
def test_a_person_deletes_a_worker_pool_with_its_template_if(world, change):
    change(world)

    assert lost(world, TEMPLATE, user="ana") == lost(world, POOL, user="ana") == []


def test_flux_prunes_a_worker_pool_with_its_template(world):
    world.kustomization("flux/all", PROD, POOL, TEMPLATE)

    assert lost(world, TEMPLATE, user=KUSTOMIZE) == lost(world, POOL, user=KUSTOMIZE) == []


def test_cluster_api_removes_a_pool_from_a_topology(world):
    world.namespace("capi", None)
    world.operator(
        "capi/capi-controller-manager", rules=[may("cluster.x-k8s.io", "clusters", "clusters/status")]
    )

    assert lost(world, POOL, user="system:serviceaccount:capi:capi-controller-manager") == []


def test_a_pool_with_its_own_label_can_still_get_another_template(world):
    protect(world, POOL)
    world.kustomization("flux/all", PROD, POOL, TEMPLATE)

    assert lost(world, TEMPLATE, user=KUSTOMIZE) == []


def test_scan_counts_the_pieces_that_a_root_takes_from_a_cluster(world):
    network = world.kustomization("flux/network", NETWORK)

    found = {risk.root: risk for risk in risks(Needs(world.view(enforce_all=True)), lambda *_: None)}

    assert [one.node.ref for one in found[network].destroys] == [*found[network].refusable] == [NETWORK]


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

    assert lost(world, POOL, user="system:serviceaccount:argocd:controller") == losses


def test_a_tenant_cannot_skip_the_confirmation_of_a_piece_by_posing_as_argo_cd(world):
    track(world, "remote", world.add(TEMPLATE.kind, TEMPLATE.path))

    assert lost(world, TEMPLATE, user=ON_SPOKE) == []
    assert lost(world, TEMPLATE, user="system:serviceaccount:acme:argocd-manager") == [TEMPLATE]


def test_the_commands_confirmation_of_a_cluster_covers_its_pieces_but_no_data_that_it_gains(world):
    world.mark(PROD, "annotations", annotations_confirming("retired", world.graph.find([PROD]), NOW))
    later = claim(world, "acme/later", owners=[PROD])

    assert (lost(world, NETWORK), lost(world, PROD), lost(world, later)) == ([], [later], [later])


def test_the_work_for_a_leaf_does_not_grow_with_the_number_of_clusters(world):
    def calls():
        profile = cProfile.Profile()
        profile.runcall(world.judge, leaf)
        return pstats.Stats(profile).total_calls

    leaf = world.add("ConfigMap", "acme/settings")
    world.judge(leaf)  # fills the caches
    before = calls()
    for number in range(50):
        world.cluster(f"other/{number}")
    assert calls() <= before
