"""The part of `status` on confirmations: the deletions that wait for one, and those that stand."""

from typing import NamedTuple

from webhook.cli.terminal import loss_json, ref_json
from webhook.diagnosis.scan.report import is_about
from webhook.formatting.repair import Repair
from webhook.formatting.text import timestamp
from webhook.graph.fields import Json
from webhook.graph.refs import Ref, namespace_ref
from webhook.messages.losses import (
    describe_standing,
    how_to_confirm,
    how_to_withdraw,
    largest_first,
    name_losses,
)
from webhook.messages.undo import how_to_undo
from webhook.needs.index import Needs
from webhook.needs.losses import Loss
from webhook.needs.view import View
from webhook.planning.awaited_confirmations import awaited_confirmations
from webhook.planning.standing_confirmations import StandingConfirmation, standing_confirmations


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


class ShownConfirmation(NamedTuple):
    """A standing confirmation, as `status` and `scan` show it."""

    confirmation: StandingConfirmation
    summary: str
    withdraw: str  # the command

    def as_json(self) -> Json:
        override, expires_at, losses = self.confirmation
        return {
            "object": ref_json(override.on),
            "annotation": override.annotation,
            "reason": override.reason,
            "expires": timestamp(expires_at) if expires_at else None,
            "loses": list(map(loss_json, losses)),
            "withdraw": self.withdraw,
        }


def standing(view: View, only: str | None) -> list[ShownConfirmation]:
    """The standing confirmations, or those that concern the namespace `only`."""
    return [
        ShownConfirmation(one, describe_standing(view, one), how_to_withdraw(view, one))
        for one in standing_confirmations(view)
        if is_about(only, one.override.on, *(namespace_ref(loss.namespace) for loss in one.losses))
    ]
