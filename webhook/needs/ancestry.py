"""The cascade read upwards: what would take an object, and whether that is already under way."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from webhook.deployers.lookup import deployer_for, is_api_object, roots_of
from webhook.graph.node import Node
from webhook.graph.records import Deferral
from webhook.graph.refs import NAMESPACE, Ref, namespace_ref
from webhook.needs.cascade import FOREGROUND, ORPHAN, live_owners
from webhook.needs.view import View

# A Namespace takes everything at once, so any other way of going is preferred, however long.
_NAMESPACE_COST = 1000


class CascadeParent(NamedTuple):
    node: Node
    owner: bool


class Ancestry:
    def __init__(self, view: View) -> None:
        self._view = view
        self._parents: dict[Ref, list[CascadeParent]] = {}
        self._paths: dict[tuple[Ref, bool], tuple[CascadeParent, ...] | None] = {}

    def cascade_parents(self, node: Node) -> list[CascadeParent]:
        """The objects whose deletion takes this one directly."""
        if node.ref not in self._parents:
            self._view.budget.spend(5)
            found = [CascadeParent(holder, False) for holder in self._view.present(self._containers(node))]
            self._parents[node.ref] = found  # before the owners are asked, which may lead back here
            owners = live_owners(self._view, node) or []
            # An object goes with the last of its owners.
            staying = (
                [owner for owner in owners if not self.will_be_deleted(owner)] if len(owners) > 1 else []
            )
            if len(staying) <= 1:
                found += [
                    CascadeParent(owner, True)
                    for owner in staying or owners
                    if ORPHAN not in owner.finalizers
                ]
        return self._parents[node.ref]

    def _containers(self, node: Node) -> list[Node]:
        graph, ref = self._view.graph, node.ref
        found = [root for root in roots_of(graph, node) if deployer_for(root.ref).deletes(graph, root, node)]
        if ref.namespace and is_api_object(ref):
            found += graph.find([namespace_ref(ref.namespace)])
        if kind := graph.kinds.get(ref.kind):
            found += graph.find([kind.crd])
        return found

    def listed_by(self, node: Node) -> list[Node]:
        """The objects whose inventory lists this one, whether or not they would prune it."""
        return self._view.find(self._view.graph.listed_by.get(node.ref))

    def ancestors(self, node: Node) -> dict[Ref, Node]:
        found = {node.ref: node}
        queue = [node]
        for current in queue:
            for parent, _ in self.cascade_parents(current):
                if parent.ref not in found:
                    found[parent.ref] = parent
                    queue.append(parent)
        return found

    def releases_above(self, nodes: Iterable[Node]) -> set[Ref]:
        """The Helm releases that would take these objects. Until its record is read, that is a claim."""
        return {ref for node in nodes for ref in self.ancestors(node) if not is_api_object(ref)}

    def recreator(self, node: Node) -> Node | None:
        """The GitOps object that would put this one back if it were deleted by hand."""
        for holder in self.listed_by(node):
            if not holder.deleting and any(inventory.recreates for inventory in holder.inventories):
                return holder
        return None

    def deletion_path(self, node: Node, *, retried_only: bool = False) -> tuple[CascadeParent, ...] | None:
        """The takers through which a deletion that has begun will reach the object, nearest first.

        It is empty if that deletion is the object's own, and None if there is none. With `retried_only`,
        only deletions count whose sender retries for ever, which a person's `helm uninstall` does not.
        """
        key = (node.ref, retried_only)
        if key not in self._paths:
            self._paths[key] = self._search(node, retried_only)
        return self._paths[key]

    def will_be_deleted(self, node: Node) -> bool:
        return self.deletion_path(node) is not None

    def _search(self, start: Node, retried_only: bool) -> tuple[CascadeParent, ...] | None:
        frontier: list[tuple[int, Ref, tuple[CascadeParent, ...]]] = [(0, start.ref, ())]
        costs = {start.ref: 0}
        while frontier:
            cost, _, deletion_path = heapq.heappop(frontier)
            node = deletion_path[-1].node if deletion_path else start
            if self._has_begun(node, retried_only):
                return deletion_path
            for parent in self.cascade_parents(node):
                further = cost + _cost(parent)
                if further < costs.get(parent.node.ref, further + 1):
                    costs[parent.node.ref] = further
                    heapq.heappush(frontier, (further, parent.node.ref, (*deletion_path, parent)))
        return None

    def _has_begun(self, node: Node, retried_only: bool) -> bool:
        if node.deleting:
            return deployer_for(node.ref).retries or not retried_only
        if node.owners and live_owners(self._view, node) == []:
            return True  # the garbage collector is about to delete it
        return not retried_only and self.deferred(node)

    def deferred(self, node: Node) -> bool:
        return self._view.graph.records.get(Deferral, node.uid) is not None


def waits_for_owner(parent: CascadeParent) -> bool:
    """In a background deletion, what an object owns goes only after it."""
    return parent.owner and FOREGROUND not in parent.node.finalizers


def _cost(parent: CascadeParent) -> int:
    if parent.node.ref.kind == NAMESPACE and not parent.node.deleting:
        return _NAMESPACE_COST
    return 2 if waits_for_owner(parent) else 1
