"""A kind that the server cannot list may have protected objects."""

import pytest

from tests.support.worlds.storage import confirm, protect, serve
from tests.support.worlds.world import WIDGET, World
from webhook.graph.refs import namespace_ref
from webhook.messages.verdicts import explain
from webhook.policy.judge import judge
from webhook.policy.verdict import Delete

HOME = namespace_ref("acme")


@pytest.fixture
def world():
    world = World()
    protect(world, world.namespace("acme"))
    serve(world, WIDGET)
    return world


def outcome(world, ref, unlistable=WIDGET):
    return judge(world.view(unlistable=frozenset({unlistable})), Delete(world.graph.get(ref))).outcome


ROOTS = {
    "a protected Namespace": lambda _: HOME,
    "the kind's CRD": lambda world: world.crd(WIDGET),
    "a Kustomization of that CRD": lambda world: world.kustomization("flux/crds", world.crd(WIDGET)),
}


@pytest.mark.parametrize("make_root", ROOTS.values(), ids=ROOTS)
def test_it_is_refused_until_the_kind_is_back_or_it_is_confirmed(world, make_root):
    root = make_root(world)

    assert (outcome(world, root), world.outcome(root)) == ("deny", "allow")
    assert outcome(world, confirm(world, root)) == "allow"


@pytest.mark.parametrize("make_root", ROOTS.values(), ids=ROOTS)
def test_it_is_not_refused_where_nothing_is_protected(world, make_root):
    protect(world, HOME, "")

    assert outcome(world, make_root(world)) == "allow"


def test_a_cluster_scoped_kind_hides_nothing_in_a_namespace_or_in_another_crd(world):
    serve(world, "Region.example.com", namespaced=False)

    assert [outcome(world, ref, "Region.example.com") for ref in (HOME, world.crd(WIDGET))] == ["allow"] * 2


def test_the_denial_names_the_kind_and_both_ways_on(world):
    said = "\n".join(
        explain(judge(world.view(unlistable=frozenset({WIDGET})), Delete(world.graph.get(HOME))))
    )

    assert "whatever it holds of Widget, which pruneguard cannot list" in said
    assert "give pruneguard the right to list and watch them" in said
    assert "pruneguard confirm namespace/acme" in said
