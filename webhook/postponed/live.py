"""Checks a postponed delete with live reads, and sends the deletes that are pruneguard's own."""

import asyncio
from functools import partial

from webhook.cluster.access import may
from webhook.cluster.releases import load_release_contents
from webhook.deployers.follow_up import Action
from webhook.deployers.helm.chart import RUNNERS
from webhook.graph import refs
from webhook.graph.fields import text, timestamp
from webhook.graph.node import Node
from webhook.graph.refs import namespace_ref
from webhook.needs.cascade import Cascade
from webhook.postponed.checks import DeleteStatus, releases_to_read, scopes_taken_by, status_of_delete
from webhook.postponed.claims import releases_of
from webhook.postponed.record import Postponed, baseline_of
from webhook.postponed.states import Result, State
from webhook.runtime.context import REGISTRATION, Context
from webhook.runtime.judging import with_view


async def check(context: Context, postponed: Postponed) -> DeleteStatus:
    """Where the delete stands, by the graph and the release records."""
    await read_releases(context, postponed)
    work = partial(status_of_delete, postponed=postponed, switched_off=context.switched_off)
    return await with_view(context, work)


async def read_releases(context: Context, postponed: Postponed) -> None:
    for release in await with_view(context, partial(releases_to_read, postponed=postponed)):
        await load_release_contents(context.cache, release)


async def confirm(context: Context, status: DeleteStatus) -> DeleteStatus:
    """Check again, after live reads, a delete that the graph says is due or has ended.

    If it is due and no deployer sends it, delete the object. Raises `ClusterError` if a request fails.
    """
    graph, cache, postponed = context.graph, context.cache, status.postponed
    is_own, known = status.action is Action.DELETE, graph.get(postponed.target)
    if is_own and known:
        namespaces = map(namespace_ref, {postponed.target.namespace, postponed.source.namespace} - {""})
        await cache.refresh([known.ref, REGISTRATION, *namespaces], _scopes(context, postponed, known))
        await context.store.refresh_one(postponed.stored)
    else:
        await cache.refresh([postponed.target])
    # A reinstall writes its release record before its objects. Reading in the opposite order ensures that a
    # reinstalled object is seen together with its release.
    if (node := graph.get(postponed.target)) and not node.deleting:
        named = [node.release, *releases_of(graph, node)] if node.release else []
        await cache.refresh([postponed.source, *named])
    status = await check(context, await with_baseline(context, postponed))
    is_due = status.state is State.DUE and status.action is Action.DELETE
    if not postponed.is_stored_in(graph) or (is_due and not is_own):
        return status.after(Result(State.WAITING, "it has just changed"))
    if node is None or not is_due:
        return status
    # pruneguard has no right to delete a Cluster or a database, and the delete of one never expires.
    may_lack_right = node.protection or node.owners
    if may_lack_right and not await may(context.api, "delete", graph.kinds[node.ref.kind], node.ref):
        if node.owners and all(owner.deleting for owner in graph.owners(node)):
            return status.after(
                Result(State.WAITING, "pruneguard has no right to delete it, so it goes with its owner")
            )
        return status.after(Result(State.ABANDONED, "pruneguard has no right to delete it"))
    # The user's access needs no check: the API server authorised the user's delete before the review.
    return status.after(await delete(context, node, postponed.stored.propagation))


async def with_baseline(context: Context, postponed: Postponed) -> Postponed:
    """The delete with a baseline from the objects' creation times, if its record has none.

    That is so if the delete takes too much for a record to list, or if an earlier release stored the record.
    """
    graph, node = context.graph, context.graph.get(postponed.target)
    if node is None or postponed.baseline.contents is not None:
        return postponed
    cascade = await with_view(context, lambda view: Cascade(view, node, orphan=postponed.orphan))
    scopes = {scope for one in cascade.nodes.values() for scope in scopes_taken_by(graph, one)}
    occupied = ((kind, namespace) for kind, namespace in scopes if graph.of_kind(kind, namespace or None))
    lists = (context.api.list_all(graph.kinds[kind], where, metadata_only=True) for kind, where in occupied)
    later = {
        text(body, "metadata", "uid")
        for listed in await asyncio.gather(*lists)
        for body in listed
        if timestamp(body, "metadata", "creationTimestamp") > postponed.since
    }
    return postponed._replace(baseline=baseline_of(graph, cascade, later))


async def delete(context: Context, node: Node, propagation: str, version: int | None = None) -> Result:
    """The one place where pruneguard deletes a user's object. The sweep uses it too."""
    # With the version as a precondition, the delete fails if someone has adopted the object since the read.
    kind, version = context.graph.kinds[node.ref.kind], version or node.version
    if not await context.api.delete(
        kind, *node.ref[1:], uid=node.uid, version=version, propagation=propagation
    ):
        return Result(State.WAITING, "it has just changed")
    # The next checks must see that this object is terminating. If it is a workload, its Pods still need their
    # account.
    await context.cache.refresh([node.ref])
    return Result(State.DELETED)


def _scopes(context: Context, postponed: Postponed, node: Node) -> list[tuple[str, str]]:
    """The kinds to list, each with its namespace: what may need the object, or go with it."""
    blockers = [(ref.kind, ref.namespace if ref.kind in RUNNERS else "") for ref in postponed.stored.blockers]
    users = [(kind, node.ref.namespace) for kind in refs.WORKLOADS if node.ref.namespace]
    return blockers + users + scopes_taken_by(context.graph, node)
