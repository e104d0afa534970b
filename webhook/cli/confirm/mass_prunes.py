"""What `confirm` shows and annotates for a root whose mass prune is held."""

from collections import Counter

from webhook.cli.terminal import MAX_LINES, Terminal
from webhook.formatting.text import tally
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.messages.losses import describe_loss, largest_first, sum_up
from webhook.messages.mass_prunes import describe_mass_prune
from webhook.needs.cascade import Cascade, together
from webhook.needs.index import Needs
from webhook.needs.pieces import pieces_of
from webhook.needs.view import View
from webhook.policy.confirmations import Confirmations
from webhook.policy.mass_prunes.rounds import MassPrune
from webhook.policy.mass_prunes.size import workloads_taken
from webhook.policy.protection import losses_of
from webhook.volumes.choice import kept_among
from webhook.volumes.words import KEPT_IF_ON


def show_mass_prune(terminal: Terminal, view: View, prune: MassPrune) -> dict[Node, list[Node]]:
    """Print what goes. Returns the objects to annotate, each with the others that it is to cover.

    The protected objects are among them, so that this one confirmation is enough.
    """
    needs = Needs(view)
    # An annotation has room for only so many objects. The rest follow once no workload is left to confirm.
    targets = sorted(
        prune.targets, key=lambda one: (not workloads_taken(needs, [one], Mode.ENFORCE), one.ref)
    )
    kinds = Counter(one.ref.short_kind for one in targets)
    terminal.say((f"{describe_mass_prune(prune)}. It waits to delete {tally(kinds)}:", "bold red"))
    for node in targets[:MAX_LINES]:
        terminal.say(f"  {node.ref}")
    terminal.more("  ", len(targets) - MAX_LINES)
    cascade = Cascade(view, together(targets))
    losses = largest_first(losses_of(view, cascade))
    protected = [loss for loss in losses if loss.protected]
    kept = kept_among(view, losses, Confirmations(needs, cascade))
    if lost := [loss for loss in losses if loss.node.ref not in kept]:
        terminal.say((f"That destroys {sum_up(lost)} for good.", "bold red"))
    if claims := [loss for loss in losses if loss.node.ref in kept]:
        terminal.say((f"It takes {sum_up(claims)}.", "yellow"), f" {KEPT_IF_ON}")
    for loss in protected:
        terminal.say(f"  {describe_loss(view, loss)}", ("  (protected)", "red"))
    terminal.say()
    marked = (node for loss in protected for node in (loss.node, *pieces_of(view, loss.node)))
    # The root comes last, as its annotation sets the deletes off.
    return {node: [] for node in marked if node is not prune.root} | {prune.root: targets}
