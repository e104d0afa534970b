"""Cascades read upwards: whose deletion would take an object, and whether one of those has begun."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.deployers.lookup import deployer_for, is_api_object, roots_of
from webhook.graph.node import LinkType, Node
from webhook.graph.protection import Volume
from webhook.graph.records import Deferral
from webhook.graph.refs import NAMESPACE, Ref, namespace_ref
from webhook.graph.walk import reachable
from webhook.needs.cascade import FOREGROUND, live_owners, orphans
from webhook.needs.view import View

# A Namespace deletes everything in it at once, in no safe order. So the search for a deletion path prefers
# any other path, however long, to one through a Namespace that is not terminating yet.
_NAMESPACE_COST = 1000


class CascadeParent(NamedTuple):
    """An object whose deletion takes another one directly."""

    node: Node
    is_owner: bool  # if false, it is the other's Namespace, its CRD, or a deployer's root


class Ancestry:
    """Finds what is above an object in any cascade. It caches its answers, so it serves only one view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._parents: dict[Ref, list[CascadeParent]] = {}
        self._paths: dict[tuple[Ref, bool], tuple[CascadeParent, ...] | None] = {}
        # The objects whose claims are being followed at this moment, so that a cycle ends the search.
        self._asking_claim: set[Ref] = set()

    def cascade_parents(self, node: Node) -> list[CascadeParent]:
        """The objects whose deletion takes this one directly."""
        if node.ref not in self._parents:
            self._view.budget.spend(5)
            found = [CascadeParent(parent, False) for parent in self._view.present(self._containers(node))]
            self._parents[node.ref] = found  # cached early, as `will_be_deleted` may recurse to this object
            owners = live_owners(self._view, node) or []
            # The garbage collector deletes an object with its last owner. If two stay, neither takes it.
            staying = (
                [owner for owner in owners if not self.will_be_deleted(owner)] if len(owners) > 1 else []
            )
            if len(staying) <= 1:
                found += [CascadeParent(owner, True) for owner in staying or owners if not orphans(owner)]
        return self._parents[node.ref]

    def _containers(self, node: Node) -> list[Node]:
        """The cascade parents that are not owners: deployers' roots, the Namespace and the CRD."""
        graph, ref = self._view.graph, node.ref
        found = [root for root in roots_of(graph, node) if deployer_for(root.ref).deletes(graph, root, node)]
        if ref.namespace and is_api_object(ref):
            found += graph.find([namespace_ref(ref.namespace)])
        if kind := graph.kinds.get(ref.kind):
            found += graph.find([kind.crd])
        return found

    def listed_by(self, node: Node) -> list[Node]:
        """The roots whose inventories list the object, whether or not they would prune it."""
        return self._view.find(self._view.graph.listed_by.get(node.ref))

    def ancestors(self, node: Node) -> dict[Ref, Node]:
        """The object itself, and every object whose deletion would take it."""
        return {one.ref: one for one in self.upwards(node)}

    def upwards(self, node: Node) -> Iterator[Node]:
        """Its `ancestors` one by one, the nearest first, for a search that may end early."""
        return reachable([node], lambda child: [parent.node for parent in self.cascade_parents(child)])

    def releases_above(self, nodes: Iterable[Node]) -> set[Ref]:
        """The Helm releases that would take these objects.

        Until a release record has been read, only the objects' own annotations say so.
        """
        return {ref for node in nodes for ref in self.ancestors(node) if not is_api_object(ref)}

    def recreator(self, node: Node) -> Node | None:
        """The root, such as a Kustomization, that would put the object back after a delete by hand."""
        owners = self._view.present(self._view.graph.owners(node))
        generating = [one for one in owners if any(inventory.pruning.owns for inventory in one.inventories)]
        for root in self.listed_by(node) + generating:
            wants_it = not (root.deleting or deployer_for(root.ref).has_dropped(self._view.graph, root, node))
            if wants_it and any(inventory.recreates for inventory in root.inventories):
                return root
        return None

    def deletion_path(self, node: Node, *, retried_only: bool = False) -> tuple[CascadeParent, ...] | None:
        """The cascade parents through which a deletion that has begun will reach the object, nearest first.

        The path is empty if that deletion is the object's own, and None if there is no such deletion.
        `retried_only` counts only deletions whose sender repeats a denied delete for ever. That leaves out a
        `helm uninstall` and a deferred delete.
        """
        key = (node.ref, retried_only)
        if key not in self._paths:
            self._paths[key] = self._cheapest_path(node, retried_only)
        return self._paths[key]

    def will_be_deleted(self, node: Node) -> bool:
        """Whether the object, or one whose cascade takes it, is being deleted or has a deferred delete."""
        return self.deletion_path(node) is not None

    def _cheapest_path(self, start: Node, retried_only: bool) -> tuple[CascadeParent, ...] | None:
        """Dijkstra's search up the cascade parents, to the nearest one whose deletion has begun."""
        frontier: list[tuple[int, Ref, tuple[CascadeParent, ...]]] = [(0, start.ref, ())]
        costs = {start.ref: 0}
        while frontier:
            cost, _, path = heapq.heappop(frontier)
            node = path[-1].node if path else start
            if self._deletion_has_begun(node, retried_only):
                return path
            for parent in self.cascade_parents(node):
                new_cost = cost + _cost(parent)
                if new_cost < costs.get(parent.node.ref, new_cost + 1):
                    costs[parent.node.ref] = new_cost
                    heapq.heappush(frontier, (new_cost, parent.node.ref, (*path, parent)))
        return None

    def _deletion_has_begun(self, node: Node, retried_only: bool) -> bool:
        if node.deleting:
            return deployer_for(node.ref).retries or not retried_only
        if node.owners and live_owners(self._view, node) == []:
            return True  # its owners have gone, so the garbage collector is about to delete it
        if node.links and self._loses_claim(node, retried_only):
            return True
        return not retried_only and self.deferred(node)

    def _loses_claim(self, node: Node, retried_only: bool) -> bool:
        """Whether the object goes after a claim, as a volume does, and that claim has gone or is going."""
        names = node.targets(LinkType.DELETED_AFTER)
        if not (names and self._view.graph.knows(names[0].kind)):
            return False
        claim = self.claim_of(node)
        if claim is None or node.ref in self._asking_claim:  # a claim may name the object as its owner
            return claim is None
        self._asking_claim.add(node.ref)
        path = self._cheapest_path(claim, retried_only)
        self._asking_claim.remove(node.ref)
        return path is not None

    def claim_of(self, node: Node) -> Node | None:
        """The object after which a controller deletes this one, as it does a volume after its claim."""
        if isinstance(node.details, Volume) and node.details.released:
            return None  # its claim was deleted, so any claim of that name is another one
        return next(iter(self._view.find(node.targets(LinkType.DELETED_AFTER))), None)

    def deferred(self, node: Node) -> bool:
        """Whether the object has a deferred delete."""
        return self._view.graph.records.get(Deferral, node.uid) is not None


def waits_for_owner(parent: CascadeParent) -> bool:
    """Whether the child is deleted only once this parent has gone, as in an owner's background deletion."""
    return parent.is_owner and FOREGROUND not in parent.node.finalizers


def _cost(parent: CascadeParent) -> int:
    if parent.node.ref.kind == NAMESPACE and not parent.node.deleting:
        return _NAMESPACE_COST
    return 2 if waits_for_owner(parent) else 1
