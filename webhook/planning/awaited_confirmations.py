"""The deletions that cannot go on until someone confirms a loss, or undoes them."""

from typing import NamedTuple

from webhook.graph.node import Node
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, losses_in
from webhook.needs.view import View
from webhook.policy.protection import losses_among, refusing_findings


class AwaitedConfirmation(NamedTuple):
    """One deletion that waits, and the losses that a confirmation on its root would accept."""

    root: Node
    losses: list[Loss]


def awaited_confirmations(view: View) -> list[AwaitedConfirmation]:
    """A delete by hand that was refused is not among them: nothing is going to send it again."""
    graph, needs = view.graph, Needs(view)
    if not graph.protected.entries:
        return []
    view.budget.spend(len(graph))
    roots = {}
    for loss in losses_in(view, {node.ref: node for node in graph.everything() if node.protection}):
        path = needs.ancestry.deletion_path(loss.node) if loss.protected else None
        if path is not None:
            root = path[-1].node if path else loss.node
            roots[root.ref] = root
    found = (
        AwaitedConfirmation(root, losses_among(refusing_findings(needs, Cascade(view, root))))
        for _, root in sorted(roots.items())
    )
    return [one for one in found if one.losses]
