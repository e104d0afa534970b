"""What a scan finds that is wrong today: stuck deletions, dead backends, lost controllers and leftovers."""

import pytest
import yaml

from tests.support.worlds.scanning import scanned, whole_cluster, with_operator
from tests.support.worlds.world import FINALIZER, NOW, WIDGET, World, may
from webhook.diagnosis.leftovers.deserted import probably_left
from webhook.diagnosis.leftovers.orphans import orphaned_hooks
from webhook.diagnosis.scan.finalizers import inferred_profile
from webhook.diagnosis.stranded import OVERDUE_SECONDS
from webhook.graph import refs

LONG_AGO = NOW - OVERDUE_SECONDS - 1
SNAPSHOT = "VolumeSnapshot.snapshot.storage.k8s.io"


def codes(causes):
    return [cause.code for cause in causes]


def test_a_deletion_with_no_fault_is_stuck_only_once_it_is_overdue():
    world = with_operator()
    for at, expected in ((NOW, []), (LONG_AGO, ["finalizer-pending"])):
        world.start_deleting(world.widget, at=at)
        assert codes(scanned(world).stuck) == expected


def test_a_fault_is_stuck_at_once_and_comes_before_what_may_be_slow():
    world = with_operator()
    world.start_deleting(world.ops, at=LONG_AGO)
    world.start_deleting(world.widget)
    world.remove(world.parts[0])

    first, second = scanned(world).stuck

    assert (first.code, first.repairs[0].commands) == (
        "controller-missing",
        ("pruneguard why widget/one -n tenant",),
    )
    assert second.message == "Namespace ops has been terminating for 10 minutes."


def test_what_pruneguard_has_held_for_long_is_stuck():
    world = with_operator("enforce")
    world.start_deleting(world.ops, at=LONG_AGO)

    assert codes(scanned(world, registered=True).stuck) == ["held"]


def test_an_uninstall_that_has_not_ended():
    world = whole_cluster()
    world.release("shop/web", status="uninstalling")

    assert codes(scanned(world).stuck) == ["uninstall-unfinished"]


def test_dead_webhooks_come_in_the_order_of_their_harm_and_no_crd_is_to_be_deleted():
    world = whole_cluster()
    client = {"service": {"namespace": "policy", "name": "hook"}}
    service = world.add(refs.SERVICE, "policy/hook")
    for name, policy in (("a-open", "Ignore"), ("b-closed", "Fail")):
        world.add(
            refs.MUTATING_WEBHOOKS,
            name,
            webhooks=[{"rules": [{}], "failurePolicy": policy, "clientConfig": client}],
        )
    world.add(
        refs.CRD,
        "converted",
        spec={"conversion": {"strategy": "Webhook", "webhook": {"clientConfig": client}}},
    )
    assert scanned(world).dead_backends == []

    found = scanned(world, unready={service}).dead_backends

    assert [cause.objects[0].name for cause in found] == ["b-closed", "converted", "a-open"]
    assert [bool(cause.repairs[-1].commands) for cause in found] == [True, False, True]
    world.remove(service)
    assert "which does not exist" in scanned(world).dead_backends[0].message
    world.graph.unread[refs.SERVICE] = "forbidden"
    assert scanned(world).dead_backends == []


def test_a_finalizer_with_no_controller_is_one_finding_for_all_its_objects():
    world = whole_cluster()
    widgets = tuple(world.finalized(WIDGET, f"{name}/one") for name in "abc")

    found = scanned(world)

    assert [(cause.code, cause.objects) for cause in found.would_hang] == [("controller-missing", widgets)]
    assert [(one.finalizer, one.certainty) for one in found.finalizers] == [(FINALIZER, None)]
    assert "If its controller runs elsewhere" in found.would_hang[0].message


def test_a_finalizer_is_no_finding_while_a_workload_with_every_right_may_be_its_controller():
    world = whole_cluster()
    world.finalized(WIDGET, "a/one", "kopf.zalando.org/KopfFinalizerMarker", "kopf")
    workload, *_ = world.operator("ops/script", rules=[may("*", "*")])

    found = scanned(world)

    assert (found.would_hang, [one.certainty for one in found.finalizers]) == ([], [None])
    world.remove(workload)
    assert codes(scanned(world).would_hang) == ["controller-missing"]


@pytest.mark.parametrize(
    ("kind", "finalizer"),
    [
        ("Ingress.networking.k8s.io", "networking.gke.io/ingress-finalizer-V2"),
        (refs.SERVICE, "gke.networking.io/l4-ilb-v2"),
        ("Gateway.gateway.networking.k8s.io", "gateway.finalizer.networking.gke.io"),
        ("CNINode.vpcresources.k8s.aws", "networking.k8s.aws/resource-cleanup"),
        (refs.SERVICE, "service.eks.amazonaws.com/resources"),
        ("HelmChart.helm.cattle.io", "wrangler.cattle.io/on-helm-chart-remove"),
        (SNAPSHOT, "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"),
    ],
)
def test_a_control_planes_finalizer_is_no_finding_and_only_slow_once_it_is_overdue(kind, finalizer):
    world = whole_cluster()
    ref = world.finalized(kind, "a/one", finalizer)

    found = scanned(world)

    assert (found.has_findings, [one.is_outside for one in found.finalizers]) == (False, [True])
    world.start_deleting(ref)
    assert scanned(world).stuck == []
    world.start_deleting(ref, at=LONG_AGO)
    assert [cause.objects for cause in scanned(world).stuck] == [(ref,)]


def test_an_agent_that_writes_the_kind_is_not_taken_for_a_controller_in_the_control_plane():
    world = whole_cluster()
    world.finalized("CNINode.vpcresources.k8s.aws", "node-1", "networking.k8s.aws/resource-cleanup")
    world.operator("ops/aws-node", group="vpcresources.k8s.aws", resource="cninodes")

    assert [one.workloads for one in scanned(world).finalizers] == [()]


def test_a_snapshot_controller_in_the_cluster_is_named():
    world = whole_cluster()
    world.finalized(SNAPSHOT, "a/one", "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection")
    image, rules = "registry.k8s.io/sig-storage/snapshot-controller:v8", [may("*", "*")]
    workload, *_ = world.operator("storage/any", image=image, rules=rules)

    [found] = scanned(world).finalizers

    assert (found.workloads, found.certainty, found.is_outside) == ((workload,), "declared", False)


def test_a_controller_that_is_declared_to_run_elsewhere_is_no_finding():
    rule = {"name": "hosted", "finalizers": FINALIZER, "outsideCluster": True}
    world = World(yaml.safe_dump({"version": 1, "name": "mine", "controllers": [rule]}))
    world.finalized(WIDGET, "a/one")

    assert not scanned(world).has_findings


@pytest.mark.parametrize("finalizer", [FINALIZER, "example.com/[odd]*: #x"])
def test_the_profile_declares_what_was_inferred_and_nothing_that_was_guessed(finalizer):
    def certainties(world):
        for name in (finalizer, "another.io/cleanup"):
            world.finalized(WIDGET, f"tenant/{name[:5]}", name)
        world.operator("ops/widgets")
        found = scanned(world).finalizers
        return [one.certainty for one in found], yaml.safe_dump(inferred_profile(found))

    before, profile = certainties(World())
    after, _ = certainties(World(profile))

    assert (before, after) == (["guessed", "inferred"], ["guessed", "declared"])


def test_what_is_in_a_namespace_that_a_release_has_deserted_is_probably_left_over():
    world = whole_cluster()
    world.add(refs.CONFIG_MAP, "shop/kube-root-ca.crt")
    made = world.add(refs.SECRET, "shop/certificate")

    def left():
        return [(node.ref, release) for node, release in probably_left(world.graph)]

    world.release("shop/web")
    assert left() == []
    world.release("shop/web", status="uninstalled")
    assert left() == [(made, "Helm release shop/web")]
    world.add(refs.POD, "shop/any")
    assert left() == []


def test_a_namespace_that_only_holds_secrets_has_no_leftovers():
    world = whole_cluster()
    world.add(refs.SECRET, "vault/keys")

    assert list(probably_left(world.graph)) == []


def test_a_hook_that_a_deployer_applies_tells_of_no_release_that_has_gone():
    world = whole_cluster()
    world.add(refs.SECRET, "shop/keys")
    world.add(refs.ACCOUNT, "shop/migrate", annotations={"helm.sh/hook": "pre-install"})
    assert len(list(probably_left(world.graph))) == 1

    world.kustomization("flux-system/shop", world.add(refs.CONFIG_MAP, "shop/settings"))
    assert list(probably_left(world.graph)) == []


@pytest.mark.parametrize(("instance", "is_left"), [("web", False), ("other", True)])
def test_a_hook_is_not_left_over_while_its_chart_runs_with_no_release_record(instance, is_left):
    world, key = whole_cluster(), "app.kubernetes.io/instance"
    marks = {"annotations": {"helm.sh/hook": "pre-install"}, "labels": {key: "web"}}
    hook = world.add(refs.ACCOUNT, "shop/migrate", **marks)
    world.mark(world.operator("shop/server", rules=[])[0], "labels", {key: instance})

    assert [node.ref for node in orphaned_hooks(world.graph)] == [hook] * is_left
