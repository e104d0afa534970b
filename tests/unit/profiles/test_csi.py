"""The CSI profile, on volumes and snapshots as the sidecars write them."""

import pytest

from tests.support.worlds.scanning import scanned
from tests.support.worlds.storage import claim, volume_of
from tests.support.worlds.world import World, may
from webhook.graph import refs
from webhook.messages.plans import steps_by_hand
from webhook.messages.verdicts import explain
from webhook.needs.linked_namespaces import linked_namespaces
from webhook.planning.plan import Plan

DELETION_SECRET = "volume.kubernetes.io/provisioner-deletion-secret"
PROVISIONER = "external-provisioner.volume.kubernetes.io/finalizer"
SNAPSHOTS = "snapshot.storage.k8s.io"


def volume(world, secret=None, driver="ebs.csi.aws.com", policy="Delete", annotations=None):
    """A dynamically provisioned volume in the namespace `team`. Returns its claim."""
    data = claim(world, "team/data", policy=policy)
    world.bodies[volume_of(data)]["spec"] |= {"csi": {"driver": driver}, "storageClassName": "fast"}
    world.metadata(volume_of(data))["finalizers"] = [PROVISIONER] if policy == "Delete" else []
    _, namespace, name = secret or ("", "", "")
    named = {f"{DELETION_SECRET}-name": name, f"{DELETION_SECRET}-namespace": namespace}
    marks = {"pv.kubernetes.io/provisioned-by": driver} | (named if annotations is None else annotations)
    world.mark(volume_of(data), "annotations", marks)
    return data


def driver(world, path, sidecar="csi-provisioner"):
    image, rules = f"registry.k8s.io/sig-storage/{sidecar}:v5", [may("", "persistentvolumes")]
    return world.operator(path, image=image, rules=rules)[0]


@pytest.fixture
def world():
    world = World()
    world.team, world.storage = world.namespace("team"), world.namespace("storage", None)
    world.secret = world.add(refs.SECRET, "storage/array")
    return world


@pytest.mark.parametrize(("policy", "outcome"), [("Delete", "deny"), ("Retain", "allow")])
def test_the_secret_is_held_in_the_mode_of_the_claims_namespace(world, policy, outcome):
    volume(world, world.secret, policy=policy)

    assert (world.outcome(world.secret), world.outcome(world.storage)) == (outcome, outcome)


@pytest.mark.parametrize("provider", ["Secret", "driver"])
def test_no_advice_or_plan_deletes_a_claim_or_strips_a_volumes_finalizer_to_make_way(world, provider):
    volume(world, world.secret if provider == "Secret" else None)
    driver(world, "storage/ebs-csi-controller" if provider == "driver" else "other/ebs-csi-controller")
    plan = Plan(world.view(), world.graph.get(world.storage))

    denial = " ".join(explain(world.judge(world.storage)))

    assert "move the data of PersistentVolumeClaim team/data" in denial
    assert "kubectl" not in denial
    assert [step.node.ref for steps in plan.rounds for step in steps] == [world.storage]
    assert [repair.commands for repair in steps_by_hand(plan)] == [()]


def test_once_the_claim_has_gone_the_advice_is_to_wait(world):
    world.remove(volume(world, world.secret))

    assert "wait for the PersistentVolume" in " ".join(explain(world.judge(world.secret)))


def test_a_plan_puts_a_claim_that_goes_anyway_before_its_driver(world):
    driver(world, "team/ebs-csi-controller")
    data = volume(world)

    plan = Plan(world.view(), world.graph.get(world.team))

    assert [step.node.ref for steps in plan.rounds for step in steps] == [data, world.team]


def test_a_new_claim_of_the_same_name_is_not_taken_for_that_of_a_released_volume(world):
    data = volume(world, world.secret)
    world.bodies[volume_of(data)]["status"]["phase"] = "Released"
    world.sync(volume_of(data))

    assert "PersistentVolumeClaim" not in " ".join(explain(world.judge(world.secret)))


def test_a_namespace_with_a_claim_and_its_secret_may_go_and_the_secret_goes_last(world):
    secret = world.add(refs.SECRET, "team/key")
    data = volume(world, secret)
    assert not world.judge(world.team).refuses

    world.start_deleting(world.team)
    world.remove(data)

    assert world.outcome(secret) == "deny"
    world.remove(volume_of(data))
    assert world.outcome(secret) == "allow"


def test_an_uninstall_of_a_claim_and_its_secret_is_deferred_and_not_refused(world):
    secret = world.add(refs.SECRET, "team/key")
    world.uninstall("team/app", secret, volume(world, secret))

    assert world.outcome(secret, user="ana") == "defer"


def test_a_claim_that_names_its_volume_as_its_owner_is_judged_all_the_same(world):
    data = volume(world, world.secret)
    world.metadata(data)["ownerReferences"] = [world.owner_reference(volume_of(data))]
    world.sync(data)

    assert world.outcome(world.storage) == "deny"


@pytest.mark.parametrize(("annotations", "outcomes"), [(None, ["allow"] * 2), ({}, ["warn", "deny"])])
def test_only_a_volume_without_the_annotations_needs_its_class_and_the_secret_there(
    world, annotations, outcomes
):
    prefix = "csi.storage.k8s.io/provisioner-secret"
    parameters = {f"{prefix}-name": "array", f"{prefix}-namespace": "storage"}
    storage_class = world.add(refs.STORAGE_CLASS, "fast", parameters=parameters)
    volume(world, annotations=annotations)

    assert [world.outcome(storage_class), world.outcome(world.storage)] == outcomes


def test_a_volume_is_stranded_by_the_loss_of_its_secret_but_not_by_that_of_its_class(world):
    data = volume(world, annotations={})
    assert scanned(world).would_hang == []

    volume(world, world.secret)
    world.remove(world.secret)
    assert [cause.objects for cause in scanned(world).would_hang] == [(volume_of(data),)]


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("ebs.csi.aws.com", ["ebs-csi-controller"]),
        ("rook-ceph.rbd.csi.ceph.com", ["csi-rbdplugin-provisioner"]),
        ("csi.vendor.example", ["array-controller"]),
        ("pd.csi.storage.gke.io", []),
    ],
    ids=["by its name", "by its namespace and name", "by its release", "outside the cluster"],
)
def test_of_several_drivers_only_the_volumes_own_is_needed(world, name, held):
    paths = ["storage/ebs-csi-controller", "storage/efs-csi-controller", "storage/array-controller"]
    paths += ["rook-ceph/csi-rbdplugin-provisioner", "rook-ceph/csi-cephfsplugin-provisioner"]
    workloads = [driver(world, path) for path in paths]
    world.release("storage/array", workloads[2], world.add(refs.CSI_DRIVER, "csi.vendor.example"))
    world.start_deleting(volume(world, driver=name))

    assert [one.name for one in workloads if world.outcome(one) != "allow"] == held
    assert [one.name for one in workloads if world.outcome(one) == "deny"] == held


def test_a_driver_may_go_once_it_is_installed_again_elsewhere(world):
    driver(world, "storage/ebs-csi-controller")
    volume(world)
    assert world.outcome(world.storage) == "deny"

    driver(world, "add-ons/aws-ebs-csi-controller")

    assert world.outcome(world.storage) == "allow"


def test_a_driver_in_kube_system_is_reviewed_for_an_enforced_claim(world):
    workload = driver(world, "kube-system/ebs-csi-controller")
    volume(world)

    assert workload in linked_namespaces(world.graph, world.catalog).system_objects


def test_a_namespace_with_both_the_driver_and_a_claim_is_refused(world):
    driver(world, "team/ebs-csi-controller")
    volume(world)

    assert world.outcome(world.team) == "deny"


@pytest.mark.parametrize(("policy", "outcome"), [("Delete", "deny"), ("Retain", "allow")])
def test_a_snapshot_needs_its_secret(world, policy, outcome):
    prefix = "snapshot.storage.kubernetes.io/deletion-secret"
    world.add(f"VolumeSnapshot.{SNAPSHOTS}", "team/nightly")
    world.add(
        f"VolumeSnapshotContent.{SNAPSHOTS}",
        "nightly",
        annotations={f"{prefix}-name": "array", f"{prefix}-namespace": "storage"},
        spec={"deletionPolicy": policy, "volumeSnapshotRef": {"name": "nightly", "namespace": "team"}},
    )

    assert world.outcome(world.secret) == outcome
