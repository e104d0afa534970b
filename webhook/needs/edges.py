"""What an object needs in order to finish, and what it works with. Every need is made of these edges."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.deployers.lookup import deployer_for
from webhook.graph import refs
from webhook.graph.grants import grant_of, parts_of
from webhook.graph.graph import Graph
from webhook.graph.node import Link, LinkType, Node, Relation, Selector, Workload
from webhook.graph.refs import ApiKind, Ref
from webhook.needs.ancestry import Ancestry
from webhook.needs.cascade import owned
from webhook.needs.finalizers import Finalizers
from webhook.needs.view import View
from webhook.profiles.catalog import controller_ref

TERMINATING_POD_SECONDS = 60
_STOP_PODS = refs.WORKLOADS | {refs.REPLICA_SET, refs.JOB, "CronJob.batch"}

FINALIZED_BY = Relation(LinkType.NEEDS, "must stay to remove the finalizer", replaceable=True)
PROBABLY_FINALIZED_BY = Relation(
    LinkType.NEEDS, "by its RBAC is likely to remove the finalizer", replaceable=True, guessed=True
)
HOOK_RUNS = Relation(LinkType.NEEDS, "that hook needs until it has finished", transient=True)
POD_STOPS = Relation(
    LinkType.NEEDS, "that Pod needs until it has stopped", transient=True, includes_uses=False
)
WORKS_WITH = Relation(LinkType.USES, replaceable=True)


class Edge(NamedTuple):
    source: Node
    link: Link
    peers: tuple[Node, ...] = ()  # any one of these would do as well as the target
    finalizer: str = ""


class Edges:
    def __init__(self, view: View) -> None:
        self.view = view
        self.ancestry = Ancestry(view)
        self.finalizers = Finalizers(view)
        self._backends: dict[str, list[Node]] = {}

    def needs(self, node: Node) -> Iterator[Edge]:
        """The object cannot finish being deleted without these. They may not exist."""
        yield from self._declared(node, LinkType.NEEDS)
        for finalizer in node.finalizers:
            workloads, guessed = self.finalizers.controllers(node, finalizer)
            relation = PROBABLY_FINALIZED_BY if guessed else FINALIZED_BY
            for workload in workloads:
                yield Edge(node, Link(relation, workload.ref), () if guessed else workloads, finalizer)
        if crd := self.definition(node):
            yield from (
                Edge(node, link) for link in crd.links if link.relation.link_type is LinkType.CONVERTS
            )
        if node.ref.kind in (refs.POD, refs.JOB):
            yield from self._while_running(node)

    def uses(self, node: Node) -> Iterator[Edge]:
        """Whoever needs the object needs these too."""
        view, kind = self.view, node.ref.kind
        yield from self._declared(node, LinkType.USES)
        if kind in refs.WORKLOADS:
            yield from (
                Edge(node, link)
                for link in node.links
                if link.relation.link_type in (LinkType.RUNS_AS, LinkType.MOUNTS)
            )
            yield from _working_with(node, [one for one in self.backends_of(node) if self._has_webhook(one)])
        elif kind == refs.ACCOUNT:
            bindings = view.linked(LinkType.BINDS, node.ref)
            yield from _working_with(node, [one for one in bindings if grant_of(view.graph, one).role])
        elif kind == refs.CLUSTER_ROLE:
            yield from _working_with(node, view.present(parts_of(view.graph, node)))
        elif kind == refs.SERVICE:
            behind = tuple(
                workload
                for workload_kind in sorted(refs.WORKLOADS)
                for workload in view.present(view.graph.of_kind(workload_kind, node.ref.namespace))
                if _selects(node, workload)
            )
            yield from (Edge(node, Link(WORKS_WITH, workload.ref), behind) for workload in behind)
        # Pods are replaced all the time, but in a terminating namespace none can be created.
        if (kind in refs.WORKLOADS or kind == refs.REPLICA_SET) and view.terminating(node.ref.namespace):
            children = owned(view, node)
            yield from _working_with(
                node, [one for one in children if one.ref.kind in (refs.POD, refs.REPLICA_SET)]
            )

    def definition(self, node: Node) -> Node | None:
        kind: ApiKind | None = self.view.graph.kinds.get(node.ref.kind)
        return self.view.get(kind.crd) if kind else None

    def backends_of(self, workload: Node) -> list[Node]:
        """The Services that select a workload, and that something refers to."""
        graph, namespace = self.view.graph, workload.ref.namespace
        if namespace not in self._backends:
            self._backends[namespace] = [
                service
                for service in self.view.present(graph.of_kind(refs.SERVICE, namespace))
                if is_backend(graph, service.ref)
            ]
        return [service for service in self._backends[namespace] if _selects(service, workload)]

    def _has_webhook(self, service: Node) -> bool:
        callers = self.view.linked(LinkType.CALLS, service.ref) + self.view.linked(
            LinkType.NEEDS, service.ref
        )
        return any(one.ref.kind in (refs.VALIDATING_WEBHOOKS, refs.MUTATING_WEBHOOKS) for one in callers)

    def _declared(self, node: Node, link_type: LinkType) -> Iterator[Edge]:
        for link in node.links:
            if link.relation.link_type is not link_type:
                continue
            if not link.relation.in_namespace_of:
                yield Edge(node, link)
                continue
            controllers = self.view.linked(LinkType.CONTROLS, controller_ref(link.relation.in_namespace_of))
            for namespace in sorted({one.ref.namespace for one in controllers}) or [
                link.relation.default_namespace
            ]:
                yield Edge(node, link._replace(target=link.target._replace(namespace=namespace)))

    def _while_running(self, node: Node) -> Iterator[Edge]:
        if not isinstance(node.details, Workload) or node.details.finished:
            return
        if node.hook and not node.deleting:
            targets = node.targets(LinkType.RUNS_AS) + node.targets(LinkType.MOUNTS)
            yield from (Edge(node, Link(HOOK_RUNS, target)) for target in targets)
        elif node.ref.kind == refs.POD and self._is_stopping(node):
            yield from (Edge(node, Link(POD_STOPS, target)) for target in node.targets(LinkType.RUNS_AS))

    def _is_stopping(self, pod: Node) -> bool:
        if pod.deleting:
            return self.view.now < pod.deleted_at + TERMINATING_POD_SECONDS
        # Helm deletes the account right after the workload, before the garbage collector gets to the Pods.
        # An owner further up may itself wait for the account to go, so it does not count.
        deletion_path = self.ancestry.deletion_path(pod)
        return deletion_path is not None and all(
            parent.node.ref.kind in _STOP_PODS or not deployer_for(parent.node.ref).retries
            for parent in deletion_path
        )


def is_backend(graph: Graph, service: Ref) -> bool:
    return service in graph.referrers.entries or graph.has_links(LinkType.CALLS, service)


def _working_with(node: Node, targets: list[Node]) -> Iterator[Edge]:
    return (Edge(node, Link(WORKS_WITH, target.ref)) for target in targets)


def _selects(service: Node, workload: Node) -> bool:
    selector, template = service.details, workload.details
    return (
        isinstance(selector, Selector)
        and isinstance(template, Workload)
        and selector.matches(template.labels)
    )
