"""Why something is stuck, and the ways out of that."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.teardown.commands import kubectl, shell_word
from webhook.teardown.finalizers import is_kubernetes_own

MAX_LISTED = 3


class Repair(NamedTuple):
    action: str
    commands: tuple[str, ...] = ()
    destructive: bool = False


class Cause(NamedTuple):
    code: str  # public: docs/commands.md lists them
    objects: tuple[Ref, ...]  # those that it keeps, or that are left over
    message: str
    repairs: tuple[Repair, ...]  # least destructive first


def listing(things: Sequence[object]) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    words = [str(thing) for thing in things[: MAX_LISTED + 1]]
    if len(things) > len(words):
        words[-1] = f"{len(things) - MAX_LISTED} more"
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def helm(release: Ref, *arguments: str) -> str:
    return " ".join(map(shell_word, ["helm", "-n", release.namespace, *arguments, release.name]))


def merge_patch(graph: Graph, ref: Ref, patch: object) -> str:
    return kubectl(graph, "patch", ref, "--type=merge", "-p", json.dumps(patch, separators=(",", ":")))


def give_up(graph: Graph, nodes: Iterable[Node], finalizer: str | None = None) -> tuple[Repair, ...]:
    """The last resort, for the user to run. Each command fails if the finalizers have changed since."""
    commands = []
    for node in nodes:
        patch = [
            operation
            for index, name in reversed(list(enumerate(node.finalizers)))
            if name == finalizer or (finalizer is None and not is_kubernetes_own(name))
            for operation in (
                {"op": "test", "path": f"/metadata/finalizers/{index}", "value": name},
                {"op": "remove", "path": f"/metadata/finalizers/{index}"},
            )
        ]
        if patch and node.deleting:
            encoded = json.dumps(patch, separators=(",", ":"))
            commands.append(kubectl(graph, "patch", node.ref, "--type=json", "-p", encoded))
    action = (
        "As a last resort, remove the finalizer. Its clean-up never runs, "
        "so delete by hand whatever that covers, such as cloud resources."
    )
    return (Repair(action, tuple(commands), destructive=True),) if commands else ()
