"""The part of `status` on the deletions that wait for someone to confirm a loss."""

from typing import NamedTuple

from webhook.formatting.repair import Repair
from webhook.graph.refs import Ref
from webhook.messages.losses import how_to_confirm, largest_first, name_losses
from webhook.messages.undo import how_to_undo
from webhook.needs.index import Needs
from webhook.needs.losses import Loss
from webhook.needs.view import View
from webhook.planning.awaited_confirmations import awaited_confirmations


class Decision(NamedTuple):
    """A deletion that awaits a decision, with both ways to make it."""

    root: Ref
    losses: list[Loss]
    summary: str  # the losses in words
    undo: Repair
    confirm: str  # the command


def decisions(view: View) -> list[Decision]:
    needs = Needs(view)
    return [
        Decision(
            root.ref,
            largest_first(losses),
            name_losses(view, losses),
            how_to_undo(needs, losses[0].node if root.deleting else root),
            how_to_confirm(view, root).commands[0],
        )
        for root, losses in awaited_confirmations(view)
    ]
