"""Why something is stuck, and the ways out of that."""

import json
from collections.abc import Container, Iterable, Sequence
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
    only_waits: bool = False  # it ends by itself, once another cause has


def listing(things: Sequence[object], limit: int = MAX_LISTED) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    words = [str(thing) for thing in things[: limit + 1]]
    if len(things) > len(words):
        words[-1] = f"{len(things) - limit} more"
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def helm(release: Ref, *arguments: str) -> str:
    return " ".join(map(shell_word, ["helm", "-n", release.namespace, *arguments, release.name]))


def merge_patch(graph: Graph, ref: Ref, patch: object) -> str:
    return kubectl(graph, "patch", ref, "--type=merge", "-p", json.dumps(patch, separators=(",", ":")))


def finalizer_removal(node: Node, finalizers: Container[str]) -> list[dict[str, str]]:
    """A JSON patch, which fails if the object's finalizers have changed since it was read."""
    return [
        operation
        for index, name in reversed(list(enumerate(node.finalizers)))
        if name in finalizers
        for operation in (
            {"op": "test", "path": f"/metadata/finalizers/{index}", "value": name},
            {"op": "remove", "path": f"/metadata/finalizers/{index}"},
        )
    ]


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
