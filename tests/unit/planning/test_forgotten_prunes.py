"""When an entry that is missing from a Flux inventory means that the object has left Git."""

import pytest

from tests.support.worlds.world import FLUX, NOW, World
from webhook.graph import refs
from webhook.graph.records import Refusal
from webhook.planning.forgotten_prunes import forgotten_by

FAILED = {"lastAppliedRevision": "main@sha1:a", "lastAttemptedRevision": "main@sha1:b"}


def is_leftover(kind=refs.SECRET, path="app/key", *, status=None, refused=False, **marks):
    world = World()
    member = world.add(kind, path, **marks)
    holder = world.kustomization("flux/apps", member)
    world.bodies[holder]["status"] = {"inventory": {"entries": []}, **(status or {})}
    world.sync(holder)
    node = world.graph.get(member)
    if refused:
        world.graph.records.put(Refusal(member, node.uid, holder, 0, NOW))
    return forgotten_by(world.graph, node) is not None


def test_an_object_with_its_labels_is_one():
    assert is_leftover()


@pytest.mark.parametrize("field", ["labels", "annotations"])
def test_what_flux_skips_because_it_is_present_is_none(field):
    assert not is_leftover(refused=True, **{field: {f"{FLUX}/ssa": "IfNotPresent"}})


def test_after_a_failed_reconciliation_only_what_was_refused_is_one():
    assert not is_leftover(status=FAILED)
    assert is_leftover(status=FAILED, refused=True)


def test_a_system_namespace_is_none():
    assert is_leftover(refs.NAMESPACE, "shop")
    assert not is_leftover(refs.NAMESPACE, "kube-system")
