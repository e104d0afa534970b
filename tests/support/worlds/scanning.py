"""Worlds for the tests of `scan`, and a scan of one."""

from tests.support.worlds.world import WIDGET, World
from webhook.diagnosis.scan.report import scan
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph import refs
from webhook.graph.refs import ApiKind


def whole_cluster():
    """A world in which the kinds that a scan asks about are all served, so that none counts as unread."""
    world = World()
    for kind in (*refs.WORKLOADS, refs.ROLE, refs.ROLE_BINDING, refs.SECRET, refs.POD, refs.SERVICE):
        world.graph.kinds[kind] = ApiKind(kind, "v1", f"{kind.partition('.')[0].lower()}s", True)
    return world


def with_operator(mode=None):
    """An operator's release in the namespace `ops`, and one of its resources in `tenant`."""
    world = whole_cluster()
    world.ops, world.home = world.namespace("ops", None), world.namespace("tenant", mode)
    world.widget = world.finalized(WIDGET, "tenant/one")
    world.definition = world.crd(WIDGET)
    world.parts = world.operator("ops/widgets")
    world.operator_release = world.release("ops/widgets", *world.parts)
    return world


def scanned(world, *, registered=False, **options):
    return scan(world.view(), Symptoms(webhook_registered=registered), **options)
