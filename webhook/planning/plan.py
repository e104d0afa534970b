"""A plan: what a delete destroys, takes and breaks, the safe order, and what GitOps would put back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph.node import Node
from webhook.graph.refs import CRD, NAMESPACE, SYSTEM_NAMESPACE_REFS, VOLUME, Ref
from webhook.needs.cascade import Cascade
from webhook.needs.losses import Loss, losses_in
from webhook.needs.pieces import going_with_whole, lost_pieces
from webhook.needs.view import View
from webhook.planning.order import Order, Step, safe_order
from webhook.planning.partial_view import Unread
from webhook.planning.preview import as_not_started, preview
from webhook.planning.proposals import Proposals
from webhook.planning.suspension import can_suspend
from webhook.planning.tree import Branch, fold, parents_in
from webhook.policy.confirmations import Confirmations
from webhook.policy.controllers.definitions import CONTROLLER_GONE
from webhook.policy.findings import Wanted
from webhook.policy.holds import Hold, holds_among
from webhook.policy.protection import losses_among, refusing_findings
from webhook.policy.roots.own_controller import (
    OwnControllerHold,
    holds_on_own_controllers,
    own_controller_hold,
)
from webhook.policy.verdict import Outcome, Verdict
from webhook.volumes.choice import kept_among


class Recreation(NamedTuple):
    """A deployer's root, `by`, would put `node` back after a step of the plan has deleted it."""

    node: Node
    by: Node

    @property
    def advice(self) -> str:
        if not is_api_object(self.node.ref):
            return f"{self.by.ref} would install {self.node.ref} again. Tear that down instead."
        return f"{self.by.ref} would put {self.node.ref} back. {deployer_for(self.by.ref).words.drop}"


@dataclass(frozen=True)
class Plan:
    """All that `plan` and `teardown` know about the delete of one root. Each part is worked out on demand."""

    view: View
    root: Node
    unread: Unread = Unread()  # noqa: RUF009 (it is frozen)

    @cached_property
    def verdict(self) -> Verdict:
        """It counts on no hand-over: that needs an enforcing webhook, and an install that adopts it all."""
        return preview(self.view, self.root, may_hand_over=False)

    @cached_property
    def holds(self) -> list[Hold]:
        """Every need that the delete breaks, those that refuse it first."""
        return holds_among([*self.verdict.blocking, *self.verdict.warnings, *self.verdict.overridden])

    @cached_property
    def kept(self) -> set[Ref]:
        """The claims among the losses whose volumes pruneguard would keep."""
        return kept_among(self.view, self.losses, Confirmations(self.verdict.needs, self.verdict.cascade))

    @property
    def kept_in_teardown(self) -> set[Ref]:
        """A teardown confirms the losses of a step that has to wait for a volume to go."""
        waiting = (step for step in self.steps if any(one.ref.kind == VOLUME for one in step.dependents))
        return self.kept.difference(*(Cascade(self.view, step.node).nodes for step in waiting))

    @property
    def wanted(self) -> list[Wanted]:
        """The findings that the delete would take something from under an object that stays."""
        return [one for one in self.verdict.blocking if isinstance(one, Wanted)]

    @cached_property
    def may_miss_something(self) -> bool:
        """Whether what the user may not read could change the verdict or the order."""
        return self.unread.might_change_verdict(self.view, self.taken.values())

    @property
    def outcome(self) -> Outcome | None:
        """The webhook's outcome, or None if what the user may not read could change it.

        A denial stands: one blocker that is seen is enough.
        """
        outcome = self.verdict.outcome
        if outcome is Outcome.DENY:
            outcome = preview(self.view, self.root).outcome  # with any hand-over
        return None if outcome is not Outcome.DENY and self.may_miss_something else outcome

    @cached_property
    def _order(self) -> Order:
        return safe_order(self.view, as_not_started(self.root))

    @property
    def rounds(self) -> list[list[Step]]:
        """The safe order. There is none if a system Namespace would go, or a root's own controller."""
        return [] if self.system_namespaces or self.own_controller else self._order.rounds

    @cached_property
    def own_controller(self) -> OwnControllerHold | None:
        """The hold, if any, on a controller that the plan would delete before it has finished its work.

        Flux's Kustomization `flux-system` is an example: it deploys the controller that has to prune it.
        """
        outside = (step.node for steps in self._order.rounds for step in steps if step.outside)
        cascades = (self.verdict.cascade, *(Cascade(self.view, node) for node in outside))
        needs = self.verdict.needs
        return own_controller_hold(hold for one in cascades for hold in holds_on_own_controllers(needs, one))

    @property
    def system_namespaces(self) -> list[Ref]:
        return [ref for ref in SYSTEM_NAMESPACE_REFS if ref in self.verdict.cascade]

    @property
    def holds_without_step(self) -> list[Hold]:
        """The holds whose dependents a plan may not delete, so that the user has to deal with them."""
        proposals, asked = Proposals(self.verdict.needs), self.verdict.cascade
        left_out = [
            hold
            for hold in self._order.left_out
            if hold.dependent.ref not in self.taken or proposals.unasked_losses(hold.dependent, asked)
        ]
        return left_out + [hold for hold in self.verdict.holds if hold.need.relation is CONTROLLER_GONE]

    @property
    def containers_outside(self) -> list[Ref]:
        """The Namespaces and CRDs that the steps delete, and that the delete itself would leave."""
        return sorted(
            ref
            for ref, node in self.taken.items()
            if ref.kind in (NAMESPACE, CRD) and ref not in self.verdict.cascade and not node.deleting
        )

    @cached_property
    def steps(self) -> list[Step]:
        return [step for steps in self.rounds for step in steps]

    @cached_property
    def taken(self) -> dict[Ref, Node]:
        """All that has gone once every step is done: the cascades of the root and of the outside steps."""
        found = dict(self.verdict.cascade.nodes)
        for step in self.steps:
            if step.outside:
                found |= Cascade(self.view, step.node).nodes
        return found

    @cached_property
    def losses(self) -> list[Loss]:
        """All that is irreplaceable and has gone once every step is done."""
        pieces = (*lost_pieces(self.view, self.taken), *going_with_whole(self.view, self.root, ""))
        return [*losses_in(self.view, self.taken), *pieces]

    @cached_property
    def unconfirmed(self) -> dict[Ref, Node]:
        """For each protected loss that is not confirmed, the root or outside step whose delete takes it."""
        roots = (*(step.node for step in self.steps if step.outside), self.root)
        return {loss.node.ref: root for root in roots for loss in self._refusing_losses(root)}

    def reason_to_pass_on(self, step: Step) -> str:
        """The reason to write into a `confirm-delete` on the step's object, or "" if it needs none.

        The user may have confirmed the loss on an object further up, such as the root. That annotation counts
        only once its own object is being deleted, which comes after this step.
        """
        above = Confirmations(self.verdict.needs, self.verdict.cascade)
        found = (above.of(loss.node) for loss in self._refusing_losses(step.node))
        return next((confirmation.reason for confirmation in found if confirmation), "")

    def _refusing_losses(self, root: Node) -> list[Loss]:
        return losses_among(refusing_findings(self.verdict.needs, Cascade(self.view, root)))

    @cached_property
    def parents(self) -> dict[Ref, Ref]:
        """For each object in the root's cascade, the one under which a report shows it."""
        return parents_in(self.verdict.cascade, self.holds)

    @cached_property
    def tree(self) -> Branch:
        """The root's cascade for display. Roots, dependents, providers and steps are named in it."""
        roots = self.view.catalog.root_kinds
        prominent = [ref for ref in self.verdict.cascade.nodes if ref.kind in roots]
        prominent += [node.ref for hold in self.holds for node in (hold.dependent, hold.provider)]
        prominent += [node.ref for step in self.steps for node in (step.node, *step.dependents)]
        return fold(self.verdict.cascade, self.parents, prominent)

    @property
    def suspensions(self) -> list[Node]:
        """The roots that a teardown has to suspend, because they would put back what a step deletes.

        The outermost comes first: it would undo the suspension of a root that it applies.
        """
        found = {one.by.ref: one.by for one in self._recreations if self._can_suspend(one)}
        return sorted(found.values(), key=lambda node: (len(self._recreators_above(node)), node.ref))

    @property
    def obstacles(self) -> list[Recreation]:
        """The recreations that a teardown cannot suspend, so that only a change in Git deals with them."""
        return [one for one in self._recreations if not self._can_suspend(one)]

    def _can_suspend(self, recreation: Recreation) -> bool:
        """A teardown suspends only a root that it is going to delete anyway."""
        return recreation.by.ref in self.taken and can_suspend(recreation.by.ref)

    @cached_property
    def _recreations(self) -> list[Recreation]:
        found: dict[Ref, Recreation] = {}
        for node in (node for step in self.steps for node in (step.node, *step.stop)):
            if node.ref == self.root.ref and node.deleting:
                continue
            for recreation in self._recreators_above(node):
                # A root that applies itself stops doing so once it is deleted, and needs no suspension.
                if node.ref != recreation.by.ref:
                    found.setdefault(recreation.node.ref, recreation)
                if not self._can_suspend(recreation):
                    break
        return list(found.values())

    def _recreators_above(self, node: Node) -> list[Recreation]:
        """The root that would put the object back, then the root that would put that one back, and so on."""
        ancestry = self.verdict.needs.ancestry
        chain: dict[Ref, Recreation] = {}
        while node.ref not in chain:
            by = ancestry.recreator(node)
            if not is_api_object(node.ref):
                by = next((one for one, _ in ancestry.cascade_parents(node) if not one.deleting), None)
            if by is None:
                break
            chain[node.ref] = Recreation(node, by)
            node = by
        return list(chain.values())
