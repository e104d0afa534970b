"""Objects that a GitOps controller meant to prune, and has forgotten."""

from webhook.deployers.base import prunes
from webhook.graph.graph import Graph
from webhook.graph.node import Inventory, LinkType, Node
from webhook.graph.records import Refusal
from webhook.graph.refs import SYSTEM_NAMESPACE_REFS


def forgotten_by(graph: Graph, node: Node) -> Node | None:
    """The object whose labels it carries, if that prunes but no longer lists it."""
    if node.deleting or graph.listed_by.get(node.ref) or node.ref in SYSTEM_NAMESPACE_REFS:
        return None
    for holder in graph.find(node.targets(LinkType.TRACKED_BY)):
        if any(_has_dropped(graph, holder, inventory, node) for inventory in holder.inventories):
            return holder
    return None


def _has_dropped(graph: Graph, holder: Node, inventory: Inventory, node: Node) -> bool:
    """Whether the missing entry means that the object has left Git."""
    if not inventory.deleted_with_root or not prunes(holder, inventory, node):
        return False
    if inventory.pruning.unlisted_state in node.states:
        return False
    # A refused prune fails the reconciliation too, so there the record of the refusal has to tell.
    refusal = graph.records.get(Refusal, node.uid)
    return inventory.complete or (refusal is not None and refusal.source == holder.ref)
