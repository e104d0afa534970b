"""Sharing one read among the reviews that want it. Helm deletes all objects of a kind at the same time."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

MAX_REMEMBERED = 256


class SharedReads:
    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    async def __call__(self, key: Hashable, read: Callable[[], Coroutine[Any, Any, T]], *, keep: bool) -> T:
        """With `keep`, the result also serves those who ask later. A failure never does."""

        def finish(task: asyncio.Task[T]) -> None:
            if task.cancelled() or task.exception() or not keep:
                self._tasks.pop(key, None)

        task = self._tasks.get(key)
        if task is None:
            task = self._tasks[key] = asyncio.create_task(read())
            task.add_done_callback(finish)
            if len(self._tasks) > MAX_REMEMBERED:
                del self._tasks[next(iter(self._tasks))]
        result: T = await asyncio.shield(task)  # one review's deadline must not cancel it for the others
        return result
