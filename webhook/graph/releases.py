"""Which objects belong to a Helm release."""

from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.refs import RELEASE, Ref


def release_ref(graph: Graph, node: Node) -> Ref | None:
    """The release that an object's annotations name, in the namespace that holds its release record.

    The two namespaces can differ: Flux stores the release record in the HelmRelease's namespace, while the
    annotations name the target namespace.
    """
    if node.release is None or graph.get(node.release):
        return node.release
    for installer in graph.linked(LinkType.INSTALLS, node.release):
        for inventory in installer.inventories:
            for ref in inventory.refs:
                if ref.kind == RELEASE:
                    return ref
    return node.release


def releases_named_by(graph: Graph, node: Node) -> list[Node]:
    """Every release that an object's annotations can mean. Two differ only in where their records are."""
    if node.release is None:
        return []
    installers = graph.linked(LinkType.INSTALLS, node.release)
    stored = (ref for one in installers for inventory in one.inventories for ref in inventory.refs)
    return graph.find(sorted({node.release, *(ref for ref in stored if ref.kind == RELEASE)}))


def release_of(graph: Graph, node: Node) -> Node | None:
    ref = release_ref(graph, node)
    return graph.get(ref) if ref else None


def annotated(graph: Graph, release: Ref) -> list[Node]:
    """Every object whose annotations name the release, its hooks and kept objects included."""
    names = [release]
    for installer in graph.find(graph.listed_by.get(release)):
        names += [name for name in installer.targets(LinkType.INSTALLS) if name not in names]
    return [node for name in names for node in graph.find(graph.by_release.get(name))]


def status_of(release: Node) -> str:
    """Helm's status of a release or of one of its Secrets, such as `deployed` or `uninstalling`."""
    return release.details.status if isinstance(release.details, Revision) else ""


def upgraded_revision(graph: Graph, release: Ref) -> Node | None:
    """The Secret of the revision that an upgrade starts from: the last deployed one, or else the last."""
    revisions = {
        (secret.details.status == "deployed", secret.details.number): secret
        for secret in graph.linked(LinkType.RECORDS, release)
        if isinstance(secret.details, Revision)
    }
    return revisions[max(revisions)] if revisions else None
