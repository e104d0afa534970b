"""Finalizers first: what a finalizer might read goes after it, whether or not a field names it.

In one teardown, the Secrets, ConfigMaps, accounts, RBAC and Services wait for the custom resources that go
with them and have a finalizer that no profile describes. They also wait for all that their teardown's
controller is held for, since a controller reads more than it mounts. A workload that is only guessed to be
their controller waits in the same way.
"""

from collections.abc import Iterator

from webhook.graph import refs
from webhook.graph.finalizers import is_kubernetes_own, mentions, project_of
from webhook.graph.graph import Graph
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.graph.records import Deferral, Uninstall
from webhook.graph.refs import is_kubernetes_kind, namespace_ref
from webhook.graph.releases import release_of
from webhook.needs.cascade import Cascade
from webhook.needs.edges import Edge
from webhook.needs.index import Need
from webhook.needs.view import View
from webhook.policy.delays.teardowns import Teardown, delay_for, deployers_teardown, namespace_teardown
from webhook.policy.findings import Finding
from webhook.policy.holds import Hold, Holds, can_be_held
from webhook.policy.verdict import Case
from webhook.policy.warn_only import GUESS_SECONDS
from webhook.profiles.conventions import MAY_NEED, MAY_USE

READABLE = refs.ROLES | refs.BINDINGS | {refs.SECRET, refs.CONFIG_MAP, refs.ACCOUNT, refs.SERVICE}
MAY_READ = Relation(LinkType.NEEDS, "its finalizer may read", conventional=True)
MAY_FINALIZE = Relation(LinkType.NEEDS, "by its RBAC is likely to remove the finalizer", conventional=True)


def may_wait_for_finalizers(graph: Graph, node: Node) -> bool:
    """A quick filter: if it is false, as in all but a teardown, the rule does not delay the object."""
    if node.ref.kind not in READABLE:
        return False
    namespace = graph.get(namespace_ref(node.ref.namespace))
    if namespace and namespace.deleting and any(_finalized_in(graph, namespace.ref.name)):
        return True
    release, roots = node.release and release_of(graph, node), graph.listed_by.get(node.ref)
    # The record of an uninstall is stored before Helm's own write, which a watch may not have shown yet.
    is_uninstalled = release and (release.deleting or graph.records.get(Uninstall, release.uid))
    is_going = is_uninstalled or (roots and any(one.deleting for one in graph.find(roots)))
    return bool((is_going or graph.records.get(Deferral, node.uid)) and _finalized_kinds(graph))


def has_unknown_finalizer(view: View, node: Node) -> bool:
    """Whether the object is a custom resource with a finalizer whose needs no profile gives."""
    kind = view.graph.kinds.get(node.ref.kind) if node.finalizers else None
    return kind is not None and MAY_NEED in view.catalog.conventions_for(node, kind)


def finalizers_first(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds a hold on what a finalizer in the same teardown may read, unless the delete is refused anyway."""
    is_refused, root = False, case.root
    teardown = deployers_teardown(case) if root.ref.kind in refs.WORKLOADS else None
    for finding in findings:
        is_refused |= finding.refuses
        yield (teardown and _for_guessed_controller(case, teardown, finding)) or finding
    if is_refused or root.ref.kind not in READABLE or not can_be_held(root):
        return
    if teardown := deployers_teardown(case) or namespace_teardown(case):
        yield from filter(None, _delays(case, teardown))


def _for_guessed_controller(case: Case, teardown: Teardown, finding: Finding) -> Hold | None:
    """The delay that replaces the warning, if the finalized object is going too."""
    if not (isinstance(finding, Hold) and finding.need.relation.guessed and finding.provider is case.root):
        return None
    edge = finding.need.edges[0]
    if not (edge.finalizer and case.needs.ancestry.will_be_deleted(edge.source)):
        return None
    need = Need((edge._replace(link=Link(MAY_FINALIZE, case.root.ref)),))
    return delay_for(case, need, teardown.since, GUESS_SECONDS)


def _delays(case: Case, teardown: Teardown) -> Iterator[Hold | None]:
    needs, view = case.needs, case.needs.view
    listed = (
        ref for ref in teardown.members if ref.kind in refs.WORKLOADS or not is_kubernetes_kind(ref.kind)
    )
    members = [
        one
        for one in view.find(listed)
        if one.ref.kind in refs.WORKLOADS or needs.ancestry.will_be_deleted(one)
    ]
    for member in members:
        if member.ref.kind not in refs.WORKLOADS:
            taken = Cascade(view, member).nodes.values()
            yield from (_for_finalizer(case, teardown, one) for one in taken)
        elif any(needs.on(member)) and needs.ancestry.will_be_deleted(member):
            yield from _for_controller(case, member)
    for node in _finalized_in(view.graph, teardown.namespace) if teardown.namespace else ():
        if node.ref not in view.gone:
            yield _for_finalizer(case, teardown, node)


def _for_finalizer(case: Case, teardown: Teardown, node: Node) -> Hold | None:
    # With a finalizer of the same project, the object stays for as long as that needs it. And the resource
    # may wait for it to go, as an address pool does for its Services.
    project = project_of(node.ref.kind.partition(".")[2])
    is_ordered = any(mentions(name, project) for name in case.root.finalizers if not is_kubernetes_own(name))
    if is_ordered or not has_unknown_finalizer(case.needs.view, node):
        return None
    return delay_for(case, Need((Edge(node, Link(MAY_READ, case.root.ref)),)), teardown.since, GUESS_SECONDS)


def _for_controller(case: Case, workload: Node) -> Iterator[Hold | None]:
    """The time counts only from a dependent's own delete: until then, the teardown cannot end anyway."""
    view, use = case.needs.view, Edge(workload, Link(MAY_USE, case.root.ref))
    for hold in Holds(case.needs, Cascade(view, workload), user=case.user):
        if hold.blocks and hold.provider is workload and hold.need.edges[0].finalizer:
            yield delay_for(case, Need((*hold.need.edges, use)), view.now, GUESS_SECONDS)


def _finalized_kinds(graph: Graph) -> set[str]:
    keys = tuple(graph.finalized.entries)
    return {kind for kind, name in keys if not (is_kubernetes_own(name) or is_kubernetes_kind(kind))}


def _finalized_in(graph: Graph, namespace: str) -> Iterator[Node]:
    for kind in sorted(_finalized_kinds(graph)):
        yield from (node for node in graph.of_kind(kind, namespace) if node.finalizers)
