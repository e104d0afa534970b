"""An uninstall that orphans deletes the release's objects, and leaves what those own."""

import pytest

from tests.support.worlds import installations as flux
from tests.support.worlds import storage
from tests.support.worlds.world import FINALIZER, WIDGET, World
from webhook.graph import refs
from webhook.graph.records import Controller, Observation
from webhook.planning.plan import Plan

ORPHANS = {"uninstall": {"deletionPropagation": "orphan"}}


@pytest.fixture
def world():
    """A database that owns a protected claim."""
    world = World()
    storage.protect(world, world.namespace("app"))
    world.database, world.config = world.add(WIDGET, "app/db"), world.add(refs.CONFIG_MAP, "app/config")
    world.claim = storage.claim(world, "app/data", owners=[world.database])
    return world


@pytest.mark.parametrize(
    ("propagation", "outcome"), [("orphan", "allow"), ("background", "deny"), ("foreground", "deny")]
)
def test_a_helm_release_takes_an_owned_claim_unless_it_orphans(world, propagation, outcome):
    installer = flux.installed(
        world, "app/db", world.database, uninstall={"deletionPropagation": propagation}
    )

    assert world.outcome(installer) == outcome
    assert world.outcome(world.kustomization("flux/apps", installer)) == outcome


@pytest.mark.parametrize("listed", ["the claim", "its Namespace", "its owner's CRD"])
def test_it_still_takes_a_claim_that_goes_in_another_way(world, listed):
    others = {
        "the claim": world.claim,
        "its Namespace": refs.namespace_ref("app"),
        "its owner's CRD": world.crd(WIDGET),
    }
    installer = flux.installed(world, "app/db", world.database, others[listed], **ORPHANS)

    assert [loss.node.ref for loss in world.judge(installer).losses] == [world.claim]


@pytest.mark.parametrize("user", [flux.HELM_CONTROLLER, "ana"])
@pytest.mark.parametrize(("orphan", "outcome"), [(True, "allow"), (False, "deny")])
def test_an_uninstall_is_judged_by_the_policy_of_its_own_deletes(world, user, orphan, outcome):
    members = (world.database, world.config)
    installer = flux.installed(world, "app/db", *members, **ORPHANS)
    if user == "ana":
        world.uninstall("app/db", *members)
    else:
        flux.begin_uninstall(world, world.start_deleting(installer))

    assert [world.outcome(one, user=user, orphan=orphan) for one in members] == [outcome, outcome]


def test_a_plan_has_no_step_that_would_take_what_the_uninstall_leaves(world):
    operator = world.operator("app/widgets")
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(operator[0], "widgets", "x"),)))
    storage.claim(world, "app/data", owners=[world.finalized(WIDGET, "app/db")])
    installer = flux.installed(world, "app/db", world.database, *operator, **ORPHANS)

    plan = Plan(world.view(), world.graph.get(installer))

    assert ([step.node.ref for step in plan.steps], plan.losses) == ([installer], [])
    assert {hold.dependent.ref for hold in plan.holds_without_step} == {world.database}
