"""Why something is stuck, and the ways out of that."""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from webhook.formatting.commands import finalizer_removal, kubectl
from webhook.formatting.repair import Repair
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.needs.finalizers import is_kubernetes_own


class Code(StrEnum):
    """The kinds of cause. The values are public, and docs/commands.md explains each."""

    PROVIDER_MISSING = "provider-missing"
    CONTROLLER_MISSING = "controller-missing"
    CONTROLLER_STOPPED = "controller-stopped"
    VERB_MISSING = "verb-missing"
    PAUSED = "paused"
    API_UNAVAILABLE = "api-unavailable"
    WEBHOOK_UNAVAILABLE = "webhook-unavailable"
    HELD = "held"
    HOOK_BROKEN = "hook-broken"
    HOOK_UNFINISHED = "hook-unfinished"
    UNINSTALL_UNFINISHED = "uninstall-unfinished"
    FINALIZER_PENDING = "finalizer-pending"
    POD_STOPPING = "pod-stopping"
    LEASE_LEFT = "lease-left"
    HOOK_LEFT = "hook-left"


class Cause(NamedTuple):
    code: Code
    objects: tuple[Ref, ...]  # those that it keeps, or that are left over
    message: str
    repairs: tuple[Repair, ...]  # least destructive first
    only_waits: bool = False  # it ends by itself, once another cause has


def give_up(graph: Graph, nodes: Iterable[Node], finalizer: str | None = None) -> tuple[Repair, ...]:
    """The last resort, for the user to run. Without a `finalizer`, for all but Kubernetes' own."""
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
