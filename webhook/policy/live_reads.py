"""The objects that a verdict rests on, so that they can be read again from the live API."""

from dataclasses import dataclass, field
from typing import Self

from webhook.deployers.base import may_be_garbage_collector
from webhook.deployers.lookup import roots_of
from webhook.graph.modes import mode_of, namespace_mode, opted_in
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Observation
from webhook.graph.refs import (
    BINDINGS,
    CLAIM,
    CRD,
    HELM_RELEASE,
    NAMESPACE,
    RELEASE,
    ROLES,
    WORKLOADS,
    ApiKind,
    Ref,
    namespace_ref,
)
from webhook.graph.releases import release_ref
from webhook.graph.syncs import APPLICATION, APPLICATION_SET
from webhook.needs.losses import label_of, storage_partner
from webhook.needs.pieces import wholes_with_piece
from webhook.needs.view import View
from webhook.needs.wholes import whole_of
from webhook.policy.findings import Finding, Wanted
from webhook.policy.handover.waits import WaitCause
from webhook.policy.holds import Hold, holds_among, leading_holds
from webhook.policy.protection import losses_among
from webhook.policy.verdict import Outcome, Verdict
from webhook.policy.warn_only import WarnReason

# Past these, a review would spend its time on reads. The graph is trusted for the rest.
MAX_NAMESPACES = 8
MAX_MISSING = 64
MAX_LOSSES = 5


@dataclass
class LiveReads:
    """What to read from the API in order to confirm a verdict: single objects, and lists."""

    refs: set[Ref] = field(default_factory=set)
    scopes: set[tuple[str, str]] = field(default_factory=set)  # lists: a kind, and a namespace or "" for all

    def __bool__(self) -> bool:
        return bool(self.refs or self.scopes)

    def beyond(self, read: Self) -> "LiveReads":
        """These reads, less those that `read` has already made, singly or as part of a list."""
        scopes = {scope for scope in self.scopes - read.scopes if (scope[0], "") not in read.scopes}
        listed = scopes | read.scopes
        refs = {
            ref for ref in self.refs - read.refs if ref[:2] not in listed and (ref.kind, "") not in listed
        }
        return LiveReads(refs, scopes)

    def add(self, other: Self) -> None:
        self.refs |= other.refs
        self.scopes |= other.scopes


def live_reads_for(verdict: Verdict) -> LiveReads:
    """What to read before a verdict is final: a refusal's grounds, or what could make an allow wrong.

    An ordinary allow needs nothing. Nor does a deferral for stopping Pods or running hooks: if it was
    needless, the leader deletes the object at once.
    """
    view, root = verdict.needs.view, verdict.root
    live_reads = LiveReads()
    if verdict.is_brief_deferral:
        return live_reads
    if verdict.refuses:
        for hold in leading_holds(verdict.holds):
            _add_hold(live_reads, verdict, hold)
        for finding in verdict.blocking:
            if not isinstance(finding, Hold):
                _add_finding(live_reads, view, finding)
        # A CRD costs more to read than all the rest, and its deletion shows on the instances that are read.
        ancestors = verdict.needs.ancestry.ancestors(root)
        live_reads.refs.update(ref for ref, node in ancestors.items() if ref.kind != CRD or node.deleting)
        if any(hold.need.edges[0].finalizer for hold in verdict.holds):
            _add_possible_replacements(live_reads, verdict)
    elif root.ref.kind in view.catalog.root_kinds and not root.deleting:
        _add_possible_dependents(live_reads, verdict)
    else:
        _add_reasons_to_hold(live_reads, verdict)
    # A prune that waits for those who are behind comes again, so nothing that is new could make it wrong.
    if not (verdict.prune and verdict.wait and verdict.wait.cause is WaitCause.BEHIND):
        live_reads.scopes.update((HELM_RELEASE, name) for name in _homes_of_adopters(verdict))
        # Which revision each of the sender's peers has reached, and any that the commit has added.
        if verdict.prune and verdict.prune.sender.rollout:
            live_reads.scopes.add((verdict.prune.sender.ref.kind, ""))
        elif verdict.prune and not verdict.wait:
            live_reads.scopes.update((kind, "") for kind in (APPLICATION, APPLICATION_SET))
    if (uninstall := verdict.flux_uninstall) and uninstall.losses and not verdict.refuses:
        # A successor may be in any namespace, and only a Kustomization tells a prune from a delete by hand.
        live_reads.scopes.add((HELM_RELEASE, ""))
        live_reads.refs.update(uninstall.appliers)
    if verdict.wait:
        live_reads.refs.update(one.node.ref for one in verdict.wait.awaited if one.node.ref.kind == RELEASE)
    # The review carries a fresh copy of the root, so that need not be read. The exception is a Namespace
    # whose node in the graph is out of date, because its contents take their mode from that node.
    if root.ref.kind != NAMESPACE or view.graph.get(root.ref) is root:
        live_reads.refs.discard(root.ref)
    return live_reads


def _homes_of_adopters(verdict: Verdict) -> list[str]:
    """The namespaces in which a HelmRelease that was created a moment ago is likely to change the verdict."""
    root, prune, uninstall = verdict.root, verdict.prune, verdict.flux_uninstall
    if HELM_RELEASE not in verdict.needs.view.graph.kinds or root.deleting:
        return []
    homes = [root.ref.namespace, root.installation.namespace] if root.installation else []
    if prune:
        homes += [prune.sender.ref.namespace, *(loss.namespace for loss in prune.losses)]
    if uninstall and (verdict.outcome is not Outcome.ALLOW or root.ref.kind == CRD):
        homes += [root.ref.namespace, *(one.ref.namespace for one in uninstall.installers)]
    return [*filter(None, dict.fromkeys(homes))][:MAX_NAMESPACES]


def _add_hold(live_reads: LiveReads, verdict: Verdict, hold: Hold) -> None:
    """Add all that one hold rests on: its chain, its need, the modes, and any whole with its parts."""
    view, ancestry = verdict.needs.view, verdict.needs.ancestry
    dependent = hold.dependent
    deleting_above = [parent.node for parent in ancestry.deletion_path(dependent) or ()]
    for node in (*hold.chain, *(edge.source for edge in hold.need.edges), *deleting_above):
        live_reads.refs.add(node.ref)
    live_reads.refs.update(node.ref for node in hold.waits_for[:MAX_MISSING])
    for node in (dependent, hold.provider):
        live_reads.refs.update(_mode_sources(view, node))
        if whole := whole_of(view, node):
            live_reads.refs.add(whole)
            parts = (rule.kinds for rule in view.catalog.parts if rule.whole == whole.kind)
            live_reads.scopes.update((kind, whole.namespace) for kinds in parts for kind in kinds)
    live_reads.refs.update(edge.link.regenerator for edge in hold.need.edges if edge.link.regenerator)
    if verdict.partial or len(verdict.holds) > len(leading_holds(verdict.holds)) * 2:
        live_reads.scopes.add(dependent.ref[:2])  # there are many dependents, and one list checks them all


def _add_possible_replacements(live_reads: LiveReads, verdict: Verdict) -> None:
    """Add the lists in which a replacement for the held controller would show.

    When a deployer renames a controller, it creates the new workload and RBAC only a moment before it deletes
    the old.
    """
    root, graph = verdict.root, verdict.needs.view.graph
    if verdict.needs.ancestry.will_be_deleted(root) or not roots_of(graph, root):
        return
    for hold in leading_holds(verdict.holds, 1):
        workload = hold.need.edges[0].link.target
        kinds = (workload.kind, *ROLES, *BINDINGS) if workload.kind in WORKLOADS else ()
        live_reads.scopes.update((kind, workload.namespace) for kind in kinds)


def _add_reasons_to_hold(live_reads: LiveReads, verdict: Verdict) -> None:
    """Add what could turn a warning into a denial: a deletion of the dependent, or a prune of the provider.

    This is for a provider that is part of a controller, or is only guessed. `kubectl delete -f` sends its
    deletes milliseconds apart, so the watches may not have shown the earlier ones.
    """
    graph, edges, root = verdict.needs.view.graph, verdict.needs.edges, verdict.root
    # The same prune may have deleted its owner, or a foreground deletion of that may just have begun.
    is_collected = may_be_garbage_collector(verdict.user) and graph.has_links(LinkType.LIVES_BY, root.ref)
    if verdict.pruner or is_collected:
        live_reads.refs.update(owner.ref for owner in graph.owners(root) if owner.finalizers)
    if root.ref.kind == CLAIM and verdict.may_be_upgrade:  # that may have added a workload which mounts it
        live_reads.scopes.update((kind, root.ref.namespace) for kind in WORKLOADS)
    warned = [
        hold
        for hold in holds_among(verdict.warnings)
        if hold.need.is_conventional
        or (hold.warn_reason is WarnReason.REPLACEABLE and hold.need.edges[0].finalizer)
    ]
    for hold in leading_holds(warned):
        dependent = hold.dependent.ref
        live_reads.scopes.add(dependent[:2])
        live_reads.refs.update(one.ref for one in graph.find([namespace_ref(dependent.namespace)]))
        live_reads.refs.update(one.ref for one in (edges.definition(hold.dependent),) if one)
        live_reads.refs.update(one.ref for one in roots_of(graph, verdict.root))


def _add_finding(live_reads: LiveReads, view: View, finding: Finding) -> None:
    """Add what a finding with no dependent rests on: its chain, and its losses with their labels."""
    live_reads.refs.update(node.ref for node in finding.chain)
    live_reads.refs.update(_mode_sources(view, finding.chain[-1]))
    if isinstance(finding, Wanted):
        live_reads.refs.update(node.ref for node in (finding.by, finding.root) if node)
    losses = losses_among([finding])
    for loss in losses[:MAX_LOSSES]:
        namespace = namespace_ref(loss.namespace) if loss.namespace else None
        live_reads.refs.update(filter(None, (loss.node.ref, namespace, storage_partner(loss.node))))
        live_reads.refs.update(whole.ref for whole in wholes_with_piece(view, loss.node))
    # The rest may all have been confirmed a moment ago, and a list checks many at once.
    live_reads.scopes.update(loss.node.ref[:2] for loss in losses[MAX_LOSSES : 2 * MAX_LOSSES])


def _mode_sources(view: View, node: Node) -> list[Ref]:
    """The objects from whose labels and annotations `mode_of` takes this object's mode."""
    source = view.get(namespace_ref(node.ref.namespace)) if node.ref.namespace else node
    if source is None:
        return []
    release = release_ref(view.graph, source) if source.marks.mode is None else None
    return [source.ref, *([namespace_ref(release.namespace)] if release else [])]


def _add_possible_dependents(live_reads: LiveReads, verdict: Verdict) -> None:
    """Add what may have been created a moment ago, and would turn this allow into a denial."""
    view, cascade = verdict.needs.view, verdict.cascade
    graph, catalog = view.graph, view.catalog
    roots = [node for ref, node in cascade.nodes.items() if ref.kind in catalog.root_kinds]
    listed = (ref for node in roots for one in node.inventories if one.deleted_with_root for ref in one.refs)
    # A root may list an object that is not in its cascade. Either the graph lacks the object, and those are
    # read first, or the object may have got the root's tracking labels only a moment ago.
    missing = [ref for ref in listed if ref not in cascade.nodes]
    missing.sort(key=lambda ref: graph.get(ref) is not None)
    live_reads.refs.update(missing[:MAX_MISSING])
    namespaces = [node for node in roots if node.ref.kind == NAMESPACE]
    live_reads.refs.update(node.ref for node in namespaces[:MAX_NAMESPACES])
    to_list = {node.ref.name for node in namespaces if opted_in(mode_of(graph, node))}
    touched = {ref.namespace for ref in cascade.nodes}
    to_list |= {name for name in touched if opted_in(namespace_mode(graph, name))}
    if verdict.sender:
        # A Kustomization's delete of a Namespace gets these reads in its own review, and can wait then.
        below = (node.ref for node in namespaces if node is not cascade.root)
        to_list -= {ref.name for ref in below if cascade.parents[ref].rollout}
    if isinstance(cascade.root.details, ApiKind):
        live_reads.scopes.add((cascade.root.details.kind, ""))
    if not to_list or len(to_list) > MAX_NAMESPACES:
        return
    kinds = catalog.dependent_kinds | catalog.root_kinds
    kinds |= {observation.kind for observation in graph.records.all(Observation)}
    kinds = {kind for kind in kinds if kind in graph.kinds and graph.kinds[kind].namespaced}
    live_reads.scopes.update((kind, name) for kind in kinds for name in to_list)
    protected = [name for name in to_list if label_of(graph.get(namespace_ref(name)))]
    irreplaceable = (kind for kind in catalog.irreplaceable_kinds if kind in graph.kinds)
    live_reads.scopes.update(
        (kind, name) for kind in irreplaceable if graph.kinds[kind].namespaced for name in protected
    )
    absent_providers = (
        edge.link.target
        for kind in catalog.dependent_kinds
        for name in to_list
        for node in graph.of_kind(kind, name)
        for edge in verdict.needs.edges.needs(node)
        if graph.get(edge.link.target) is None
    )
    live_reads.refs.update(ref for ref, _ in zip(absent_providers, range(MAX_MISSING), strict=False))
