"""The leader's loop that sees pending deletes through, and reports them for as long as they last."""

import logging
from collections import Counter
from functools import partial

from webhook.cleanup.pending.reports import given_up_event, pending_event
from webhook.cleanup.pending.standing import Standing, State, standing_of
from webhook.cleanup.removal import Removal, Result, Status, cancellation_of
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import load_release_contents
from webhook.controllers.cleanup.deleter import Deleter
from webhook.controllers.cleanup.heirs import HeirRequests
from webhook.controllers.cleanup.resender import RootRequests
from webhook.deployers.follow_up import Course
from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph.node import Node
from webhook.graph.records import Cancellation, Refusal
from webhook.graph.refs import SHORT_LIVED, Ref, namespace_ref
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_change
from webhook.telemetry import metrics
from webhook.telemetry.log import log

# Pauses and transient needs end after a set time, which no watch reports.
RECHECK_SECONDS = 1.0
# A delete can stay blocked for weeks, so it is judged only this often while `Graph.structure_version` stays
# the same. That version ignores Pods and Jobs, so a delete that waits for one is judged on every pass.
REJUDGE_SECONDS = 5.0
# The pause after the API server has refused a patch or a delete.
RETRY_SECONDS = 5.0
# Kubernetes drops an Event after an hour by default, so each is written again this often.
REPEAT_SECONDS = 600.0


async def follow_pending_deletes(context: Context) -> None:
    try:
        await on_change("pending", context.cache.changed, PendingDeletes(context).run_once)
    finally:
        _set_gauges([])


class PendingDeletes:
    """Judges each pending delete again as the graph changes, and takes the course that its deployer names."""

    def __init__(self, context: Context) -> None:
        self._context, self._graph = context, context.graph
        self._deleter, self._requests = Deleter(context), RootRequests(context)
        self._heirs = HeirRequests(context)
        # All of these are by the UID of the object.
        self._standings: dict[str, Standing] = {}  # after the last pass
        self._judged: dict[str, tuple[object, float, Standing]] = {}  # on which inputs, and when
        self._reported: dict[str, tuple[object, float]] = {}  # what the last Event said, and when
        self._failures: dict[str, tuple[float, str]] = {}  # when to try again, and what the API server said

    async def run_once(self) -> float | None:
        """One pass over all pending deletes. Returns the seconds until the next one is due."""
        if not self._context.ready:
            return RECHECK_SECONDS
        await self._report_dropped_records()
        standings = {one.uid: await self._confirmed(one) for one in self._graph.records.all_pending()}
        by_root: dict[Node, list[Standing]] = {}
        for uid, standing in standings.items():
            source = standing.refusal.source
            if standing.state is State.DUE and standing.course is Course.DELETE:
                standings[uid] = await self._delete(standing)
            if not self._deleter.switched_off and (
                root := deployer_for(source).asked_through(self._graph, source)
            ):
                by_root.setdefault(root, []).append(standings[uid])
        for root, group in by_root.items():
            standings |= {one.refusal.uid: one for one in await self._ask(root, group)}
        await self._heirs.ask(standings.values())
        self._standings = {uid: one for uid, one in standings.items() if one.state is not State.ENDED}
        for standing in standings.values():
            await (self._end(standing) if standing.state is State.ENDED else self._report(standing))
        self._forget_ended({root.ref for root in by_root})
        _set_gauges(list(self._standings.values()))
        return RECHECK_SECONDS if standings else None

    async def _confirmed(self, refusal: Refusal) -> Standing:
        """Where the delete stands. If the graph says that it has ended, live reads confirm that first."""
        context = self._context
        inputs = (refusal, self._graph.structure_version)
        judged_on, at, standing = self._judged.get(refusal.uid, (None, 0.0, None))
        if standing and judged_on == inputs and context.clock() - at < REJUDGE_SECONDS:
            return standing
        standing = await self._judge(refusal)
        if standing.state is State.ENDED:
            await context.cache.refresh([refusal.target, refusal.source])
            return await self._judge(refusal)
        if standing.wait and not standing.wait.is_stuck:
            return standing  # not cached: a peer's status ends the wait, and `structure_version` ignores that
        if standing.state is not State.DUE and SHORT_LIVED.isdisjoint(ref.kind for ref in standing.blockers):
            self._judged[refusal.uid] = (inputs, context.clock(), standing)
        return standing

    async def _judge(self, refusal: Refusal) -> Standing:
        if not is_api_object(refusal.source):
            await load_release_contents(self._context.cache, refusal.source)
        work = partial(standing_of, refusal=refusal, switched_off=self._deleter.switched_off)
        return await with_view(self._context, work)

    async def _delete(self, standing: Standing) -> Standing:
        if not self._has_just_failed(standing):
            try:
                return standing.after(await self._deleter.delete(Removal.pending(standing.refusal)))
            except ApiError as error:
                self._note_failure([standing], error)
        return self._with_failure(standing)

    async def _ask(self, root: Node, group: list[Standing]) -> list[Standing]:
        """Take the next step on a root. Returns those of its pending deletes whose standing that changes."""
        if not any(map(self._has_just_failed, group)):
            try:
                ended = await self._requests.advance(root, group)
            except ApiError as error:
                if error.code in (404, 409):  # the root has just changed, so the next pass starts afresh
                    return [one._replace(state=State.DUE) for one in group if one.state is State.ENDED]
                self._note_failure(group, error)
            else:
                # A root also turns ready a moment before it stores the inventory without a pruned object.
                await self._context.cache.refresh(one.refusal.target for one in ended)
                return [one if self._exists(one.refusal) else one.after(Result(Status.GONE)) for one in ended]
        return [self._with_failure(one) for one in group if one.state is State.DUE]

    def _has_just_failed(self, standing: Standing) -> bool:
        return self._context.clock() < self._failures.get(standing.refusal.uid, (0.0, ""))[0]

    def _note_failure(self, standings: list[Standing], error: ApiError) -> None:
        """Log a refused request and put off its retry, so that the other pending deletes go on."""
        log("pending-delete-failed", logging.WARNING, root=str(standings[0].refusal.source), cause=str(error))
        failure = (self._context.clock() + RETRY_SECONDS, f"the API server says: {error}")
        self._failures |= {one.refusal.uid: failure for one in standings}

    def _with_failure(self, standing: Standing) -> Standing:
        _, reason = self._failures.get(standing.refusal.uid, (0.0, standing.reason))
        return standing._replace(state=State.WAITING, reason=reason)

    def _exists(self, refusal: Refusal) -> bool:
        node = self._graph.get(refusal.target)
        return node is not None and node.uid == refusal.uid and not node.deleting

    async def _report(self, standing: Standing) -> None:
        """Emit an Event when the reason changes, and again before Kubernetes drops the last one."""
        context, refusal = self._context, standing.refusal
        # The records go five seconds after the deletion of pruneguard's Namespace begins. The Events stay.
        own_namespace = self._graph.get(namespace_ref(context.settings.namespace))
        if own_namespace and own_namespace.deleting:
            reason = "pruneguard's own Namespace is being deleted"
            context.events.emit(*given_up_event(self._graph, refusal, reason))
        said, at = self._reported.get(refusal.uid, (None, 0.0))
        is_old = context.clock() - at >= REPEAT_SECONDS
        if standing.state is State.DUE:  # worth an Event only if the deployer takes long
            is_news = context.clock() - max(at, refusal.at) >= REPEAT_SECONDS
        else:
            is_news = is_old or said != standing.reason
        if is_news:
            self._reported[refusal.uid] = (standing.reason, context.clock())
            log("pending-delete", object=str(refusal.target), state=standing.state, reason=standing.reason)
            context.events.emit(*await with_view(context, partial(pending_event, standing=standing)))

    async def _end(self, standing: Standing) -> None:
        context, refusal, outcome = self._context, standing.refusal, standing.outcome
        assert outcome
        # An object that a deployer has again needs no line in `status`.
        if outcome.leaves_object and outcome is not Status.ADOPTED:
            await self._store_cancellation(refusal, Result(outcome, standing.reason))
        if await context.store.drop(refusal):
            if outcome.leaves_object:
                event = given_up_event(self._graph, refusal, standing.reason)
                context.events.emit(*event, warning=outcome is not Status.ADOPTED)
            _count_end(refusal, outcome)

    async def _report_dropped_records(self) -> None:
        """Account for the records that someone else has deleted since the last pass."""
        records = self._graph.records
        for uid, standing in tuple(self._standings.items()):
            if records.get(Refusal, uid):
                continue
            refusal, cancellation = standing.refusal, records.get(Cancellation, uid)
            if cancellation and cancellation.at >= refusal.at:
                _count_end(refusal, Status.CANCELLED)
            elif self._exists(refusal):
                result = Result(Status.ABANDONED, "its record was deleted or damaged")
                self._context.events.emit(*given_up_event(self._graph, refusal, result.reason))
                await self._store_cancellation(refusal, result)
                _count_end(refusal, result.status)
            del self._standings[uid]

    async def _store_cancellation(self, refusal: Refusal, result: Result) -> None:
        await self._context.store.save(
            cancellation_of(Removal.pending(refusal), result, self._context.clock())
        )

    def _forget_ended(self, roots: set[Ref]) -> None:
        uids = set(self._standings)
        self._requests.keep_only(roots, uids)
        for by_uid in (self._judged, self._reported, self._failures):
            for uid in by_uid.keys() - uids:
                del by_uid[uid]


def _count_end(refusal: Refusal, outcome: Status) -> None:
    metrics.PENDING_ENDED.labels(outcome).inc()
    log("pending-delete-ended", outcome=outcome, object=str(refusal.target), root=str(refusal.source))


def _set_gauges(standings: list[Standing]) -> None:
    counts = Counter(standing.state for standing in standings)
    for state in set(State) - {State.ENDED}:
        metrics.PENDING.labels(state).set(counts[state])
