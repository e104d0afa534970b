"""Judges a delete by the list of rules: a pure function of the graph and the request."""

from collections.abc import Iterable, Sequence

from webhook.deployers.argocd.tracking import applications_listing, is_named_like_argo_cd
from webhook.deployers.flux.helm_controller import may_be_helm_controller
from webhook.deployers.lookup import deletion_begun_by
from webhook.graph.graph import Graph
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node, Until
from webhook.graph.records import Uninstall
from webhook.graph.refs import Ref, is_kubernetes_kind
from webhook.graph.releases import release_of
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs, may_be_needed
from webhook.needs.view import View
from webhook.policy.delays.finalizers_first import may_wait_for_finalizers
from webhook.policy.delays.owners_turn import may_wait_for_owner
from webhook.policy.findings import Finding
from webhook.policy.handover.adoption import without_handed_over
from webhook.policy.handover.uninstalls import flux_uninstall_of
from webhook.policy.handover.waits import prune_of
from webhook.policy.holds import Hold
from webhook.policy.leaks import leak_of
from webhook.policy.mass_prunes.limit import limited_prune_of, limited_sender
from webhook.policy.rules import RULES
from webhook.policy.verdict import MAX_FINDINGS, Delete, DeleteRule, Outcome, OutcomeRule, Verdict
from webhook.profiles.catalog import Catalog


def is_plainly_allowed(graph: Graph, catalog: Catalog, ref: Ref, uid: str, user: str = "") -> bool:
    """A shortcut: true if no rule has anything to say of this user's delete, so `judge` would allow it."""
    served = graph.kinds.get(ref.kind)
    if ref.kind in catalog.root_kinds or (served and catalog.may_be_irreplaceable(served)):
        return False
    if graph.records.pending(uid):  # someone may want it by now
        return False
    if len(graph.listed_by.get(ref)) > 1:  # it may be moving from one root to another
        return False
    node = graph.get(ref)
    if node is not None and _may_meet_a_rule(graph, catalog, node, user):
        return False
    is_piece = graph.has_links(LinkType.LIVES_BY, ref)
    return not (is_piece or uid in graph.children.entries or may_be_needed(graph, catalog, ref))


def _may_meet_a_rule(graph: Graph, catalog: Catalog, node: Node, user: str) -> bool:
    if node.protection or node.inventories or may_wait_for_finalizers(graph, node) or leak_of(node):
        return True
    # The other rules concern only what has an owner, a deployer or some other link.
    if not (node.links or node.owners or node.release or node.ref in graph.listed_by.entries):
        return False
    is_of_whole = any(one.kind == rule.whole for one in node.owners for rule in catalog.parts)
    return bool(
        # It stays if the uninstall of its release, or the delete of its whole, destroys something protected.
        (graph.protected.entries and (node.release or is_of_whole))
        or node.targets(LinkType.RECORDS)  # a HelmRelease may have yet to read it
        # It may be a piece of a whole, such as a control plane, in a hand-over.
        or (node.owners and node.finalizers and node.ref in graph.listed_by.entries)
        or (node.release and is_uninstall_with_hooks(graph, node))  # a pre-delete hook may need it
        or may_change_hands(graph, node, user)
        or limited_sender(graph, node, user)
        # Only a live read of its Application shows a sync that has just begun.
        or (
            is_named_like_argo_cd(user) and not all(one.deleting for one in applications_listing(graph, node))
        )
        or may_wait_for_owner(graph, node)
    )


def is_uninstall_with_hooks(graph: Graph, node: Node) -> bool:
    """Whether the object's Helm release is being uninstalled, and has hooks."""
    release = release_of(graph, node)
    uninstall = graph.records.get(Uninstall, release.uid) if release and release.deleting else None
    return uninstall is not None and len(uninstall.hooks) > 0


def may_change_hands(graph: Graph, node: Node, user: str) -> bool:
    """Whether two of these meet in a delete: a release's annotations, Flux's labels and helm-controller.

    Also true of a custom resource with Flux's labels and a finalizer, which may be moving.
    """
    is_tracked = bool(node.targets(LinkType.TRACKED_BY))
    if node.marks.hook or not (node.release or is_tracked):
        return False
    is_finalized = bool(node.finalizers) and not is_kubernetes_kind(node.ref.kind)
    return bool(is_tracked and (node.release or is_finalized)) or may_be_helm_controller(graph, user)


def judge(
    view: View, delete: Delete, limit: int | None = MAX_FINDINGS, rules: Sequence[DeleteRule] = RULES
) -> Verdict:
    """Run the rules on a delete. `limit=None` keeps all of their findings."""
    needs, user = Needs(view), delete.user
    reach = Cascade(view, delete.root, orphan=delete.orphan)
    cascade = without_handed_over(needs, reach) if delete.may_hand_over else reach
    uninstall = flux_uninstall_of(needs, cascade, user)
    verdict = Verdict(
        needs,
        cascade,
        rules,
        user,
        delete.may_defer,
        # A HelmRelease that seems to have a successor may yet be moving to another Kustomization as it is.
        # A step of an uninstall is no prune, though any account may be taken for a Kustomization at work.
        prune=None if uninstall else prune_of(needs, reach, user),
        limited_prune=limited_prune_of(needs, cascade, user) if delete.may_count else None,
        uninstalled_release=deletion_begun_by(view.graph, delete.root, user),
        flux_uninstall=uninstall,
    )
    _sort_findings(verdict, verdict.findings(), limit)
    for rule in rules:
        if isinstance(rule, OutcomeRule):
            rule.apply(verdict)
    verdict.blocking = sorted(verdict.blocking, key=_importance)
    verdict.warnings = sorted(verdict.warnings, key=_importance)
    return verdict


def _sort_findings(verdict: Verdict, findings: Iterable[Finding], limit: int | None) -> None:
    """Divide the findings into blocking, warning and overridden ones, up to `limit` of each.

    Findings in audit mode count as blocking only if there is none in enforce mode.
    """
    enforced: list[Finding] = []
    audited: list[Finding] = []
    warnings: list[Finding] = []
    overridden: list[Finding] = []
    for finding in findings:
        if finding.override:
            into = overridden
        elif finding.warn_reason:
            into = warnings
        else:
            into = enforced if finding.mode is Mode.ENFORCE else audited
        if len(into) != limit:
            into.append(finding)
        elif into is enforced:
            break
    verdict.blocking, verdict.warnings, verdict.overridden = enforced or audited, warnings, overridden
    verdict.audit = bool(audited) and not enforced
    verdict.partial = len(verdict.blocking) == limit
    verdict.outcome = Outcome.DENY if verdict.blocking else Outcome.WARN if warnings else Outcome.ALLOW


def _importance(finding: Finding) -> tuple[bool, bool, int, int, Ref]:
    """The sort key that decides which finding a message leads with.

    Lasting needs come before transient ones, a Cluster before its infrastructure object, and short needs
    before long ones. After that the profile's order counts, as it lists the most important need first.
    """
    if not isinstance(finding, Hold):
        return False, False, 0, 0, finding.chain[-1].ref
    relation, dependent = finding.need.relation, finding.dependent
    relations = [link.relation for link in dependent.links if link.relation.link_type is LinkType.NEEDS]
    rank = relations.index(relation) if relation in relations else 0
    return (
        relation.transient,
        relation.until is not Until.PARTS_GONE,
        len(finding.need.edges),
        rank,
        dependent.ref,
    )
