"""Shares one API read among the reviews that want it at the same time.

Helm deletes all objects of a kind in parallel, and their reviews ask the same questions.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

T = TypeVar("T")

MAX_REMEMBERED = 1280


class SharedReads:
    """The reads that are in progress or remembered, by key."""

    def __init__(self) -> None:
        self._tasks: LRUCache[Hashable, asyncio.Task[Any]] = LRUCache(MAX_REMEMBERED)

    async def __call__(self, key: Hashable, read: Callable[[], Coroutine[Any, Any, T]], *, keep: bool) -> T:
        """Run `read`, or join the read that has the same `key`.

        With `keep`, later callers get the same result. A failure is never kept.
        """

        def finish(task: asyncio.Task[T]) -> None:
            if task.cancelled() or task.exception() or not keep:
                self._tasks.pop(key, None)

        task = self._tasks.get(key)
        if task is None:
            task = self._tasks[key] = asyncio.create_task(read())
            task.add_done_callback(finish)
        result: T = await asyncio.shield(task)  # one review's deadline must not cancel it for the others
        return result
