"""Doing for Helm what `before-hook-creation` would, where its record cannot be made to say so."""

import asyncio
import logging

from webhook.admission.helm.scope import report
from webhook.cleanup.removal import Purpose, Removal, Status
from webhook.cluster.errors import ClusterError
from webhook.cluster.releases import IN_FLIGHT, examine_live, newest_records
from webhook.controllers.cleanup.deleter import Deleter
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.records import Identity
from webhook.graph.refs import Ref
from webhook.hooks.harden import wants_before_creation
from webhook.hooks.release.chart import PRE_DELETE, Hook
from webhook.runtime.context import Context
from webhook.telemetry.log import log

GONE_SECONDS = 1.0


async def clear_leftover(context: Context, secret: Node, hook: Hook, mode: Mode, user: Identity) -> list[str]:
    """Remove what an earlier run left of a hook that Helm is about to create. Returns warnings."""
    try:
        return await _clear(context, secret, hook, mode, user)
    except ClusterError as error:
        log("leftover-stays", logging.WARNING, hook=str(hook.ref), cause=str(error))
        return [f"cannot remove what an earlier run left of {hook.ref}: {error}"]


async def _clear(context: Context, secret: Node, hook: Hook, mode: Mode, user: Identity) -> list[str]:
    graph, [release] = context.graph, secret.targets(LinkType.RECORDS)
    await context.cache.refresh([hook.ref])
    node = graph.get(hook.ref)
    if node is None or not node.hook or not await _is_due(context, secret, release, hook):
        return []
    deleter = Deleter(context)
    removal = Removal(Purpose.REPLACE_HOOK, node.ref, node.uid, release, user=user, listed=True)
    result = await (deleter.check if mode is Mode.AUDIT else deleter.delete)(removal)
    if result is None or (mode is Mode.AUDIT and result.status is Status.PAUSED):
        return [f"audit: would remove {hook.ref}, which an earlier run has left."]
    if result.reason:
        return [f"{hook.ref} is left from an earlier run, and stays because {result.reason}."]
    if result.status is Status.REPLACED:
        return []
    if result.status is Status.DELETED:
        report(
            context, release, mode, "LeftoverRemoved", f"removed {hook.ref}, which an earlier run had left."
        )
    kind = graph.kinds[node.ref.kind]
    for _ in range(int(GONE_SECONDS / 0.05)):
        if await context.api.get(kind, node.ref.namespace, node.ref.name, metadata_only=True) is None:
            return []
        await asyncio.sleep(0.05)
    return [f"{hook.ref}, left from an earlier run, is deleted but has not gone yet."]


async def _is_due(context: Context, secret: Node, release: Ref, hook: Hook) -> bool:
    """Whether Helm is really about to create the hook, going by the record as it was saved before."""
    live = (await newest_records(context.cache, release.namespace, f"name={release.name}")).get(release)
    if live is None or live.uid != secret.uid or not isinstance(live.details, Revision):
        return False
    in_flight = live.details.status in IN_FLIGHT
    known = await examine_live(context.cache, live, lambda record: record.hooks) or []
    return any(
        one.ref == hook.ref
        # A hook that failed stays marked as running, and Helm saves that mark again without running it.
        and one.running_since != hook.running_since
        # An uninstall is first saved when its first hook is about to be created.
        and (in_flight or (PRE_DELETE in one.events & hook.events and wants_before_creation(one)))
        for one in known
    )
