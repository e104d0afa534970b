"""The one place where pruneguard deletes a user's object: a deferred or pending delete, a hook or a Lease."""

import asyncio
import logging
from functools import partial

from webhook.cleanup.checks import objection, scopes_taken_by
from webhook.cleanup.removal import Purpose, Removal, Result, Status, cancellation_of
from webhook.cleanup.reports import event_for
from webhook.cleanup.usage import scopes_of_users
from webhook.cluster.access import may
from webhook.cluster.releases import listed_by_other_releases, load_release_contents
from webhook.controllers.registration.webhooks import REGISTRATION
from webhook.graph import refs
from webhook.graph.node import Node
from webhook.graph.refs import namespace_ref
from webhook.hooks.release.chart import RUNNERS
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry import metrics
from webhook.telemetry.log import log


class Deleter:
    """Checks and carries out a `Removal`. Every loop and review that deletes uses it."""

    def __init__(self, context: Context) -> None:
        self._context, self._graph, self._cache = context, context.graph, context.cache

    @property
    def switched_off(self) -> str:
        """Why pruneguard deletes nothing in the whole cluster, or "" if it may."""
        if self._context.settings.audit_only:
            return "pruneguard runs with --audit-only"
        if self._graph.knows(REGISTRATION.kind) and self._graph.get(REGISTRATION) is None:
            return "pruneguard's webhook is not registered"
        return ""

    async def check(self, removal: Removal) -> Result | None:
        """Why the object may not be deleted now, or None. It reads only the graph, which may be stale."""
        return await self._objection(removal, self._graph.get(removal.target))

    async def delete(self, removal: Removal) -> Result:
        """Read again all that the checks rest on, and delete the object if it passes them.

        Raises `ClusterError` if a read fails, or if the API server refuses the delete.
        """
        node = await self._read_live(removal)
        if node is None and removal.purpose is Purpose.SWEEP_LEASE:
            return Result(Status.GONE)
        if result := await self._objection(removal, node):
            return result
        assert node
        if result := await self._live_objection(removal, node):
            return result
        # With the version as a precondition, the delete fails if someone has adopted the object since the
        # read.
        deleted = await self._context.api.delete(
            self._graph.kinds[node.ref.kind],
            *node.ref[1:],
            uid=node.uid,
            version=removal.version or node.version,
            propagation=removal.deferral.propagation if removal.deferral else "Background",
        )
        if not deleted:
            return Result(Status.WAITING, "it has just changed")
        if removal.deferral is None:
            metrics.SWEPT.labels(removal.purpose).inc()
        # The next removal's checks must see that this object is terminating. If it is a workload, its Pods
        # still need their account.
        await self._cache.refresh([node.ref])
        return Result(Status.DELETED)

    async def report(self, removal: Removal, result: Result) -> None:
        """Report a delete that was given up: in the log, in an Event, and in a record for `status`."""
        context = self._context
        event = event_for(self._graph, removal, result)
        log("delete-given-up", logging.WARNING, outcome=result.status, message=event.message)
        context.events.emit(*event, warning=result.status is not Status.ADOPTED)
        await context.store.save(cancellation_of(removal, result, context.clock()))

    async def _objection(self, removal: Removal, node: Node | None) -> Result | None:
        result = await with_view(self._context, partial(objection, removal=removal, node=node))
        if self.switched_off and (result is None or result.status.goes_on):
            return Result(Status.PAUSED, self.switched_off, result.blockers if result else ())
        return result

    async def _read_live(self, removal: Removal) -> Node | None:
        """Read live all that the checks rest on. Returns the object's node, or None if it has gone."""
        graph, cache, target = self._graph, self._cache, removal.target
        namespaces = map(namespace_ref, {target.namespace, removal.release.namespace} - {""})
        await cache.refresh([target, REGISTRATION, *namespaces], self._scopes(removal))
        node = graph.get(target)
        if target.kind in refs.UNINDEXED:
            body = await self._context.api.get(graph.kinds[target.kind], *target[1:], metadata_only=True)
            node = cache.node(target.kind, body) if body else None
        # A reinstall writes its release record before its objects. Reading in the opposite order ensures that
        # a reinstalled object is seen together with its release.
        reads = [cache.refresh([removal.release])]
        if removal.record:
            reads.append(self._context.store.refresh_one(removal.record))
        await asyncio.gather(*reads)
        if removal.deferral and (release := graph.get(removal.release)) and not release.deleting:
            await load_release_contents(cache, removal.release)
        return node

    def _scopes(self, removal: Removal) -> list[tuple[str, str]]:
        """The kinds to list, each with its namespace: what may need the object, or go with it."""
        known = self._graph.get(removal.target)
        if known is None:
            return []
        if removal.deferral is None:
            return list(scopes_of_users([known]))
        blockers = [
            (ref.kind, ref.namespace if ref.kind in RUNNERS else "") for ref in removal.deferral.blockers
        ]
        users = [(kind, known.ref.namespace) for kind in refs.WORKLOADS if known.ref.namespace]
        return blockers + users + scopes_taken_by(self._graph, known)

    async def _live_objection(self, removal: Removal, node: Node) -> Result | None:
        """Why the object may not be deleted, by the checks that need live reads. None if it passes them."""
        if record := removal.record:
            # No access check is needed: the API server authorised the user's delete before the review.
            is_current = self._graph.records.get(type(record), removal.uid) == record
            return None if is_current else Result(Status.WAITING, "its record has just changed")
        # Whoever may patch an object can forge its stamp and annotations. So also require that the user who
        # ran Helm may delete it.
        user, kind = removal.user, self._graph.kinds[node.ref.kind]
        if user is None or not await may(self._context.api, "delete", kind, node.ref, user):
            return Result(Status.KEPT, "the user who ran Helm may not delete it")
        if _may_be_shared(removal, node) and await listed_by_other_releases(
            self._cache, removal.release, {node.ref}
        ):
            return Result(Status.ADOPTED, "another release may list it")
        return None


def _may_be_shared(removal: Removal, node: Node) -> bool:
    """Whether another release might list this hook too, so that the release records have to be read.

    Releases can share a hook account of a fixed name, and its stamp names only the last one that created it.
    """
    if removal.purpose is Purpose.SWEEP_HOOK:
        return not node.marks.stamped or node.ref.kind not in RUNNERS
    return removal.purpose is Purpose.REPLACE_HOOK and not node.marks.stamped
