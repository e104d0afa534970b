"""Chains of edges: all that an object needs, and all that need an object."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.graph import refs
from webhook.graph.grants import aggregating_roles
from webhook.graph.graph import Graph
from webhook.graph.node import ANY_NAMESPACE, LinkType, Node, Relation
from webhook.graph.refs import ApiKind, Ref
from webhook.needs.edges import Edge, Edges, is_backend
from webhook.needs.view import View
from webhook.profiles.catalog import Catalog

_RUNNERS = frozenset({refs.POD, refs.JOB})
_REPLACED = frozenset({refs.POD, refs.REPLICA_SET})
# These can be needed although nothing names them.
_FOUND_BY_SEARCH = refs.WORKLOADS | refs.BINDINGS | _REPLACED | {refs.CLUSTER_ROLE}
_USERS = refs.WORKLOADS | refs.BINDINGS | {refs.ACCOUNT, refs.SERVICE, refs.REPLICA_SET}


class Need(NamedTuple):
    """The first edge's source cannot finish being deleted without the last edge's target."""

    edges: tuple[Edge, ...]

    @property
    def dependent(self) -> Node:
        return self.edges[0].source

    @property
    def provider(self) -> Ref:
        return self.edges[-1].link.target

    @property
    def relation(self) -> Relation:
        return self.edges[0].link.relation

    @property
    def reason(self) -> str:
        """Completes "... the provider, which"."""
        return f"{self.relation.reason} {self.edges[0].finalizer}".strip()


class _Candidates(NamedTuple):
    dependents: list[Node]
    users: list[Node]


def may_be_needed(graph: Graph, catalog: Catalog, ref: Ref) -> bool:
    """False for most objects, and quick."""
    return (
        ref in graph.referrers.entries
        or ref.kind in _FOUND_BY_SEARCH
        or (ref.kind == refs.SERVICE and graph.has_links(LinkType.CALLS, ref))
        or (
            ref.kind in catalog.kinds_beside_controllers
            and Ref(ref.kind, ANY_NAMESPACE, ref.name) in graph.referrers.entries
        )
    )


class Needs:
    def __init__(self, view: View) -> None:
        self.view = view
        self.edges = Edges(view)
        self.ancestry = self.edges.ancestry
        self._candidates: dict[tuple[Ref, bool], _Candidates] = {}
        self._unneeded: tuple[set[Ref], set[Ref]] = (set(), set())
        self._uses: dict[Ref, dict[Ref, Edge]] = {}
        self._terminating: dict[str, bool] = {}

    def of(self, dependent: Node) -> Iterator[Need]:
        """Nearest first. A provider may be missing, which is how a teardown gets stuck."""
        for first in self.edges.needs(dependent):
            seen = {first.link.target}
            queue = [Need((first,))]
            for need in queue:
                yield need
                node = self.view.get(need.provider) if first.link.relation.includes_uses else None
                for target, edge in self.uses(node).items() if node else ():
                    if target not in seen:
                        seen.add(target)
                        queue.append(Need((*need.edges, edge)))

    def on(self, provider: Node, *, transient: bool = False) -> Iterator[Need]:
        """The indexes only nominate candidates: the edges say which of them count, as they do for `of`."""
        if not self._leads_to_dependent(provider, transient):
            return
        seen = {provider.ref}
        queue: list[tuple[Node, tuple[Edge, ...]]] = [(provider, ())]
        for node, rest in queue:
            dependents, users = self._nominate(node, transient)
            for dependent in dependents:
                self.view.budget.spend(3)
                for edge in self.edges.needs(dependent):
                    if edge.link.target == node.ref and (edge.link.relation.includes_uses or not rest):
                        yield Need((edge, *rest))
            for user in users:
                wanted = user.ref not in seen and self._leads_to_dependent(user, transient)
                if wanted and (use := self.uses(user).get(node.ref)):
                    seen.add(user.ref)
                    queue.append((user, (use, *rest)))

    def all_providers(self) -> set[Ref]:
        """At least all that a lasting need leads to. For many objects, this is quicker than `on` for each."""
        view = self.view
        found = {*self.edges.finalizers.by_workload, *tuple(view.graph.direct_dependents.entries)}
        for target in [ref for ref in found if ref.namespace == ANY_NAMESPACE]:
            dependents = view.find(view.graph.direct_dependents.get(target))
            found.update(edge.link.target for one in dependents for edge in self.edges.needs(one))
        users = view.catalog.dependent_kinds | _USERS
        queue = view.find(ref for ref in found if ref.kind in users)
        for node in queue:
            further = self.uses(node).keys() - found
            found |= further
            queue += view.find(further)
        return found

    def uses(self, node: Node) -> dict[Ref, Edge]:
        if node.ref not in self._uses:
            self._uses[node.ref] = {edge.link.target: edge for edge in self.edges.uses(node)}
        return self._uses[node.ref]

    def _leads_to_dependent(self, start: Node, transient: bool) -> bool:
        unneeded = self._unneeded[transient]
        seen = {start.ref}
        queue = [start]
        for node in queue:
            if node.ref in unneeded:
                continue
            dependents, users = self._nominate(node, transient)
            if dependents:
                return True
            for user in users:
                if user.ref not in seen:
                    seen.add(user.ref)
                    queue.append(user)
        unneeded |= seen
        return False

    def _nominate(self, node: Node, transient: bool) -> _Candidates:
        key = (node.ref, transient)
        if key not in self._candidates:
            self._candidates[key] = found = _Candidates([], [])
            self._add_referrers(node.ref, found, transient)
            self._add_unnamed(node, found)
        return self._candidates[key]

    def _add_referrers(self, ref: Ref, found: _Candidates, transient: bool) -> None:
        view = self.view
        sources = view.graph.referrers.get(ref)
        if ref.kind in view.catalog.kinds_beside_controllers:
            sources += view.graph.referrers.get(Ref(ref.kind, ANY_NAMESPACE, ref.name))
        if not sources:
            return
        for source in view.find(one for one in sources if transient or one.kind not in _RUNNERS):
            kind = source.ref.kind
            if isinstance(source.details, ApiKind):
                found.dependents.extend(view.present(view.graph.of_kind(source.details.kind)))
            elif kind in _RUNNERS or source.targets(LinkType.NEEDS):
                found.dependents.append(source)
            if kind not in _RUNNERS:
                found.users.append(source)

    def _add_unnamed(self, node: Node, found: _Candidates) -> None:
        view, kind = self.view, node.ref.kind
        if kind in refs.WORKLOADS:
            for finalizer in self.edges.finalizers.by_workload.get(node.ref, ()):
                found.dependents.extend(view.find(view.graph.finalized.get(finalizer)))
            found.users.extend(self.edges.backends_of(node))
        elif kind in refs.BINDINGS:
            found.users.extend(view.find(node.targets(LinkType.BINDS)))
        elif kind == refs.CLUSTER_ROLE:
            found.users.extend(view.present(aggregating_roles(view.graph, node)))
        elif kind == refs.SERVICE and is_backend(view.graph, node.ref):
            found.users.extend(view.find(self.uses(node)))
        elif kind in _REPLACED and self.is_terminating(node.ref.namespace):
            found.users.extend(view.present(view.graph.owners(node)))

    def is_terminating(self, namespace: str) -> bool:
        if namespace not in self._terminating:
            self._terminating[namespace] = self.view.terminating(namespace)
        return self._terminating[namespace]
