"""Shows what a delete would destroy, asks, and annotates the objects with `confirm-delete`."""

import sys
import time
from collections.abc import Sequence

import typer

from webhook.cli.confirm.mass_prunes import show_mass_prune
from webhook.cli.exits import BAD_INPUT, FINDING, fail, run_or_exit
from webhook.cli.options import Source
from webhook.cli.plan.output import read_plan
from webhook.cli.plan.text import show_losses, show_wanted
from webhook.cli.restore.freeing import free_now
from webhook.cli.snapshot import reconnect
from webhook.cli.terminal import Terminal
from webhook.cluster.errors import tolerating
from webhook.deployers.lookup import is_api_object
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing, printable, timestamp
from webhook.graph.confirmation_scope import CONFIRMED_SECONDS
from webhook.graph.graph import Graph
from webhook.graph.names import REASON_PLACEHOLDER, is_placeholder
from webhook.graph.node import Node
from webhook.messages.plans import after_confirming
from webhook.needs.losses import Loss, label_of
from webhook.needs.pieces import pieces_of, wholes_with_piece
from webhook.needs.unseen import may_hide_losses
from webhook.planning.plan import Plan
from webhook.policy.confirmations import annotations_confirming
from webhook.policy.mass_prunes.rounds import mass_prunes
from webhook.policy.protection import losses_of
from webhook.volumes.choice import kept_on


def confirm_loss(source: Source, words: Sequence[str], reason: str | None, yes: bool) -> None:
    """Confirm the loss that deleting the object which `words` name would cause."""
    if reason is not None:
        _check_reason(reason)
    snapshot, plan = run_or_exit(read_plan(source, words))
    terminal, host = Terminal(), snapshot.cache.api.credentials.host
    if kept := kept_on(plan.root):
        free_now(source, host, plan.view.graph, plan.root, kept, lambda: _get_consent(host, reason, yes))
        return
    if held := next((one for one in mass_prunes(plan.view) if one.root.ref == plan.root.ref), None):
        nodes, repair = show_mass_prune(terminal, plan.view, held), Repair("The prunes go on by themselves.")
    else:
        losses = losses_of(plan.view, plan.verdict.cascade)
        show_losses(terminal, plan, losses)
        show_wanted(terminal, plan)
        nodes, repair = _to_annotate(plan, losses), after_confirming(plan)
    terminal.partial(snapshot.partial())
    if not nodes:
        terminal.say(f"Nothing that {plan.root.ref} takes is protected, so it needs no confirmation.")
        return
    reason = _get_consent(host, reason, yes)
    run_or_exit(_annotate(source, host, plan.view.graph, nodes, reason, terminal))
    terminal.say(repair.action)
    terminal.commands("  ", repair.commands)


def _check_reason(reason: str) -> None:
    if not reason.strip() or is_placeholder(reason.strip()):
        fail(f"nothing was confirmed: give your own reason, not {REASON_PLACEHOLDER} or nothing", BAD_INPUT)


def _to_annotate(plan: Plan, losses: list[Loss]) -> dict[Node, list[Node]]:
    """The objects to annotate, each with the others that it is to cover. Empty if none needs it.

    The root's annotation is enough for its own delete. Those on the protected objects let the safe order
    delete them ahead of the root, and let controllers delete them and their pieces while pruneguard is down.
    """
    view, root = plan.view, plan.root
    # The server may be unable to list a kind in one of these. While it is down, even an empty one is refused.
    hiding = [node for node in plan.verdict.cascade.nodes.values() if may_hide_losses(view, node)]
    wanted = [one.chain[-1] for one in plan.wanted]
    protected = [*wanted, *(loss.node for loss in losses if loss.protected)]
    protected += [piece for node in protected for piece in pieces_of(view, node)]
    found: dict[Node, list[Node]] = {node: [] for node in (*protected, *filter(label_of, hiding))}
    # A prune that waits for a Kustomization which fails goes on once its loss is confirmed, protected or not.
    is_pending = losses and view.graph.records.pending(root.uid)
    if not ((found or hiding or is_pending or plan.may_miss_something) and is_api_object(root.ref)):
        return found
    shown = [*hiding, *wanted, *wholes_with_piece(view, root), *(loss.node for loss in losses)]
    return {root: shown} | {node: [] for node in found if node.ref != root.ref}


def _get_consent(host: str, reason: str | None, yes: bool) -> str:
    """The reason. Exits unless the user gives one, and agrees."""
    if (reason is None or not yes) and not sys.stdin.isatty():
        fail("nothing was confirmed: there is no terminal to ask on, so pass --reason and --yes", BAD_INPUT)
    if not yes and not typer.confirm(printable(f"Accept this loss on {host}?")):
        fail("nothing was confirmed", FINDING)
    given = reason if reason is not None else str(typer.prompt("Reason"))
    _check_reason(given)
    return given.strip()


async def _annotate(
    source: Source, host: str, graph: Graph, nodes: dict[Node, list[Node]], reason: str, terminal: Terminal
) -> None:
    """Annotate each object that still exists. The field manager is not kubectl, so Flux leaves it there."""
    done, now = [], time.time()
    async with reconnect(source, host) as api:
        try:
            for node, covered in nodes.items():
                annotations = annotations_confirming(reason, [node, *covered], now)
                # A UID cannot be changed, so naming it makes it a precondition.
                metadata = {"uid": node.uid, "annotations": annotations}
                with tolerating(404):  # the first annotation may have let a waiting deletion go on
                    await api.patch(graph.kinds[node.ref.kind], *node.ref[1:], {"metadata": metadata})
                    done.append(node.ref)
        finally:
            if done:
                terminal.say((f"Confirmed on {listing(done)}.", "green"))
                terminal.say(f"That covers only what exists now, until {timestamp(now + CONFIRMED_SECONDS)}.")
