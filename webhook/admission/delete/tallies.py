"""Keeps the stored tally of a root's prunes, so that all replicas count them together."""

import asyncio
import logging
from contextlib import suppress

from msgspec.structs import replace

from webhook.admission.review import Request
from webhook.admission.unjudged import UnjudgedCause
from webhook.cluster.errors import ClusterError
from webhook.cluster.store import is_final
from webhook.formatting.text import printable
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import AuditLog, PruneTally
from webhook.policy.mass_prunes.limit import limited_sender
from webhook.policy.verdict import Verdict
from webhook.runtime.context import Context
from webhook.telemetry import metrics
from webhook.telemetry.log import log


async def read_tally(context: Context, node: Node, user: str) -> None:
    """A deployer's deletes come milliseconds apart, and another replica may have answered the last one."""
    records, store = context.graph.records, context.store
    if sender := limited_sender(context.graph, node, user):
        with suppress(ClusterError):  # a write that starts from an outdated copy fails
            await store.refresh_key(PruneTally, sender.uid)
            if not sender.sync and records.get(PruneTally, sender.uid) and records.pending(node.uid):
                # A repeated prune is judged by the round's pending deletes, of which the watch may have
                # brought only the first. They are listed once for each latest one.
                since = (one.since for one in records.all_pending() if one.source_uid == sender.uid)
                key = "round", sender.uid, max(since, default=0)
                await context.cache.shared_read(key, lambda: store.refresh(without=[AuditLog]), keep=True)


async def cannot_count(context: Context, verdict: Verdict) -> bool:
    """Store the tally of a new round. True if that is refused for good, as under a quota.

    The limit is then not to be applied: a delete that was refused in order to be counted would never go.
    """
    prune = verdict.limited_prune
    if prune is None or prune.is_known:
        return False
    try:
        await context.store.update(PruneTally, prune.tally.key, lambda stored: stored or prune.tally)
    except ClusterError as error:
        log("tally-not-stored", logging.WARNING, object=str(prune.tally.root), cause=str(error))
        if is_final(error):
            metrics.UNJUDGED.labels(UnjudgedCause.UNCOUNTED).inc()
            message = printable(f"Its prunes pass with no limit, as pruneguard cannot count them: {error}")
            context.events.emit(prune.tally.root, prune.tally.uid, "MassPruneLimitOff", message)
            return True
    return False


async def count_admitted(context: Context, request: Request, verdict: Verdict, deadline: float) -> bool:
    """Add a delete to the tally before it is admitted. False if it has to be counted with the others first.

    That is so if the tally has no room for it by now, or cannot be written.
    """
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
        has_room = prune.is_known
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
