"""The cache reads a kind's specs only once a finalizer makes its references matter."""

import asyncio

import pytest

from tests.support.worlds.rig import PlainApi
from tests.support.worlds.storage import serve
from tests.support.worlds.world import FINALIZER, WIDGET, World
from webhook.cluster.cache import Cache
from webhook.graph.node import LinkType

CONFIG = "BackendConfig.example.com"


@pytest.mark.parametrize(
    ("finalizers", "read_whole", "used"), [([], [], []), ([FINALIZER], [CONFIG, WIDGET], ["login"])]
)
def test_a_kind_stays_metadata_only_until_it_is_finalized_or_named(finalizers, read_whole, used):
    world = World()
    serve(world, CONFIG)
    config = world.add(CONFIG, "home/main", spec={"secretRef": {"name": "login"}})
    unnamed = world.add("OtherConfig.example.com", "home/main", spec={"secretRef": {"name": "login"}})
    world.add(WIDGET, "home/one", finalizers=finalizers, spec={"backendConfigRef": {"name": "main"}})
    cache = Cache(PlainApi(world), world.catalog)

    asyncio.run(cache.load())

    assert sorted(name for name, kind in cache.graph.kinds.items() if cache.reads_body(kind)) == read_whole
    assert [ref.name for ref in cache.graph.get(config).targets(LinkType.USES)] == used
    assert cache.graph.get(unnamed).links == ()
