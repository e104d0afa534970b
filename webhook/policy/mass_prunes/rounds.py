"""A round of prunes: all that one root has lately pruned, and is still waiting to prune.

An Application says beforehand what it prunes. Other roots go on after a refusal, so their pending deletes
show it. What has gone already, and what the root had at first, is in its stored `PruneTally`.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import Cancellation, PruneTally, Refusal
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade, together
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.confirmations import confirmation_on
from webhook.policy.mass_prunes.size import MIN_WORKLOADS, PruneSize, members_of, workloads_taken

# A count is complete once no new delete has been refused for this long. Another replica may have refused the
# last one, and the watch needs a moment to bring its record.
QUIET_SECONDS = 0.5


class MassPrune(NamedTuple):
    """A round that waits for a confirmation on its root."""

    root: Node
    size: PruneSize
    targets: list[Node]  # the objects that it has yet to prune
    source: Ref | None  # the root's own source, if it would take that


class Round:
    """The prunes of one root that stays."""

    def __init__(self, needs: Needs, root: Node) -> None:
        self._needs, self._view, self.root = needs, needs.view, root
        self.stored = needs.view.graph.records.get(PruneTally, root.uid)

    @cached_property
    def pending(self) -> list[Refusal]:
        return [one for one in self._view.graph.records.all_pending() if one.source_uid == self.root.uid]

    @property
    def is_counted(self) -> bool:
        """Whether all its prunes are known, given that its deployer has sent each of them once."""
        if self.root.sync:
            return self.root.sync.is_current
        return all(self._view.now >= one.since + QUIET_SECONDS for one in self.pending)

    @cached_property
    def takers_of_source(self) -> set[Ref]:
        """The objects whose delete takes the root's source, through which a revert has to arrive."""
        source = self._view.get(self.root.rollout.source) if self.root.rollout else None
        return set(self._needs.ancestry.ancestors(source)) if source else set()

    def is_confirmed(self, node: Node) -> bool:
        return any(confirmation_on(self._view, place, node) for place in (self.root, node))

    def tally(self, *sent: Node) -> PruneTally | None:
        """The stored tally, or else a new one. None if the limit is out of this root's reach."""
        if self.stored:
            return self.stored
        view, root, targets = self._view, self.root, [*sent, *self._targets]
        members = [*members_of(view, root), *targets]
        takes_source = any(one.ref in self.takers_of_source for one in targets)
        at_stake = Cascade(view, together(members)).nodes.values() if takes_source else ()
        for mode in (Mode.ENFORCE, Mode.AUDIT):
            own = sum(workloads_taken(self._needs, members, mode).values())
            if own >= MIN_WORKLOADS or any(mode_of(view.graph, one) is mode for one in at_stake):
                return PruneTally(root.ref, root.uid, view.now, mode, own)
        return None

    def excess(self, tally: PruneTally, *sent: Node) -> MassPrune | None:
        """The round as a mass prune, if its unconfirmed prunes meet the limit or take the root's source."""
        graph, rollout = self._view.graph, self.root.rollout
        targets = list(
            {one.ref: one for one in (*self._targets, *sent) if not self.is_confirmed(one)}.values()
        )
        if not targets:
            return None
        # What has its name again was replaced, or has come back with a revert.
        taken = {ref: count for ref, uid, count in tally.taken if graph.get(ref) is graph.get_same(ref, uid)}
        taken |= {one.ref: count for one, count in workloads_taken(self._needs, targets, tally.mode).items()}
        size = PruneSize(sum(taken.values()), max(tally.own, sum(taken.values())))
        source = (
            rollout.source if rollout and any(one.ref in self.takers_of_source for one in targets) else None
        )
        return MassPrune(self.root, size, targets, source) if size.meets_limit or source else None

    @cached_property
    def _targets(self) -> list[Node]:
        """The objects that it is known to prune, and that are still there."""
        graph, sync = self._view.graph, self.root.sync
        if sync:
            return [
                one for one in graph.find(sorted(sync.to_prune - sync.operation.kept)) if not one.deleting
            ]
        # `pruneguard cancel` drops the deletes one by one, which must not bring the rest below the limit.
        since = min((one.since for one in self.pending), default=self._view.now)
        cancelled = (
            one
            for one in graph.records.all(Cancellation)
            if one.release == self.root.ref and one.outcome == "cancelled" and one.at > since
        )
        records: list[Refusal | Cancellation] = [*self.pending, *cancelled]
        found = (graph.get_same(one.target, one.uid) for one in records)
        return [node for node in found if node and not node.deleting]


def mass_prunes(view: View) -> Iterator[MassPrune]:
    """Each round that pruneguard holds until it is confirmed or reverted."""
    needs = Needs(view)
    for tally in sorted(view.graph.records.all(PruneTally), key=lambda one: one.root):
        root = view.graph.get_same(tally.root, tally.uid)
        if root and not root.deleting and tally.mode is Mode.ENFORCE and tally.has_refused:
            its_round = Round(needs, root)
            if its_round.pending and (found := its_round.excess(tally)):
                yield found
