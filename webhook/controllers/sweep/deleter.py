"""Deletes a hook or a Lease, after reading again all that the checks rest on."""

import logging
from functools import partial

from webhook.cluster.access import may
from webhook.cluster.releases import listed_by_other_releases
from webhook.controllers.sweep.removal import Cleanup, Purpose, objection
from webhook.deployers.helm.chart import RUNNERS
from webhook.formatting.text import printable
from webhook.graph import refs
from webhook.graph.node import Node
from webhook.graph.records import Cancellation
from webhook.graph.refs import namespace_ref
from webhook.hooks.sweep.usage import scopes_of_users
from webhook.postponed.live import delete
from webhook.postponed.states import Result, State
from webhook.runtime.context import REGISTRATION, Context
from webhook.runtime.judging import with_view
from webhook.telemetry import metrics
from webhook.telemetry.log import log


async def clean_up(context: Context, removal: Cleanup) -> Result:
    """Read again all that the checks rest on, and delete the object if it passes them.

    Raises `ClusterError` if a read fails, or if the API server refuses the delete.
    """
    node = await _read_live(context, removal)
    if node is None and removal.purpose is Purpose.SWEEP_LEASE:
        return Result(State.GONE)
    if result := await objection_now(context, removal, node):
        return result
    assert node
    if result := await _live_objection(context, removal, node):
        return result
    result = await delete(context, node, "Background", removal.version)
    if result.state is State.DELETED:
        metrics.SWEPT.labels(removal.purpose).inc()
    return result


async def report_given_up(context: Context, removal: Cleanup, result: Result) -> None:
    """Report a delete that was given up: in the log, in an Event, and in a record for `status`."""
    _, target, uid, release, *_ = removal
    message = printable(f"left after the uninstall of {release}: {target} ({result.reason})")
    log("delete-given-up", logging.WARNING, outcome=result.state, message=message)
    context.events.emit(release, "", "LeftoversKept", message, warning=result.state is not State.ADOPTED)
    await context.store.save(Cancellation(target, uid, release, result.state, result.reason, context.clock()))


async def objection_now(context: Context, removal: Cleanup, node: Node | None) -> Result | None:
    """Why the object may not be deleted now, or None. It reads only the graph, which may be stale."""
    result = await with_view(context, partial(objection, removal=removal, node=node))
    if context.switched_off and (result is None or result.state.goes_on):
        return Result(State.PAUSED, context.switched_off, result.blockers if result else ())
    return result


async def _read_live(context: Context, removal: Cleanup) -> Node | None:
    """Read live all that the checks rest on. Returns the object's node, or None if it has gone."""
    graph, cache, target = context.graph, context.cache, removal.target
    namespaces = map(namespace_ref, {target.namespace, removal.release.namespace} - {""})
    await cache.refresh([target, REGISTRATION, *namespaces], scopes_of_users(graph.find([target])))
    node = graph.get(target)
    if target.kind in refs.UNINDEXED:
        body = await context.api.get(graph.kinds[target.kind], *target[1:], metadata_only=True)
        node = cache.node(target.kind, body) if body else None
    # A reinstall writes its release record before its objects. Reading in the opposite order ensures that
    # a reinstalled object is seen together with its release.
    await cache.refresh([removal.release])
    return node


async def _live_objection(context: Context, removal: Cleanup, node: Node) -> Result | None:
    """Why the object may not be deleted, by the checks that need live reads. None if it passes them."""
    # Whoever may patch an object can forge its stamp and annotations. So also require that the user who
    # ran Helm may delete it.
    user, kind = removal.user, context.graph.kinds[node.ref.kind]
    if not await may(context.api, "delete", kind, node.ref, user):
        return Result(State.KEPT, "the user who ran Helm may not delete it")
    if _may_be_shared(removal, node) and await listed_by_other_releases(
        context.cache, removal.release, {node.ref}
    ):
        return Result(State.ADOPTED, "another release may list it")
    return None


def _may_be_shared(removal: Cleanup, node: Node) -> bool:
    """Whether another release might list this hook too, so that the release records have to be read.

    Releases can share a hook account of a fixed name, and its stamp names only the last one that created it.
    """
    if removal.purpose is Purpose.SWEEP_HOOK:
        return not node.marks.stamped or node.ref.kind not in RUNNERS
    return removal.purpose is Purpose.REPLACE_HOOK and not node.marks.stamped
