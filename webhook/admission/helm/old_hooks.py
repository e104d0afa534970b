"""Deletes what an earlier run left of a hook, just before Helm creates the hook again.

The delete policy `before-hook-creation` does the same. This is for the cases in which pruneguard cannot add
that policy to the release record: the running upgrade, and releases that Flux manages.
"""

import asyncio
import logging

from webhook.admission.helm.namespaces import report
from webhook.cluster.errors import ClusterError
from webhook.cluster.releases import IN_FLIGHT, fetch_release_record, newest_release_secrets
from webhook.controllers.sweep.deleter import clean_up, objection_now
from webhook.controllers.sweep.removal import Cleanup, Purpose
from webhook.deployers.helm.chart import PRE_DELETE, Hook
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.records import Identity
from webhook.graph.refs import Ref
from webhook.hooks.harden import wants_before_creation
from webhook.postponed.states import State
from webhook.runtime.context import Context
from webhook.telemetry.log import log

DELETE_WAIT_SECONDS = 1.0


async def remove_old_hook(
    context: Context, secret: Node, hook: Hook, mode: Mode, user: Identity
) -> list[str]:
    """Delete the old object of a hook that Helm is about to create, and wait for it to go. Returns warnings.

    `secret` holds the release record, and `user` is whoever runs Helm.
    """
    try:
        return await _remove(context, secret, hook, mode, user)
    except ClusterError as error:
        log("leftover-stays", logging.WARNING, hook=str(hook.ref), cause=str(error))
        return [f"cannot remove what an earlier run left of {hook.ref}: {error}"]


async def _remove(context: Context, secret: Node, hook: Hook, mode: Mode, user: Identity) -> list[str]:
    graph, [release] = context.graph, secret.targets(LinkType.RECORDS)
    await context.cache.refresh([hook.ref])
    node = graph.get(hook.ref)
    if (
        node is None
        or not node.marks.hook
        or not await _is_about_to_be_created(context, secret, release, hook)
    ):
        return []
    removal = Cleanup(Purpose.REPLACE_HOOK, node.ref, node.uid, release, user=user, listed=True)
    result = await (
        objection_now(context, removal, node) if mode is Mode.AUDIT else clean_up(context, removal)
    )
    if result is None or (mode is Mode.AUDIT and result.state is State.PAUSED):
        return [f"audit: would remove {hook.ref}, which an earlier run has left."]
    if result.reason:
        return [f"{hook.ref} is left from an earlier run, and stays because {result.reason}."]
    if result.state is State.REPLACED:
        return []
    if result.state is State.DELETED:
        report(
            context, release, mode, "LeftoverRemoved", f"removed {hook.ref}, which an earlier run had left."
        )
    kind = graph.kinds[node.ref.kind]
    for _ in range(int(DELETE_WAIT_SECONDS / 0.05)):
        if await context.api.get(kind, node.ref.namespace, node.ref.name, metadata_only=True) is None:
            return []
        await asyncio.sleep(0.05)
    return [f"{hook.ref}, left from an earlier run, is deleted but has not gone yet."]


async def _is_about_to_be_created(context: Context, secret: Node, release: Ref, hook: Hook) -> bool:
    """Whether Helm is about to create the hook, rather than saving the release record for another reason.

    Helm marks a hook as running just before it creates it. So this compares `hook`, from the release record
    under review, with the same hook in the stored one.
    """
    live = (await newest_release_secrets(context.cache, release.namespace, f"name={release.name}")).get(
        release
    )
    if live is None or live.uid != secret.uid or not isinstance(live.details, Revision):
        return False
    in_flight = live.details.status in IN_FLIGHT
    known = await fetch_release_record(context.cache, live, lambda record: record.hooks) or []
    return any(
        one.ref == hook.ref
        # A hook that failed stays marked as running, and Helm saves that mark again without running it.
        and one.running_since != hook.running_since
        # Helm first saves the status `uninstalling` just before it creates the first pre-delete hook, so for
        # that hook the stored release record shows no operation in flight.
        and (in_flight or (PRE_DELETE in one.events & hook.events and wants_before_creation(one)))
        for one in known
    )
