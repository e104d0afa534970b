"""A plan: what a delete takes and breaks, the safe order, and what GitOps would put back meanwhile."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from webhook.graph.node import Node
from webhook.graph.refs import RELEASE, Ref
from webhook.teardown.cascade import Cascade
from webhook.teardown.forecast import afresh, forecast
from webhook.teardown.holds import Hold
from webhook.teardown.order import Step, safe_order
from webhook.teardown.suspension import can_suspend
from webhook.teardown.tree import Branch, fold, parents_in
from webhook.teardown.verdict import Verdict
from webhook.teardown.view import View


class Recreation(NamedTuple):
    node: Node
    by: Node

    @property
    def advice(self) -> str:
        if self.node.ref.kind == RELEASE:
            return f"{self.by.ref} would install {self.node.ref} again. Tear that down instead."
        return f"{self.by.ref} would put {self.node.ref} back. Remove it from Git first."


@dataclass(frozen=True)
class Plan:
    view: View
    root: Node

    @cached_property
    def verdict(self) -> Verdict:
        return forecast(self.view, self.root)

    @cached_property
    def holds(self) -> list[Hold]:
        """Every need that the delete breaks, those that refuse it first."""
        return [*self.verdict.holds, *self.verdict.cautions, *self.verdict.overridden]

    @cached_property
    def rounds(self) -> list[list[Step]]:
        return safe_order(self.view, afresh(self.root))

    @cached_property
    def steps(self) -> list[Step]:
        return [step for steps in self.rounds for step in steps]

    @cached_property
    def taken(self) -> dict[Ref, Node]:
        """All that has gone once every step is done."""
        found = dict(self.verdict.cascade.nodes)
        for step in self.steps:
            if step.outside:
                found |= Cascade(self.view, step.node).nodes
        return found

    @cached_property
    def parents(self) -> dict[Ref, Ref]:
        return parents_in(self.verdict.cascade, self.holds)

    @cached_property
    def tree(self) -> Branch:
        roots = self.view.catalog.root_kinds
        prominent = [ref for ref in self.verdict.cascade.nodes if ref.kind in roots]
        prominent += [node.ref for hold in self.holds for node in (hold.dependent, hold.provider)]
        prominent += [node.ref for step in self.steps for node in (step.node, *step.dependents)]
        return fold(self.verdict.cascade, self.parents, prominent)

    @property
    def suspensions(self) -> list[Node]:
        """Outermost first, as each would undo the suspension of those that it applies."""
        found = {one.by.ref: one.by for one in self._recreations if self._can_stop(one)}
        return sorted(found.values(), key=lambda node: (len(self._recreators_above(node)), node.ref))

    @property
    def obstacles(self) -> list[Recreation]:
        """What only a change in Git can deal with."""
        return [one for one in self._recreations if not self._can_stop(one)]

    def _can_stop(self, recreation: Recreation) -> bool:
        return recreation.by.ref in self.taken and can_suspend(recreation.by.ref)

    @cached_property
    def _recreations(self) -> list[Recreation]:
        found: dict[Ref, Recreation] = {}
        for step in self.steps:
            if step.node.ref == self.root.ref and step.node.deleting:
                continue
            for recreation in self._recreators_above(step.node):
                # The root's deletion stops the root's own controller, and needs no suspension.
                if step.node.ref != recreation.by.ref:
                    found.setdefault(recreation.node.ref, recreation)
                if not self._can_stop(recreation):
                    break
        return list(found.values())

    def _recreators_above(self, node: Node) -> list[Recreation]:
        ancestry = self.verdict.needs.ancestry
        chain: dict[Ref, Recreation] = {}
        while node.ref not in chain:
            by = ancestry.recreator(node)
            if node.ref.kind == RELEASE:
                by = next((one for one, _ in ancestry.takers(node) if not one.deleting), None)
            if by is None:
                break
            chain[node.ref] = Recreation(node, by)
            node = by
        return list(chain.values())
