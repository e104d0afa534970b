"""What a cascade takes that Git cannot bring back."""

import pytest

from tests.support.worlds.storage import BUCKET, claim, protect, serve, volume_of
from tests.support.worlds.world import WIDGET, World
from webhook.graph import refs
from webhook.needs.cascade import Cascade, together
from webhook.needs.losses import losses_in
from webhook.profiles.loading import BadProfile

GI = 1024**3


@pytest.fixture
def world():
    world = World()
    world.namespace("acme")
    return world


def losses(world, *roots):
    view, nodes = world.view(), world.graph.find(roots)
    return losses_in(view, Cascade(view, together(nodes)).nodes)


def lost(world, *roots):
    return [loss.node.ref for loss in losses(world, *roots)]


def test_a_loss_has_its_words_and_its_size(world):
    data, cluster = claim(world, "acme/data", "100Gi"), world.cluster("acme/prod")

    found = losses(world, refs.namespace_ref("acme"))

    assert {loss.node.ref: (loss.what, loss.size) for loss in found} == {
        data: ("the data on its volume", 100 * GI),
        cluster: ("the cluster with all that runs on it", 0),
    }


@pytest.mark.parametrize(
    ("quantity", "size"),
    [("1.5Gi", 3 * GI // 2), ("5G", 5 * 10**9), ("2k", 2000), ("1e3", 1000), (4096, 4096), ("lots", 0)],
)
def test_a_size_is_read_as_kubernetes_reads_a_quantity(world, quantity, size):
    assert losses(world, claim(world, "acme/data", quantity))[0].size == size


@pytest.mark.parametrize(("policy", "is_lost"), [("Delete", True), ("Recycle", True), ("Retain", False)])
def test_a_claim_and_its_volume_go_by_the_reclaim_policy(world, policy, is_lost):
    data = claim(world, "acme/data", policy=policy)

    assert bool(lost(world, data)) == bool(lost(world, volume_of(data))) == is_lost


def test_a_claim_and_its_volume_are_one_loss(world):
    data = claim(world, "acme/data")

    assert lost(world, data, volume_of(data)) == [data]


def test_a_claim_whose_volume_cannot_be_seen_counts(world):
    data = claim(world, "acme/data", policy="Retain")
    world.remove(volume_of(data))

    assert lost(world, data) == [data]


@pytest.mark.parametrize("phase", ["Pending", "Lost"])
def test_a_claim_with_no_volume_is_no_loss(world, phase):
    assert lost(world, world.add(refs.CLAIM, "acme/data", status={"phase": phase})) == []


def test_what_is_going_already_is_no_loss_any_more(world):
    data = world.start_deleting(claim(world, "acme/data"))
    volume = protect(world, volume_of(data))
    assert lost(world, data, volume) == []

    world.remove(data)
    world.bodies[volume]["status"]["phase"] = "Released"
    assert lost(world, world.sync(volume)) == []


@pytest.mark.parametrize(
    "owner", [refs.POD, refs.JOB, refs.CLAIM, "DataUpload.velero.io", "ReplicationSource.volsync.backube"]
)
def test_scratch_space_is_no_loss(world, owner):
    scratch = claim(world, "acme/scratch", owners=[world.add(owner, "acme/owner")])

    assert lost(world, scratch, volume_of(scratch)) == []


def test_a_claim_with_a_lasting_owner_beside_a_pod_is_no_scratch_space(world):
    data = claim(world, "acme/data", owners=[world.add(refs.POD, "acme/db"), world.add(WIDGET, "acme/db")])

    assert lost(world, data) == [data]


def test_a_cluster_that_has_been_moved_is_no_loss(world):
    moved = {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}

    assert lost(world, world.mark(world.cluster("acme/prod"), "annotations", moved)) == []


RETAIN = {"persistentVolumeReclaimPolicy": "Retain"}
RESERVED = {"claimRef": {"namespace": "acme", "name": "data"}}
DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}


@pytest.mark.parametrize(
    ("spec", "kind", "beside", "is_lost"),
    [
        pytest.param({}, refs.SECRET, {}, True, id="nothing shows what becomes of its volume"),
        pytest.param({"volumeName": "x"}, refs.VOLUME, {"spec": RETAIN}, False, id="its volume is retained"),
        pytest.param(
            {"volumeName": "x"}, refs.VOLUME, {"spec": {}}, False, id="a volume's default is Retain"
        ),
        pytest.param({"volumeName": "y"}, refs.VOLUME, {"spec": RETAIN}, True, id="another volume is"),
        pytest.param({}, refs.VOLUME, {"spec": RESERVED}, False, id="a retained volume names it"),
        pytest.param(
            {"storageClassName": "x"}, refs.STORAGE_CLASS, {"reclaimPolicy": "Retain"}, False, id="its class"
        ),
        pytest.param(
            {"storageClassName": "x"}, refs.STORAGE_CLASS, {}, True, id="a class's default is Delete"
        ),
        pytest.param({}, refs.STORAGE_CLASS, {"reclaimPolicy": "Retain"}, True, id="another class retains"),
        pytest.param(
            {},
            refs.STORAGE_CLASS,
            {"reclaimPolicy": "Retain", "annotations": DEFAULT},
            False,
            id="the default class retains",
        ),
    ],
)
def test_a_claim_in_a_manifest_counts_unless_it_is_seen_to_be_retained(world, spec, kind, beside, is_lost):
    data = world.add(refs.CLAIM, "acme/data", spec={**spec, "resources": {"requests": {"storage": "1Gi"}}})
    world.add(kind, "x", **beside)

    assert [loss.size for loss in losses(world, data)] == [GI] * is_lost


@pytest.mark.parametrize("has_crd", [True, False], ids=["in a cluster", "in manifests"])
@pytest.mark.parametrize(
    ("deletion", "management", "is_lost"),
    [
        pytest.param(None, None, True, id="no policy"),
        pytest.param("Delete", ["*"], True, id="v1's defaults"),
        pytest.param("Orphan", ["*"], False, id="v1, Orphan"),
        pytest.param("Orphan", None, False, id="v1, Orphan alone"),
        pytest.param("Delete", ["Observe"], False, id="v1, only observed"),
        pytest.param("Orphan", ["Observe", "Delete"], True, id="v1, an explicit Delete beats Orphan"),
        pytest.param(None, ["*"], True, id="v2's default"),
        pytest.param(None, ["Observe", "Create", "Update"], False, id="v2 without Delete"),
        pytest.param(None, [], False, id="v2, paused"),
    ],
)
def test_a_managed_resource_goes_by_its_policies(world, has_crd, deletion, management, is_lost):
    if has_crd:
        serve(world, BUCKET, "crossplane", "managed")
    spec = {"forProvider": {}, "deletionPolicy": deletion, "managementPolicies": management}

    assert bool(lost(world, world.add(BUCKET, "acme/logs", spec=spec))) == is_lost


def test_only_the_kinds_in_a_rules_category_are_read_in_full(world):
    serve(world, BUCKET, "managed")
    serve(world, WIDGET, "all")

    assert [world.catalog.reads_body(world.graph.kinds[kind]) for kind in (BUCKET, WIDGET)] == [True, False]
    assert lost(world, world.add(WIDGET, "acme/x", spec={"forProvider": {}})) == []


def test_a_crossplane_claim_loses_the_resources_of_its_composite_under_its_namespaces_label(world):
    serve(world, BUCKET, "managed", namespaced=False)
    serve(world, WIDGET, "claim")
    composite = world.add("XWidget.example.com", "x-1")
    labels = {"crossplane.io/claim-namespace": "acme"}
    bucket = world.add(BUCKET, "logs", owners=[composite], labels=labels, spec={"forProvider": {}})
    bound = {"apiVersion": "example.com/v1", "kind": "XWidget", "name": "x-1"}
    world.add(WIDGET, "acme/x", spec={"resourceRef": bound})

    (loss,) = losses(world, protect(world, refs.namespace_ref("acme")))

    assert (loss.node.ref, loss.protected) == (bucket, True)


@pytest.mark.parametrize(
    ("on_namespace", "on_claim", "on_volume", "protected"),
    [
        pytest.param("", "", "", None, id="no label"),
        pytest.param("true", "", "", True, id="the Namespace's"),
        pytest.param("true", "false", "", False, id="the claim is exempt"),
        pytest.param("false", "true", "", True, id="the claim's beats the Namespace's"),
        pytest.param("", "", "true", True, id="the volume's"),
        pytest.param("yes", "", "", None, id="another value"),
    ],
)
def test_the_nearest_label_counts_for_a_claim_and_its_volume(
    world, on_namespace, on_claim, on_volume, protected
):
    data = protect(world, claim(world, "acme/data"), on_claim)
    protect(world, refs.namespace_ref("acme"), on_namespace)
    protect(world, volume_of(data), on_volume)

    assert [losses(world, ref)[0].protected for ref in (data, volume_of(data))] == [protected] * 2


@pytest.mark.parametrize(
    ("kind", "counts"), [(refs.SECRET, True), (WIDGET, True), (refs.POD, False), (refs.REPLICA_SET, False)]
)
def test_the_label_makes_a_loss_of_any_object_but_those_that_labels_are_copied_to(world, kind, counts):
    assert bool(lost(world, protect(world, world.add(kind, "acme/x")))) == counts


def test_a_labelled_namespace_is_no_loss_itself(world):
    assert lost(world, protect(world, refs.namespace_ref("acme"))) == []


def test_a_profile_adds_kinds():
    rule = f"{{kind: {WIDGET}, unless: {{spec.keep: true}}, loses: its snapshots, size: status.used}}"
    world = World(f"{{version: 1, name: mine, irreplaceable: [{rule}]}}")
    widget = world.add(WIDGET, "acme/a", status={"used": "2Gi"})
    kept = world.add(WIDGET, "acme/b", spec={"keep": True})

    assert [loss[1:3] for loss in losses(world, widget, kept)] == [("its snapshots", 2 * GI)]


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("{loses: x}", "either a kind or a category"),
        ("{kind: A, category: a, loses: x}", "either a kind or a category"),
        ("{kind: A}", "irreplaceable.0.loses"),
        ("{kind: A, loses: x, each: spec.items}", "irreplaceable.0.each"),
        ("{kind: Secret, loses: x, size: data.size}", "only the metadata of a Secret"),
    ],
)
def test_a_bad_rule_is_refused_by_name(rule, problem):
    with pytest.raises(BadProfile, match=problem):
        World(f"{{version: 1, name: mine, irreplaceable: [{rule}]}}")
