"""The breadth-first walk by which owners, cascade parents and the like are followed."""

from collections.abc import Callable, Iterable, Iterator

from webhook.graph.node import Node


def reachable(starts: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """`starts`, and all that one `step` after another leads to. Each comes once, the nearest first."""
    seen, queue = set(), list(starts)
    for node in queue:
        if node.ref not in seen:
            seen.add(node.ref)
            yield node
            queue += step(node)
