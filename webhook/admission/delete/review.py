"""Reviews a delete: judges it from the graph, and confirms the verdict with live reads where that matters."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct

from webhook.admission.delete.deadlines import Deadlines
from webhook.admission.delete.hand_over_reads import read_hand_over
from webhook.admission.delete.respond import Assessment, respond_to_verdict, warn_of_own_deletion
from webhook.admission.delete.spokes import wait_for_parallel_prunes
from webhook.admission.delete.stale_kinds import naming_stale_kinds, stale_kinds_for, wait_for_stale_kinds
from webhook.admission.delete.tallies import cannot_count, read_tally
from webhook.admission.review import Malformed, Request, Response, decode_as, decode_object
from webhook.admission.unjudged import UnjudgedCause, unjudged
from webhook.cluster.access import may
from webhook.cluster.errors import tolerating
from webhook.cluster.releases import load_release_contents
from webhook.deployers.argocd.tracking import remote_application
from webhook.deployers.lookup import deployer_for
from webhook.graph.fields import Json, resource_version, text
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.records import AuditLog, Refusal
from webhook.graph.refs import CLAIM, CRD, NAMESPACE, RELEASE, namespace_ref
from webhook.graph.releases import release_of, release_ref, status_of
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs, may_be_needed
from webhook.needs.view import OverBudget
from webhook.policy.delays.finalizers_first import may_wait_for_finalizers
from webhook.policy.delays.owners_turn import is_left_to_owner, may_wait_for_owner
from webhook.policy.holds import Hold, leading_holds
from webhook.policy.judge import is_plainly_allowed, is_uninstall_with_hooks
from webhook.policy.live_reads import LiveReads
from webhook.policy.protection import refusing_findings
from webhook.policy.still_wanted import CAN_BE_WANTED
from webhook.policy.verdict import Delete, Outcome, Verdict
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry import metrics

# Each round reads live what the last verdict rested on, and judges again. If the verdict still rests on
# something unread after this many, the graph is far behind, and the review counts as timed out.
MAX_ROUNDS = 7
ACCESS_CACHE_SECONDS = 10
MAX_UPGRADES = 8  # of those under way, the records of this many are read for the delete of a CRD

Respond = Callable[[Context, Request, Assessment], Awaitable[Response]]


class _NameAndUid(Struct, gc=False):
    name: str
    uid: str = ""


class _WithNameAndUid(Struct, gc=False):
    metadata: _NameAndUid


class _WithMetadata(Struct, gc=False):
    metadata: Json


def is_allowed_from_memory(context: Context, request: Request) -> bool:
    """The fast path: whether the delete takes nothing else with it, breaks no need and destroys nothing.

    That is true of most deletes, and the graph shows it without decoding the object.
    """
    graph = context.graph
    ref = request.ref(request.name)
    if ref.kind == CLAIM:
        return False  # its volume may have to be kept, whatever the profiles say
    known = graph.get(ref)
    if known is not None:
        uid = known.uid
    elif ref.kind in graph.kinds:
        # The review of one item of a `deletecollection` has no name, so read it from the object.
        identity = decode_as(request.old_object, _WithNameAndUid).metadata
        ref, uid = request.ref(identity.name), identity.uid
    else:
        return False
    is_plain = is_plainly_allowed(graph, context.cache.catalog, ref, uid, request.user_info.username)
    return is_plain and not stale_kinds_for(context, ref)


async def review_delete(
    context: Context, request: Request, respond: Respond = respond_to_verdict
) -> Response:
    """Judge a delete, confirm the verdict with live reads, and respond by its `Deadlines`.

    If the confirmation is slow or fails, a refusal from memory stands. Only if there is none does this raise
    `TimeoutError`, `OverBudget` or `ClusterError`.
    """
    if request.group_kind not in context.graph.kinds:
        return unjudged(UnjudgedCause.UNKNOWN_KIND, "it does not know this kind")
    if request.ref(request.name) == namespace_ref(context.settings.namespace):
        return warn_of_own_deletion(context)
    deadlines = Deadlines.of(request, context.settings)
    stale = await wait_for_stale_kinds(context, request.ref(request.name), deadlines.refusal)
    return naming_stale_kinds(await _judge_and_respond(context, request, respond, deadlines), stale)


async def _judge_and_respond(
    context: Context, request: Request, respond: Respond, deadlines: Deadlines
) -> Response:
    review = _DeleteReview(context, request, deadlines.answer)
    deadlines = await review.after_parallel_prunes(deadlines)
    confirming = asyncio.create_task(review.confirm())
    try:
        # A refused delete can be retried, but an allowed one cannot be undone. So a refusal waits less long
        # for its confirmation.
        for deadline in (deadlines.refusal, deadlines.review):
            await asyncio.wait([confirming], timeout=deadline - time.monotonic())
            failure = confirming.exception() if confirming.done() else TimeoutError()
            if failure is None:
                return await respond(context, request, confirming.result())
            if known := await review.known_refusal():
                confirming.cancel()
                metrics.UNCONFIRMED.inc()
                return await respond(context, request, known)
        assert failure
        raise failure
    finally:
        confirming.cancel()


class _DeleteReview:
    """The state of one review, so that the latest verdict is at hand if the live reads do not finish."""

    def __init__(self, context: Context, request: Request, deadline: float) -> None:
        self._context, self._root = context, _root(context, request)
        self._deadline, self._has_effects = deadline, request.has_effects
        user, orphan = request.user_info.username, request.propagation == "Orphan"
        # A review with no name is of an item of a `deletecollection`, which Helm never sends.
        may_defer = context.settings.defer and request.from_api_server and request.name != ""
        self._delete = Delete(self._root, user, orphan, may_defer)
        self._judging = asyncio.Lock()
        self._last: Assessment | None = None
        self._last_change_count = -1  # `cache.changed.count` when `_last` was computed

    async def after_parallel_prunes(self, deadlines: Deadlines) -> Deadlines:
        """On a spoke, let the other prunes of the same sync arrive first. Returns the new deadlines."""
        application = remote_application(self._context.graph, self._root, self._delete.user)
        if application is None:
            return deadlines
        began, verdict = time.monotonic(), (await self._assess()).verdict
        await wait_for_parallel_prunes(self._context, verdict, application)
        return deadlines.later_by(time.monotonic() - began)

    async def confirm(self) -> Assessment:
        """Judge, read from the API what the verdict rests on, and judge again until nothing new is read."""
        context = self._context
        await read_hand_over(context.cache, self._root, self._delete.user)
        await _read_release(context, self._root)
        await read_tally(context, self._root, self._delete.user)
        first = await self._assess()
        if first.verdict.outcome is not Outcome.DENY:
            return await self._read_and_judge(first)
        async with context.denial_turns:
            return await self._read_and_judge(await self._assess())

    async def _read_and_judge(self, assessment: Assessment) -> Assessment:
        context, read, records_read = self._context, LiveReads(), False
        for _ in range(MAX_ROUNDS):
            verdict, wanted = assessment.verdict, assessment.live_reads.beyond(read)
            is_deferral = verdict.outcome is Outcome.DEFER and not verdict.is_adopted
            is_own_to_send = is_deferral and not is_left_to_owner(verdict)
            if is_own_to_send and self._delete.may_defer and not await _may_delete(context, self._root):
                self._delete, self._last_change_count = replace(self._delete, may_defer=False), -1
            elif verdict.refuses and not verdict.is_brief_deferral and not records_read:
                records_read = True
                await _read_records_and_releases(context, verdict)
            elif not wanted:
                if not (self._has_effects and await cannot_count(context, verdict)):
                    return assessment
                self._delete, self._last_change_count = replace(self._delete, may_count=False), -1
            await context.cache.refresh(wanted.refs, wanted.scopes)
            read.add(wanted)
            assessment = await self._assess()
        raise TimeoutError

    async def known_refusal(self) -> Assessment | None:
        """The verdict on all that is known so far, if that refuses the delete."""
        # If the last verdict refused, judge again only if that needs no thread. Otherwise keep it.
        was_refused = self._last is not None and self._last.verdict.refuses
        with suppress(OverBudget, TimeoutError):
            async with asyncio.timeout(0 if was_refused else self._deadline - time.monotonic()):
                await self._assess()
        return self._last and (self._last if self._last.verdict.refuses else self._last.if_unconfirmed)

    async def _assess(self) -> Assessment:
        """Judge the delete, unless the graph is unchanged since the last time."""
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
    """The node of the object that is being deleted, at the version in the review, which is never stale.

    The node is not put into the graph, because anyone can send a review.
    """
    kind = request.group_kind
    body = {"metadata": decode_as(request.old_object, _WithMetadata).metadata}
    ref = request.ref(text(body, "metadata", "name"))
    if not ref.name or text(body, "metadata", "namespace") != ref.namespace:
        raise Malformed("the review's object is not the one that it names")
    known = context.graph.get(ref)
    if known and (known.uid, known.version) == (text(body, "metadata", "uid"), resource_version(body)):
        return known
    needs_body = context.cache.reads_body(context.graph.kinds[kind])
    return context.cache.node(kind, decode_object(request.old_object) if needs_body else body)


async def _read_release(context: Context, root: Node) -> None:
    """Read the object's Helm release live, if an uninstall of that release could change the verdict.

    Helm's first deletes come milliseconds after it marks the release as uninstalling, so the watch may not
    have delivered that yet.
    """
    graph, cache = context.graph, context.cache
    name = release_ref(graph, root)
    if name is None:
        return
    release = graph.get(name)
    is_crd = root.ref.kind == CRD  # it stays if a second uninstall would need it
    # Only the release record tells a member that has an owner from a child with copied annotations.
    is_part = may_wait_for_owner(graph, root)
    may_wait = is_part or may_wait_for_finalizers(graph, root)
    if not (release and release.deleting) and (
        may_wait or _may_be_kept(context, root) or await _protects_something(context, release)
    ):
        await cache.refresh([name])
    is_uninstalled_part = is_part and any(one.deleting for one in graph.find([name]))
    if (
        is_crd
        or is_uninstalled_part
        or is_uninstall_with_hooks(graph, root)
        or _may_be_kept_in_upgrade(context, root)
    ):
        await load_release_contents(cache, name)
    if is_crd:  # it may have moved here from a release whose upgrade now deletes it
        upgrading = (one for one in graph.of_kind(RELEASE) if status_of(one) == "pending-upgrade")
        newest = sorted(upgrading, key=lambda one: one.created_at)[-MAX_UPGRADES:]
        await asyncio.gather(*(load_release_contents(cache, one.ref) for one in newest))


def _may_be_kept(context: Context, root: Node) -> bool:
    return root.ref.kind in CAN_BE_WANTED or may_be_needed(context.graph, context.cache.catalog, root.ref)


def _may_be_kept_in_upgrade(context: Context, root: Node) -> bool:
    """Whether the object's release is being upgraded or rolled back, and the object may be needed or wanted.

    Only the new release record says whether that drops a controller, or what rests on the object.
    """
    graph, release = context.graph, release_of(context.graph, root)
    is_changing = release is not None and deployer_for(release.ref).is_changing(graph, release)
    return is_changing and _may_be_kept(context, root)


async def _protects_something(context: Context, release: Node | None) -> bool:
    """Whether protection would refuse the uninstall of a release."""
    if release is None or not context.graph.protected.entries:
        return False
    return bool(await with_view(context, lambda view: refusing_findings(Needs(view), Cascade(view, release))))


async def _read_records_and_releases(context: Context, verdict: Verdict) -> None:
    """Read the records that another replica may just have stored, and what the releases involved contain."""
    # Whether a deployer sent the delete shows only on its root, which may have changed a moment ago.
    graph, root = context.graph, verdict.root
    senders = [*root.targets(LinkType.TRACKED_BY), *filter(None, [release_ref(graph, root)])]
    # Each denied prune adds a record, so a list of those would make every denial slower than the last. Only
    # an uninstall's deletes follow each other so closely that the watch could be too late with them.
    without = (AuditLog,) if verdict.uninstalled_release else (AuditLog, Refusal)
    with tolerating(403):  # without the right to read records, judge without them
        await asyncio.gather(context.store.refresh(without=without), context.cache.refresh(senders))
    nodes = [node for hold in leading_holds(verdict.holds) for node in hold.chain]
    nodes += [node for finding in verdict.blocking if not isinstance(finding, Hold) for node in finding.chain]
    uninstalled = release_of(context.graph, verdict.root)
    nodes += [uninstalled] if uninstalled and uninstalled.deleting else []
    # A denial names the HelmRelease or App that installed a blocker only if the release record lists that
    # blocker, so read those release records too.
    claimed = verdict.needs.ancestry.releases_above(hold.dependent for hold in leading_holds(verdict.holds))
    installed = {release for release in claimed if context.graph.listed_by.get(release)}
    for release in installed | {node.ref for node in nodes if node.ref.kind == RELEASE}:
        await load_release_contents(context.cache, release)


async def _may_delete(context: Context, root: Node) -> bool:
    """Whether pruneguard itself may delete objects of this kind here, as it must to carry out a deferral.

    An uninstall asks this for many objects at once, so the answer is shared for a few seconds.
    """
    settings, ref = context.settings, root.ref
    if settings.defer_only_enforced and (ref.namespace or ref.kind == NAMESPACE):
        namespace = context.graph.get(namespace_ref(ref.namespace or ref.name))
        if namespace is None or namespace.marks.mode is not Mode.ENFORCE:
            return False
    if settings.audit_only:
        return True  # it reports what an installation with the usual rights would do
    kind, scope = context.graph.kinds[ref.kind], ref._replace(name="")
    question = ("may-delete", scope, context.clock() // ACCESS_CACHE_SECONDS)
    return await context.cache.shared_read(
        question, lambda: may(context.api, "delete", kind, scope), keep=True
    )
