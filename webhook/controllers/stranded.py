"""Keeps the metric of stranded objects current."""

import asyncio
import time

from webhook.diagnosis.stranded import stranded
from webhook.needs.view import View
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_cluster_change
from webhook.telemetry import metrics

# A deletion becomes overdue with no change to the graph, so the count is also renewed this often.
RECOUNT_SECONDS = 300
# A count goes over the whole graph. In a large, busy cluster it may take this share of a core.
CPU_SHARE = 0.02


async def count_stranded(context: Context) -> None:
    """The leader's loop that counts again whenever something has changed that a need can rest on."""
    counted_version, counted_at = -1, 0.0
    terminating, live = metrics.STRANDED.labels("terminating"), metrics.STRANDED.labels("live")

    async def count() -> float:
        nonlocal counted_version, counted_at
        version, now = context.graph.structure_version, context.clock()
        if version != counted_version or now >= counted_at + RECOUNT_SECONDS:
            deleting, others, seconds = await with_view(context, _count)
            terminating.set(deleting)
            live.set(others)
            counted_version, counted_at = version, now
            await asyncio.sleep(seconds / CPU_SHARE)
        return counted_at + RECOUNT_SECONDS - now

    await on_cluster_change("stranded", context, count, gauges=[terminating, live])


def _count(view: View) -> tuple[int, int, float]:
    """How many stranded objects are terminating and how many are live, and the CPU time that this took."""
    started = time.thread_time()
    nodes = view.find({ref for cause in stranded(view) for ref in cause.objects})
    terminating = sum(node.deleting for node in nodes)
    return terminating, len(nodes) - terminating, time.thread_time() - started
