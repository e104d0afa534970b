"""Why something is stuck, and the ways out of that."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from webhook.formatting.commands import Repair, finalizer_removal, kubectl
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.needs.finalizers import is_kubernetes_own


class Cause(NamedTuple):
    code: str  # public: docs/commands.md lists them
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
