"""Runs the writes that go on after the review which started them has been answered."""

import asyncio
import logging
from collections.abc import Awaitable

from webhook.cluster.errors import ClusterError
from webhook.telemetry.log import log, log_failure


class Background:
    """Starts tasks, logs their failures, and keeps a reference to each, since asyncio does not."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[bool]] = set()

    def start(self, work: Awaitable[None], failure_event: str, **fields: object) -> asyncio.Task[bool]:
        """Run `work` in a task, whose result says whether it succeeded.

        A failure is logged as `failure_event`, with `fields`.
        """

        async def run() -> bool:
            try:
                await work
            except ClusterError as error:
                log(failure_event, logging.WARNING, cause=str(error), **fields)
            except Exception as error:
                log_failure(failure_event, error, **fields)
            else:
                return True
            return False

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def succeeds_by(task: asyncio.Task[bool], deadline: float) -> bool:
    """Whether the task succeeds by `deadline`, on the event loop's clock. A slower task is left running."""
    await asyncio.wait([task], timeout=deadline - asyncio.get_running_loop().time())
    return task.done() and task.result()
