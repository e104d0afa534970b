"""How many workloads a set of prunes takes, and whether that meets the limit. It reads no record."""

from collections.abc import Iterable, Mapping
from functools import partial
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import POD, WORKLOADS, is_kubernetes_kind
from webhook.graph.walk import reachable
from webhook.needs.cascade import Cascade, owned, together
from webhook.needs.index import Needs
from webhook.needs.losses import losses_in
from webhook.needs.view import View
from webhook.policy.handover.adoption import without_handed_over

MIN_WORKLOADS = 10


class PruneSize(NamedTuple):
    """How many workloads a root prunes, and how many it had before."""

    taken: int
    own: int

    @property
    def meets_limit(self) -> bool:
        return self.taken >= MIN_WORKLOADS and 2 * self.taken > self.own


def size_of_prune(needs: Needs, root: Node, pruned: Iterable[Node], mode: Mode = Mode.ENFORCE) -> PruneSize:
    """The size of a prune that has not begun. With `Mode.AUDIT`, audited workloads count too."""
    pruned = list(pruned)
    own = workloads_taken(needs, [*members_of(needs.view, root), *pruned], mode)
    return PruneSize(sum(workloads_taken(needs, pruned, mode).values()), sum(own.values()))


def members_of(view: View, root: Node) -> list[Node]:
    """What a root lists or, as an ApplicationSet does, owns."""
    if any(inventory.pruning.owns for inventory in root.inventories):
        return owned(view, root)
    return view.find(ref for inventory in root.inventories for ref in inventory.refs)


def workloads_taken(needs: Needs, nodes: Iterable[Node], mode: Mode) -> Mapping[Node, int]:
    """The workloads that go with these objects, each with 1, and the roots that have some in another cluster.

    A custom resource can be a workload too. A workload with no mode has that of the nearest object that takes
    it, such as its Application.
    """
    view = needs.view
    bearers = frozenset(
        node
        for node in nodes
        if not node.deleting
        and (
            node.ref.kind in WORKLOADS
            or node.ref.kind in view.catalog.root_kinds
            or node.uid in view.graph.children.entries
            or node.inventories
            or node.protection
        )
    )
    return _count(needs, bearers)[mode] if bearers else {}


def _inputs(needs: Needs, nodes: frozenset[Node]) -> tuple[object, ...]:
    view = needs.view
    return view.graph, view.graph.structure_version, view.gone, int(view.now), nodes


# Each of a root's pending deletes is judged by itself, and asks for the same count.
@cached(LRUCache(8), key=_inputs, lock=Lock())
def _count(needs: Needs, nodes: frozenset[Node]) -> Mapping[Mode, Mapping[Node, int]]:
    """The workloads that count in each of the two modes."""
    graph = needs.view.graph
    cascade = without_handed_over(needs, Cascade(needs.view, together(nodes)))

    def counts(node: Node, mode: Mode) -> bool:
        modes = (mode_of(graph, one) for one in reversed(cascade.path(node.ref)[1:]))
        return not node.deleting and next(filter(None, modes), None) in (Mode.ENFORCE, mode)

    weights = ((one, one.remote_workloads or _is_workload(needs.view, one)) for one in cascade.nodes.values())
    audited = {node: int(weight) for node, weight in weights if weight and counts(node, Mode.AUDIT)}
    enforced = {node: weight for node, weight in audited.items() if counts(node, Mode.ENFORCE)}
    return {Mode.AUDIT: audited, Mode.ENFORCE: enforced}


def _is_workload(view: View, node: Node) -> bool:
    """Also true of a deployed custom resource that runs Pods or holds data with no workload of Kubernetes'.

    CloudNativePG's Cluster owns its Pods directly, and a cloud's database has none. What an operator has
    made, such as a backup, does not count.
    """
    if node.owners or is_kubernetes_kind(node.ref.kind):
        return node.ref.kind in WORKLOADS
    if not (node.release or node.ref in view.graph.listed_by.entries or node.targets(LinkType.TRACKED_BY)):
        return False
    family = {one.ref: one for one in reachable([node], partial(owned, view))}
    if any(ref.kind in WORKLOADS for ref in family):
        return False
    has_pods = any(ref.kind == POD and not one.has_finished for ref, one in family.items())
    return has_pods or bool(losses_in(view, family))
