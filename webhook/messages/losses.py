"""Losses in words: what would be destroyed, how large it is, and how to confirm that."""

from collections.abc import Sequence

from webhook.deployers.lookup import is_api_object
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.repair import Repair
from webhook.formatting.text import (
    WARNING_WIDTH,
    counted,
    listing,
    size_in_words,
    tally,
)
from webhook.graph.names import CONFIRM_DELETE, REASON_PLACEHOLDER
from webhook.graph.node import Flag, Node
from webhook.needs.index import Needs
from webhook.needs.losses import Loss
from webhook.needs.view import View
from webhook.needs.wholes import count_parts
from webhook.policy.confirmations import scope_of
from webhook.volumes.choice import can_be_kept

MAX_KINDS = 3


def largest_first(losses: Sequence[Loss]) -> list[Loss]:
    """The losses in the order in which a message names them. Those with no size, such as Clusters, lead."""
    return sorted(losses, key=lambda loss: (loss.size > 0, -loss.size, loss.node.ref))


def name_loss(view: View, loss: Loss) -> str:
    """`PersistentVolumeClaim acme/data (100Gi)`, or `Cluster acme/prod (3 Machines)`."""
    extent = size_in_words(loss.size) if loss.size else tally(count_parts(view, loss.node))
    return f"{loss.node.ref} ({extent})" if extent else str(loss.node.ref)


def describe_loss(view: View, loss: Loss) -> str:
    """`PersistentVolumeClaim acme/data (100Gi): the data on its volume`."""
    return f"{name_loss(view, loss)}: {loss.what}"


def sum_up(losses: Sequence[Loss], kinds: int = MAX_KINDS) -> str:
    """`1 Cluster and 2 PersistentVolumeClaims (130Gi)`. Beyond that many `kinds`, the rest is one count."""
    sizes: dict[str, list[int]] = {}
    for loss in losses:
        sizes.setdefault(loss.node.ref.kind, []).append(loss.size)
    words, ordered = [], sorted(sizes.items())
    for kind, found in ordered[:kinds]:
        total = f" ({size_in_words(sum(found))})" if any(found) else ""
        words.append(counted(len(found), kind.partition(".")[0]) + total)
    if rest := sum(len(found) for _, found in ordered[kinds:]):
        words.append(counted(rest, "other object"))
    return listing(words, len(words))


def name_losses(view: View, losses: Sequence[Loss]) -> str:
    """A single loss by its name, and several summed up."""
    return name_loss(view, losses[0]) if len(losses) == 1 else sum_up(losses)


def loss_warning(view: View, losses: Sequence[Loss]) -> str:
    """The warning of losses that are not protected. It says as much as fits into one line."""
    is_any_kept = view.keeps_volumes and any(can_be_kept(view.graph, loss.node) for loss in losses)
    verb = "takes" if is_any_kept else "destroys"
    wordings = [f"this {verb} {describe_loss(view, losses[0])}."] if len(losses) == 1 else []
    wordings += [f"this {verb} {sum_up(losses, kinds)}." for kinds in range(MAX_KINDS, 0, -1)]
    return next((one for one in wordings if len(one) <= WARNING_WIDTH), wordings[-1])


def loss_lines(view: View, action: str, losses: Sequence[Loss], limit: int) -> list[str]:
    """What an `action`, such as "deleting Namespace acme", would destroy. It names at most `limit` losses."""
    ordered, are = largest_first(losses), "is" if len(losses) == 1 else "are"
    lines = [f"{action} would destroy {sum_up(losses)}, which {are} protected."]
    lines += [f"  {describe_loss(view, loss)}." for loss in ordered[:limit]]
    return [*lines, f"  And {sum_up(ordered[limit:])}."] if ordered[limit:] else lines


def what_to_confirm(needs: Needs, refused: Node) -> Node:
    """The root of the deletion that has sent a refused delete, so that one confirmation covers all of it."""
    path = needs.ancestry.deletion_path(refused)
    return path[-1].node if path else refused


def how_to_confirm(view: View, root: Node) -> Repair:
    """The advice to confirm what the delete of `root` would destroy."""
    command = pruneguard_command(view.graph, "confirm", root.ref, view.own_namespace)
    return Repair("Confirm the loss. This shows it, and asks for a reason.", (command,), destructive=True)


def annotation_advice(root: Node, losses: Sequence[Loss]) -> list[str]:
    """Sentences on confirming with the annotation, for whoever does not have the `pruneguard` command."""
    place = "each protected object" if not is_api_object(root.ref) else f"the {root.ref.short_kind}"
    lines = [f'Or annotate {place} with {CONFIRM_DELETE}="{REASON_PLACEHOLDER}".']
    unfilled = (
        node for node in (root, *(one.node for one in losses)) if Flag.UNFILLED_CONFIRMATION in node.flags
    )
    if marked := next(unfilled, None):
        lines.append(f"On {marked.ref} it says {REASON_PLACEHOLDER}. Write your own reason there.")
    if limited := next(filter(scope_of, (*(one.node for one in losses), root)), None):
        lines.append(
            f"The confirmation on {limited.ref} has expired, or was for other objects. Give a new reason."
        )
    return lines
