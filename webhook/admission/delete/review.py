"""The review of a delete: judged from memory, and confirmed against the live API where it matters."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct

from webhook.admission.delete.respond import Assessment, respond_to_verdict, warn_of_own_deletion
from webhook.admission.review import Malformed, Request, Response, decode_as, decode_object
from webhook.admission.unjudged import UnjudgedCause, unjudged
from webhook.cluster.access import may
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import load_release_contents
from webhook.graph.fields import Json, resource_version, text
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Uninstall
from webhook.graph.refs import RELEASE, namespace_ref
from webhook.graph.releases import release_of, release_ref
from webhook.needs.index import may_be_needed
from webhook.needs.view import OverBudget
from webhook.policy.holds import leading_holds
from webhook.policy.live_reads import LiveReads
from webhook.policy.verdict import Delete, Outcome, Verdict, is_plainly_allowed
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry import metrics

# Each round reads what the last verdict rested on. A graph that is still wrong after these is far behind.
MAX_ROUNDS = 7
ACCESS_CACHE_SECONDS = 10


class _NameAndUid(Struct, gc=False):
    name: str
    uid: str = ""


class _WithNameAndUid(Struct, gc=False):
    metadata: _NameAndUid


class _WithMetadata(Struct, gc=False):
    metadata: Json


def is_allowed_from_memory(context: Context, request: Request) -> bool:
    """Most deletes take nothing else and break nothing. That shows without decoding the object."""
    graph = context.graph
    ref = request.ref(request.name)
    known = graph.get(ref)
    if known is not None:
        uid = known.uid
    elif ref.kind in graph.kinds:
        # An item of a collection has no name in its review.
        identity = decode_as(request.old_object, _WithNameAndUid).metadata
        ref, uid = request.ref(identity.name), identity.uid
        known = graph.get(ref)
    else:
        return False
    if known is not None and known.release is not None and _is_uninstall_with_hooks(graph, known):
        return False  # a pre-delete hook may need it
    return is_plainly_allowed(graph, context.cache.catalog, ref, uid)


def _is_uninstall_with_hooks(graph: Graph, node: Node) -> bool:
    release = release_of(graph, node)
    if release is None or not release.deleting:
        return False
    uninstall = graph.records.get(Uninstall, release.uid)
    return uninstall is not None and len(uninstall.hooks) > 0


async def review_delete(context: Context, request: Request) -> Response:
    """Raises `TimeoutError`, `OverBudget` or `ClusterError` only if no blocker is known."""
    if request.group_kind not in context.graph.kinds:
        return unjudged(UnjudgedCause.UNKNOWN_KIND, "it does not know this kind")
    if request.ref(request.name) == namespace_ref(context.settings.namespace):
        return warn_of_own_deletion(context)
    started, seconds = asyncio.get_running_loop().time(), context.settings.review_seconds
    review = _DeleteReview(context, request)
    confirming = asyncio.create_task(review.confirm())
    try:
        # A refusal can be retried and a delete cannot be undone, so a refusal needs no confirmation. It waits
        # for one for half the time: the rest is for storing a deferral, and a margin for a busy processor.
        for limit in (seconds / 2, seconds):
            await asyncio.wait([confirming], timeout=started + limit - asyncio.get_running_loop().time())
            failure = confirming.exception() if confirming.done() else TimeoutError()
            if failure is None:
                return await respond_to_verdict(context, request, confirming.result(), started)
            if known := await review.known_refusal():
                confirming.cancel()
                metrics.UNCONFIRMED.inc()
                return await respond_to_verdict(context, request, known, started)
        assert failure
        raise failure
    finally:
        confirming.cancel()


class _DeleteReview:
    def __init__(self, context: Context, request: Request) -> None:
        self._context, self._root = context, _root(context, request)
        self._deadline = time.monotonic() + context.settings.review_seconds
        user, orphan = request.user_info.username, request.propagation == "Orphan"
        # An item of a collection has no name in its review, and its sender is no Helm.
        may_defer = context.settings.defer and request.from_api_server and request.name != ""
        self._delete = Delete(self._root, user, orphan, may_defer)
        self._judging = asyncio.Lock()
        self._last: Assessment | None = None
        self._last_change_count = -1  # the count of changes to the graph that `_last` has seen

    async def confirm(self) -> Assessment:
        """Judge, read from the API what the verdict rests on, and judge again until nothing new is read."""
        context, read, records_read = self._context, LiveReads(), False
        await _read_release(context, self._root)
        for _ in range(MAX_ROUNDS):
            assessment = await self._assess()
            verdict, wanted = assessment.verdict, assessment.live_reads.beyond(read)
            if verdict.outcome is Outcome.DEFER and not await _may_delete(context, self._root):
                self._delete, self._last_change_count = replace(self._delete, may_defer=False), -1
            elif verdict.refuses and not verdict.is_brief_deferral and not records_read:
                records_read = True
                await _read_records_and_releases(context, verdict)
            elif not wanted:
                return assessment
            await context.cache.refresh(wanted.refs, wanted.scopes)
            read.add(wanted)
        raise TimeoutError

    async def known_refusal(self) -> Assessment | None:
        """The verdict on all that is known so far, if that refuses the delete."""
        # A refusal that is too large to work out again on the spot stands as it is.
        was_refused = self._last is not None and self._last.verdict.refuses
        with suppress(OverBudget, TimeoutError):
            async with asyncio.timeout(0 if was_refused else self._deadline - time.monotonic()):
                await self._assess()
        return self._last if self._last and self._last.verdict.refuses else None

    async def _assess(self) -> Assessment:
        async with self._judging:
            changes = self._context.cache.changed.count
            if self._last is None or self._last_change_count != changes:
                assess = Assessment.of(self._delete, audit_only=self._context.settings.audit_only)
                self._last, self._last_change_count = (
                    await with_view(self._context, assess, self._deadline),
                    changes,
                )
            return self._last


def _root(context: Context, request: Request) -> Node:
    """From the review, which is never behind. It stays out of the graph: anyone can send a review."""
    kind = request.group_kind
    body = {"metadata": decode_as(request.old_object, _WithMetadata).metadata}
    ref = request.ref(text(body, "metadata", "name"))
    if not ref.name or text(body, "metadata", "namespace") != ref.namespace:
        raise Malformed("the review's object is not the one that it names")
    known = context.graph.get(ref)
    if known and (known.uid, known.version) == (text(body, "metadata", "uid"), resource_version(body)):
        return known
    needs_body = context.cache.catalog.reads_body(kind)
    return context.cache.node(kind, decode_object(request.old_object) if needs_body else body)


async def _read_release(context: Context, root: Node) -> None:
    """Helm's first deletes follow its record within milliseconds, which a watch may not have brought yet."""
    graph, cache = context.graph, context.cache
    name = release_ref(graph, root)
    if name is None:
        return
    release = graph.get(name)
    if not (release and release.deleting) and may_be_needed(graph, cache.catalog, root.ref):
        await cache.refresh([name])
    if _is_uninstall_with_hooks(graph, root):
        await load_release_contents(cache, name)


async def _read_records_and_releases(context: Context, verdict: Verdict) -> None:
    """What another replica has just stored, and what the releases on the way really delete."""
    try:
        await context.store.refresh()
    except ApiError as error:
        if error.code != 403:  # without that right there are no records, and the guard goes on
            raise
    nodes = [node for hold in leading_holds(verdict.holds) for node in hold.chain]
    uninstalled = release_of(context.graph, verdict.root)
    nodes += [uninstalled] if uninstalled and uninstalled.deleting else []
    # The advice names a blocker's installer only if its release's record lists the blocker.
    claimed = verdict.needs.ancestry.releases_above(hold.dependent for hold in leading_holds(verdict.holds))
    installed = {release for release in claimed if context.graph.listed_by.get(release)}
    for release in installed | {node.ref for node in nodes if node.ref.kind == RELEASE}:
        await load_release_contents(context.cache, release)


async def _may_delete(context: Context, root: Node) -> bool:
    """An uninstall asks this for many objects at once, and the answer is the same for all of a kind."""
    kind, scope = context.graph.kinds[root.ref.kind], root.ref._replace(name="")
    question = ("may-delete", scope, context.clock() // ACCESS_CACHE_SECONDS)
    return await context.cache.shared_read(
        question, lambda: may(context.api, "delete", kind, scope), keep=True
    )
