"""Keeps the metric of stranded objects current."""

import asyncio
import time

from webhook.diagnosis.stranded import stranded
from webhook.diagnosis.symptoms import Symptoms
from webhook.needs.view import View
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_change
from webhook.telemetry import metrics

# A deletion becomes overdue with no change to the graph, so the count is also renewed this often.
RECOUNT_SECONDS = 300
# A count goes over the whole graph. In a large, busy cluster it may take this share of a core.
CPU_SHARE = 0.02


async def count_stranded(context: Context) -> None:
    """The leader's loop that counts again whenever something has changed that a need can rest on."""
    counted_version, counted_at = -1, 0.0

    async def count() -> float:
        nonlocal counted_version, counted_at
        if not context.ready:
            return 1
        version, now = context.graph.structure_version, context.clock()
        if version != counted_version or now >= counted_at + RECOUNT_SECONDS:
            terminating, live, seconds = await with_view(context, _count)
            _export(terminating, live)
            counted_version, counted_at = version, now
            await asyncio.sleep(seconds / CPU_SHARE)
        return counted_at + RECOUNT_SECONDS - now

    try:
        await on_change("stranded", context.cache.changed, count, pause=1)
    finally:
        _export(0, 0)


def _count(view: View) -> tuple[int, int, float]:
    """How many stranded objects are terminating and how many are live, and the CPU time that this took."""
    started = time.thread_time()
    nodes = view.find({ref for cause in stranded(view, Symptoms()) for ref in cause.objects})
    terminating = sum(node.deleting for node in nodes)
    return terminating, len(nodes) - terminating, time.thread_time() - started


def _export(terminating: int, live: int) -> None:
    metrics.STRANDED.labels("terminating").set(terminating)
    metrics.STRANDED.labels("live").set(live)
