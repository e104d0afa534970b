"""Judges one prune against the limit: it passes, waits until its round is counted, or needs a confirmation.

So that everyday prunes meet no refusal, the first two of a round pass uncounted if a revert restores them.
"""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from webhook.deployers.lookup import sender_of
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.records import PruneTally
from webhook.graph.syncs import APPLICATION, APPLICATION_SET
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import losses_in
from webhook.policy.findings import Finding
from webhook.policy.mass_prunes.rounds import MassPrune, Round
from webhook.policy.mass_prunes.size import workloads_taken

MAX_UNCOUNTED = 2
LIMITED_KINDS = (refs.KUSTOMIZATION, refs.RESOURCE_SET, APPLICATION, APPLICATION_SET)
# Flux and the Flux Operator prune these after all workloads and roots. If none of those was refused, the
# round is a small one.
_AFTER_WORKLOADS = {refs.SERVICE, refs.SECRET, refs.CONFIG_MAP, refs.ACCOUNT, *refs.ROLES, *refs.BINDINGS}


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitFinding(Finding):
    """The finding that a delete is part of a mass prune, or may be."""

    reason: str = "may be part of a mass prune"
    sender: Node
    excess: MassPrune | None = None  # None until the round is counted


def limited_sender(graph: Graph, node: Node, user: str) -> Node | None:
    """The root that stays, and for which this user prunes the object, if the limit applies to its kind."""
    sender = sender_of(graph, node, user) if user and not node.deleting else None
    return (
        sender if sender and sender.uid and sender.ref.kind in LIMITED_KINDS and not sender.deleting else None
    )


def limited_prune_of(needs: Needs, cascade: Cascade, user: str) -> "LimitedPrune | None":
    """The delete as a prune that counts towards the limit, if it is one."""
    view, node = needs.view, cascade.root
    sender = limited_sender(view.graph, node, user)
    if sender is None or _is_replacement(sender, node):
        return None
    its_round = Round(needs, sender)
    is_late_kind = node.ref.kind in _AFTER_WORKLOADS and not sender.sync
    has_refused = its_round.stored and its_round.stored.has_refused
    if (is_late_kind and not has_refused) or its_round.is_confirmed(node):
        return None
    tally = its_round.tally(node)
    if tally is None or mode_of(view.graph, node) not in (None, Mode.ENFORCE, tally.mode):
        return None
    return (
        None
        if view.enforce_all and tally.mode is Mode.AUDIT
        else LimitedPrune(needs, cascade, its_round, tally)
    )


def _is_replacement(sender: Node, node: Node) -> bool:
    """Whether `force` probably deletes the object in order to create it again.

    Flux's failure names only one of the objects that it could not replace, so that counts for its kind.
    """
    is_forced = Flag.FORCED in node.flags or any(inventory.forces for inventory in sender.inventories)
    replacing = sender.rollout.replacing if sender.rollout else ""
    return is_forced and (
        node.ref.kind in refs.SHORT_LIVED or replacing.startswith(f"{node.ref.short_kind}/")
    )


class LimitedPrune:
    """One delete of a round. `tally` is the round's, and may not be stored yet."""

    def __init__(self, needs: Needs, cascade: Cascade, its_round: Round, tally: PruneTally) -> None:
        self._view, self._cascade, self._node, self._round = needs.view, cascade, cascade.root, its_round
        self.tally = tally
        taken = workloads_taken(needs, [cascade.root], tally.mode)
        self._workloads = frozenset((one.ref, one.uid, count) for one, count in taken.items())
        # Nothing is refused in audit mode, so there the round shows only in what it has taken so far.
        self.is_known = bool(
            its_round.root.sync
            or tally.mode is Mode.AUDIT
            or self._view.graph.records.pending(self._node.uid)
        )

    @property
    def until_counted(self) -> LimitFinding:
        return LimitFinding(chain=(self._node,), mode=self.tally.mode, sender=self._round.root)

    def finding(self) -> LimitFinding | None:
        its_round, mode = self._round, self.tally.mode
        if self.is_known and (excess := its_round.excess(self.tally, self._node)):
            return LimitFinding(chain=(self._node,), mode=mode, sender=its_round.root, excess=excess)
        may_go = (its_round.is_counted or mode is Mode.AUDIT) if self.is_known else self._is_restorable
        return None if may_go and self.admitted_to(self.tally) else self.until_counted

    def admitted_to(self, tally: PruneTally) -> PruneTally | None:
        """The tally with this delete in it. None if the delete is uncounted, and has no room there."""
        if self._round.root.sync:  # its prunes come in parallel, and their count only falls as they go
            return tally
        new = replace(tally, taken=tally.taken | self._workloads)
        if self.is_known:
            return new
        new = replace(new, uncounted=tally.uncounted | {self._node.uid})
        # An app may have several workloads, so a large root has room for a tenth of its own.
        has_room = sum(count for _, _, count in new.taken) <= max(MAX_UNCOUNTED, tally.own // 10)
        return new if has_room and len(new.uncounted) <= MAX_UNCOUNTED and not tally.has_refused else None

    @cached_property
    def _is_restorable(self) -> bool:
        """Whether a revert can still arrive after this delete, and brings back all that it takes."""
        view, ref, root = self._view, self._node.ref, self._round.root
        # Beside a root and its source are their credentials and network policies, which no link leads to.
        homes = (root.ref.namespace, root.rollout.source.namespace if root.rollout else root.ref.namespace)
        is_app = ref.kind in refs.WORKLOADS or ref.kind in view.catalog.root_kinds
        if ref in self._round.takers_of_source or (ref.namespace in homes and not is_app):
            return False
        nodes = self._cascade.nodes
        return not (root.ref in nodes or losses_in(view, nodes) or any(map(self._may_matter, nodes.values())))

    def _may_matter(self, node: Node) -> bool:
        """Whether the object is part of a deployer or of pruneguard, or may stand for data that is unseen."""
        view, kind = self._view, node.ref.kind
        if node.ref.namespace == view.own_namespace or kind == refs.CRD:
            return True
        if kind in view.catalog.root_kinds:  # one with no inventory deploys to another cluster
            return not (node.inventories or kind in (refs.NAMESPACE, refs.RELEASE))
        is_deployer = not view.catalog.deployer_refs.isdisjoint(node.targets(LinkType.CONTROLS))
        return is_deployer or (bool(node.finalizers) and not refs.is_kubernetes_kind(kind))
