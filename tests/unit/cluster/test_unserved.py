"""A kind whose CRD is just coming or going is empty. One that an aggregated API does not find is unread."""

import asyncio
from contextlib import nullcontext

import pytest

from tests.support.worlds.rig import PlainApi, in_loop
from tests.support.worlds.world import WIDGET, World
from webhook.cluster.cache import Cache
from webhook.cluster.errors import ApiError
from webhook.cluster.sync_state import EXTENSION_TRIES, SyncState
from webhook.graph.refs import API_SERVICE


@pytest.fixture
def world():
    world = World()
    world.remove(world.add(WIDGET, "home/one"))
    return world


class Failing(PlainApi):
    """Answers each list of Widgets with `code`, once that is set."""

    code = 0

    async def list_all(self, kind, *more, **options):
        if self.code and kind.kind == WIDGET:
            raise ApiError(self.code, "no list")
        return await super().list_all(kind, *more, **options)

    async def find(self, kind, *more, **options):
        await self.list_all(kind)
        return await self.get(kind, *more, **options)


def aggregate(world):
    world.add(API_SERVICE, "v1.example.com", spec={"service": {"namespace": "ops", "name": "widgets"}})


@pytest.mark.parametrize(
    ("code", "is_aggregated", "unread"),
    [(404, False, []), (404, True, [WIDGET]), (403, False, [WIDGET]), (500, False, [WIDGET])],
)
def test_a_command_takes_only_a_crds_not_found_for_no_instances(world, code, is_aggregated, unread):
    if is_aggregated:
        aggregate(world)  # it is listed after the Widgets
    cache = Cache(Failing(world), world.catalog)
    cache.api.code = code

    asyncio.run(cache.load())

    assert list(cache.graph.unread) == unread


@pytest.mark.parametrize("is_aggregated", [False, True])
@pytest.mark.parametrize("read", ["object", "list"])
@in_loop
async def test_a_live_read_drops_an_object_only_for_a_crds_not_found(world, read, is_aggregated):
    widget = world.add(WIDGET, "home/one")
    if is_aggregated:
        aggregate(world)
    cache = Cache(Failing(world), world.catalog)
    await cache.load()
    cache.api.code = 404

    with pytest.raises(ApiError) if is_aggregated else nullcontext():
        await (cache.refresh([widget]) if read == "object" else cache.refresh(scopes=[widget[:2]]))

    assert (cache.graph.get(widget) is not None) == is_aggregated


@pytest.mark.parametrize(("code", "tries"), [(404, EXTENSION_TRIES), (403, 1)])
def test_the_server_gives_up_on_a_new_kind_only_if_not_found_lasts(world, code, tries):
    state = SyncState(world.graph, asyncio.Event())
    state.mark_pending(WIDGET)

    for _ in range(tries):
        assert not state.unlistable
        state.record_failure(WIDGET, ApiError(code, "no list"))

    assert state.unlistable == {WIDGET}
