"""Which mode an object is in."""

from webhook.graph.graph import Graph
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.refs import namespace_ref
from webhook.graph.releases import release_ref


def mode_of(graph: Graph, node: Node) -> Mode | None:
    """An object's mode. None if nothing sets one, which for most purposes is the same as off.

    A namespaced object has its Namespace's mode. A cluster-scoped one has its own, or else that of its Helm
    release's namespace.
    """
    if node.ref.namespace:
        return namespace_mode(graph, node.ref.namespace)
    if node.mode is not None:
        return node.mode
    release = release_ref(graph, node)
    namespace = graph.get(namespace_ref(release.namespace)) if release else None
    return namespace.mode if namespace else None


def namespace_mode(graph: Graph, name: str) -> Mode | None:
    namespace = graph.get(namespace_ref(name))
    return mode_of(graph, namespace) if namespace else None


def opted_in(mode: Mode | None) -> bool:
    return mode is Mode.ENFORCE or mode is Mode.AUDIT
