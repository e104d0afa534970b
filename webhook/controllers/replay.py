"""Carrying out deferred deletes once nothing needs their objects."""

import logging
from dataclasses import replace
from functools import partial

from webhook.cluster import metrics
from webhook.cluster.errors import ApiError
from webhook.cluster.log import log
from webhook.controllers.context import Context
from webhook.controllers.judging import with_view
from webhook.controllers.loop import on_change
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Deferral
from webhook.graph.refs import NAMESPACE, RELEASE, SECRET, Ref, namespace_ref
from webhook.graph.releases import release_of
from webhook.teardown.commands import delete_command, printable
from webhook.teardown.verdict import Delete, judge
from webhook.teardown.view import View

# A terminating Pod's needs end with time, and no watch tells of that. This reads memory only.
RECHECK_SECONDS = 1.0


async def replay(context: Context) -> None:
    """For the leader."""
    reported: set[Deferral] = set()
    try:
        await on_change("replay", context.mirror.changed, partial(_replay_all, context, reported))
    finally:
        _count([], set())


async def _replay_all(context: Context, reported: set[Deferral]) -> float | None:
    if not context.ready:
        return RECHECK_SECONDS
    waiting = []
    for deferral in context.graph.records.all(Deferral):
        if outcome := await _advance(context, deferral):
            if await context.store.drop(deferral):
                metrics.DEFERRALS_ENDED.labels(outcome).inc()
                log(
                    "deferred-delete",
                    outcome=outcome,
                    object=str(deferral.target),
                    release=deferral.release.path,
                )
        else:
            waiting.append(deferral)
    overdue = {one for one in waiting if context.clock() - one.at > context.settings.defer_warn_seconds}
    for deferral in overdue - reported:
        blockers = ", ".join(map(str, deferral.blockers))
        _tell(context, deferral, "DeferralOverdue", f"still waits for {blockers}")
    reported.clear()
    reported.update(overdue)
    _count(waiting, overdue)
    return RECHECK_SECONDS if waiting else None


async def _advance(context: Context, deferral: Deferral) -> str:
    """How the deferral ends, or nothing if it goes on."""
    has_ended = _cancellation(context, deferral)
    if not has_ended and context.clock() - deferral.at > context.settings.defer_limit_seconds:
        command = delete_command(context.graph, deferral.target)
        _tell(context, deferral, "DeferralAbandoned", f"is given up. To delete it: {command}")
        return "abandoned"
    if not has_ended and not await _free_object(context, deferral):
        return ""
    records = [(SECRET, deferral.target.name)] if deferral.target.kind == NAMESPACE else []
    await context.mirror.refresh([deferral.target, deferral.release], records)
    if outcome := _cancellation(context, deferral):
        if outcome == "occupied":
            newcomers = ", ".join(map(str, _newcomers(context.graph, deferral)))
            _tell(context, deferral, "DeferralCancelled", f"is cancelled: {newcomers} uses it now")
        return outcome
    node = await _free_object(context, deferral)
    if node is None or context.settings.audit_only:
        return ""
    kind = context.graph.kinds[node.ref.kind]
    try:
        # The version catches a reinstall that adopts the object at this very moment.
        deleted = await context.api.delete(
            kind, *node.ref[1:], uid=node.uid, version=node.version, propagation=deferral.propagation
        )
    except ApiError as error:  # one that is refused must not hold up the others
        log("deferred-delete-failed", logging.WARNING, object=str(node.ref), cause=str(error))
        return ""
    return "deleted" if deleted else ""


def _cancellation(context: Context, deferral: Deferral) -> str:
    graph = context.graph
    node, release = graph.get(deferral.target), graph.get(deferral.release)
    if deferral.target.kind in graph.unread:
        return ""
    if node is None or (node.uid == deferral.uid and node.deleting):
        return "gone"
    if node.uid != deferral.uid:
        return "replaced"
    reinstalled = release is not None and (release.uid != deferral.release_uid or not release.deleting)
    if reinstalled or node.release != deferral.owner or node.keep:
        return "adopted"
    return "occupied" if _newcomers(graph, deferral) else ""


def _newcomers(graph: Graph, deferral: Deferral) -> list[Ref]:
    """The releases that were installed or upgraded in a Namespace after its delete was deferred."""
    if deferral.target.kind != NAMESPACE:
        return []
    name = deferral.target.name
    releases = [*graph.of_kind(RELEASE, name), *(release_of(graph, one) for one in graph.in_namespace(name))]
    return sorted(
        {
            release.ref
            for release in releases
            if release and not release.deleting and release.version > deferral.release_version
        }
    )


async def _free_object(context: Context, deferral: Deferral) -> Node | None:
    node = context.graph.get(deferral.target)
    # A blocker or a link of a kind that cannot be read is missing from the graph, not gone.
    unread = any(kind in context.graph.unread for kind in deferral.kinds)
    if node is None or unread or not context.graph.knows(SECRET):
        return None
    return None if await with_view(context, partial(_is_held, deferral, node)) else node


def _is_held(deferral: Deferral, node: Node, view: View) -> bool:
    delete = Delete(node, deferral.user)
    if judge(view, delete, limit=1).refuses:
        return True
    if view.get(namespace_ref(deferral.release.namespace)):
        return False
    # People delete the release's Namespace next, and the chart's other Namespaces had their mode from it.
    verdict = judge(replace(view, enforce_all=True), delete)
    return any(verdict.needs.ancestry.leaving(hold.dependent) for hold in verdict.holds)


def _tell(context: Context, deferral: Deferral, reason: str, what: str) -> None:
    message = printable(f"The delete of {deferral.target}, deferred for {deferral.release}, {what}")
    log("deferral-stalled", logging.WARNING, reason=reason, message=message)
    context.events.emit(deferral.target, deferral.uid, reason, message)


def _count(waiting: list[Deferral], overdue: set[Deferral]) -> None:
    metrics.DEFERRED.labels("waiting").set(len(waiting) - len(overdue))
    metrics.DEFERRED.labels("overdue").set(len(overdue))
