"""Which Pods belong to a Helm release. The sweep removes the Leases that those Pods held."""

from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Uninstall
from webhook.graph.refs import Ref
from webhook.graph.releases import annotated
from webhook.hooks.sweep.usage import descendants

MAX_RECORDED = 2000  # a record has to fit in a ConfigMap
# The kinds that create Pods directly, and name them after themselves.
_POD_MAKERS = frozenset({refs.REPLICA_SET, refs.JOB, "StatefulSet.apps", "DaemonSet.apps"})


def pods_of(graph: Graph, release: Ref) -> tuple[tuple[Ref, ...], tuple[Ref, ...]]:
    """A release's Pods, and their makers: its ReplicaSets, Jobs, StatefulSets and DaemonSets.

    A Pod that has gone already, or is created later, can still be recognised by its maker's name.
    """
    roots = [node for node in annotated(graph, release) if not node.marks.keep and not graph.owners(node)]
    found = sorted({node.ref for root in roots for node in (root, *descendants(graph, root))})
    return (
        tuple(ref for ref in found if ref.kind == refs.POD)[:MAX_RECORDED],
        tuple(ref for ref in found if ref.kind in _POD_MAKERS)[:MAX_RECORDED],
    )


def is_pod_of(uninstall: Uninstall, name: str) -> bool:
    """Whether the Pod of that name, in the release's own namespace, belonged to the uninstalled release."""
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
    """The uninstalled release's Pods, in its own namespace, that have not finished yet."""
    pods = graph.of_kind(refs.POD, uninstall.release.namespace)
    return [pod for pod in pods if not pod.has_finished and is_pod_of(uninstall, pod.ref.name)]


def is_going(graph: Graph, node: Node, depth: int = 4) -> bool:
    """Whether the object is being deleted, or soon will be because all its owners are going or gone."""
    if node.deleting or not node.owners or not depth:
        return node.deleting
    return all(is_going(graph, owner, depth - 1) for owner in graph.owners(node))
