"""The denials that stop a Helm upgrade or uninstall before it deletes anything."""

from webhook.deployers.lookup import deployer_for
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.formatting.text import printable
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.messages.losses import annotation_advice, largest_first, loss_lines
from webhook.messages.verdicts import repair_lines
from webhook.policy.verdict import Verdict

MAX_NAMED = 3


def refused_upgrade(verdict: Verdict, release: Ref) -> list[str]:
    """`verdict` is on the set of objects that the upgrade drops from the release."""
    dropped = [verdict.cascade.path(loss.node.ref)[1].ref for loss in largest_first(verdict.losses)]
    undo = Repair(f"{IF_MISTAKE} revert the change to the chart or its values. Helm has changed nothing.")
    return _denial(verdict, "upgrading", release, undo, list(dict.fromkeys(dropped)))


def refused_uninstall(verdict: Verdict, release: Node) -> list[str]:
    undo = deployer_for(release.ref).undo_deletion(verdict.needs.view.graph, release)
    return _denial(verdict, "uninstalling", release.ref, undo, [release.ref])


def _denial(verdict: Verdict, verb: str, release: Ref, undo: Repair, roots: list[Ref]) -> list[str]:
    view = verdict.needs.view
    commands = (
        pruneguard_command(view.graph, "confirm", ref, view.own_namespace) for ref in roots[:MAX_NAMED]
    )
    go_on = Repair("If it is meant, confirm the loss and try again.", tuple(commands))
    advice = [*repair_lines(undo), *repair_lines(go_on), *annotation_advice(Node(release), verdict.losses)]
    lines = [
        *loss_lines(view, f"{verb} {release}", verdict.losses, MAX_NAMED),
        *(f"  {one}" for one in advice),
    ]
    return [printable(line) for line in lines]
