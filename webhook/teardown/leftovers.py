"""Objects that a GitOps controller meant to prune, and has forgotten."""

from webhook.graph.graph import Graph
from webhook.graph.node import Node, Tie
from webhook.teardown.cascade import prunes


def forgotten_by(graph: Graph, node: Node) -> Node | None:
    """The object whose labels it carries, if that prunes but no longer lists it."""
    if node.deleting or graph.holders.get(node.ref):
        return None
    for holder in graph.find(node.targets(Tie.TRACKED_BY)):
        if any(inventory.takes and prunes(holder, inventory, node) for inventory in holder.inventories):
            return holder
    return None
