"""The deletions that cannot go on until someone confirms a loss, or undoes them."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.graph.node import Node
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, protected_losses
from webhook.needs.view import View
from webhook.policy.handover.waits import WaitCause
from webhook.policy.judge import judge
from webhook.policy.protection import losses_among, refusing_findings
from webhook.policy.rules import protect_irreplaceable, wait_for_hand_over
from webhook.policy.verdict import Delete


class AwaitedConfirmation(NamedTuple):
    """One deletion that waits, and the losses that a confirmation on its root would accept."""

    root: Node
    losses: list[Loss]


def awaited_confirmations(view: View) -> list[AwaitedConfirmation]:
    """Every deletion that waits for a confirmation: pending deletes, and deletions that have begun.

    A delete by hand that was refused is not among them: nothing is going to send it again.
    """
    found = {one.root.ref: one for one in (*_held_prunes(view), *_held_deletions(view)) if one.losses}
    return [found[ref] for ref in sorted(found)]


def _held_prunes(view: View) -> Iterator[AwaitedConfirmation]:
    """The pending deletes that a confirmation would free.

    Either they would destroy something protected, or they wait in a hand-over for a peer that keeps failing.
    """
    for refusal in view.graph.records.all_pending():
        node = view.get(refusal.target)
        if node is None or node.uid != refusal.uid:
            continue
        delete = Delete(node, refusal.user, may_count=False)
        verdict = judge(view, delete, rules=[wait_for_hand_over, protect_irreplaceable])
        wait = verdict.wait
        if verdict.audit:
            continue
        if wait is None and not verdict.needs.ancestry.will_be_deleted(node):
            yield AwaitedConfirmation(node, verdict.losses)
        elif wait and wait.is_stuck and wait.cause is WaitCause.BEHIND:
            # The wait for a piece of a Cluster names that Cluster as its loss. Leave that out: the delete
            # does not take it.
            taken = Cascade(view, node)
            yield AwaitedConfirmation(node, [one for one in wait.losses if one.node.ref in taken])


def _held_deletions(view: View) -> list[AwaitedConfirmation]:
    """The deletions that have begun, such as a Namespace's, and have come up against something protected."""
    needs, roots = Needs(view), {}
    for loss in protected_losses(view):
        if (path := needs.ancestry.deletion_path(loss.node)) is not None:
            root = path[-1].node if path else loss.node
            roots[root.ref] = root
    return [
        AwaitedConfirmation(root, losses_among(refusing_findings(needs, Cascade(view, root))))
        for root in roots.values()
    ]
