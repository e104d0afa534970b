"""Keeps the stored tally of a root's prunes, so that all replicas count them together."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from webhook.admission.review import Request
from webhook.cluster.errors import ClusterError
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import PruneTally
from webhook.policy.mass_prunes.limit import limited_sender
from webhook.policy.verdict import Verdict
from webhook.runtime.context import Context


async def read_tally(context: Context, node: Node, user: str) -> None:
    """A deployer's deletes come milliseconds apart, and another replica may have answered the last one."""
    if sender := limited_sender(context.graph, node, user):
        with suppress(ClusterError):  # a write that starts from an outdated copy fails
            await context.store.refresh_key(PruneTally, sender.uid)


async def count_admitted(context: Context, request: Request, verdict: Verdict, deadline: float) -> bool:
    """Add a delete to the tally before it is admitted. False if it has no room by now, or the write fails."""
    prune, has_room = verdict.limited_prune, False
    if prune is None or not request.has_effects:
        return True

    def add(stored: PruneTally | None) -> PruneTally | None:
        nonlocal has_room
        new = prune.admitted_to(old := stored or prune.tally)
        has_room = new is not None
        return None if new == old else new

    try:
        async with asyncio.timeout_at(deadline):
            await context.store.update(PruneTally, prune.tally.key, add)
    except (ClusterError, TimeoutError):
        has_room = False
    return has_room or context.effective_mode(prune.tally.mode) is Mode.AUDIT


async def count_refused(context: Context, request: Request, verdict: Verdict, deadline: float) -> None:
    """Store that the round is being counted, and the pending delete, so that both precede the next delete.

    The denial stands if that takes too long.
    """
    prune = verdict.limited_prune
    if not (prune and verdict.limit and request.has_effects):
        return

    def mark(stored: PruneTally | None) -> PruneTally:
        return replace(stored or prune.tally, has_refused=True)

    saving = context.store.update(PruneTally, prune.tally.key, mark)
    task = context.background.start(saving, "tally-not-stored", object=str(prune.tally.root))
    with suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            await asyncio.wait([task])
            await context.store.flush()
