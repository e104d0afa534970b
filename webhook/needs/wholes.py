"""A whole and its parts, such as a Cluster and its Machines."""

from collections import Counter

from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref
from webhook.graph.walk import reachable
from webhook.needs.cascade import Cascade
from webhook.needs.view import View


def whole_of(view: View, node: Node) -> Ref | None:
    """The object itself if it is a whole, or else the whole that its label names, which may not exist."""
    if any(rule.whole == node.ref.kind for rule in view.catalog.parts):
        return node.ref
    return next(iter(node.targets(LinkType.PART_OF) + node.targets(LinkType.BELONGS_TO)), None)


def owning_whole(view: View, node: Node) -> Ref | None:
    """The nearest whole among the object itself, its owners, their owners and so on."""
    above = reachable([node], view.graph.owners)
    return next((one.ref for one in above if whole_of(view, one) == one.ref), None)


def whole_broken_by(view: View, cascade: Cascade) -> Node | None:
    """The whole that stays, but loses a piece to this delete, such as its control plane or its workers.

    The deleted object is a piece if the whole owns it, and it either has a finalizer or takes some of the
    whole's parts. So a machine template, which does neither, is no piece.
    """
    root = cascade.root
    ref = owning_whole(view, root) if root.owners else None
    whole = view.get(ref) if ref and ref not in cascade else None
    if whole is None or whole.deleting:
        return None
    return whole if root.finalizers or any(part.ref in cascade for part in parts_of(view, whole)) else None


def parts_of(view: View, node: Node) -> list[Node]:
    """The parts of the object's whole: for a Cluster or anything with its label, the Cluster's Machines."""
    whole = whole_of(view, node)
    return view.linked(LinkType.PART_OF, whole) if whole else []


def count_parts(view: View, node: Node) -> Counter[str]:
    """How many parts of each kind a whole has. Empty for any other object."""
    parts = parts_of(view, node) if whole_of(view, node) == node.ref else []
    return Counter(part.ref.short_kind for part in parts)


def is_deleting_with_no_parts(view: View, node: Node) -> bool:
    """Whether the object is being deleted, and its whole has no part left."""
    return node.deleting and not parts_of(view, node)
