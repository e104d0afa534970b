"""Reports what waits for a person, such as a forgotten prune, and drops the records that are not needed."""

import logging
from functools import partial

from webhook.deployers.lookup import deployer_for, stored_kind
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.text import printable
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Cancellation, CascadeOverride, Confirmation, Creations, Observation, Refusal
from webhook.graph.refs import Ref
from webhook.planning.awaited_confirmations import awaited_confirmations
from webhook.planning.forgotten_prunes import forgotten_by
from webhook.planning.standing_confirmations import standing_confirmations
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_cluster_change
from webhook.telemetry import metrics
from webhook.telemetry.log import log

# How long an override's record is kept if its root's deletion is not seen to begin. The record is written
# before the delete, and the watch reports the delete later still.
SETTLE_SECONDS = 600
# How long `pruneguard status` shows a delete that was given up.
CANCELLATION_SECONDS = 7 * 86400
# The search for awaited confirmations looks at every object, so it is not repeated on each change.
COUNT_PAUSE_SECONDS = 5


async def run_housekeeping(context: Context) -> None:
    """The leader's loop that runs `tidy_records` whenever the cluster changes."""
    tidy = partial(tidy_records, context, set())
    await on_cluster_change("housekeeping", context, tidy, gauges=[metrics.FORGOTTEN_PRUNES])


async def count_awaited_confirmations(context: Context) -> None:
    """The leader's loop that keeps the metrics of awaited and of standing confirmations current."""

    async def count() -> float | None:
        metrics.AWAITED_CONFIRMATIONS.set(len(await with_view(context, awaited_confirmations)))
        standing = await with_view(context, standing_confirmations)
        metrics.STANDING_CONFIRMATIONS.set(sum(one.expires_at is None for one in standing))
        return None

    gauges = [metrics.AWAITED_CONFIRMATIONS, metrics.STANDING_CONFIRMATIONS]
    await on_cluster_change("confirmations", context, count, COUNT_PAUSE_SECONDS, gauges)


async def tidy_records(context: Context, reported: set[str]) -> float | None:
    """One pass over the records. Returns the seconds until the next pass is due.

    `reported` has the UIDs of the forgotten prunes that have had their Event, and is updated in place.
    """
    graph, store, now = context.graph, context.store, context.clock()
    forgotten = set()
    for refusal in (one for one in graph.records.all(Refusal) if not graph.records.pending(one.uid)):
        node = graph.get_same(refusal.target, refusal.uid)
        if node and (deployer := forgotten_by(graph, node)):
            forgotten.add(node.uid)
            if node.uid not in reported:
                _report_forgotten_prune(context, node, deployer)
        elif _has_gone(graph, refusal.target, refusal.uid) or _is_outdated(context, refusal):
            await store.drop(refusal)
    reported.clear()
    reported.update(forgotten)
    metrics.FORGOTTEN_PRUNES.set(len(forgotten))
    for override in (*graph.records.all(CascadeOverride), *graph.records.all(Confirmation)):
        root = graph.get_same(override.root, override.uid)
        never_began = root is not None and not root.deleting and now - override.at > SETTLE_SECONDS
        done = all(_has_gone(graph, ref, uid) for uid, ref in override.covers.items())
        if never_began or done or now - override.at > context.settings.defer_limit_seconds:
            await store.drop(override)
    for observation in graph.records.all(Observation):
        # Drop it once its CRD and all its controllers have gone. While a controller is still there, the CRD
        # may be about to come back.
        workloads = (one.workload for one in observation.controllers)
        if observation.kind not in graph.kinds and all(_has_gone(graph, ref) for ref in workloads):
            await store.drop(observation)
    for cancellation in graph.records.all(Cancellation):
        is_old = now - cancellation.at > CANCELLATION_SECONDS
        if is_old or _has_gone(graph, cancellation.target, cancellation.uid):
            await store.drop(cancellation)
    for creations in graph.records.all(Creations):
        if all(_has_gone(graph, ref, uid) for uid, ref in creations.objects.items()):
            await context.cache.refresh(creations.objects.values())  # another replica's watch may be ahead
            if all(_has_gone(graph, ref, uid) for uid, ref in creations.objects.items()):
                await store.drop(creations)
    return SETTLE_SECONDS


def _has_gone(graph: Graph, ref: Ref, uid: str = "") -> bool:
    """Whether the object is known to be deleted or replaced. False if its kind cannot be listed."""
    node = graph.get(ref)
    if node is None:
        return stored_kind(ref) not in graph.unread
    return uid not in ("", node.uid)


def _is_outdated(context: Context, refusal: Refusal) -> bool:
    """Whether a refusal no longer matters: its sender has gone, Helm has tried again, or it is too old."""
    graph, source = context.graph, context.graph.get(refusal.source)
    if source is None:
        return _has_gone(graph, refusal.source)
    if not deployer_for(refusal.source).retries:
        return source.version > refusal.attempt
    is_old = context.clock() - refusal.at > context.settings.defer_limit_seconds
    return is_old and refusal.target.kind not in graph.unread


def _report_forgotten_prune(context: Context, node: Node, deployer: Node) -> None:
    lines = (
        f"{deployer.ref} was refused the prune of {node.ref}, and will not try again.",
        "  If a commit removed it by mistake, revert that commit.",
        "  If it is meant, delete it in a safe order. This shows the plan, and asks first:",
        f"    {pruneguard_command(context.graph, 'teardown', node.ref, context.settings.namespace)}",
    )
    message = "\n".join(map(printable, lines))
    log("leftover", logging.WARNING, object=str(node.ref), message=message)
    context.events.emit(node.ref, node.uid, "Leftover", message)
