"""The graph as one verdict sees it: at one time, within a budget, perhaps with some objects taken away."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from webhook.graph.graph import Graph
from webhook.graph.names import DEFAULT_OWN_NAMESPACE
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref, namespace_ref
from webhook.profiles.catalog import Catalog


class OverBudget(Exception):
    """A verdict has used up the steps or the time that its `Budget` allows."""


@dataclass(slots=True)
class Budget:
    """A limit on the work for one verdict, so that a large one cannot block other reviews or run late."""

    steps: float = math.inf  # roughly, objects looked at
    deadline: float = math.inf  # on the monotonic clock

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0 or time.monotonic() > self.deadline:
            raise OverBudget


@dataclass(frozen=True, slots=True)
class View:
    """What a verdict is worked out from. Its reads leave out the objects in `gone`, and spend the budget."""

    graph: Graph
    catalog: Catalog
    now: float
    enforce_all: bool = False  # judge as enforce mode would, whatever the labels
    budget: Budget = field(default_factory=Budget)
    gone: frozenset[Ref] = frozenset()  # objects to treat as deleted, in order to look ahead
    own_namespace: str = DEFAULT_OWN_NAMESPACE  # where pruneguard is installed, for suggested commands
    unlistable: frozenset[str] = frozenset()  # in the server, the kinds that it has stopped waiting for
    keeps_volumes: bool = False  # a server runs that keeps the volumes of deleted claims
    # In a command, each kind that the user may list in only one namespace, paired with that namespace.
    listed_in: frozenset[tuple[str, str]] = frozenset()

    def without(self, refs: Iterable[Ref]) -> Self:
        return replace(self, gone=self.gone.union(refs))

    def get(self, ref: Ref) -> Node | None:
        return None if ref in self.gone else self.graph.get(ref)

    def is_missing(self, ref: Ref) -> bool:
        """Whether the object is known not to exist. False if its kind could not be listed there."""
        return self.get(ref) is None and (ref.kind not in self.graph.unread or ref[:2] in self.listed_in)

    def find(self, refs: Iterable[Ref]) -> list[Node]:
        return self.present(self.graph.find(refs))

    def present(self, nodes: list[Node]) -> list[Node]:
        """Those of the nodes that are not in `gone`."""
        if len(nodes) > 1:
            self.budget.spend(len(nodes))
        return [node for node in nodes if node.ref not in self.gone] if self.gone else nodes

    def linked(self, link_type: LinkType, target: Ref) -> list[Node]:
        return self.present(self.graph.linked(link_type, target))

    def terminating(self, namespace: str) -> bool:
        node = self.get(namespace_ref(namespace)) if namespace else None
        return node is not None and node.deleting
