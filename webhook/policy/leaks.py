"""A volume that pruneguard keeps is not deleted: nothing would ever delete its disk then.

Unguarded, the provisioner would have deleted that disk with the claim. So the rule holds in every mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from webhook.graph.kept_volumes import KeptVolume
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.protection import Volume
from webhook.policy.findings import Finding
from webhook.policy.verdict import Case


@dataclass(frozen=True, slots=True, kw_only=True)
class Leak(Finding):
    """The finding that the deleted object is a kept volume."""

    reason: str = "is kept, and would leak its disk"
    mode: Mode = Mode.ENFORCE
    kept: KeptVolume


def leak_of(node: Node) -> Leak | None:
    kept = node.details.kept if isinstance(node.details, Volume) and node.details.is_kept else None
    return Leak(chain=(node,), kept=kept) if kept and not node.marks.override else None


def refuse_leak(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds the finding that the delete would leak a disk."""
    yield from findings
    if leak := leak_of(case.root):
        yield leak
