"""The losses of a delete that leaves a whole in place, but takes it apart.

`kubectl delete -f` and Argo CD go on after a refusal. So refusing only a Cluster's own delete saves nothing.
"""

from collections.abc import Iterator, Mapping

from webhook.deployers.lookup import deployer_for, is_api_object, is_pruned, roots_of, sender_of
from webhook.graph.graph import Graph
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.refs import Ref, is_kubernetes_kind
from webhook.needs.cascade import owned
from webhook.needs.losses import Loss, label_of, losses_in
from webhook.needs.view import View
from webhook.needs.wholes import whole_of


def wholes_with_piece(view: View, node: Node) -> list[Node]:
    """The objects that name this one as a vital piece, and the wholes that name or own any of these."""
    naming = view.linked(LinkType.LIVES_BY, node.ref)
    above = [whole for one in naming for whole in view.linked(LinkType.LIVES_BY, one.ref)]
    owners = (owner for one in (node, *naming) for owner in view.graph.owners(one))
    owning = view.present([owner for owner in owners if whole_of(view, owner) == owner.ref])
    return list(dict.fromkeys([*naming, *above, *owning]))


def pieces_of(view: View, node: Node) -> list[Node]:
    """A whole's vital pieces, the custom resources that it alone owns, and the vital pieces of both."""
    children = owned(view, node) if whole_of(view, node) == node.ref else []
    custom = (one for one in children if len(one.owners) == 1 and not is_kubernetes_kind(one.ref.kind))
    pieces = [*view.find(node.targets(LinkType.LIVES_BY)), *custom]
    below = view.find(ref for piece in pieces for ref in piece.targets(LinkType.LIVES_BY))
    return list(dict.fromkeys([*pieces, *below]))


def _irreplaceable_living_by(view: View, piece: Ref) -> list[Node]:
    return [one for one in view.linked(LinkType.LIVES_BY, piece) if one.protection and one.protection.loses]


def lost_pieces(view: View, taken: Mapping[Ref, Node]) -> list[Loss]:
    """The vital pieces among the objects that a delete takes, if their irreplaceable whole stays.

    A piece is protected as its whole is, unless it has a label of its own.
    """
    found = []
    for ref in view.graph.link_targets(LinkType.LIVES_BY, among=taken):
        if (piece := taken[ref]).deleting or Flag.MOVED in piece.flags:
            continue
        wholes = _irreplaceable_living_by(view, ref)
        staying = {whole.ref: whole for whole in wholes if whole.ref not in taken}
        if label_of(piece) is None:  # otherwise it is exempt, or is a loss by its label
            found += [
                loss._replace(node=piece, what=f"{loss.node.ref} cannot live without it", size=0)
                for loss in losses_in(view, staying)[:1]
            ]
    return found


def going_with_whole(view: View, node: Node, user: str) -> Iterator[Loss]:
    """The object as a loss, if its delete may come together with that of the protected whole it belongs to.

    It is a worker pool, say, which a deployer may remove by itself. But nothing tells a delete by hand from
    the first of a `kubectl delete -f` that goes on to the whole.
    """
    graph, wholes = view.graph, {whole.ref: whole for whole in wholes_with_piece(view, node)}
    if label_of(node) is not None or Flag.MOVED in node.flags or _irreplaceable_living_by(view, node.ref):
        return
    for loss in (one for one in losses_in(view, wholes) if one.protected):
        whole = loss.node
        if root := _dropping_both(graph, node, whole):
            why = f"which {root.ref} has dropped too"
        elif _is_at_work(view, node, whole) and not _is_removed_by_deployer(graph, node, whole, user):
            why = "and no deployer has removed it"
        else:
            continue
        yield loss._replace(node=node, what=f"it belongs to {whole.ref}, {why}", size=0)
        return


def _dropping_both(graph: Graph, node: Node, whole: Node) -> Node | None:
    for root in roots_of(graph, node):
        dropped = (deployer_for(root.ref).has_dropped(graph, root, one) for one in (node, whole))
        if root in roots_of(graph, whole) and all(dropped):
            return root
    return None


def _is_at_work(view: View, node: Node, whole: Node) -> bool:
    """Whether the whole runs on the object: on a pool or its template, but not on an old template.

    A part that belongs to a pool does not count, since the pool replaces it.
    """
    if any(not one.deleting for one in view.linked(LinkType.LIVES_BY, node.ref)):
        return True
    is_pool_or_part = bool(node.targets(LinkType.LIVES_BY) or node.targets(LinkType.PART_OF))
    return is_pool_or_part and [owner.uid for owner in node.owners] == [whole.uid]


def _is_removed_by_deployer(graph: Graph, node: Node, whole: Node, user: str) -> bool:
    pending = graph.records.pending(node.uid)
    if is_pruned(graph, node, user) or sender_of(graph, node, user) or (pending and not user):
        return True
    return any(
        (root.deleting and root not in roots_of(graph, whole))
        # Helm sends its deletes as the person who runs it.
        or (not is_api_object(root.ref) and deployer_for(root.ref).is_changing(graph, root))
        for root in roots_of(graph, node)
    )
