"""Which mode an object is in."""

from collections.abc import Iterable

from webhook.graph.graph import Graph
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.protection import Volume
from webhook.graph.refs import NAMESPACE, Ref, namespace_ref
from webhook.graph.releases import release_ref


def mode_of(graph: Graph, node: Node) -> Mode | None:
    """An object's mode. None if nothing sets one, which for most purposes is the same as off.

    A namespaced object has its Namespace's mode. A cluster-scoped one has its own, or else that of its Helm
    release's namespace. Failing both, a PersistentVolume or the like has the mode of its claim.
    """
    if node.ref.namespace:
        return namespace_mode(graph, node.ref.namespace)
    if node.marks.mode is not None:
        return node.marks.mode
    release = release_ref(graph, node)
    namespace = graph.get(namespace_ref(release.namespace)) if release else None
    if namespace is not None and namespace.marks.mode is not None:
        return namespace.marks.mode
    served = _namespace_of_claim(node) if node.ref.kind != NAMESPACE else ""
    if isinstance(node.details, Volume) and node.details.kept and not graph.get(namespace_ref(served)):
        return Mode.ENFORCE  # that was the mode of its Namespace, which it has outlived
    return namespace_mode(graph, served) if served else None


def _namespace_of_claim(node: Node) -> str:
    """The namespace of the claim that a volume, a snapshot or a Crossplane resource serves. Empty if none."""
    if isinstance(node.details, Volume) and node.details.claim:
        return node.details.claim.namespace
    for claim in node.targets(LinkType.DELETED_AFTER):
        return claim.namespace
    return node.protection.namespace if node.protection else ""


def namespace_mode(graph: Graph, name: str) -> Mode | None:
    namespace = graph.get(namespace_ref(name))
    return mode_of(graph, namespace) if namespace else None


def strictest_mode(graph: Graph, namespaces: Iterable[str]) -> Mode | None:
    """Enforce or audit, if one of the namespaces has that mode."""
    modes = {namespace_mode(graph, name) for name in namespaces}
    return next((mode for mode in (Mode.ENFORCE, Mode.AUDIT) if mode in modes), None)


def opted_in(mode: Mode | None) -> bool:
    return mode is Mode.ENFORCE or mode is Mode.AUDIT


def mode_against(graph: Graph, node: Node, release: Ref) -> str:
    """Why pruneguard may not delete the object: it or its release's namespace is off or audited. Else ""."""
    if (mode := mode_of(graph, node)) in (Mode.OFF, Mode.AUDIT):
        return f"its mode is {mode}"
    if (mode := namespace_mode(graph, release.namespace)) in (Mode.OFF, Mode.AUDIT):
        return f"the mode of Namespace {release.namespace} is {mode}"
    return ""
