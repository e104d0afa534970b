"""What a verdict rests on, so that it can be read again from the live API."""

from dataclasses import dataclass, field
from typing import Self

from webhook.graph.modes import mode_of, namespace_mode, opted_in
from webhook.graph.node import Node
from webhook.graph.records import Observation
from webhook.graph.refs import CRD, NAMESPACE, ApiKind, Ref, namespace_ref
from webhook.graph.releases import release_ref
from webhook.needs.view import View
from webhook.needs.wholes import whole_of
from webhook.policy.holds import Hold, leading_holds
from webhook.policy.verdict import Verdict

# Past these, a review would spend its time on reads. The graph is trusted for the rest.
MAX_NAMESPACES = 8
MAX_MISSING = 64


@dataclass
class LiveReads:
    refs: set[Ref] = field(default_factory=set)
    scopes: set[tuple[str, str]] = field(default_factory=set)  # a kind, and a namespace or "" for all

    def __bool__(self) -> bool:
        return bool(self.refs or self.scopes)

    def beyond(self, read: Self) -> "LiveReads":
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
    """Nothing for an ordinary allow, or for a deferral that costs nothing if it is wrong."""
    view, root = verdict.needs.view, verdict.root
    live_reads = LiveReads()
    if verdict.is_brief_deferral:
        return live_reads
    if verdict.refuses:
        for hold in leading_holds(verdict.holds):
            _add_hold(live_reads, verdict, hold)
        # A CRD costs more to read than all the rest, and its deletion shows on the instances that are read.
        ancestors = verdict.needs.ancestry.ancestors(root)
        live_reads.refs.update(ref for ref, node in ancestors.items() if ref.kind != CRD or node.deleting)
    elif root.ref.kind in view.catalog.root_kinds and not root.deleting:
        _add_possible_dependents(live_reads, verdict)
    # The review brings the root itself. But its contents take their mode from the graph's Namespace.
    if root.ref.kind != NAMESPACE or view.graph.get(root.ref) is root:
        live_reads.refs.discard(root.ref)
    return live_reads


def _add_hold(live_reads: LiveReads, verdict: Verdict, hold: Hold) -> None:
    view, ancestry = verdict.needs.view, verdict.needs.ancestry
    dependent = hold.dependent
    deletion_path = [parent.node for parent in ancestry.deletion_path(dependent) or ()]
    for node in (*hold.chain, *(edge.source for edge in hold.need.edges), *deletion_path):
        live_reads.refs.add(node.ref)
    for node in (dependent, hold.provider):
        live_reads.refs.update(_mode_sources(view, node))
        if whole := whole_of(view, node):
            live_reads.refs.add(whole)
            parts = (rule.kinds for rule in view.catalog.parts if rule.whole == whole.kind)
            live_reads.scopes.update((kind, whole.namespace) for kinds in parts for kind in kinds)
    live_reads.refs.update(edge.link.regenerator for edge in hold.need.edges if edge.link.regenerator)
    if verdict.partial or len(verdict.holds) > len(leading_holds(verdict.holds)) * 2:
        live_reads.scopes.add(dependent.ref[:2])  # if many of them are stale, one list shows it


def _mode_sources(view: View, node: Node) -> list[Ref]:
    holder = view.get(namespace_ref(node.ref.namespace)) if node.ref.namespace else node
    if holder is None:
        return []
    release = release_ref(view.graph, holder) if holder.mode is None else None
    return [holder.ref, *([namespace_ref(release.namespace)] if release else [])]


def _add_possible_dependents(live_reads: LiveReads, verdict: Verdict) -> None:
    """What may have been created a moment ago, and would turn this allow into a denial."""
    view, cascade = verdict.needs.view, verdict.cascade
    graph, catalog = view.graph, view.catalog
    roots = [node for ref, node in cascade.nodes.items() if ref.kind in catalog.root_kinds]
    listed = (ref for node in roots for one in node.inventories if one.deleted_with_root for ref in one.refs)
    # First what the graph lacks, then what may have got its owner's labels a moment ago.
    missing = [ref for ref in listed if ref not in cascade.nodes]
    missing.sort(key=lambda ref: graph.get(ref) is not None)
    live_reads.refs.update(missing[:MAX_MISSING])
    taken = [node for node in roots if node.ref.kind == NAMESPACE]
    live_reads.refs.update(node.ref for node in taken[:MAX_NAMESPACES])
    guarded = {node.ref.name for node in taken if opted_in(mode_of(graph, node))}
    guarded |= {
        name for name in {ref.namespace for ref in cascade.nodes} if opted_in(namespace_mode(graph, name))
    }
    if isinstance(cascade.root.details, ApiKind):
        live_reads.scopes.add((cascade.root.details.kind, ""))
    if not guarded or len(guarded) > MAX_NAMESPACES:
        return
    kinds = catalog.dependent_kinds | catalog.root_kinds
    kinds |= {observation.kind for observation in graph.records.all(Observation)}
    kinds = {kind for kind in kinds if kind in graph.kinds and graph.kinds[kind].namespaced}
    live_reads.scopes.update((kind, name) for kind in kinds for name in guarded)
    unseen = (
        edge.link.target
        for kind in catalog.dependent_kinds
        for name in guarded
        for node in graph.of_kind(kind, name)
        for edge in verdict.needs.edges.needs(node)
        if graph.get(edge.link.target) is None
    )
    live_reads.refs.update(ref for ref, _ in zip(unseen, range(MAX_MISSING), strict=False))
