"""The Secrets, ConfigMaps and Services that a release has left: its hooks, and what its Pods created.

They may hold data, so pruneguard reports them and never deletes one.
"""

from collections.abc import Iterator

from webhook.deployers.lookup import roots_of
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.names import HELM_RESOURCE_POLICY
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Creations
from webhook.graph.refs import Ref
from webhook.graph.releases import release_of
from webhook.needs.edges import is_backend

KINDS = (refs.SECRET, refs.CONFIG_MAP, refs.SERVICE)
DELETE_OR_KEEP = f"Delete it if nothing needs it, or annotate it {HELM_RESOURCE_POLICY}=keep"


def left_by_gone_releases(graph: Graph) -> Iterator[tuple[Node, Ref]]:
    """Each such object that nothing wants any more, with the release that has left it."""
    if not all(map(graph.knows, (refs.SECRET, *refs.WORKLOADS))):
        return
    found: dict[Ref, tuple[Node, Ref]] = {}
    for record in graph.records.all(Creations):
        if graph.get(record.release) is None:
            nodes = (node for node in graph.find(record.objects.values()) if node.uid in record.objects)
            found |= {node.ref: (node, record.release) for node in nodes}
    for node in (node for kind in KINDS for node in graph.of_kind(kind)):
        if node.marks.hook and node.release and release_of(graph, node) is None:
            found[node.ref] = node, node.release
    yield from ((node, release) for node, release in found.values() if is_unwanted(graph, node))


def is_unwanted(graph: Graph, node: Node) -> bool:
    """Whether no owner, deployer or annotation keeps the object, and nothing is seen to use it."""
    if (
        node.deleting
        or node.marks.keep
        or node.owners
        or node.targets(LinkType.TRACKED_BY)
        or roots_of(graph, node)
    ):
        return False
    if node.ref.kind != refs.SERVICE:
        return node.ref not in graph.referrers.entries
    workloads = (one for kind in refs.WORKLOADS for one in graph.of_kind(kind, node.ref.namespace))
    return not is_backend(graph, node.ref) and not any(map(node.selects, workloads))
