"""Everything that goes when an object goes."""

from webhook.graph.node import Inventory, LinkType, Node
from webhook.graph.refs import CRD, NAMESPACE, RELEASE, ApiKind, Ref
from webhook.graph.releases import annotated, uninstalls
from webhook.needs.view import View

ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"


def prunes(holder: Node, inventory: Inventory, node: Node) -> bool:
    """Whether the holder's controller would delete an object that the inventory lists."""
    pruning = inventory.pruning
    if pruning.skip_tag in node.tags or node.ref.kind in pruning.skip_kinds:
        return False
    return not pruning.tracked or holder.ref in node.targets(LinkType.TRACKED_BY)


def contents(view: View, node: Node) -> list[Node]:
    """What goes with an object, apart from what it owns."""
    graph, kind = view.graph, node.ref.kind
    found: list[Node] = []
    if kind == NAMESPACE:
        found = graph.in_namespace(node.ref.name)
    elif kind == CRD and isinstance(node.facts, ApiKind):
        found = graph.of_kind(node.facts.kind)
    elif kind == RELEASE:
        found = [member for member in annotated(graph, node.ref) if uninstalls(graph, node, member)]
    for inventory in node.inventories:
        if inventory.takes:
            view.budget.spend(len(inventory.refs))
            found += [listed for listed in graph.find(inventory.refs) if prunes(node, inventory, listed)]
    return view.present(found)


def owned(view: View, node: Node) -> list[Node]:
    if ORPHAN in node.finalizers:
        return []
    children = view.find(view.graph.children.get(node.uid))
    namespace = node.ref.namespace
    # The garbage collector does not follow a reference out of a namespace.
    return [child for child in children if child.ref.namespace == namespace] if namespace else children


def live_owners(view: View, node: Node) -> list[Node] | None:
    """None if an owner has to be taken as staying.

    The graph cannot see its kind, or the garbage collector cannot: it is namespaced, and the object is not.
    """
    graph = view.graph
    for owner in node.owners:
        if not graph.knows(owner.kind) or (not node.ref.namespace and graph.kinds[owner.kind].namespaced):
            return None
    return view.present(view.graph.owners(node))


class Cascade:
    def __init__(self, view: View, root: Node, *, orphan: bool = False) -> None:
        self.root = root
        self.nodes = {root.ref: root}
        self.parents: dict[Ref, Node] = {}
        owners, roots = view.graph.children.entries, view.catalog.root_kinds
        queue = [root]
        for node in queue:
            taken = contents(view, node) if node.ref.kind in roots else []
            if (
                node is root
                and (manifest := view.graph.release_contents.get(root.ref))
                and manifest.uid == root.uid
            ):
                taken += view.find(
                    sorted(manifest.members)
                )  # Helm 3 deletes these, whoever's they are by now
            if node.uid in owners and not (orphan and node is root):
                taken += [child for child in owned(view, node) if self._loses_last_owner(view, child)]
            for child in taken:
                if child.ref not in self.nodes:
                    self.nodes[child.ref] = child
                    self.parents[child.ref] = node
                    queue.append(child)

    def _loses_last_owner(self, view: View, child: Node) -> bool:
        if len(child.owners) == 1:
            return True
        owners = live_owners(view, child)
        return owners is not None and all(owner.deleting or owner.ref in self.nodes for owner in owners)

    def __contains__(self, ref: Ref) -> bool:
        return ref in self.nodes

    def path(self, ref: Ref) -> tuple[Node, ...]:
        """A shortest way from the root to that object, both included."""
        path = [self.nodes[ref]]
        while parent := self.parents.get(path[-1].ref):
            path.append(parent)
        return tuple(reversed(path))
