"""Runs verdicts and other work on the graph, without blocking the event loop for long."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from webhook.needs.view import Budget, OverBudget, View
from webhook.runtime.context import Context

T = TypeVar("T")

# How many of a `Budget`'s steps may run on the event loop. They take a few milliseconds. Nearly every verdict
# needs fewer, and a thread would only slow it down.
INLINE_STEPS = 1000
_threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="judge")
# For work with no deadline, such as the leader's, so that it never keeps a verdict from a thread.
_unhurried_threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="unhurried")


async def with_view(context: Context, work: Callable[[View], T], deadline: float = math.inf) -> T:
    """Run `work` on a view of the graph. If it exceeds `INLINE_STEPS`, run it again in a thread.

    Raises `OverBudget` once `deadline`, on the monotonic clock, has passed.
    """

    def attempt(budget: Budget) -> T:
        graph, catalog, own_namespace = context.graph, context.cache.catalog, context.settings.namespace
        now, unlistable = context.clock(), frozenset(context.cache.sync_state.unlistable)
        return work(
            View(
                graph,
                catalog,
                now,
                budget=budget,
                own_namespace=own_namespace,
                unlistable=unlistable,
                keeps_volumes=context.settings.keeps_volumes,
            )
        )

    is_unhurried = deadline == math.inf
    if is_unhurried:
        await asyncio.sleep(0)  # a loop over many objects must let reviews through in between
    try:
        return attempt(Budget(INLINE_STEPS))
    except OverBudget:
        threads = _unhurried_threads if is_unhurried else _threads
        return await asyncio.get_running_loop().run_in_executor(threads, attempt, Budget(deadline=deadline))
