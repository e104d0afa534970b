"""A kind whose CRD is just coming or going is not one that cannot be read."""

import asyncio

import pytest

from tests.support.worlds.rig import PlainApi
from tests.support.worlds.world import WIDGET, World
from webhook.cluster.cache import Cache
from webhook.cluster.errors import ApiError
from webhook.cluster.sync_state import EXTENSION_TRIES, SyncState


@pytest.fixture
def world():
    world = World()
    world.remove(world.add(WIDGET, "home/one"))
    return world


@pytest.mark.parametrize(("code", "unread"), [(404, []), (403, [WIDGET]), (500, [WIDGET])])
def test_a_command_takes_not_found_for_no_instances(world, code, unread):
    class Failing(PlainApi):
        async def list_all(self, *_, **__):
            raise ApiError(code, "no list")

    cache = Cache(Failing(world), world.catalog)

    asyncio.run(cache.load())

    assert list(cache.graph.unread) == unread


@pytest.mark.parametrize(("code", "tries"), [(404, EXTENSION_TRIES), (403, 1)])
def test_the_server_gives_up_on_a_new_kind_only_if_not_found_lasts(world, code, tries):
    state = SyncState(world.graph, asyncio.Event())
    state.mark_pending(WIDGET)

    for _ in range(tries):
        assert not state.unlistable
        state.record_failure(WIDGET, ApiError(code, "no list"))

    assert state.unlistable == {WIDGET}
