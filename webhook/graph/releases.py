"""Which objects belong to a Helm release."""

from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.refs import RELEASE, Ref


def release_ref(graph: Graph, node: Node) -> Ref | None:
    """The release that an object's own metadata names, under the namespace that holds its record.

    Flux keeps the record beside the HelmRelease, while the objects name the target namespace.
    """
    if node.release is None or graph.get(node.release):
        return node.release
    for installer in graph.linked(LinkType.INSTALLS, node.release):
        for inventory in installer.inventories:
            for ref in inventory.refs:
                if ref.kind == RELEASE:
                    return ref
    return node.release


def release_of(graph: Graph, node: Node) -> Node | None:
    ref = release_ref(graph, node)
    return graph.get(ref) if ref else None


def annotated(graph: Graph, release: Ref) -> list[Node]:
    """Every object that names the release, its hooks and kept objects included."""
    names = [release]
    for installer in graph.find(graph.listed_by.get(release)):
        names += [name for name in installer.targets(LinkType.INSTALLS) if name not in names]
    return [node for name in names for node in graph.find(graph.members.get(name))]


def uninstalls(graph: Graph, release: Node, node: Node) -> bool:
    """Whether an uninstall deletes an object that names the release."""
    # Helm goes by its record alone, so `keep` on the live object does not stop it.
    manifest = graph.release_contents.get(release.ref)
    if manifest is not None and manifest.uid == release.uid:
        return node.ref in manifest.members
    if node.keep or node.hook:
        return False
    # Controllers copy annotations to what they create, as a Deployment does to its ReplicaSets.
    return not any(owner.release == node.release for owner in graph.owners(node))


def manifest_lists(graph: Graph, release: Node, node: Node) -> bool:
    """Whether the release's record has been read, and lists the object. Anyone can write an annotation."""
    manifest = graph.release_contents.get(release.ref)
    return manifest is not None and manifest.uid == release.uid and node.ref in manifest.members


def status_of(release: Node) -> str:
    return release.facts.status if isinstance(release.facts, Revision) else ""
