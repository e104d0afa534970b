"""Advice on how to undo a refused or deferred delete that was a mistake."""

from collections.abc import Iterable

from webhook.deployers.lookup import claimed_roots, deployer_for
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.index import Needs
from webhook.needs.view import View


def how_to_undo(needs: Needs, node: Node) -> Repair:
    """The advice for an object whose delete was refused. It depends on what sent that delete."""
    view, ancestry = needs.view, needs.ancestry
    path = ancestry.deletion_path(node)
    if view.terminating(node.ref.namespace):
        return Repair(
            f"{IF_MISTAKE} copy what you need: {namespace_ref(node.ref.namespace)} cannot be kept now."
        )
    if path:
        return _undo_deletion(needs, path[-1].node)
    if path is not None and not ancestry.deferred(node):
        return Repair(f"{IF_MISTAKE} remove its ownerReferences, or the garbage collector will try again.")
    graph = view.graph
    roots = [
        *claimed_roots(graph, node),
        *ancestry.listed_by(node),
        *view.find(node.targets(LinkType.TRACKED_BY)),
    ]
    for root in roots:
        if repair := deployer_for(root.ref).undo_change(graph, root):
            return repair
    if pending := graph.records.pending(node.uid):
        return Repair(f"{IF_MISTAKE} revert the change that removed it from {pending.source}.")
    return Repair(f"{IF_MISTAKE} leave it at that: a refused delete has nothing to undo.")


def undo_deferral(view: View, targets: Iterable[Ref]) -> Repair:
    """The advice to cancel deferred deletes. `targets` are the deferred objects, or their release."""
    return Repair(
        "If the uninstall is a mistake, cancel what is deferred, and install the release again.",
        tuple(pruneguard_command(view.graph, "cancel", ref, view.own_namespace) for ref in targets),
    )


def _undo_deletion(needs: Needs, origin: Node) -> Repair:
    """The advice when the refused delete is part of the deletion of `origin`, which has begun."""
    if needs.ancestry.deferred(origin) and not origin.deleting:
        return undo_deferral(needs.view, [origin.ref])
    return deployer_for(origin.ref).undo_deletion(needs.view.graph, origin)
