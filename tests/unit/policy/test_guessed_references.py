"""A reference that is guessed from a field's name delays a delete for a bounded time, and refuses no root."""

import pytest

from tests.support.worlds.storage import serve
from tests.support.worlds.world import FINALIZER, NOW, WIDGET, World
from webhook.diagnosis.diagnose import diagnose, objects_involved
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph import refs
from webhook.messages.verdicts import explain
from webhook.planning.order import safe_order
from webhook.policy.live_reads import live_reads_for
from webhook.policy.warn_only import GUESS_SECONDS

CONFIG = "BackendConfig.example.com"
BY_NAMESPACE = "system:serviceaccount:kube-system:namespace-controller"


@pytest.fixture
def world():
    """A Widget refers to a BackendConfig, and that to a Secret."""
    world = World()
    serve(world, CONFIG)
    world.home, world.secret = world.namespace("home"), world.add(refs.SECRET, "home/login")
    world.config = world.add(CONFIG, "home/main", spec={"secretRef": {"name": "login"}})
    spec = {"backendConfigRef": {"name": "main"}}
    world.widget = world.add(WIDGET, "home/one", finalizers=[FINALIZER], spec=spec)
    return world


def order(world, root):
    rounds = safe_order(world.view(), world.graph.get(root)).rounds
    return [[step.node.ref for step in steps] for steps in rounds]


def test_at_rest_it_only_warns_and_reads_whether_the_dependent_has_just_been_deleted(world):
    assert [world.outcome(one) for one in (world.config, world.secret)] == ["warn", "warn"]
    assert (WIDGET, "home") in live_reads_for(world.judge(world.secret)).scopes


def test_it_refuses_no_root_even_while_the_dependent_is_terminating(world):
    roots = (world.home, world.kustomization("flux/keys", world.secret))
    assert [world.outcome(root) for root in roots] == ["allow", "warn"]

    world.start_deleting(world.widget)

    assert [world.outcome(root) for root in roots] == ["allow", "allow"]


@pytest.mark.parametrize("what", ["widget", "home"])
@pytest.mark.parametrize(("age", "outcome"), [(GUESS_SECONDS - 1, "deny"), (GUESS_SECONDS, "warn")])
def test_the_providers_go_last_for_a_bounded_time(world, what, age, outcome):
    world.start_deleting(getattr(world, what), at=NOW - age)

    assert [world.outcome(one, user=BY_NAMESPACE) for one in (world.config, world.secret)] == [outcome] * 2


def test_the_denial_says_when_the_hold_ends(world):
    world.start_deleting(world.widget)

    assert "a guess, so the hold ends 15 minutes into" in " ".join(explain(world.judge(world.secret)))


def test_the_dependents_own_controller_may_delete_them_in_its_clean_up(world):
    world.operator("ops/widgets")
    world.start_deleting(world.widget)

    assert world.outcome(world.secret, user="system:serviceaccount:ops:widgets") == "warn"


def test_a_dependent_that_waits_for_its_own_secret_does_not_hold_it(world):
    world.add(refs.SECRET, "home/login", owners=[world.widget])
    world.start_deleting(world.widget, "foregroundDeletion")

    assert world.outcome(world.secret) == "warn"


@pytest.mark.parametrize(("may_defer", "outcome"), [(True, "defer"), (False, "warn")])
def test_it_never_fails_an_uninstall(world, may_defer, outcome):
    world.uninstall("home/books", world.secret, world.widget)

    assert world.outcome(world.secret, user="ana", may_defer=may_defer) == outcome


def test_the_plan_of_a_release_deletes_the_dependent_first(world):
    release = world.release("home/books", world.secret, world.widget)

    assert order(world, release) == [[world.widget], [release]]


def test_it_never_fails_an_upgrade(world):
    world.release("home/books", world.secret, status="pending-upgrade")
    world.start_deleting(world.widget)

    assert world.outcome(world.secret) == "warn"


def test_it_orders_a_plan_but_adds_no_delete_to_it(world):
    both = world.kustomization("flux/both", world.secret, world.widget)

    assert order(world, both) == [[world.widget], [both]]
    assert order(world, world.secret) == [[world.secret]]


def test_a_plan_deletes_what_has_an_unknown_finalizer_before_its_namespace(world):
    runner = world.add(WIDGET, "jobs/runs-a-pod", finalizers=[FINALIZER])
    world.add(refs.CLAIM, "jobs/data", finalizers=["kubernetes.io/pvc-protection"])
    jobs = world.namespace("jobs")

    assert not world.judge(jobs).refuses
    assert order(world, jobs) == [[runner], [jobs]]


def test_why_names_a_lost_reference_as_a_possible_cause(world):
    world.operator("ops/widgets")
    world.start_deleting(world.widget)
    world.remove(world.secret)
    view = world.view()

    [cause] = diagnose(view, objects_involved(view, world.graph.find([world.widget])), Symptoms())

    assert "It may need Secret home/login" in str(cause)
