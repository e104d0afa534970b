"""The leader's loop that sees postponed deletes through, and reports them for as long as they last."""

import asyncio
import logging
from collections import Counter
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from webhook.cluster.errors import ApiError
from webhook.cluster.store import is_final
from webhook.deployers.follow_up import Action
from webhook.deployers.lookup import deployer_for
from webhook.graph.node import Node
from webhook.graph.records import Cancellation, Deferral
from webhook.graph.refs import SHORT_LIVED, namespace_ref
from webhook.policy.mass_prunes.rounds import QUIET_SECONDS
from webhook.postponed import live
from webhook.postponed.checks import DeleteStatus, absence
from webhook.postponed.purges import Purges
from webhook.postponed.record import Postponed, all_postponed
from webhook.postponed.reports import dropped_event, waiting_event
from webhook.postponed.requests import RootRequests
from webhook.postponed.resends import is_mid_prune
from webhook.postponed.states import OPEN_STATES, Result, State
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_change
from webhook.telemetry import metrics
from webhook.telemetry.log import log

# Pauses and transient needs end after a set time, which no watch reports.
RECHECK_SECONDS = 1.0
# A delete can stay blocked for weeks, so it is checked only this often while `Graph.structure_version` stays
# the same. That version ignores Pods and Jobs, so a delete that waits for one is checked on every pass.
REJUDGE_SECONDS = 5.0
# The pause after the API server has refused a patch or a delete. RBAC rarely changes quickly.
RETRY_SECONDS = 5.0
# Kubernetes drops an Event after an hour by default, so each is written again this often.
REPEAT_SECONDS = 600.0


async def follow_postponed_deletes(context: Context) -> None:
    try:
        await on_change("postponed", context.cache.changed, PostponedDeletes(context).run_once)
    finally:
        _set_gauges([])


@dataclass
class _Followed:
    """What the leader remembers of one postponed delete between two passes."""

    status: DeleteStatus
    checked_on: object = None  # the inputs for which `standing` holds; None if it may change with time alone
    checked_at: float = 0.0
    said: str = ""  # the reason in its last Event
    said_at: float = 0.0
    failure: str = ""  # why the last request for it failed
    is_worth_retry: bool = False  # that request may succeed later
    retry_at: float = 0.0
    is_overdue: bool = False


class PostponedDeletes:
    """Checks each postponed delete again as the graph changes, and sends it, has it sent or drops it."""

    def __init__(self, context: Context) -> None:
        self._context, self._graph, self._requests = context, context.graph, RootRequests(context)
        self._purges = Purges(context)
        self._followed: dict[tuple[bool, str], _Followed] = {}

    async def run_once(self) -> float | None:
        """One pass over all postponed deletes. Returns the seconds until the next one is due."""
        context, graph = self._context, self._graph
        if not context.ready:
            return RECHECK_SECONDS
        followed = await self._follow_records()
        by_root: dict[Node, list[_Followed]] = {}
        for one in followed:  # in turn, since each delete that ends changes what the next one's checks find
            await self._advance(one)
            postponed = one.status.postponed
            root = deployer_for(postponed.source).asked_through(graph, postponed.source)
            if root and not (postponed.is_deferred or context.switched_off):
                by_root.setdefault(root, []).append(one)
            elif not one.status.state.goes_on:
                await self._end(one.status)
        lingering = {uid for root, group in by_root.items() for uid in await self._ask(root, group)}
        await self._requests.ask_adopters(one.status for one in followed)
        await self._requests.retry_obstructed([one.status.postponed for one in followed])
        statuses = {root: [one.status for one in group] for root, group in by_root.items()}
        is_reminding = await self._requests.remind_deleted(statuses)
        until_purge = await self._purges.run_once()
        for one in followed:
            if one.status.state.goes_on and one.status.reason:
                await self._report(one)
        ended = (one.status for group in by_root.values() for one in group if not one.status.state.goes_on)
        await asyncio.gather(*(self._end(one) for one in ended if one.postponed.uid not in lingering))
        self._requests.keep_only({root.ref for root in by_root}, {uid for _, uid in self._followed})
        _set_gauges(list(self._followed.values()))
        if any(one.status.is_being_counted for one in followed):
            return QUIET_SECONDS / 2
        return RECHECK_SECONDS if followed or is_reminding else until_purge

    async def _follow_records(self) -> list[_Followed]:
        """Take up the new records, and account for those that someone else has deleted since the last pass.

        That may be `pruneguard cancel`, a person, or the garbage collector.
        """
        stored = {_key(one): one for one in all_postponed(self._graph)}
        for key in self._followed.keys() - stored.keys():
            postponed = self._followed.pop(key).status.postponed
            cancellation = self._graph.records.get(Cancellation, postponed.uid)
            if cancellation and cancellation.at >= postponed.stored.at:
                _count_end(postponed, State.CANCELLED)
            elif not self._absence(postponed):
                await self._give_up(postponed, Result(State.ABANDONED, "its record was deleted or damaged"))
                _count_end(postponed, State.ABANDONED)
        for key, postponed in stored.items():
            status = DeleteStatus(postponed, State.WAITING)
            one = self._followed.setdefault(key, _Followed(status))
            if one.status.postponed.stored != postponed.stored:
                one.status, one.checked_on = status, None
        return [self._followed[key] for key in stored]

    async def _advance(self, one: _Followed) -> None:
        """Check the delete. If it is due or has ended, live reads confirm that: a watch may be behind."""
        context, now, postponed = self._context, self._context.clock(), one.status.postponed
        inputs = (self._graph.structure_version, context.switched_off)
        # One prune can bring hundreds of denials, and each changes what the others wait for.
        is_settled = one.checked_on == inputs or is_mid_prune(self._graph.get(postponed.source))
        if is_settled and now - max(one.checked_at, postponed.stored.at) < REJUDGE_SECONDS:
            return
        try:
            status = await live.check(context, await self._with_limit(postponed))
            is_due = status.state is State.DUE
            is_own = is_due and status.action is Action.DELETE
            if is_own and now < one.retry_at:
                status = status.after(Result(State.WAITING, one.failure))
            elif is_own or (is_due and postponed.baseline.contents is None) or not status.state.goes_on:
                status = await live.confirm(context, status)
        except ApiError as error:  # one refused request must not hold up the other deletes
            self._note_failure([one], error)
            is_due, status = True, one.status.after(Result(State.WAITING, one.failure))
        # A peer's status ends a hand-over, and `structure_version` ignores that too.
        is_brief = status.is_being_counted or bool(status.wait and not status.wait.is_stuck)
        is_brief |= not SHORT_LIVED.isdisjoint(ref.kind for ref in status.blockers)
        one.status, one.checked_at = status, now
        one.checked_on = None if is_due or is_brief or not status.state.goes_on else inputs

    async def _with_limit(self, postponed: Postponed) -> Postponed:
        """A deferred delete with this server's time limit, which `status` reads from the record."""
        stored, limit = postponed.stored, self._context.settings.defer_limit_seconds
        if not isinstance(stored, Deferral) or stored.limit_seconds == limit:
            return postponed
        await self._context.store.update(
            Deferral, stored.key, lambda now: now and replace(now, limit_seconds=limit)
        )
        return Postponed.of(replace(stored, limit_seconds=limit))

    async def _ask(self, root: Node, group: list[_Followed]) -> list[str]:
        """Take the next step on a root. Returns the UIDs of the ended deletes whose records stay for now."""
        by_uid = {one.status.postponed.uid: one for one in group}
        if all(self._context.clock() >= one.retry_at for one in group):
            try:
                step = await self._requests.advance(root, [one.status for one in group])
            except ApiError as error:
                if error.code in (404, 409):  # the root has just changed, so the next pass starts afresh
                    return list(by_uid)
                self._note_failure(group, error)
            else:
                # A root also turns ready a moment before it stores the inventory without a pruned object.
                await self._context.cache.refresh(one.postponed.target for one in step.ended)
                for ended in step.ended:
                    gone, one = self._absence(ended.postponed), by_uid[ended.postponed.uid]
                    one.status, one.checked_on = ended.after(gone) if gone else ended, None
                return [one.postponed.uid for one in step.lingering]
        for one in group:
            if one.status.state is State.DUE:
                one.status = one.status.after(Result(State.WAITING, one.failure or one.status.reason))
        # With its last record, the root would drop out of view, and the request would never be made again.
        return [
            uid for uid, one in by_uid.items() if one.status.action is Action.RESEND or one.is_worth_retry
        ]

    def _note_failure(self, group: list[_Followed], error: ApiError) -> None:
        """Log a refused request, and put off its retry."""
        _log(group[0].status.postponed, "-failed", logging.WARNING, cause=str(error))
        for one in group:
            one.failure, one.retry_at = f"the API server says: {error}", self._context.clock() + RETRY_SECONDS
            one.is_worth_retry = not is_final(error)

    def _absence(self, postponed: Postponed) -> Result | None:
        return absence(self._graph, postponed.target, postponed.uid, self._graph.get(postponed.target))

    async def _report(self, one: _Followed) -> None:
        """Emit an Event when the reason changes, and again before Kubernetes drops the last one."""
        context, status, now = self._context, one.status, self._context.clock()
        postponed = status.postponed
        # The records go five seconds after the deletion of pruneguard's Namespace begins. The Events stay.
        own_namespace = self._graph.get(namespace_ref(context.settings.namespace))
        if own_namespace and own_namespace.deleting:
            result = Result(State.ABANDONED, "pruneguard's own Namespace is being deleted")
            context.events.emit(*dropped_event(self._graph, postponed, result))
        if postponed.is_deferred and not status.awaits_confirmation:  # most end within seconds
            is_overdue = now - postponed.since > context.settings.defer_warn_seconds
            is_news, one.is_overdue = is_overdue and not one.is_overdue, is_overdue
        elif status.state is State.DUE or status.is_being_counted:  # worth an Event only if it takes long
            is_news = now - max(one.said_at, postponed.stored.at) >= REPEAT_SECONDS
        else:
            is_news = now - one.said_at >= REPEAT_SECONDS or one.said != status.reason
            one.is_overdue = False
        if is_news:
            one.said, one.said_at = status.reason, now
            level = logging.WARNING if one.is_overdue else logging.INFO
            _log(postponed, "-waits", level, state=status.state, reason=status.reason)
            context.events.emit(*await with_view(context, partial(waiting_event, status=status)))

    async def _end(self, status: DeleteStatus) -> None:
        # Report before dropping the record, so that a crash in between does not lose the report.
        postponed, result = status.postponed, Result(status.state, status.reason)
        if result.state.leaves_object:
            # An object that its deployer has again needs no line in `status`.
            await self._give_up(postponed, result, is_stored=status.action is not Action.WANTED)
        if await self._context.store.drop(postponed.stored):
            del self._followed[_key(postponed)]
            _count_end(postponed, result.state)

    async def _give_up(self, postponed: Postponed, result: Result, *, is_stored: bool = True) -> None:
        context, event = self._context, dropped_event(self._graph, postponed, result)
        log("delete-given-up", logging.WARNING, outcome=result.state, message=event.message)
        context.events.emit(*event, warning=result.state is not State.ADOPTED)
        if is_stored:
            await context.store.save(postponed.cancellation(result, context.clock()))
            for one in self._followed.values():  # what this object uses has to stay too
                one.checked_on = None


def _key(postponed: Postponed) -> tuple[bool, str]:
    """An object can have a deferred and a pending delete at once, if Helm's second attempt was deferred."""
    return postponed.is_deferred, postponed.uid


def _log(postponed: Postponed, suffix: str, level: int, **fields: str) -> None:
    event = "deferred-delete" if postponed.is_deferred else "pending-delete"
    log(event + suffix, level, object=str(postponed.target), root=str(postponed.source), **fields)


def _count_end(postponed: Postponed, state: State) -> None:
    (metrics.DEFERRALS_ENDED if postponed.is_deferred else metrics.PENDING_ENDED).labels(state).inc()
    _log(postponed, "" if postponed.is_deferred else "-ended", logging.INFO, outcome=state)


def _set_gauges(followed: list[_Followed]) -> None:
    pending = Counter(one.status.state for one in followed if not one.status.postponed.is_deferred)
    for state in OPEN_STATES:
        metrics.PENDING.labels(state).set(pending[state])
    overdue = Counter(one.is_overdue for one in followed if one.status.postponed.is_deferred)
    metrics.DEFERRED.labels("waiting").set(overdue[False])
    metrics.DEFERRED.labels("overdue").set(overdue[True])
