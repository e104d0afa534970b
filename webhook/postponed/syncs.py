"""Decides which sync an Argo CD Application runs next, while it has pending deletes.

One refused prune fails a sync before anything is applied. So that sync runs again without pruning. The prunes
that this has left out follow in a sync of those objects alone, and so does each held one once it is due. All
of it is read from the Application's status, so a new leader goes on where the last one stopped.
"""

from collections import defaultdict
from collections.abc import Sequence

from webhook.deployers.follow_up import Action, Resend, SyncRequest
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Cancellation
from webhook.graph.refs import Ref
from webhook.graph.syncs import Phase, Sync
from webhook.postponed.checks import DeleteStatus
from webhook.postponed.resends import Backoff, ResendStep, request_at
from webhook.postponed.states import State

# A sync without pruning may wait for a workload that cannot get ready beside the one that it replaces. If a
# prune is due, such a sync is begun again once it is this old.
STALLED_SECONDS = 30
# In one sync. The chart's policy looks each one up in a list, and the API server limits the cost of that.
MAX_DUE = 200


class Syncs:
    """Plans the steps for all Applications. It remembers only when each prune may be sent again."""

    def __init__(self) -> None:
        self._backoffs: dict[Ref, defaultdict[Ref, Backoff]] = {}

    def keep_only(self, roots: set[Ref]) -> None:
        self._backoffs = {ref: backoffs for ref, backoffs in self._backoffs.items() if ref in roots}

    def next_step(
        self, graph: Graph, root: Node, sync: Sync, statuses: Sequence[DeleteStatus], now: float
    ) -> ResendStep:
        step, operation = ResendStep(), sync.operation
        if all(one.state is State.PAUSED for one in statuses):
            return step
        backoffs = self._backoffs.setdefault(root.ref, defaultdict(Backoff))
        is_due = (one for one in statuses if one.state is State.DUE and one.action is Action.RESEND)
        due = {one.postponed.target: one for one in is_due if one.postponed.target in sync.to_prune}
        unsent = _unsent(graph, sync)
        ready = sorted(ref for ref in due if now >= backoffs[ref].not_before)[:MAX_DUE]
        # Only the last sync names the unsent ones, so the next has to take them all.
        if ready or any(now >= backoffs[ref].not_before for ref in unsent):
            ready += sorted(unsent)
        is_stale = not (sync.is_current or sync.failure or sync.is_refresh_requested or operation.is_open)
        if request := _sync_to_start(graph, root, sync, tuple(ready), now):
            step.resend = Resend(request=request_at(now), sync=request)
            step.resent = [due[ref] for ref in request.sends if ref in due]
        elif is_stale and now >= backoffs[root.ref].not_before:
            step.resend = Resend(request=request_at(now))
        # One record keeps the Application in view until the user's sync has been seen through.
        is_going_on = operation.is_open and (operation.prunes or operation.is_own)
        if (is_going_on or operation.was_cut_short or unsent) and not any(
            one.state.goes_on for one in statuses
        ):
            step.lingering = [statuses[0]]
        return step

    def carried_out(self, root: Node, step: ResendStep, now: float) -> None:
        for ref in step.resend.sync.sends if step.resend.sync else [root.ref]:
            self._backoffs[root.ref][ref].start(now)


def _sync_to_start(
    graph: Graph, root: Node, sync: Sync, prunes: tuple[Ref, ...], now: float
) -> SyncRequest | None:
    operation = sync.operation
    if operation.was_cut_short:
        return SyncRequest(now)
    if root.deleting or sync.brake or not (prunes and sync.is_current and operation.can_be_repeated):
        return None
    # What a sync without pruning cannot apply may be waiting for the prune, as a Service for its node port.
    is_stalled = operation.awaits_health and now > operation.started_at + STALLED_SECONDS
    # The whole sync has the old revision, and so would also prune what a revert has brought back.
    is_reverted = any(root.ref in graph.listed_by.get(ref) for ref in operation.skipped - sync.to_prune)
    if operation.leaves_prunes and (operation.has_failed or is_stalled) and not is_reverted:
        return SyncRequest(now, prunes)
    return None if operation.is_open else SyncRequest(now, prunes, is_selective=True)


def _unsent(graph: Graph, sync: Sync) -> set[Ref]:
    """The prunes that the user's sync did not get to, as they come in a later wave than a refused one.

    They stay so if the sync of those objects alone fails, since that has no retries.
    """
    operation = sync.operation
    if operation.leaves_prunes and operation.phase is not Phase.TERMINATED:
        left = operation.skipped
    elif operation.is_own and operation.phase is Phase.FAILED and operation.can_be_repeated:
        left = operation.selected - operation.kept
    else:
        return set()
    cancelled = {one.uid for one in graph.records.all(Cancellation) if one.at >= operation.started_at}
    return {
        node.ref
        for node in graph.find(left)
        if (node.ref in sync.to_prune or not sync.is_current)
        and not (node.deleting or graph.records.pending(node.uid) or node.uid in cancelled)
    }
