"""The loop that every controller uses: run a pass of work whenever the cluster changes."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable

from prometheus_client import Gauge

from webhook.cluster.changes import ChangeNotifier
from webhook.cluster.errors import ClusterError
from webhook.runtime.context import Context
from webhook.telemetry import metrics
from webhook.telemetry.log import log, log_failure

MAX_BACKOFF_SECONDS = 30


async def on_change(
    name: str, changed: ChangeNotifier, work: Callable[[], Awaitable[float | None]], pause: float = 0.2
) -> None:
    """Run `work` now and after every change, until cancelled.

    `work` may return the seconds after which it wants to run again even if nothing changes. A pass
    that fails is logged under `name`, and retried with a backoff.
    """
    backoff = 0.5
    while True:
        seen, started = changed.count, time.process_time()
        try:
            again = await work()
            backoff = 0.5
        except Exception as error:
            metrics.LOOP_FAILURES.labels(name).inc()
            if isinstance(error, ClusterError):
                log("loop-failed", logging.WARNING, loop=name, cause=str(error))
            else:
                log_failure("loop-failed", error, loop=name)
            await asyncio.sleep(backoff)
            backoff = min(backoff * 2, MAX_BACKOFF_SECONDS)
            continue
        # A busy cluster changes all the time. Pausing in proportion to the CPU time of the pass leaves most
        # of the processor to reviews.
        await asyncio.sleep(max(pause, min(4 * (time.process_time() - started), 2.0)))
        await changed.wait_since(seen, again)


async def on_cluster_change(
    name: str,
    context: Context,
    work: Callable[[], Awaitable[float | None]],
    pause: float = 1,
    gauges: Iterable[Gauge] = (),
) -> None:
    """`on_change` for a leader's loop over the graph. It begins once the cluster has been read.

    `gauges` are those that `work` sets. They go back to 0 at the end, as only the leader reports them.
    """
    await context.until_ready()
    try:
        await on_change(name, context.cache.changed, work, pause)
    finally:
        for gauge in gauges:
            gauge.set(0)
