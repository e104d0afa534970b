"""Creates many objects quickly, over parallel connections that stay open."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import Callable, Iterable, Iterator

import aiohttp
import msgspec

from lab.api import ApiError, Object
from lab.bench.fleet import Recipe
from lab.bench.report import progress
from lab.lab import Lab

_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


def load(
    lab: Lab,
    recipes: Iterable[Recipe],
    *,
    connections: int = 24,
    edit: Callable[[Object], Object] = lambda obj: obj,
) -> int:
    """Create each recipe's objects in order, several recipes at a time. Returns the number of objects."""
    started = time.monotonic()
    count = asyncio.run(_load(lab, iter(recipes), connections, edit))
    progress(f"created {count:,} objects in {time.monotonic() - started:.0f} s")
    return count


def just(obj: Object) -> Recipe:
    """The recipe of a single object."""
    yield obj


async def _load(
    lab: Lab, recipes: Iterator[Recipe], connections: int, edit: Callable[[Object], Object]
) -> int:
    api, count = lab.api, 0

    async def create(obj: Object) -> Object:
        nonlocal count
        resource = api.discovery.resolve(f"{obj['apiVersion']}/{obj['kind']}")
        path = f"{resource.path(obj['metadata'].get('namespace'))}?fieldValidation=Ignore"
        async with session.post(path, data=msgspec.json.encode(obj)) as response:
            answer = msgspec.json.decode(await response.read())
        if response.status != 201:
            raise ApiError(response.status, answer["message"], answer.get("reason", ""))
        count += 1
        if count % 20_000 == 0:
            progress(f"{count:,} objects so far")
        return obj | {"metadata": answer["metadata"]}

    async def work() -> None:
        for recipe in recipes:
            with contextlib.suppress(StopIteration):
                obj = next(recipe)
                while True:
                    obj = recipe.send(await create(edit(obj)))

    headers = {
        "Authorization": f"Bearer {api.token}",
        "Content-Type": "application/json",
        "Accept": _METADATA,
        "Accept-Encoding": "identity",
        "User-Agent": "lab",
    }
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=api.ca))
    async with (
        aiohttp.ClientSession(api.url, connector=connector, headers=headers) as session,
        asyncio.TaskGroup() as group,
    ):
        for _ in range(connections):
            group.create_task(work())
    return count
