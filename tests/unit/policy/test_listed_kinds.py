"""A CRD stays while the root that lists an object of its kind has a refused delete to repeat."""

import pytest

from tests.support.worlds.deployers import definition
from tests.support.worlds.world import FINALIZER, NOW, WIDGET, World, beside
from webhook.graph import refs
from webhook.graph.records import Controller, Observation, ReleaseContents, Uninstall
from webhook.policy.live_reads import live_reads_for


@pytest.fixture
def world():
    world = World()
    world.namespace("org")
    world.crd, world.widget = definition(world, WIDGET), world.add(WIDGET, "org/one")
    world.prod = world.cluster("org/prod")
    world.needed = beside(world.prod, refs.SECRET, "-ca")
    return world


def pruning(world, *members):
    """A deleted Kustomization that has got as far as its CRDs. The Widget has gone, if it lists that."""
    root = world.start_deleting(world.kustomization("flux/a", world.crd, *members))
    world.remove(*{world.widget}.intersection(members))
    return root


def test_it_waits_until_the_refused_delete_is_admitted_even_if_the_blocker_goes_first(world):
    pruning(world, world.widget, world.needed)
    assert world.outcome(world.crd) == "deny"
    assert world.needed in live_reads_for(world.judge(world.crd)).refs

    world.remove(world.prod)
    assert world.outcome(world.crd) == "deny"

    world.start_deleting(world.needed)
    assert world.outcome(world.crd) == "allow"


def test_it_does_not_wait_if_no_object_of_its_kind_is_listed(world):
    pruning(world, world.needed)
    assert world.outcome(world.crd) == "allow"


def test_it_does_not_wait_in_a_prune_as_that_repeats_only_the_refused_delete(world):
    world.kustomization("flux/a", world.crd, world.widget, world.needed)
    assert world.outcome(world.crd) == "allow"


@pytest.mark.parametrize("mode", ["audit", "off"])
def test_it_does_not_wait_where_pruneguard_refuses_nothing(world, mode):
    world.namespace("org", mode)
    pruning(world, world.widget, world.needed)
    assert world.outcome(world.crd) == "allow"


def test_two_crds_do_not_wait_for_each_other(world):
    other, gadget = definition(world, "Gadget.example.com"), world.add("Gadget.example.com", "org/one")
    pruning(world, world.widget, other, gadget)
    world.remove(gadget)

    assert world.outcome(world.crd) == world.outcome(other) == "allow"


def test_it_goes_if_the_refused_object_waits_for_an_instance_that_only_the_crd_takes(world):
    workload = world.operator("org/widgets")[0]
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(workload, "widgets", "x"),)))
    world.add(WIDGET, "org/by-hand", finalizers=[FINALIZER])
    pruning(world, world.widget, workload)

    assert (world.outcome(workload), world.outcome(world.crd)) == ("deny", "warn")


@pytest.mark.parametrize(
    ("members", "outcome"),
    [
        pytest.param(("widget", "needed"), "deny", id="stays if the uninstall will fail"),
        pytest.param(("widget", "needed", "prod"), "allow", id="goes if that ends by itself"),
        pytest.param(("needed",), "allow", id="goes if the release has no instance"),
    ],
)
def test_a_crd_in_a_release(world, members, outcome):
    listed = frozenset({world.crd, *(getattr(world, name) for name in members)})
    release = world.release("org/a", *listed, status="uninstalling")
    uid = world.graph.get(release).uid
    world.graph.records.put(Uninstall(release, uid, "ana", NOW))
    world.graph.release_contents[release] = ReleaseContents(uid, listed, frozenset())

    assert world.outcome(world.crd, user="ana") == outcome
