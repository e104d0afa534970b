"""A delete, what the rules know of it, and the verdict on it. `policy.rules` has the rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from webhook.deployers.lookup import deployer_for, is_api_object, sender_of
from webhook.graph.node import Node
from webhook.graph.refs import CRD
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss
from webhook.policy.findings import Finding, Wanted
from webhook.policy.handover.uninstalls import FluxUninstall
from webhook.policy.handover.waits import Prune, Wait, WaitCause, waits_among
from webhook.policy.holds import Hold, Holds, holds_among
from webhook.policy.mass_prunes.limit import LimitedPrune, LimitFinding
from webhook.policy.protection import losses_among

# `judge` stops at this many findings of one sort. An operator can have tens of thousands of dependents.
MAX_FINDINGS = 50


class Outcome(StrEnum):
    """What becomes of a delete. With DEFER, Helm is told "not found" and the object is deleted later."""

    ALLOW = "allow"
    WARN = "warn"
    DENY = "deny"
    DEFER = "defer"


@dataclass(frozen=True, slots=True)
class Delete:
    """A request to delete an object."""

    root: Node
    user: str = ""
    orphan: bool = False  # the root leaves what it owns, as with `--cascade=orphan`
    may_defer: bool = True  # if false, a delete that would be deferred is denied
    may_hand_over: bool = True  # if false, a HelmRelease takes its whole release, whoever may adopt that
    may_count: bool = True  # if false, the mass-prune limit is not applied


@dataclass(slots=True)
class Case:
    """One delete, as the rules see it."""

    needs: Needs
    cascade: Cascade
    rules: Sequence["DeleteRule"]  # the rules that it is judged by
    user: str = ""  # who sent it; empty in a preview
    may_defer: bool = True
    prune: Prune | None = None  # set if a Kustomization has sent it, and it may be part of a hand-over
    limited_prune: LimitedPrune | None = None  # set if it counts towards the mass-prune limit
    uninstalled_release: Node | None = None  # the release whose uninstall has sent it
    flux_uninstall: FluxUninstall | None = None  # set if that uninstall is helm-controller's

    @property
    def root(self) -> Node:
        return self.cascade.root

    @property
    def pruner(self) -> Node | None:
        """The root that stays and has dropped the object, if a refusal of that is seen through."""
        graph = self.needs.view.graph
        pending = graph.records.pending(self.root.uid)
        root = sender_of(graph, self.root, self.user or (pending.user if pending else ""))
        if root is None or root.deleting:
            return None
        can_be_asked = deployer_for(root.ref).asked_through(graph, root.ref) is not None
        return root if can_be_asked or not is_api_object(root.ref) else None

    @property
    def may_be_upgrade(self) -> bool:
        """Whether a Helm upgrade has dropped the object. Helm deletes one that names a new release too."""
        graph, ref, pruner = self.needs.view.graph, self.root.ref, self.pruner
        read = tuple(graph.release_contents.items()) if self.user and ref.kind == CRD else ()
        dropping = (graph.get_same(release, one.uid) for release, one in read if ref in one.dropped)
        releases = (one for one in (pruner, *dropping) if one and not is_api_object(one.ref))
        return any(deployer_for(one.ref).is_changing(graph, one) for one in releases)

    def findings(self) -> Iterator[Finding]:
        """The findings that remain once each finding rule has had its turn."""
        findings: Iterator[Finding] = iter(())
        for rule in self.rules:
            if not isinstance(rule, OutcomeRule):
                findings = rule(self, findings)
        return findings


@dataclass(slots=True)
class Verdict(Case):
    """A case with its outcome, and the findings that led to that."""

    outcome: Outcome = Outcome.ALLOW
    audit: bool = False  # the outcome is only reported: it is what enforce mode would have done
    blocking: Sequence[Finding] = ()  # the findings that refuse the delete, the most important first
    warnings: Sequence[Finding] = ()
    overridden: Sequence[Finding] = ()
    partial: bool = False  # there are more blocking findings than these
    for_retry: bool = False  # denied only so that a failing uninstall can be repeated, which needs the object
    if_unconfirmed: Finding | None = None  # denies an allowed delete if its live reads do not finish

    @property
    def sender(self) -> Node | None:
        """The root whose deployer sent the delete, if a denial makes that a pending delete."""
        return None if self.for_retry else sender_of(self.needs.view.graph, self.root, self.user)

    @property
    def holds(self) -> list[Hold]:
        """The blocking findings that have a dependent."""
        return holds_among(self.blocking)

    @property
    def wait(self) -> Wait | None:
        """The blocking finding that the delete may be part of a hand-over."""
        return next(iter(waits_among(self.blocking)), None)

    @property
    def limit(self) -> LimitFinding | None:
        """The blocking finding that the delete is part of a mass prune, or may be."""
        return next((one for one in self.blocking if isinstance(one, LimitFinding)), None)

    @property
    def losses(self) -> list[Loss]:
        """The protected objects that refuse the delete until their loss is confirmed."""
        return losses_among(self.blocking)

    @property
    def keeps_release_whole(self) -> bool:
        """Whether the delete is refused only for what another delete of its uninstall would destroy."""
        losses = self.losses
        return bool(losses) and not any(loss.node.ref in self.cascade for loss in losses)

    @property
    def is_adopted(self) -> bool:
        """Whether Helm is told that the object has gone because another has it, so that nothing follows."""
        return self.outcome is Outcome.DEFER and self.wait is not None and self.wait.cause is WaitCause.WANTED

    @property
    def refuses(self) -> bool:
        return self.outcome in (Outcome.DENY, Outcome.DEFER)

    @property
    def is_brief_deferral(self) -> bool:
        """Whether the delete is deferred only for stopping Pods or running hooks, as in most uninstalls.

        Such a deferral is harmless if it was needless: the leader then deletes the object at once.
        """
        return self.outcome is Outcome.DEFER and self.is_held_briefly

    @property
    def is_held_briefly(self) -> bool:
        """Whether only stopping Pods and running hooks block it, which end with nothing more deleted."""
        return all(isinstance(one, Hold) and one.need.relation.transient for one in self.blocking)

    @property
    def is_only_delayed(self) -> bool:
        """Whether all that blocks it is such a brief hold, or a guess, which ends after a set time."""
        return all(
            isinstance(one, Hold) and (one.need.relation.transient or one.need.is_conventional)
            for one in self.blocking
        )

    @property
    def is_kept_from_upgrade(self) -> bool:
        """Whether Helm is told "not found" of what is still wanted, so that its upgrade can finish."""
        return (
            self.may_defer and all(isinstance(one, Wanted) for one in self.blocking) and self.may_be_upgrade
        )


@dataclass(frozen=True)
class OutcomeRule:
    """A rule that changes the outcome, once the findings are known."""

    apply: Callable[[Verdict], None]


FindingRule = Callable[[Case, Iterator[Finding]], Iterator[Finding]]
DeleteRule = FindingRule | OutcomeRule


def needed_in(verdict: Verdict) -> list[Node]:
    """The objects below the root that something needs, so that their own deletes could be held later."""
    below = (node for node in Holds(verdict.needs, verdict.cascade).providers() if node is not verdict.root)
    return [node for node in below if any(verdict.needs.on(node, transient=True))]
