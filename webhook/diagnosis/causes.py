"""What a diagnosis gives: causes, each with a code and its repairs."""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from webhook.formatting.commands import finalizer_removal, kubectl
from webhook.formatting.repair import Repair
from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import Ref


class Code(StrEnum):
    """The kinds of cause, in the order in which a report lists them: the likeliest root cause first.

    The values are public, and docs/commands.md explains each.
    """

    # These stop every deletion.
    API_UNAVAILABLE = "api-unavailable"
    WEBHOOK_UNAVAILABLE = "webhook-unavailable"
    # Faults.
    PAUSED = "paused"
    PROVIDER_MISSING = "provider-missing"
    VERB_MISSING = "verb-missing"
    CONTROLLER_STOPPED = "controller-stopped"
    HOOK_BROKEN = "hook-broken"
    HOOK_UNFINISHED = "hook-unfinished"
    # These need a decision by the user.
    CONTROLLER_MISSING = "controller-missing"
    MASS_PRUNE = "mass-prune"
    LOSS_UNCONFIRMED = "loss-unconfirmed"
    HELD = "held"
    UNINSTALL_UNFINISHED = "uninstall-unfinished"
    # These may only be slow.
    FINALIZER_PENDING = "finalizer-pending"
    POD_STOPPING = "pod-stopping"
    # Leftovers.
    LEASE_LEFT = "lease-left"
    HOOK_LEFT = "hook-left"


class Cause(NamedTuple):
    """One reason why a deletion is stuck, or one sort of leftover."""

    code: Code
    objects: tuple[Ref, ...]  # the objects that it keeps from going, or that are left over
    message: str
    repairs: tuple[Repair, ...]  # least destructive first
    only_waits: bool = False  # it ends by itself once another cause has been repaired

    @property
    def rank(self) -> tuple[int, bool]:
        """Its place in a report. A cause that only waits comes after all others but the leftovers."""
        return list(Code).index(Code.POD_STOPPING if self.only_waits else self.code), self.only_waits


def last_resort(graph: Graph, nodes: Iterable[Node], finalizer: str | None = None) -> tuple[Repair, ...]:
    """The repair that removes finalizers, for the user to run. There is none if nothing is terminating.

    It removes `finalizer`, or without that all but Kubernetes' own.
    """
    commands = []
    for node in nodes:
        names = [finalizer] if finalizer else [one for one in node.finalizers if not is_kubernetes_own(one)]
        if names and node.deleting:
            patch = json.dumps(finalizer_removal(node, names), separators=(",", ":"))
            commands.append(kubectl(graph, "patch", node.ref, "--type=json", "-p", patch))
    action = (
        "As a last resort, remove the finalizer. Its clean-up never runs, "
        "so delete by hand whatever that covers, such as cloud resources."
    )
    return (Repair(action, tuple(commands), destructive=True),) if commands else ()
