"""The namespaces that have no mode label, but whose deletes must reach the webhook all the same."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from webhook.deployers.lookup import is_api_object
from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import (
    API_SERVICE,
    CRD,
    KUBE_SYSTEM,
    KUSTOMIZATION,
    MUTATING_WEBHOOKS,
    NAMESPACE,
    VALIDATING_WEBHOOKS,
    ApiKind,
    Ref,
    namespace_ref,
)
from webhook.graph.releases import release_ref
from webhook.graph.walk import reachable
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import label_of
from webhook.needs.view import View
from webhook.profiles.catalog import Catalog


class LinkedNamespaces(NamedTuple):
    """The namespaces that the webhook configuration has to select by name."""

    providers: frozenset[str]  # they hold a provider of an opted-in object, or something that would take one
    inheriting: frozenset[str]  # they have a mode, but from an annotation or from a Helm release
    system_objects: frozenset[Ref]  # the few objects in kube-system whose deletes are reviewed


def linked_namespaces(graph: Graph, catalog: Catalog) -> LinkedNamespaces:
    """Follow the needs of every opted-in object, and collect the namespaces that they lead into."""
    needs = Needs(View(graph, catalog, time.time()))
    with_mode = {node.ref.name: node for node in graph.of_kind(NAMESPACE) if opted_in(mode_of(graph, node))}
    needed: dict[Ref, Node] = {}
    for_finalizers: dict[Ref, Node] = {}
    for dependent in _possible_dependents(graph, catalog):
        namespace = dependent.ref.namespace
        mode = None if namespace else mode_of(graph, dependent)
        if namespace in with_mode or opted_in(mode) or not (namespace or mode):
            for edge in needs.edges.needs(dependent):
                provider = graph.get(edge.link.target)
                # A cluster-scoped dependent with no mode takes its provider's.
                if provider and (namespace or mode or provider.ref.namespace in with_mode):
                    needed[provider.ref] = provider
                    if edge.finalizer:
                        for_finalizers[provider.ref] = provider
    for crd in graph.of_kind(CRD):
        if crd.targets(LinkType.CONVERTS) and opted_in(mode_of(graph, crd)):
            needed |= {node.ref: node for node in graph.find(crd.targets(LinkType.CONVERTS))}

    def used_by(node: Node) -> list[Node]:
        # RoleBindings are left out. One matters only in its dependent's namespace, which is opted in, or in
        # its account's, which is collected here anyway.
        used = graph.find(needs.uses(node))
        return [one for one in used if not one.targets(LinkType.BINDS) or not one.ref.namespace]

    providers = list(reachable(needed.values(), used_by))
    namespaces = {
        ref.namespace
        for node in providers
        for ref in needs.ancestry.ancestors(node)
        if _needs_its_namespace_linked(ref, node, catalog)
    }
    # The webhook learns of an uninstall from the release's Secret, so it must see that namespace too.
    namespaces |= {
        release.namespace
        for node in (*providers, *_protected_members(graph))
        if (release := release_ref(graph, node))
    }
    namespaces |= {source.namespace for source in (_own_sources(needs) if with_mode else ())}
    # A storage system keeps the data of an opted-in claim in its own namespace, as Longhorn does.
    namespaces |= {
        node.ref.namespace
        for kind in catalog.irreplaceable_kinds
        for node in graph.of_kind(kind)
        if node.protection and node.protection.namespace in with_mode
    }
    return LinkedNamespaces(
        frozenset(namespaces - {""} - with_mode.keys()),
        frozenset(name for name, node in with_mode.items() if not node.marks.labelled),
        _system_objects(needs, list(for_finalizers.values())),
    )


def _own_sources(needs: Needs) -> Iterator[Ref]:
    """The source of each Kustomization that applies both that source and something that is opted in."""
    view, graph = needs.view, needs.view.graph
    for root in graph.of_kind(KUSTOMIZATION):
        if root.rollout and root.ref in graph.listed_by.get(root.rollout.source):
            listed = graph.find(ref for inventory in root.inventories for ref in inventory.refs)
            taken = (one for node in listed if node is not root for one in Cascade(view, node).nodes.values())
            if any(opted_in(mode_of(graph, one)) for one in taken):
                yield root.rollout.source


def _system_objects(needs: Needs, controllers: list[Node]) -> frozenset[Ref]:
    """The objects in kube-system that these controllers are made of, and those that would take one."""

    def parts_of(node: Node) -> list[Node]:
        # A binding in another namespace than its account's is not held.
        return needs.view.graph.find(
            ref for ref in needs.uses(node) if ref.namespace in ("", node.ref.namespace)
        )

    above = (ref for node in reachable(controllers, parts_of) for ref in needs.ancestry.ancestors(node))
    return frozenset(ref for ref in above if ref.namespace == KUBE_SYSTEM and is_api_object(ref))


def _protected_members(graph: Graph) -> list[Node]:
    """The opted-in objects of Helm releases that are labelled for protection, or whose Namespace is."""
    releases = tuple(graph.by_release.entries) if graph.protected.entries else ()
    return [
        node
        for release in releases
        for node in graph.find(graph.by_release.get(release))
        if (label_of(node) or label_of(graph.get(namespace_ref(node.ref.namespace))))
        and opted_in(mode_of(graph, node))
    ]


def _needs_its_namespace_linked(ref: Ref, provider: Node, catalog: Catalog) -> bool:
    """Whether the delete of `ref`, which is or takes the provider, is reviewed only in a linked namespace.

    False for a root above the provider: the deletes of roots reach the webhook from every namespace.
    """
    return ref == provider.ref or ref.kind not in catalog.root_kinds


def _possible_dependents(graph: Graph, catalog: Catalog) -> list[Node]:
    """The objects of every kind that can have a lasting need, and those with a controller's finalizer."""
    kinds = catalog.dependent_kinds | {API_SERVICE, VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS}
    converted = (crd.details for crd in graph.of_kind(CRD) if crd.targets(LinkType.CONVERTS))
    kinds |= {kind.kind for kind in converted if isinstance(kind, ApiKind)}
    found = [node for kind in kinds for node in graph.of_kind(kind)]
    for key in tuple(graph.finalized.entries):
        if key[0] not in kinds and not is_kubernetes_own(key[1]):
            found += graph.find(graph.finalized.get(key))
    return found
