"""The verdict on one delete: a pure function of the graph and the request."""

from dataclasses import dataclass, field
from enum import StrEnum

from webhook.graph.graph import Graph
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node, Until, Workload
from webhook.graph.refs import JOB, POD, Ref
from webhook.graph.releases import release_of
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs, may_be_needed
from webhook.needs.view import View
from webhook.policy.holds import Hold, Holds
from webhook.policy.rules import final_holds
from webhook.policy.uninstall import attempt_has_failed, is_hook_need, refused_members, uninstall_by
from webhook.policy.warn_only import WarnReason
from webhook.profiles.catalog import Catalog
from webhook.profiles.core import account_named

# Enough to word a denial. An operator can have tens of thousands of dependents.
ENOUGH_HOLDS = 50


class Outcome(StrEnum):
    ALLOW = "allow"
    WARN = "warn"
    DENY = "deny"
    DEFER = "defer"


@dataclass(frozen=True, slots=True)
class Delete:
    root: Node
    user: str = ""
    orphan: bool = False
    may_defer: bool = True


@dataclass(slots=True)
class Verdict:
    """If `audit` is set, the outcome is what enforce mode would have done."""

    needs: Needs
    cascade: Cascade
    outcome: Outcome = Outcome.ALLOW
    audit: bool = False
    holds: list[Hold] = field(default_factory=list)
    warnings: list[Hold] = field(default_factory=list)  # broken needs that only warn
    overridden: list[Hold] = field(default_factory=list)
    partial: bool = False  # there are more holds than these
    uninstall: Node | None = None  # the release whose uninstall sent this delete
    for_retry: bool = False  # held only so that the pre-delete hooks can run again

    @property
    def root(self) -> Node:
        return self.cascade.root

    @property
    def refuses(self) -> bool:
        return self.outcome in (Outcome.DENY, Outcome.DEFER)

    @property
    def is_brief_deferral(self) -> bool:
        """Nearly every uninstall has some. If it was needless, the leader deletes the object at once."""
        return self.outcome is Outcome.DEFER and all(hold.need.relation.transient for hold in self.holds)


def is_plainly_allowed(graph: Graph, catalog: Catalog, ref: Ref, uid: str) -> bool:
    """True if the delete takes nothing else and breaks nothing, so that `judge` would allow it."""
    return not (
        ref.kind in catalog.root_kinds or uid in graph.children.entries or may_be_needed(graph, catalog, ref)
    )


def judge(view: View, delete: Delete, limit: int | None = ENOUGH_HOLDS) -> Verdict:
    verdict = Verdict(Needs(view), Cascade(view, delete.root, orphan=delete.orphan))
    _collect(verdict, delete, limit)
    verdict.uninstall = release = uninstall_by(view, delete.root, delete.user)
    if verdict.holds:
        verdict.outcome = Outcome.DENY
    elif verdict.warnings:
        verdict.outcome = Outcome.WARN
    if release is not None:
        _settle_uninstall(verdict, release, delete.may_defer)
    for holds in (verdict.holds, verdict.warnings):
        holds.sort(key=_prominence)
    return verdict


def _collect(verdict: Verdict, delete: Delete, limit: int | None) -> None:
    audited: list[Hold] = []
    for hold in final_holds(verdict.needs, verdict.cascade):
        if _waits_for_sender(verdict.needs, hold, delete.user):
            hold = hold._replace(warn_reason=WarnReason.CYCLE)
        if hold.override:
            into = verdict.overridden
        elif hold.warn_reason:
            into = verdict.warnings
        else:
            into = verdict.holds if hold.mode is Mode.ENFORCE else audited
        if len(into) != limit:
            into.append(hold)
        elif into is verdict.holds:
            break
    if audited and not verdict.holds:
        verdict.holds, verdict.audit = audited, True
    verdict.partial = len(verdict.holds) == limit


def _waits_for_sender(needs: Needs, hold: Hold, user: str) -> bool:
    """A clean-up hook cannot finish if it is refused its own account, or what its uninstall deletes later."""
    release = release_of(needs.view.graph, hold.dependent)
    comes_later = release is not None and release.deleting and not hold.dependent.deleting
    return (hold.need.relation.transient or comes_later) and _is_running_hook(needs.view, user)


def _is_running_hook(view: View, user: str) -> bool:
    account = account_named(user)
    return account is not None and any(
        node.hook
        and node.ref.kind in (JOB, POD)
        and isinstance(node.facts, Workload)
        and not node.facts.finished
        for node in view.linked(LinkType.RUNS_AS, account)
    )


def _settle_uninstall(verdict: Verdict, release: Node, may_defer: bool) -> None:
    view, root = verdict.needs.view, verdict.root
    for_hooks = is_hook_need(view, release, root) and not (root.override or root.deleting)
    if not verdict.holds and not for_hooks:
        return
    if may_defer and not for_hooks and all(hold.need.relation.transient for hold in verdict.holds):
        verdict.outcome = Outcome.DEFER  # these end by themselves, whatever else the uninstall does
        return
    refused = refused_members(view, release, defer=may_defer)
    if root.ref in refused and verdict.holds:
        lasting = {hold.dependent.ref for hold in refused[root.ref]}
        verdict.holds = [hold for hold in verdict.holds if hold.dependent.ref in lasting] or verdict.holds
        return
    causes = [hold for holds in refused.values() for hold in holds]
    enforced = [hold for hold in causes if hold.mode is Mode.ENFORCE]
    failed = attempt_has_failed(view, release)
    if for_hooks and (causes or failed):
        verdict.outcome, verdict.for_retry = Outcome.DENY, True
        verdict.holds = (enforced or causes)[:ENOUGH_HOLDS]
        verdict.audit = not (enforced or failed)
    elif verdict.holds and may_defer:
        verdict.outcome = Outcome.DEFER


def _prominence(hold: Hold) -> tuple[bool, bool, int, int, Ref]:
    """A Cluster says more than its infrastructure object, and a profile lists its weightiest need first."""
    relation, dependent = hold.need.relation, hold.dependent
    relations = [link.relation for link in dependent.links if link.relation.link_type is LinkType.NEEDS]
    rank = relations.index(relation) if relation in relations else 0
    return (
        relation.transient,
        relation.until is not Until.PARTS_GONE,
        len(hold.need.edges),
        rank,
        dependent.ref,
    )


def needed_in(verdict: Verdict) -> list[Node]:
    """The objects below the root that something needs, so that their own deletes could be held later."""
    below = (node for node in Holds(verdict.needs, verdict.cascade).providers() if node is not verdict.root)
    return [node for node in below if any(verdict.needs.on(node, transient=True))]
