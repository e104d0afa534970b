"""Wakes the tasks that wait for something to change."""

import asyncio
from collections.abc import Callable
from contextlib import suppress


class ChangeNotifier:
    """Counts changes, so that a task does not miss one that comes while it is busy.

    A task reads `count`, does its work, and then passes that count to `wait_since`.
    """

    def __init__(self) -> None:
        self.count = 0
        self._event = asyncio.Event()

    def notify(self) -> None:
        self.count += 1
        self._event.set()
        self._event.clear()

    async def wait_since(self, count: int, timeout: float | None = None) -> None:
        """Return once there has been a change since `count` was read, or after the timeout."""
        await self.wait_until(lambda: self.count != count, timeout)

    async def wait_until(self, condition: Callable[[], object], timeout: float | None) -> bool:
        """Wait until `condition` is true, and return whether it is. It is tested after each change."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._event.wait()
        return bool(condition())
