"""Cascades: everything that is deleted when an object is deleted."""

from collections.abc import Iterable, Set

from webhook.deployers.lookup import deployer_for
from webhook.graph.node import Inventory, Node, Pruning
from webhook.graph.refs import CRD, NAMESPACE, RELEASE, ApiKind, Ref
from webhook.needs.view import View

# The finalizers by which the API server passes a delete's propagation policy to the garbage collector.
ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"

SET = "Set.pruneguard.io"  # the kind of the root that `together` makes, which is no API object


def contents(view: View, node: Node) -> list[Node]:
    """What an object takes directly, apart from what it owns.

    That is the objects in a Namespace, the instances of a CRD, or what a deployer deletes with its root.
    """
    graph, kind = view.graph, node.ref.kind
    view.budget.spend(
        sum(len(inventory.refs) for inventory in node.inventories if inventory.deleted_with_root)
    )
    found = deployer_for(node.ref).contents(graph, node)
    if kind == NAMESPACE:
        found = graph.in_namespace(node.ref.name) + found
    elif kind == CRD and isinstance(node.details, ApiKind):
        found = graph.of_kind(node.details.kind) + found
    return view.present(found)


def orphans(owner: Node) -> bool:
    """Whether an object's deletion leaves what it owns: by the delete's policy, or by its deployer's."""
    return ORPHAN in owner.finalizers or any(
        inventory.pruning.owns and not inventory.deleted_with_root for inventory in owner.inventories
    )


def owned(view: View, node: Node) -> list[Node]:
    """The objects that name this one as an owner, unless its deletion orphans them."""
    if orphans(node):
        return []
    children = view.find(view.graph.children.get(node.uid))
    namespace = node.ref.namespace
    # The garbage collector does not follow a reference out of a namespace.
    return [child for child in children if child.ref.namespace == namespace] if namespace else children


def live_owners(view: View, node: Node) -> list[Node] | None:
    """An object's owners that still exist. None if one of its owners has to be assumed to stay for good.

    That is so if the graph lacks the owner's kind. It is also so for a namespaced owner of a cluster-scoped
    object, which the garbage collector cannot resolve.
    """
    graph = view.graph
    for owner in node.owners:
        if not graph.knows(owner.kind) or (not node.ref.namespace and graph.kinds[owner.kind].namespaced):
            return None
    return view.present(view.graph.owners(node))


def together(roots: Iterable[Node]) -> Node:
    """One root that stands for several deletes which are sent at once, as those of a prune are.

    Its cascade is the union of theirs. It is judged and planned like a deployer's root that lists them.
    """
    listed = tuple(root.ref for root in roots)
    inventory = Inventory(Pruning("deletes"), listed, deleted_with_root=True, recreates=False)
    return Node(Ref(SET, "", f"of {len(listed)} objects"), inventories=(inventory,))


class Cascade:
    """A root and everything that its deletion takes. `together` makes one root of several.

    With `orphan`, the root leaves what it owns, as with `kubectl delete --cascade=orphan`. If it is a Helm
    release, its objects do. Each pair in `left` is an object, and one that it would take directly but is
    known to leave.
    """

    def __init__(
        self, view: View, root: Node, *, orphan: bool = False, left: Set[tuple[Ref, Ref]] = frozenset()
    ) -> None:
        self.root, self.orphan, self.left = root, orphan, left
        self.nodes = {root.ref: root}
        self.parents: dict[Ref, Node] = {}  # for each object but the root, the one that takes it
        owner_uids, root_kinds = view.graph.children.entries, view.catalog.root_kinds
        # The root may itself be deleted by a root above, which has taken finalizers off already. A
        # FluxInstance, for example, removes those of all Kustomizations before it deletes their CRD.
        above = view.find(view.graph.listed_by.get(root.ref))
        self._removed_already = {name for one in above if one.deleting for name in one.removed_finalizers}
        queue = [root]
        for node in queue:
            has_contents = not self.loses_finalizer(node) if node.inventories else node.ref.kind in root_kinds
            taken = contents(view, node) if has_contents else []
            if node is root:
                taken += view.find(deployer_for(root.ref).deletes_unchecked(view.graph, root))
            if node.uid in owner_uids and not self._is_deleted_with_orphan(view, node):
                taken += [child for child in owned(view, node) if self._loses_last_owner(view, child)]
            if left:
                taken = [child for child in taken if (node.ref, child.ref) not in left]
            for child in taken:
                if child.ref not in self.nodes:
                    self.nodes[child.ref] = child
                    self.parents[child.ref] = node
                    queue.append(child)

    def loses_finalizer(self, node: Node) -> bool:
        """Whether a deployer's root in the cascade loses its finalizer first, and so deletes nothing.

        A FluxInstance does that to every Kustomization.
        """
        removed = (name for above in self.path(node.ref)[:-1] for name in above.removed_finalizers)
        return any(name in node.finalizers for name in (*removed, *self._removed_already))

    def _is_deleted_with_orphan(self, view: View, node: Node) -> bool:
        """An uninstall passes its policy on to each of its deletes, but a CRD takes its instances before."""
        if node is self.root:
            return self.orphan
        release, kind = self.parents[node.ref], view.graph.kinds.get(node.ref.kind)
        if release.ref.kind != RELEASE or (kind and kind.crd in self.nodes):
            return False
        if release is self.root:
            return self.orphan
        installation = self.parents[release.ref].installation
        return installation is not None and installation.orphans

    def _loses_last_owner(self, view: View, child: Node) -> bool:
        if len(child.owners) == 1:
            return True
        owners = live_owners(view, child)
        return owners is not None and all(owner.deleting or owner.ref in self.nodes for owner in owners)

    def __contains__(self, ref: Ref) -> bool:
        return ref in self.nodes

    def path(self, ref: Ref) -> tuple[Node, ...]:
        """A shortest path from the root to that object, both included."""
        path = [self.nodes[ref]]
        while parent := self.parents.get(path[-1].ref):
            path.append(parent)
        return tuple(reversed(path))
