"""A plan has no verdict where what the user may not list could change it."""

from dataclasses import replace

import pytest

from tests.support.worlds.world import CLUSTER, DEPLOYMENT, WIDGET, World, beside
from webhook.graph import refs
from webhook.graph.refs import ApiKind
from webhook.planning.partial_view import Unread
from webhook.planning.plan import Plan

APP = "App.application.giantswarm.io"


def outcome(world, ref, kind, listed_in=None):
    world.graph.kinds.setdefault(kind, ApiKind(kind, "v1", "plural", True))
    view = replace(world.view(enforce_all=True), listed_in=frozenset([(kind, listed_in)]))
    return Plan(view, world.graph.get(ref), Unread(frozenset([kind]))).outcome


@pytest.mark.parametrize(
    ("root", "unseen", "listed_in", "expected"),
    [
        pytest.param((refs.NAMESPACE, "a"), WIDGET, None, None, id="a Namespace may hold it"),
        pytest.param((refs.NAMESPACE, "a"), WIDGET, "a", "allow", id="unless it was listed there"),
        pytest.param((DEPLOYMENT, "a/x"), WIDGET, "a", None, id="a workload may finalize it elsewhere"),
        pytest.param((refs.SECRET, "a/x"), CLUSTER, None, None, id="it may refer to a Secret"),
        pytest.param((refs.SECRET, "a/x"), APP, "a", None, id="it may do that from another namespace"),
        pytest.param((refs.SECRET, "a/x"), WIDGET, None, "allow", id="no profile has it refer to one"),
        pytest.param((WIDGET, "a/x"), refs.SECRET, None, None, id="any object may own a needed Secret"),
        pytest.param((WIDGET, "a/x"), refs.SECRET, "a", "allow", id="but only in its own namespace"),
    ],
)
def test_an_unseen_kind(root, unseen, listed_in, expected):
    world = World()
    assert outcome(world, world.add(*root), unseen, listed_in) == expected


def test_an_inventory_may_list_what_is_unseen():
    world = World()
    widget = world.add(WIDGET, "a/x")
    root = world.kustomization("flux/apps", widget)
    world.remove(widget)
    assert outcome(world, root, WIDGET) is None


def test_a_blocker_that_is_seen_still_refuses():
    world = World()
    assert outcome(world, beside(world.cluster("a/prod"), refs.SECRET, "-ca"), WIDGET) == "deny"


def test_annotations_do_not_stand_in_for_a_record_that_cannot_be_read():
    world = World()
    release = world.release("a/web", world.add(refs.CONFIG_MAP, "a/x"))
    plan = Plan(world.view(), world.graph.get(release), Unread(releases=frozenset([release])))
    assert plan.outcome is None
