"""Replay: the leader's loop that carries out deferred deletes once nothing needs their objects."""

import logging

from msgspec.structs import replace

from webhook.cleanup.removal import Removal, Result, Status
from webhook.cleanup.reports import event_for
from webhook.cluster.errors import ApiError
from webhook.controllers.cleanup.deleter import Deleter
from webhook.graph.records import Cancellation, Deferral
from webhook.graph.refs import namespace_ref
from webhook.runtime.context import Context
from webhook.runtime.loop import on_change
from webhook.telemetry import metrics
from webhook.telemetry.log import log

# A terminating Pod's needs end after a set time, which no watch reports. So waiting deferrals are checked
# this often, from the graph alone.
RECHECK_SECONDS = 1.0
# The pause after the API server has refused a delete. RBAC or another webhook rarely changes quickly.
RETRY_SECONDS = 5.0


async def replay(context: Context) -> None:
    try:
        await on_change("replay", context.cache.changed, Replay(context).run_once)
    finally:
        _set_gauges(waiting=0, overdue=0)


class Replay:
    """Carries out, keeps waiting or gives up each deferred delete, and reports what becomes of it."""

    def __init__(self, context: Context) -> None:
        self._context, self._deleter = context, Deleter(context)
        self._waiting: dict[str, Deferral] = {}  # after the last pass, by UID
        self._overdue: set[str] = set()
        self._refused: dict[str, tuple[float, Result]] = {}  # when to try again, and what the API server said

    async def run_once(self) -> float | None:
        """One pass over all deferred deletes. Returns the seconds until the next one is due."""
        context = self._context
        if not context.ready:
            return RECHECK_SECONDS
        await self._report_dropped_records()
        self._warn_of_own_deletion()
        waiting = {}
        for deferral in context.graph.records.all(Deferral):
            result = await self._advance(deferral)
            if result.status.goes_on:
                waiting[deferral.uid] = deferral
                await self._keep_waiting(deferral, result)
            else:
                await self._end(deferral, result)
        self._waiting = waiting
        self._overdue &= waiting.keys()
        self._refused = {uid: refusal for uid, refusal in self._refused.items() if uid in waiting}
        _set_gauges(waiting=len(waiting) - len(self._overdue), overdue=len(self._overdue))
        return RECHECK_SECONDS if waiting else None

    async def _advance(self, deferral: Deferral) -> Result:
        """Delete the object if the checks allow it, unless the deferral has expired."""
        removal, now = Removal.deferred(deferral), self._context.clock()
        result = await self._deleter.check(removal)
        if now > deferral.at + self._context.settings.defer_limit_seconds:
            if result is None:
                return Result(Status.ABANDONED, "it has expired")
            if result.status.goes_on:
                return Result(Status.ABANDONED, f"it has expired, and {result.reason}")
        if result and result.status.goes_on:
            return result
        retry_at, refusal = self._refused.get(deferral.uid, (0.0, None))
        if refusal and now < retry_at:
            return refusal
        try:
            # `delete` checks again with live reads. That is needed even if the graph says that the deferral
            # has ended, because this replica's watches may be behind.
            return await self._deleter.delete(removal)
        except ApiError as error:  # one refused delete must not hold up the others
            log("deferred-delete-failed", logging.WARNING, object=str(deferral.target), cause=str(error))
            refusal = Result(Status.WAITING, f"the API server says: {error}")
            self._refused[deferral.uid] = (now + RETRY_SECONDS, refusal)
            return refusal

    async def _keep_waiting(self, deferral: Deferral, result: Result) -> None:
        """Keep a waiting deferral's record current, and warn once when it becomes overdue."""
        context, settings = self._context, self._context.settings
        if deferral.limit_seconds != settings.defer_limit_seconds:  # `status` reads the limit from the record
            await context.store.update(
                Deferral,
                deferral.key,
                lambda live: live and replace(live, limit_seconds=settings.defer_limit_seconds),
            )
        if context.clock() - deferral.at > settings.defer_warn_seconds and deferral.uid not in self._overdue:
            self._overdue.add(deferral.uid)
            self._warn_overdue(deferral, result)

    async def _end(self, deferral: Deferral, result: Result) -> None:
        # Report before dropping the record, so that a crash in between repeats the report and does not lose
        # it.
        if result.status.leaves_object:
            await self._deleter.report(Removal.deferred(deferral), result)
        if await self._context.store.drop(deferral):
            self._waiting.pop(deferral.uid, None)
            _count_end(deferral, result.status)

    async def _report_dropped_records(self) -> None:
        """Account for the deferrals whose records someone else has deleted since the last pass.

        That may be `pruneguard cancel`, a person, or the garbage collector.
        """
        graph = self._context.graph
        for deferral in tuple(self._waiting.values()):
            if graph.records.get(Deferral, deferral.uid):
                continue
            del self._waiting[deferral.uid]
            node, cancellation = graph.get(deferral.target), graph.records.get(Cancellation, deferral.uid)
            if cancellation and cancellation.at >= deferral.at:
                _count_end(deferral, Status.CANCELLED)
            elif node and node.uid == deferral.uid and not node.deleting:
                _count_end(deferral, Status.ABANDONED)
                result = Result(Status.ABANDONED, "its record was deleted or damaged")
                await self._deleter.report(Removal.deferred(deferral), result)

    def _warn_of_own_deletion(self) -> None:
        """If pruneguard's own Namespace is terminating, emit an Event for each deferred delete.

        The records go five seconds after the Namespace's deletion begins. The Events are in other namespaces,
        and stay.
        """
        context = self._context
        own_namespace = context.graph.get(namespace_ref(context.settings.namespace))
        if own_namespace and own_namespace.deleting:
            for deferral in context.graph.records.all(Deferral):
                result = Result(Status.ABANDONED, "pruneguard's own Namespace is being deleted")
                context.events.emit(*event_for(context.graph, Removal.deferred(deferral), result))

    def _warn_overdue(self, deferral: Deferral, result: Result) -> None:
        event = event_for(self._context.graph, Removal.deferred(deferral), result)
        log("deferral-stalled", logging.WARNING, reason=event.reason, message=event.message)
        self._context.events.emit(*event)


def _count_end(deferral: Deferral, status: Status) -> None:
    metrics.DEFERRALS_ENDED.labels(status).inc()
    log("deferred-delete", outcome=status, object=str(deferral.target), release=deferral.release.path)


def _set_gauges(*, waiting: int, overdue: int) -> None:
    metrics.DEFERRED.labels("waiting").set(waiting)
    metrics.DEFERRED.labels("overdue").set(overdue)
