"""Finalizers first, and the owner's turn: two delays that need no knowledge of a kind."""

import pytest

from tests.support.worlds.world import CLUSTER, CONTROL_PLANE, FINALIZER, MACHINE, NOW, WIDGET, World, may
from webhook.diagnosis.diagnose import diagnose, objects_involved
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph import refs
from webhook.graph.records import Controller, Deferral, Observation
from webhook.messages.verdicts import explain
from webhook.planning.order import safe_order
from webhook.planning.preview import preview
from webhook.policy.delays.owners_turn import OWNER_SECONDS
from webhook.policy.judge import is_plainly_allowed, judge
from webhook.policy.verdict import Delete
from webhook.policy.warn_only import GUESS_SECONDS

BY_NAMESPACE = "system:serviceaccount:kube-system:namespace-controller"
BY_COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"
BY_MANAGER = "system:kube-controller-manager"  # every controller, if they have no accounts of their own
BY_FLUX = "system:serviceaccount:flux-system:kustomize-controller"
BY_OPERATOR = "system:serviceaccount:ops:widgets"
GEAR = "Gear.example.com"


@pytest.fixture
def world():
    """A Widget with a finalizer and its operator, and a ConfigMap that nothing names."""
    world = World()
    world.home, world.settings = world.namespace("home"), world.add(refs.CONFIG_MAP, "home/settings")
    deletes_gears = {"apiGroups": ["example.com"], "resources": ["gears"], "verbs": ["delete"]}
    world.parts = world.operator("ops/widgets", rules=[may("example.com", "widgets"), deletes_gears])
    world.widget = world.finalized(WIDGET, "home/one")
    world.gear = world.add(GEAR, "home/part", owners=[world.widget])
    return world


def is_quick(world, ref):
    return is_plainly_allowed(world.graph, world.catalog, ref, world.graph.get(ref).uid)


def order(world, root):
    rounds = safe_order(world.view(), world.graph.get(root)).rounds
    return [[step.node.ref for step in steps] for steps in rounds]


def defer(world, ref, release, at=NOW):
    uid = world.graph.get(ref).uid
    world.graph.records.put(Deferral(ref, uid, release, release, "uid", "ana", at, ()))
    world.remove(refs.Ref(refs.SECRET, release.namespace, f"sh.helm.release.v1.{release.name}.v1"))


def test_outside_a_teardown_nothing_is_delayed_and_the_review_stays_quick(world):
    world.release("home/app", world.settings, world.widget)
    world.start_deleting(world.widget)

    assert (world.outcome(world.settings), is_quick(world, world.settings)) == ("allow", True)


def test_no_root_is_refused(world):
    roots = (world.home, world.kustomization("flux/app", world.settings, world.widget, world.gear))

    assert [world.outcome(root) for root in roots] == ["allow", "allow"]


@pytest.mark.parametrize(("age", "outcome"), [(GUESS_SECONDS - 1, "deny"), (GUESS_SECONDS, "allow")])
def test_a_namespace_keeps_it_for_a_bounded_time(world, age, outcome):
    world.start_deleting(world.home, at=NOW - age)

    assert world.outcome(world.settings, user=BY_NAMESPACE) == outcome
    assert not is_quick(world, world.settings)


def test_a_namespace_with_no_finalized_resource_is_emptied_by_the_shortcut(world):
    world.finalized(WIDGET, "elsewhere/two")
    world.remove(world.widget)
    world.start_deleting(world.home)

    assert is_quick(world, world.settings)


@pytest.mark.parametrize("user", [BY_OPERATOR, "ana"])
def test_only_the_teardowns_own_deletes_wait(world, user):
    world.start_deleting(world.home)

    assert world.outcome(world.settings, user=user) == "allow"


@pytest.mark.parametrize("collector", [BY_COLLECTOR, BY_MANAGER])
def test_the_garbage_collector_waits_only_if_no_owner_waits_for_it(world, collector):
    made = world.add(refs.SECRET, "home/made", owners=[world.gear])
    world.start_deleting(world.home)
    world.start_deleting(world.gear, "foregroundDeletion")
    assert world.outcome(made, user=collector) == "allow"

    world.remove(world.gear)

    assert world.outcome(made, user=collector) == "deny"


@pytest.mark.parametrize("user", [BY_NAMESPACE, BY_MANAGER])
def test_a_namespace_keeps_what_the_finalized_resource_owns(world, user):
    made = world.add(refs.SECRET, "home/made", owners=[world.widget])
    world.start_deleting(world.home)
    world.start_deleting(world.widget)

    assert world.outcome(made, user=user) == "deny"


@pytest.mark.parametrize("how", ["gone", "stopped", "stuck for long", "overridden"])
def test_a_finalizer_that_is_not_going_to_finish_delays_nothing(world, how):
    workload = world.parts[0]
    world.start_deleting(world.home)
    if how == "gone":
        world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(workload, "widgets", "x"),)))
        world.remove(workload)
    elif how == "stopped":
        world.bodies[workload]["spec"]["replicas"] = 0
        world.sync(workload)
    elif how == "overridden":
        world.override(world.widget)
    else:
        world.start_deleting(world.widget, at=NOW - GUESS_SECONDS)

    assert world.outcome(world.settings, user=BY_NAMESPACE) == "allow"


@pytest.mark.parametrize("what", ["settings", "gear"])
@pytest.mark.parametrize(("may_defer", "outcome"), [(True, "defer"), (False, "warn")])
def test_an_uninstall_never_fails_for_a_delay(world, what, may_defer, outcome):
    ref = getattr(world, what)
    world.uninstall("home/app", ref, world.widget)

    assert world.outcome(ref, user="ana", may_defer=may_defer) == outcome
    assert not is_quick(world, ref)


@pytest.mark.parametrize(("what", "limit"), [("settings", GUESS_SECONDS), ("gear", OWNER_SECONDS)])
@pytest.mark.parametrize(("left", "refuses"), [(1, True), (0, False)])
def test_a_deferred_delete_waits_after_its_release_has_gone_for_a_bounded_time(
    world, what, limit, left, refuses
):
    ref = getattr(world, what)
    defer(world, ref, world.uninstall("home/app", ref, world.widget), NOW - limit + left)
    world.start_deleting(world.widget)

    assert judge(world.view(enforce_all=True), Delete(world.graph.get(ref), "ana")).refuses == refuses
    assert world.outcome(ref, user="ana") == "allow"  # a delete by hand does not wait


@pytest.mark.parametrize(("what", "minutes"), [("settings", 15), ("gear", 60)])
def test_a_deleted_kustomization_is_refused_until_the_resource_has_gone(world, what, minutes):
    ref = getattr(world, what)
    world.start_deleting(world.kustomization("ops/app", ref, world.widget))
    assert f"the hold ends {minutes} minutes into" in " ".join(explain(world.judge(ref, user=BY_FLUX)))
    assert world.outcome(ref, user=BY_OPERATOR) == "allow"

    world.remove(world.widget)

    assert world.outcome(ref, user=BY_FLUX) == "allow"


@pytest.mark.parametrize("is_deleting", [False, True])
def test_what_goes_with_a_held_controller_stays_as_long_as_that(world, is_deleting):
    config = world.add(refs.CONFIG_MAP, "ops/read-through-the-api")
    world.uninstall("ops/widgets", config, *world.parts)
    if is_deleting:
        world.start_deleting(world.widget)
    assert world.outcome(config, user="ana") == "defer"

    world.remove(world.widget)

    assert world.outcome(config, user="ana") == "allow"


def test_a_part_waits_in_a_prune_only_if_its_owner_goes_too(world):
    world.kustomization("flux/app", world.gear, world.widget)
    assert not world.judge(world.gear, user=BY_FLUX).holds

    world.start_deleting(world.widget)

    assert [hold.dependent.ref for hold in world.judge(world.gear, user=BY_FLUX).holds] == [world.widget]


@pytest.mark.parametrize("why", ["no right", "foreground", "orphan", "another owner", "a circle"])
def test_a_part_is_not_left_to_an_owner_that_would_not_delete_it(world, why):
    if why == "no right":
        world.bodies[world.parts[2]]["rules"].pop()
        world.sync(world.parts[2])
    elif why == "foreground":
        world.start_deleting(world.widget, "foregroundDeletion")
    elif why != "orphan":
        other = world.gear if why == "a circle" else world.finalized(WIDGET, "home/stays")
        owned = world.widget if why == "a circle" else world.gear
        world.metadata(owned)["ownerReferences"].append(world.owner_reference(other))
        world.sync(owned)
    world.uninstall("home/app", world.gear, world.widget)

    assert world.outcome(world.gear, user="ana", orphan=why == "orphan") == "allow"


def test_the_garbage_collector_is_not_kept_from_the_parts_of_any_other_owner(world):
    world.start_deleting(world.widget)

    assert world.outcome(world.gear, user=BY_COLLECTOR) == "allow"


def test_a_clusters_infrastructure_is_left_to_it_in_an_uninstall(world):
    cluster = world.add(CLUSTER, "home/prod", finalizers=["cluster.cluster.x-k8s.io"])
    network = world.add("AWSCluster.infrastructure.cluster.x-k8s.io", "home/prod", owners=[cluster])
    world.uninstall("home/prod", network, cluster)

    assert world.outcome(network, user="ana") == "defer"


@pytest.mark.parametrize("finalizers", [["foregroundDeletion"], []])  # it goes at once if nothing blocks it
@pytest.mark.parametrize("is_uninstall", [False, True])
@pytest.mark.parametrize("collector", [BY_COLLECTOR, BY_MANAGER])
def test_a_foreground_deletion_keeps_a_clusters_infrastructure_while_it_has_machines(
    world, collector, is_uninstall, finalizers
):
    group = "infrastructure.cluster.x-k8s.io"
    spec = {
        "infrastructureRef": {"apiGroup": group, "kind": "DevCluster", "name": "prod"},
        "controlPlaneRef": {
            "apiGroup": CONTROL_PLANE.partition(".")[2],
            "kind": "KubeadmControlPlane",
            "name": "prod",
        },
    }
    cluster = world.add(CLUSTER, "home/prod", finalizers=["cluster.cluster.x-k8s.io"], spec=spec)
    network = world.add(f"DevCluster.{group}", "home/prod", owners=[cluster])
    control_plane = world.add(CONTROL_PLANE, "home/prod", owners=[cluster])
    labels = {"cluster.x-k8s.io/cluster-name": "prod"}
    machine = world.add(MACHINE, "home/prod-0", owners=[control_plane], labels=labels)
    world.start_deleting(cluster, *finalizers)
    if is_uninstall:
        world.uninstall("home/prod", network, control_plane, cluster, user="bo")

    assert not is_quick(world, network)
    assert world.outcome(network, user=collector) == "deny"
    assert world.outcome(network, user="system:serviceaccount:home:generic-garbage-collector") == "allow"
    assert world.outcome(network, user="ana") == "allow"
    assert world.outcome(control_plane, user=collector) == "allow"  # the Machine goes only with it

    world.remove(machine)

    assert world.outcome(network, user=collector) == "allow"


@pytest.mark.parametrize("what", ["settings", "gear"])
def test_a_plan_shows_the_deferral_and_puts_the_resource_first(world, what):
    release = world.uninstall("home/app", getattr(world, what), world.widget)

    assert preview(world.view(), world.graph.get(release)).outcome == "defer"
    assert order(world, release) == [[world.widget], [release]]


@pytest.mark.parametrize("bystander", ["an idle account", "a stopped dashboard"])
def test_rights_alone_do_not_make_a_controller_outside_the_cluster_look_gone(world, bystander):
    cluster = world.finalized(CLUSTER, "home/prod", "cluster.cluster.x-k8s.io", manager="capi-manager")
    network = world.add("AWSCluster.infrastructure.cluster.x-k8s.io", "home/prod", owners=[cluster])
    workload, *_ = world.operator("ui/portal", group="cluster.x-k8s.io", resource="*", image="portal")
    if bystander == "an idle account":
        world.remove(workload)
    else:
        world.bodies[workload]["spec"]["replicas"] = 0
        world.sync(workload)
    world.uninstall("home/prod", network, cluster)

    assert world.outcome(network, user="ana") == "defer"


@pytest.mark.parametrize(
    ("finalizer", "outcome"),
    [("example.com/address", "allow"), ("service.kubernetes.io/load-balancer-cleanup", "deny")],
)
def test_what_the_same_operator_finalizes_is_left_to_its_order(world, finalizer, outcome):
    service = world.add(refs.SERVICE, "home/web", finalizers=[finalizer])
    world.start_deleting(world.home)

    assert world.outcome(service, user=BY_NAMESPACE) == outcome


@pytest.mark.parametrize("what", ["settings", "gear"])
def test_why_names_the_delay(world, what):
    ref = getattr(world, what)
    root = world.start_deleting(world.kustomization("ops/app", ref, world.start_deleting(world.widget)))
    view = world.view()

    causes = diagnose(view, objects_involved(view, view.find([root])), Symptoms(webhook_registered=True))

    assert any(one.message.startswith(f"pruneguard holds {ref} for {world.widget}.") for one in causes)
