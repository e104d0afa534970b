"""Decides when each kind may ask for a page of its list, so that no slow API keeps the others waiting."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager

from webhook.cluster.changes import ChangeNotifier

# A request that is not answered in this time goes on, but frees its place for the next one.
PATIENCE_SECONDS = 0.5
# After this long without an answer, a kind counts as silent.
SILENT_SECONDS = 2
ESSENTIAL_SILENT_SECONDS = 10


class Lanes:
    """Three queues of list requests, each with a few places.

    The essential kinds, which needs rest on, go before all others. The kinds that were silent last time, as
    when a conversion webhook hangs, have a queue of their own. They keep their place until they time out,
    because the API server counts each waiting request against pruneguard's share of its capacity.
    """

    def __init__(
        self,
        is_essential: Callable[[str], bool] = lambda kind: True,
        on_silence: Callable[[str, float], None] = lambda kind, seconds: None,
    ) -> None:
        self.is_essential = is_essential
        self._on_silence = on_silence
        self._essential, self._ordinary = asyncio.Semaphore(8), asyncio.Semaphore(16)
        self._hanging = asyncio.Semaphore(4)
        self._essential_turns = 0  # those that wait for a place, or have one
        self._essential_done = ChangeNotifier()
        self._silent: set[str] = set()
        self._answers = 0

    @asynccontextmanager
    async def turn(self, kind: str) -> AsyncIterator[None]:
        """Wait for a place in the kind's queue. Ask for one page inside the `async with` block."""
        essential = self.is_essential(kind)
        lane = self._essential if essential else self._hanging if kind in self._silent else self._ordinary
        loop = asyncio.get_running_loop()
        with ExitStack() as place, ExitStack() as timers:
            if essential:
                self._essential_turns += 1
                place.callback(self._end_essential_turn)
            await lane.acquire()
            place.callback(lane.release)
            while self._essential_turns and not essential:
                await self._essential_done.wait_since(self._essential_done.count)
            seconds = ESSENTIAL_SILENT_SECONDS if essential else SILENT_SECONDS
            timers.callback(loop.call_later(seconds, self._note_silence, kind, seconds, self._answers).cancel)
            if lane is not self._hanging:
                timers.callback(loop.call_later(PATIENCE_SECONDS, place.close).cancel)
            yield
            self._silent.discard(kind)
            self._answers += 1

    def _end_essential_turn(self) -> None:
        self._essential_turns -= 1
        if not self._essential_turns:
            self._essential_done.notify()

    def _note_silence(self, kind: str, seconds: float, answers_before: int) -> None:
        if self._answers > answers_before:  # otherwise it may be the whole API server that is silent
            self._silent.add(kind)
        self._on_silence(kind, seconds)
