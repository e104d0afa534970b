"""The part of `status` on confirmations: the deletions that wait for one, and those that stand."""

from collections.abc import Iterator

from webhook.cli.status.row import Row
from webhook.cli.terminal import cause_json, loss_json, ref_json
from webhook.diagnosis.causes import Cause
from webhook.diagnosis.scan.report import is_about
from webhook.formatting.commands import kubectl
from webhook.formatting.text import printable, timestamp
from webhook.graph.names import CONFIRMED_FOR
from webhook.graph.refs import namespace_ref
from webhook.messages.losses import how_to_confirm, largest_first, name_losses
from webhook.messages.undo import how_to_undo
from webhook.messages.verdicts import repair_lines
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.planning.awaited_confirmations import awaited_confirmations
from webhook.planning.standing_confirmations import standing_confirmations


def mass_prune_row(cause: Cause) -> Row:
    advice = [line for repair in cause.repairs for line in repair_lines(repair)]
    return Row(cause.message, advice, cause_json(cause), is_finding=True)


def decisions(view: View, only: str | None, mass_prunes: list[Cause]) -> Iterator[Row]:
    """The deletions that await a decision, each with both ways to make it. A mass prune has one for all."""
    needs, covered = Needs(view), {ref for one in mass_prunes for ref in one.objects[1:]}
    for root, losses in awaited_confirmations(view):
        if root.ref not in covered and is_about(only, root.ref, *(loss.node.ref for loss in losses)):
            undo = how_to_undo(needs, losses[0].node if root.deleting else root)
            confirm = how_to_confirm(view, root).commands[0]
            loses = list(map(loss_json, largest_first(losses)))
            yield Row(
                f"{root.ref} would destroy {name_losses(view, losses)}",
                [*repair_lines(undo), "If it is meant, confirm the loss:", f"  {confirm}"],
                {"root": ref_json(root.ref), "loses": loses, "confirm": confirm},
                is_finding=True,
            )


def standing(view: View, only: str | None) -> Iterator[Row]:
    """The standing confirmations, each with the command that withdraws it."""
    for (on, reason, annotation), expires_at, losses in standing_confirmations(view):
        if is_about(only, on, *(namespace_ref(loss.namespace) for loss in losses)):
            expires = timestamp(expires_at) if expires_at else None
            scope = [f"{CONFIRMED_FOR}-"] if expires else []
            withdraw = kubectl(view.graph, "annotate", on, f"{annotation}-", *scope)
            fields = {
                "object": ref_json(on),
                "annotation": annotation,
                "reason": reason,
                "expires": expires,
                "loses": list(map(loss_json, losses)),
                "withdraw": withdraw,
            }
            covers = name_losses(view, losses) if losses else "nothing protected at present"
            lasts = f"{annotation} on {on} stands until {expires or 'it is removed'}"
            yield Row(printable(f"{lasts}, and covers {covers}: {reason}"), [withdraw], fields)
