"""Which objects an Application deletes, what its PreDelete hooks change, and what an ApplicationSet takes."""

import pytest

from tests.support.worlds.deployers import ARGO_FINALIZER, TRACKING, application
from tests.support.worlds.world import FINALIZER, WIDGET, World, beside
from webhook.deployers.follow_up import Action
from webhook.graph import refs
from webhook.graph.records import Controller, Observation
from webhook.planning.plan import Plan
from webhook.postponed.checks import status_of_delete
from webhook.postponed.record import Postponed, pending_delete_for

ARGO_CD = "system:serviceaccount:argocd:argocd-application-controller"
INSTANCE = "app.kubernetes.io/instance"
WITH_HOOKS = (ARGO_FINALIZER, "pre-delete-finalizer.argocd.argoproj.io")
OPTIONS = "argocd.argoproj.io/sync-options"
HEALING = {"automated": {"selfHeal": True}}


@pytest.fixture
def world():
    world = World()
    world.home = world.namespace("org")
    world.prod = world.cluster("org/prod")
    return world


@pytest.mark.parametrize(
    ("annotations", "labels", "refused"),
    [
        pytest.param({TRACKING: "a:/Namespace:/org"}, {}, "a", id="the annotation names one"),
        pytest.param({TRACKING: "team_b:/Namespace:/org"}, {}, "b", id="with its namespace"),
        pytest.param({TRACKING: "other_b:/Namespace:/org"}, {}, "", id="a namesake in another namespace"),
        pytest.param({TRACKING: "gone:/Namespace:/org"}, {}, "", id="an Application that has gone"),
        pytest.param({TRACKING: "a:/Namespace:/org"}, {INSTANCE: "b"}, "a", id="it overrules a label"),
        pytest.param({}, {INSTANCE: "a"}, "a", id="tracking by label"),
        pytest.param({}, {"argocd.argoproj.io/instance": "a", INSTANCE: "chart"}, "a", id="by its own label"),
        pytest.param({}, {INSTANCE: "chart"}, "ab", id="a label that names neither tells nothing"),
        pytest.param({}, {}, "ab", id="nor does a label of the user's choice"),
    ],
)
def test_two_applications_list_one_namespace(world, annotations, labels, refused):
    world.mark(world.mark(world.home, "annotations", annotations), "labels", labels)
    both = [application(world, path, world.home) for path in ("argocd/a", "team/b")]

    assert "".join(one.name for one in both if world.outcome(one) == "deny") == refused


@pytest.mark.parametrize(
    ("finalizers", "annotations", "outcome"),
    [
        pytest.param([ARGO_FINALIZER], {}, "deny", id="with its finalizer"),
        pytest.param([f"{ARGO_FINALIZER}/background"], {}, "deny", id="with the background finalizer"),
        pytest.param([ARGO_FINALIZER], {OPTIONS: "Prune=false"}, "deny", id="in spite of Prune=false"),
        pytest.param([], {}, "allow", id="not without a finalizer"),
        pytest.param([ARGO_FINALIZER], {OPTIONS: "Prune=false,Delete=false"}, "allow", id="nor Delete=false"),
        pytest.param([ARGO_FINALIZER], {"helm.sh/resource-policy": "keep"}, "allow", id="nor a kept one"),
    ],
)
def test_whether_an_application_takes_a_needed_secret(world, finalizers, annotations, outcome):
    needed = world.add(refs.SECRET, "org/prod-ca", annotations=annotations)
    assert world.outcome(application(world, "argocd/a", needed, finalizers=finalizers)) == outcome


def test_an_application_leaves_a_listed_object_that_has_an_owner(world):
    assert world.outcome(application(world, "argocd/a", beside(world.prod, refs.SECRET, "-ca"))) == "allow"


def test_a_pre_delete_hook_may_remove_the_blocker_and_the_namespace_is_held_if_it_does_not(world):
    root = application(world, "argocd/a", world.home, finalizers=WITH_HOOKS)
    assert world.outcome(root) == world.outcome(application(world, "argocd/parent", root)) == "warn"

    world.start_deleting(root)
    assert world.outcome(application(world, "argocd/plain", world.home)) == "deny"
    assert world.outcome(beside(world.prod, refs.SECRET, "-ca")) == "deny"


def test_a_hook_is_not_refused_for_what_its_application_deletes_after_it(world):
    root = application(world, "argocd/a", world.prod, finalizers=WITH_HOOKS)
    template = {"spec": {"serviceAccountName": "hook"}}
    world.add(
        refs.JOB,
        "org/hook",
        annotations={"argocd.argoproj.io/hook": "PreDelete"},
        spec={"template": template},
    )
    world.start_deleting(root)
    needed = beside(world.prod, refs.SECRET, "-ca")

    assert world.outcome(needed, user="system:serviceaccount:org:hook") == "warn"
    assert world.outcome(needed, user="ana") == "deny"


def refused_beside_a_claim(world, needed=None):
    """The pending delete of a needed object, whose deleted Application also has a terminating claim."""
    world.needed = needed or world.add(refs.SECRET, "org/prod-ca")
    world.claim = world.start_deleting(world.add("PersistentVolumeClaim", "org/data"))
    world.root = world.start_deleting(application(world, "argocd/a", world.needed, world.claim))
    verdict = world.judge(world.needed, user=ARGO_CD)
    assert verdict.refuses
    world.graph.records.put(refusal := pending_delete_for(verdict, verdict.sender, "Foreground", 3600))
    return refusal


@pytest.mark.parametrize(
    ("change", "state"),
    [
        pytest.param(lambda w: None, "due", id="while Argo CD waits for the claim"),
        pytest.param(
            lambda w: w.mark(w.needed, "annotations", {"argocd.argoproj.io/sync-options": "Delete=false"}),
            "kept",
            id="not if it has been marked to stay",
        ),
        pytest.param(lambda w: application(w, "argocd/b", w.needed), "waiting", id="not if another lists it"),
        pytest.param(lambda w: w.remove(w.root), "left", id="not if the cascade was called off"),
    ],
)
def test_pruneguard_sends_a_refused_delete_of_a_deleted_application_itself(world, change, state):
    refusal = refused_beside_a_claim(world)
    assert status_of_delete(world.view(), Postponed.of(refusal)).blockers == (world.prod,)

    world.remove(world.prod)
    change(world)

    status = status_of_delete(world.view(), Postponed.of(refusal))
    assert status.state == state
    assert state != "due" or status.action is Action.DELETE


def test_it_has_argo_cd_send_that_delete_if_nothing_is_terminating(world):
    refusal = refused_beside_a_claim(world)
    world.remove(world.prod, world.claim)

    status = status_of_delete(world.view(), Postponed.of(refusal))

    assert (status.state, status.action) == ("due", Action.RESEND)


def test_it_only_reports_the_wait_for_an_object_that_has_not_opted_in(world):
    world.namespace("ops", None)
    workload = world.operator("ops/widgets")[0]
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(workload, "widgets", "x"),)))
    widget = world.start_deleting(world.add(WIDGET, "org/one", finalizers=[FINALIZER]))
    refusal = refused_beside_a_claim(world, workload)
    world.remove(widget)

    status = status_of_delete(world.view(), Postponed.of(refusal))

    assert (status.state, status.action) == ("waiting", Action.WAIT)
    assert f"until {world.claim} has gone" in status.reason


@pytest.mark.parametrize("user", ["ana", "system:serviceaccount:kube-system:namespace-controller"])
def test_it_remembers_no_such_delete_of_a_person_or_of_kubernetes(world, user):
    world.graph.records.remove(refused_beside_a_claim(world))
    assert world.judge(world.needed, user=user).sender is None


def application_set(world, **fields):
    root = world.add("ApplicationSet.argoproj.io", "argocd/set", **fields)
    return root, application(world, "argocd/a", world.home, world.prod, owners=[root], syncPolicy=HEALING)


@pytest.mark.parametrize(
    ("policy", "finalizers", "outcome"),
    [
        pytest.param("sync", [ARGO_FINALIZER], "deny", id="takes its Applications"),
        pytest.param("create-update", [ARGO_FINALIZER], "allow", id="or disowns them"),
        pytest.param("create-update", [], "deny", id="which takes a finalizer"),
    ],
)
def test_an_application_set(world, policy, finalizers, outcome):
    root, _ = application_set(world, finalizers=finalizers, spec={"syncPolicy": {"applicationsSync": policy}})

    assert world.outcome(root) == outcome
    assert world.outcome(root, orphan=True) == "allow"


def test_an_ordered_set_is_admitted_and_so_is_its_application_once_the_set_has_gone(world):
    root, child = application_set(world, annotations={"pruneguard.io/teardown": "ordered"})
    assert not world.judge(root).refuses

    world.remove(root)

    assert not world.judge(child).refuses


def test_a_teardown_pauses_the_set_before_its_application_and_cannot_take_that_alone(world):
    root, child = application_set(world)
    of_set, of_child = (Plan(world.view(), world.graph.get(ref)) for ref in (root, child))

    assert ([node.ref for node in of_set.suspensions], of_set.obstacles) == ([root, child], [])
    assert {one.by.ref for one in of_child.obstacles} == {root}
