"""The mass-prune limit in words."""

from webhook.formatting.commands import pruneguard_command
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.formatting.text import counted
from webhook.needs.view import View
from webhook.policy.mass_prunes.limit import LimitFinding
from webhook.policy.mass_prunes.rounds import MassPrune


def describe_mass_prune(prune: MassPrune) -> str:
    taken = [f"{prune.size.taken} of its {counted(prune.size.own, 'workload')}"] if prune.size.taken else []
    taken += [f"its own source, {prune.source}"] if prune.source else []
    return f"{prune.root.ref} would prune {' and '.join(taken)}"


def limit_reason(finding: LimitFinding) -> str:
    """Completes "The object is not deleted, because ..."."""
    if finding.excess:
        return f"{describe_mass_prune(finding.excess)}, and that is not confirmed"
    return f"pruneguard is counting what {finding.sender.ref} prunes"


def mass_prune_repairs(view: View, prune: MassPrune) -> tuple[Repair, Repair]:
    """How to get back, and how to go on."""
    command = pruneguard_command(view.graph, "confirm", prune.root.ref, view.own_namespace)
    return (
        Repair(f"{IF_MISTAKE} revert the change. That cancels all of these deletes."),
        Repair(
            "If it is meant, confirm it once. This shows what goes, and asks.", (command,), destructive=True
        ),
    )
