"""Finds the Kustomizations that may be about to adopt what another one prunes."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.graph.node import LinkType, Node, Rollout
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs

# Before version 1.7, Flux does not say when a Kustomization last succeeded. A peer that has never been ready
# is then taken to come with the commit if it is younger than this.
NEW_SECONDS = 3600


class Awaited(NamedTuple):
    """A Kustomization or a HelmRelease that has not caught up, or whatever has taken an object over."""

    node: Node
    obstacle: str  # what keeps it from catching up by itself, such as "fails with BuildFailed"; or empty


def applies_here(node: Node) -> bool:
    """False for a root that is suspended or being deleted, or that deploys to another cluster."""
    return not node.deleting and any(inventory.recreates for inventory in node.inventories)


def is_leaving(needs: Needs, root: Node) -> bool:
    """Whether a deployer's root has been removed itself. A Kustomization's folder has often gone with it."""
    records = needs.view.graph.records
    return any(one.deleting or records.pending(one.uid) for one in needs.ancestry.upwards(root))


class Peers:
    """The other Kustomizations, as one prune by `sender` sees them. `cascade` is what that prune takes.

    `since` is for a delete whose commit the sender has long applied: the earliest time of that commit.
    """

    def __init__(self, needs: Needs, sender: Node, own: Rollout, cascade: Cascade, since: float = 0) -> None:
        self._needs, self._view, self._ancestry = needs, needs.view, needs.ancestry
        self._sender, self._own, self._cascade, self._since = sender, own, cascade, since
        self._obstacles: dict[Ref, str] = {}
        self._not_caught_up = self._find_not_caught_up()
        self.behind_before = self._find_behind_before()

    def awaited(self) -> list[Awaited]:
        """Those that have not applied the commit yet, unless they were failing before it or are leaving.

        Nor is one awaited that can go on only after the prune.
        """
        found = (
            Awaited(node, self.obstacle(node))
            for node, _ in self._not_caught_up
            if not self._waits_for_prune(node)
        )
        return [
            one
            for one in found
            if not (
                one.obstacle and (one.node.uid in self.behind_before or is_leaving(self._needs, one.node))
            )
        ]

    def _waits_for_prune(self, peer: Node) -> bool:
        """Whether the peer depends on the sender, which has to finish its deletion to be created again."""
        sender = self._sender
        if not sender.deleting or not any(map(applies_here, self._ancestry.listed_by(sender))):
            return False
        if self._view.graph.records.pending(sender.uid) or self._deleted_during_wait():
            return False
        seen, unvisited = {peer.ref}, [peer]
        while unvisited:
            rollout = unvisited.pop().rollout
            dependencies = set(rollout.waits_for if rollout else ()) - seen
            seen |= dependencies
            unvisited += self._view.find(dependencies)
        return sender.ref in seen

    def _deleted_during_wait(self) -> bool:
        """Whether the sender was deleted after it had first sent this prune, which was thus for a commit."""
        sender, pending = self._sender, self._view.graph.records.pending(self._cascade.root.uid)
        return pending is not None and pending.source_uid == sender.uid and pending.since < sender.deleted_at

    def _find_behind_before(self) -> frozenset[str]:
        """The UIDs of those that had missed the last revision in which the sender still had the object.

        The sender moves on after a denial, so the pending delete keeps what was found then.
        """
        pending = self._view.graph.records.pending(self._cascade.root.uid)
        if pending and pending.source_uid == self._sender.uid:
            return frozenset(pending.behind_before)
        return frozenset(node.uid for node, rollout in self._not_caught_up if self._was_behind(rollout))

    def _was_behind(self, other: Rollout) -> bool:
        """Whether a peer had fallen behind the sender even before the commit of the prune."""
        own = self._own
        if other.is_ready:
            return False
        if self._since:
            return (other.succeeded_at or other.created_at) < self._since
        if not other.succeeded:
            return other.created_at < (own.succeeded_at or self._view.now - NEW_SECONDS)
        # Revisions cannot be compared. A peer that succeeded later than the sender is ahead, and not behind.
        return other.succeeded != own.succeeded and other.succeeded_at <= own.succeeded_at

    def _find_not_caught_up(self) -> list[tuple[Node, Rollout]]:
        sender, own = self._sender, self._own
        others = [
            (node, rollout)
            for node in self._view.present(self._view.graph.of_kind(sender.ref.kind))
            if (rollout := node.rollout) and applies_here(node) and node.ref != sender.ref
        ]
        # A commit can also add or change a Kustomization that reads another source.
        parents = {sender.ref} | {node.ref for node, rollout in others if rollout.source == own.source}
        sources = {own.source} | {
            one.source for node in self._cascade.nodes.values() if (one := node.rollout)
        }

        def is_behind(node: Node, rollout: Rollout) -> bool:
            # A sender that is being deleted prunes for no commit, so there is no revision to catch up with.
            if rollout.source == own.source and not sender.deleting:
                return rollout.applied != own.attempted
            if rollout.source == own.source and self._deleted_during_wait() and self.obstacle(node):
                return rollout.applied != own.attempted
            is_related = rollout.source in sources or not parents.isdisjoint(
                node.targets(LinkType.TRACKED_BY)
            )
            return is_related and not rollout.applied

        behind = (pair for pair in others if pair[0].ref not in self._cascade and is_behind(*pair))
        return sorted(behind, key=lambda pair: pair[0].ref)

    def obstacle(self, node: Node) -> str:
        """What keeps a Kustomization from applying with nobody's help. A failed health check does not."""
        is_unhealthy = node.rollout is not None and node.rollout.failure == "HealthCheckFailed"
        return "" if is_unhealthy else self._why_not_ready(node)

    def _why_not_ready(self, node: Node) -> str:
        """What keeps a Kustomization from getting ready with nobody's help, if anything does."""
        if node.ref not in self._obstacles:
            self._obstacles[node.ref] = "depends on itself"  # what a circle of dependencies finds
            rollout = node.rollout
            self._obstacles[node.ref] = next(self._obstacles_of(rollout), "") if rollout else ""
        return self._obstacles[node.ref]

    def _obstacles_of(self, rollout: Rollout) -> Iterator[str]:
        if rollout.failure:
            yield f"fails with {rollout.failure}"
        for ref in rollout.waits_for:
            dependency = self._view.get(ref)
            if dependency is None:
                yield f"depends on {ref}, which does not exist"
            elif self._is_stuck(dependency, rollout):
                yield f"depends on {ref}, which does not get ready"

    def _is_stuck(self, dependency: Node, dependant: Rollout) -> bool:
        rollout = dependency.rollout
        if rollout and dependency.inventories and not applies_here(dependency):
            return not rollout.is_ready or rollout.source == dependant.source
        return bool(self._why_not_ready(dependency))
