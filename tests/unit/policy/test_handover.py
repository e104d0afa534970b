"""When a prune waits for another Kustomization, and when that ends."""

import pytest

from tests.support.worlds.rollouts import (
    CONTROLLER,
    applied,
    begin,
    created,
    fail,
    fail_to_replace,
    list_in,
    refuse,
    relabel,
    report,
    succeed,
    wait_for_dependency,
)
from tests.support.worlds.storage import claim, confirm, protect
from tests.support.worlds.world import (
    CONTROL_PLANE,
    FINALIZER,
    FLUX,
    KUSTOMIZATION,
    NOW,
    WIDGET,
    World,
    beside,
)
from webhook.graph import refs
from webhook.graph.names import MODE
from webhook.graph.refs import Ref, namespace_ref
from webhook.messages.verdicts import explain
from webhook.planning.awaited_confirmations import awaited_confirmations
from webhook.policy.handover.waits import waits_among
from webhook.policy.live_reads import live_reads_for
from webhook.postponed.record import pending_delete_for

HOME, DATA = namespace_ref("acme"), Ref(refs.CLAIM, "acme", "data")
OLD, NEW = (Ref(KUSTOMIZATION, "flux", name) for name in ("old", "new"))


@pytest.fixture
def world():
    """`old` is applying revision 2, which lacks its claim."""
    world = World()
    world.namespace("acme")
    begin(world, applied(world, "old", claim(world, DATA.path)))
    return world


def waits(world, ref=DATA):
    """The cause of the wait of Flux's delete, and the names of those that it waits for."""
    found = waits_among(world.judge(ref, user=CONTROLLER).blocking)
    return [(wait.cause.name, *(one.node.ref.name for one in wait.awaited)) for wait in found]


def change_spec(world, ref):
    world.metadata(ref)["generation"] += 1
    return world.sync(ref)


def checks_health(world, message):
    healthy = {"type": "Healthy", "status": "Unknown", "message": "checking revision 2"}
    reconciling = {"type": "Reconciling", "status": "True", "message": message}
    report(world, begin(world, applied(world, "new")), "Unknown", "Progressing", healthy, reconciling)


def unhealthy(world, ref, revision="1"):
    return fail(world, ref, "HealthCheckFailed", revision)


def added_by_old(world):
    relabel(world, OLD, created(world, "new", source="other"))


AWAITED = {
    "it has not applied the revision": lambda w: applied(w, "new"),
    "it is applying it": lambda w: begin(w, applied(w, "new")),
    "it is at a later one, which may move the object on": lambda w: applied(w, "new", revision="3"),
    "it is new": lambda w: created(w, "new"),
    "it is new, and reads a source that was renamed with it": added_by_old,
    "its spec has changed since it applied": lambda w: change_spec(w, applied(w, "new", revision="2")),
    "it depends on the old one": lambda w: wait_for_dependency(w, applied(w, "new", revision="0"), "old"),
    "it fails at this commit": lambda w: fail(w, applied(w, "new")),
    "it is new and fails": lambda w: fail(w, created(w, "new")),
    "it applied a revision that the old one skipped": lambda w: fail(w, succeed(w, applied(w, "new"), "1b")),
    "it was failing, and is trying this commit": lambda w: begin(w, applied(w, "new", revision="0")),
    "it has been unhealthy, which stops no apply": lambda w: unhealthy(w, applied(w, "new", revision="0")),
    "only an earlier health check was cut short": lambda w: checks_health(w, "building revision 2"),
}
NOT_AWAITED = {
    "it has applied the revision": lambda w: applied(w, "new", revision="2"),
    "it has, and checks health": lambda w: checks_health(w, "checking revision 2"),
    "it has, and is not healthy": lambda w: fail(w, applied(w, "new"), "HealthCheckFailed"),
    "it has, and its own prune is refused": lambda w: fail(w, applied(w, "new"), "PruneFailed"),
    "it is suspended": lambda w: applied(w, "new", suspend=True),
    "it is being deleted": lambda w: w.start_deleting(applied(w, "new")),
    "it deploys to another cluster": lambda w: applied(w, "new", kubeConfig={"secretRef": {"name": "x"}}),
    "it reads another source": lambda w: applied(w, "new", source="other"),
    "it is new, but a stranger's": lambda w: created(w, "new", source="other"),
    "it was failing before": lambda w: fail(w, applied(w, "new", revision="0")),
    "it has never worked": lambda w: fail(w, created(w, "new", seconds_ago=600)),
    "it was waiting for a missing one": lambda w: wait_for_dependency(
        w, applied(w, "new", revision="0"), "x"
    ),
    "it was waiting for an unhealthy one": lambda w: (
        unhealthy(w, applied(w, "base", source="other")),
        wait_for_dependency(w, applied(w, "new", revision="0"), "base"),
    ),
    "it was waiting for itself": lambda w: wait_for_dependency(w, applied(w, "new", revision="0"), "new"),
    "it is removed with its folder": lambda w: refuse(w, fail(w, applied(w, "new"), "ArtifactFailed"), OLD),
}


@pytest.mark.parametrize("add", AWAITED.values(), ids=AWAITED)
def test_a_prune_waits_for_another_kustomization_until_that_has_caught_up(world, add):
    add(world)
    assert waits(world) == [("BEHIND", "new")]

    succeed(world, NEW)
    assert world.outcome(DATA, user=CONTROLLER) == "warn"


@pytest.mark.parametrize("add", NOT_AWAITED.values(), ids=NOT_AWAITED)
def test_it_does_not_wait_for_this_one(world, add):
    add(world)

    assert world.outcome(DATA, user=CONTROLLER) == "warn"


def test_only_flux_waits_only_for_a_loss_and_only_in_enforce_mode(world):
    settings = world.add(refs.SECRET, "acme/settings")
    relabel(world, list_in(world, OLD, DATA, settings), settings)
    applied(world, "new")

    assert world.outcome(settings, user=CONTROLLER) == "allow"
    assert world.outcome(DATA, user="ana") == "warn"
    for mode, outcome in (("audit", "audit deny"), ("off", "allow")):
        world.mark(HOME, "labels", {MODE: mode})
        assert world.outcome(DATA, user=CONTROLLER) == outcome


def test_a_failure_at_the_commit_still_counts_after_unrelated_ones_and_an_older_one_never_does(world):
    fail(world, applied(world, "new"))
    broken = fail(world, applied(world, "broken", revision="0"))
    verdict = world.judge(DATA, user=CONTROLLER)
    world.graph.records.put(pending_delete_for(verdict, world.graph.get(OLD), "Background", 60))

    succeed(world, list_in(world, OLD), "3")
    for ref in (NEW, broken):
        fail(world, ref, revision="3")

    assert waits(world) == [("BEHIND", "new")]
    assert [one.root.ref for one in awaited_confirmations(world.view())] == [DATA]


@pytest.mark.parametrize("taken", [OLD, HOME], ids=["the old Kustomization", "the Namespace"])
def test_a_later_commit_that_removes_what_takes_the_object_waits_for_the_failing_new_owner_too(world, taken):
    fail(world, applied(world, "new"))
    broken = fail(world, applied(world, "broken", revision="0"))
    verdict = world.judge(DATA, user=CONTROLLER)
    world.graph.records.put(pending_delete_for(verdict, world.graph.get(OLD), "Background", 60))
    succeed(world, list_in(world, OLD), "3")
    begin(world, applied(world, "root", taken, revision="2"), "3")
    for ref in (NEW, broken):
        fail(world, ref, revision="3")
    assert waits(world, taken) == [("BEHIND", "new")]

    assert waits(world, confirm(world, taken)) == []


def failed_move(world):
    fail(world, applied(world, "new"))
    verdict = world.judge(DATA, user=CONTROLLER)
    world.graph.records.put(pending_delete_for(verdict, world.graph.get(OLD), "Background", 60))
    succeed(world, list_in(world, OLD), "3")
    fail(world, NEW, revision="3")


@pytest.mark.parametrize("deleted", [OLD, Ref(KUSTOMIZATION, "flux", "root")], ids=["it", "its parent"])
def test_the_old_kustomization_of_a_failed_move_is_not_deleted_by_hand(world, deleted):
    failed_move(world)
    applied(world, "root", OLD, revision="3")

    assert explain(world.judge(deleted, user="ana"))[0] == (
        f"{deleted} stays for now: Kustomization flux/new may be meant to take over "
        "PersistentVolumeClaim acme/data (10Gi), but fails with BuildFailed."
    )
    assert [world.outcome(ref, user="ana") for ref in (deleted, DATA)] == ["deny", "warn"]
    assert not world.judge(confirm(world, deleted), user="ana").refuses


def test_the_wait_outlasts_a_deletion_of_the_old_kustomization_that_got_through(world):
    failed_move(world)
    world.start_deleting(list_in(world, OLD, DATA), at=NOW + 5)
    assert waits(world) == [("BEHIND", "new")]

    confirm(world, OLD)
    assert waits(world) == []


def test_a_replacement_by_force_waits_for_nobody_once_flux_has_named_it(world):
    other = claim(world, "acme/other")
    relabel(world, list_in(world, OLD, DATA, other), other)
    wait_for_dependency(world, applied(world, "new"), "old")
    assert waits(world) == [("BEHIND", "new")]

    fail_to_replace(world, OLD, DATA)
    assert waits(world) == []
    begin(world, OLD)
    assert (waits(world), waits(world, other)) == ([], [("BEHIND", "new")])

    protect(world, HOME)
    assert world.outcome(DATA, user=CONTROLLER) == "deny"


@pytest.mark.parametrize(
    "change", [lambda w: begin(w, OLD, "3"), lambda w: begin(w, change_spec(w, OLD))], ids=["commit", "spec"]
)
def test_after_another_change_the_delete_may_be_a_move_again(world, change):
    applied(world, "new")
    begin(world, fail_to_replace(world, OLD, DATA))

    change(world)

    assert waits(world) == [("BEHIND", "new")]


def test_a_deleted_kustomization_that_is_to_come_back_does_not_wait_for_one_that_depends_on_it(world):
    applied(world, "between", revision="0", source="other")
    wait_for_dependency(world, Ref(KUSTOMIZATION, "flux", "between"), "old")
    wait_for_dependency(world, created(world, "new"), "between")
    world.start_deleting(OLD)
    assert waits(world) == [("BEHIND", "new")]

    applied(world, "root", OLD, revision="2")

    assert waits(world) == []


def test_a_confirmation_ends_the_wait_only_for_one_that_fails_and_allow_delete_ends_any(world):
    fail(world, applied(world, "new"))
    assert explain(world.judge(DATA, user=CONTROLLER))[:4] == [
        "PersistentVolumeClaim acme/data stays for now: Kustomization flux/new may be meant to take over "
        "PersistentVolumeClaim acme/data (10Gi), but fails with BuildFailed.",
        "  If it is moving, repair Kustomization flux/new. If it was removed by mistake, revert that commit.",
        "  If it is meant to go, confirm the loss:",
        "    pruneguard confirm persistentvolumeclaim/data -n acme",
    ]
    assert waits(world, confirm(world, DATA)) == []

    begin(world, NEW)
    assert waits(world) == [("BEHIND", "new")]
    assert waits(world, world.override(DATA)) == []


def test_what_another_has_relabelled_since_flux_looked_stays(world):
    relabel(world, applied(world, "new", revision="2"), DATA)

    assert waits(world) == [("WANTED", "new")]
    assert world.judge(DATA, user=CONTROLLER).sender.ref == OLD


def test_what_another_lists_stays_whatever_its_labels_say(world):
    list_in(world, applied(world, "new", source="other"), DATA)
    world.start_deleting(OLD)

    assert waits(world) == [("WANTED", "new")]


def test_an_unhealthy_one_that_lists_it_can_still_write_its_labels(world):
    unhealthy(world, list_in(world, applied(world, "new"), DATA), "2")

    wait = world.judge(DATA, user=CONTROLLER).wait

    assert (wait.needs_labels, wait.is_stuck) == (True, False)


def test_a_deleted_kustomization_waits_only_for_new_ones(world):
    applied(world, "other", revision="7")
    created(world, "new")
    world.start_deleting(OLD)

    assert waits(world) == [("BEHIND", "new")]


def test_a_renamed_kustomization_goes_once_the_new_one_has_labelled_all_that_both_list(world):
    members = protect(world, HOME), world.cluster("acme/prod"), DATA, world.add(refs.SECRET, "flux/settings")
    relabel(world, list_in(world, OLD, *members), *members)
    refuse(world, OLD, begin(world, applied(world, "root", OLD)))
    created(world, "new")
    assert waits(world, OLD) == [("BEHIND", "new")]

    succeed(world, list_in(world, NEW, *members))
    assert waits(world, OLD) == [("WANTED", "new")]
    assert "confirm" not in "".join(explain(world.judge(OLD, user=CONTROLLER)))
    relabel(world, NEW, *members[:-1])
    assert waits(world, OLD) == [("WANTED", "new")]

    relabel(world, NEW, members[-1])
    assert world.outcome(OLD, user=CONTROLLER) == "allow"


def test_an_object_that_flux_never_relabels_is_left_to_the_user(world):
    world.mark(DATA, "annotations", {f"{FLUX}/ssa": "IfNotPresent"})
    list_in(world, applied(world, "new", revision="2"), DATA)

    assert explain(world.judge(DATA, user=CONTROLLER))[2] == (
        "    kubectl -n acme label persistentvolumeclaim data --field-manager=pruneguard --overwrite "
        f"{FLUX}/name=new {FLUX}/namespace=flux"
    )


@pytest.fixture
def control_plane(world):
    cluster = world.cluster("acme/prod")
    plane = beside(cluster, CONTROL_PLANE)
    world.metadata(plane)["finalizers"] = ["kubeadm.controlplane.cluster.x-k8s.io"]
    relabel(world, list_in(world, OLD, cluster, plane), cluster, plane)
    return plane, cluster


def test_a_control_plane_waits_like_its_cluster_and_then_for_its_cluster(world, control_plane):
    plane, cluster = control_plane
    applied(world, "new")
    assert waits(world, plane) == [("BEHIND", "new")]

    succeed(world, NEW)
    assert waits(world, plane) == [("WHOLE",)]  # the same prune may go on to the Cluster
    refuse(world, plane, OLD)
    assert waits(world, plane) == []
    refuse(world, cluster, OLD)
    assert waits(world, plane) == [("WHOLE",)]

    world.start_deleting(cluster)
    assert waits(world, plane) == []


def test_a_piece_of_a_protected_cluster_goes_only_if_the_same_prune_leaves_the_cluster(world, control_plane):
    plane, _ = control_plane
    protect(world, HOME)
    assert waits(world, plane) == [("WHOLE",)]

    refuse(world, plane, OLD)
    assert waits(world, plane) == []

    list_in(world, OLD)
    assert waits(world, plane) == [("WHOLE",)]


def test_an_allow_rests_on_a_list_of_all_kustomizations(world):
    assert (KUSTOMIZATION, "") in live_reads_for(world.judge(DATA, user=CONTROLLER)).scopes
    assert not live_reads_for(world.judge(DATA, user="ana"))


def test_a_held_prune_awaits_a_decision_and_a_confirmation_makes_it_an_ordered_teardown(world):
    members = protect(world, HOME), world.cluster("acme/prod"), DATA
    relabel(world, list_in(world, OLD, *members), *members)
    refuse(world, OLD, begin(world, applied(world, "root", OLD)))
    applied(world, "new")
    assert awaited_confirmations(world.view()) == []  # it may only be moving

    succeed(world, NEW)
    assert [one.root.ref for one in awaited_confirmations(world.view())] == [OLD]

    confirm(world, OLD)
    assert (world.outcome(OLD, user=CONTROLLER), awaited_confirmations(world.view())) == ("allow", [])
    world.start_deleting(OLD)
    assert [world.outcome(ref, user=CONTROLLER) for ref in members[:2]] == ["deny", "allow"]


@pytest.mark.parametrize(
    ("path", "finalizers", "waiting"),
    [
        pytest.param("acme/one", [FINALIZER], True, id="with a finalizer that no profile knows"),
        pytest.param("acme/one", [], False, id="not without a finalizer"),
        pytest.param("elsewhere/one", [FINALIZER], False, id="not where nobody has opted in"),
    ],
)
def test_a_resource_of_an_unknown_kind_waits_for_those_that_do_not_fail(world, path, finalizers, waiting):
    world.namespace("elsewhere", None)
    widget = world.add(WIDGET, path, finalizers=finalizers)
    relabel(world, list_in(world, OLD, widget), widget)
    applied(world, "new")
    assert waits(world, widget) == [("BEHIND", "new")] * waiting
    fail(world, NEW)
    assert waits(world, widget) == []


def test_a_pruned_kustomization_leaves_the_lists_of_its_namespace_to_that_ones_own_review(world):
    def listed(ref, user):
        scopes = live_reads_for(world.judge(ref, user=user)).scopes
        return {kind for kind, namespace in scopes if namespace == HOME.name} - {refs.HELM_RELEASE}

    child = applied(world, "child", HOME, revision="2")
    relabel(world, list_in(world, OLD, child), child)
    assert listed(child, CONTROLLER) == set()
    world.start_deleting(child)
    assert listed(HOME, CONTROLLER)
