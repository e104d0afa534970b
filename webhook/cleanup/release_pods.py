"""Which Pods are a release's, and so which Leases."""

from webhook.cleanup.usage import descendants, has_finished
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Uninstall
from webhook.graph.refs import Ref
from webhook.graph.releases import annotated

MAX_RECORDED = 2000  # a record has to fit in a ConfigMap
_POD_MAKERS = frozenset({refs.REPLICA_SET, refs.JOB, "StatefulSet.apps", "DaemonSet.apps"})


def pods_of(graph: Graph, release: Ref) -> tuple[tuple[Ref, ...], tuple[Ref, ...]]:
    """Its Pods, and what makes them. Pods that came before or come after are known by their maker's name."""
    roots = [node for node in annotated(graph, release) if not node.keep and not graph.owners(node)]
    found = sorted({node.ref for root in roots for node in (root, *descendants(graph, root))})
    return (
        tuple(ref for ref in found if ref.kind == refs.POD)[:MAX_RECORDED],
        tuple(ref for ref in found if ref.kind in _POD_MAKERS)[:MAX_RECORDED],
    )


def is_pod_of(uninstall: Uninstall, name: str) -> bool:
    """Of a Pod in the release's own namespace."""
    namespace = uninstall.release.namespace
    stem, _, ordinal = name.rpartition("-")
    return Ref(refs.POD, namespace, name) in uninstall.pods or any(
        (maker.name == stem and ordinal.isdecimal())
        if maker.kind == "StatefulSet.apps"
        # The API server cuts a generated name's stem to 58 characters, and adds five.
        else f"{maker.name}-"[:58] == name[:-5]
        for maker in uninstall.pod_makers
        if maker.namespace == namespace
    )


def remaining_pods(graph: Graph, uninstall: Uninstall) -> list[Node]:
    pods = graph.of_kind(refs.POD, uninstall.release.namespace)
    return [pod for pod in pods if not has_finished(pod) and is_pod_of(uninstall, pod.ref.name)]


def is_going(graph: Graph, node: Node, depth: int = 4) -> bool:
    """Whether it is being deleted, or the garbage collector is yet to get to it."""
    if node.deleting or not node.owners or not depth:
        return node.deleting
    return all(is_going(graph, owner, depth - 1) for owner in graph.owners(node))
