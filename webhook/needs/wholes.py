"""A whole and its parts, such as a Cluster and its Machines."""

from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref
from webhook.needs.view import View


def whole_of(view: View, node: Node) -> Ref | None:
    """The whole that an object is, or whose label it carries. It may not exist."""
    if any(rule.whole == node.ref.kind for rule in view.catalog.parts):
        return node.ref
    return next(iter(node.targets(LinkType.PART_OF) + node.targets(LinkType.BELONGS_TO)), None)


def owning_whole(view: View, node: Node) -> Ref | None:
    """The whole that is among an object's owners, or theirs."""
    seen, queue = {node.ref}, [node]
    for current in queue:
        if whole_of(view, current) == current.ref:
            return current.ref
        owners = [owner for owner in view.graph.owners(current) if owner.ref not in seen]
        seen.update(owner.ref for owner in owners)
        queue += owners
    return None


def parts_of(view: View, node: Node) -> list[Node]:
    whole = whole_of(view, node)
    return view.linked(LinkType.PART_OF, whole) if whole else []


def is_deleting_with_no_parts(view: View, node: Node) -> bool:
    """Whether it is being deleted, and none of the parts that its teardown works through is left."""
    return node.deleting and not parts_of(view, node)
