"""Who has a claim on an object: its owners, deployers and releases, and the workloads that use it."""

from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Deferral
from webhook.graph.refs import Ref
from webhook.graph.releases import releases_named_by


def claimants_of(graph: Graph, node: Node) -> list[Ref]:
    """An object's owners, and the deployers that list it or have put their labels on it."""
    owners = (
        Ref(owner.kind, node.ref.namespace if _is_namespaced(graph, owner.kind) else "", owner.name)
        for owner in node.owners
    )
    return sorted({*owners, *node.targets(LinkType.TRACKED_BY), *graph.listed_by.get(node.ref)})


def _is_namespaced(graph: Graph, kind: str) -> bool:
    return kind not in graph.kinds or graph.kinds[kind].namespaced


def releases_of(graph: Graph, node: Node) -> list[Ref]:
    return [release.ref for release in releases_named_by(graph, node)]


def release_lists(graph: Graph, release: Ref, ref: Ref) -> bool | None:
    """Whether the release is installed and lists the object. None if its release record has not been read."""
    node, contents = graph.get(release), graph.release_contents.get(release)
    if node is None:
        return False
    return ref in contents.members or ref in contents.kept if contents and contents.uid == node.uid else None


def workloads_using(graph: Graph, node: Node) -> list[Node]:
    """The workloads, not terminating, that mount an object, run as it or have rights through it."""
    bindings = graph.linked(LinkType.USES, node.ref) if node.ref.kind in refs.ROLES else [node]
    used = [node.ref, *(account for binding in bindings for account in binding.targets(LinkType.BINDS))]
    users = graph.find(sorted({user for ref in used for user in graph.referrers.get(ref)}))
    # One that has an owner may only be a moment behind that. The verdict has the delete wait for it.
    users += [one for one in graph.linked(LinkType.STORES_IN, node.ref) if not one.owners]
    return [user for user in users if user.ref.kind in refs.WORKLOADS and not user.deleting]


def is_terminating_or_deferred(graph: Graph, ref: Ref) -> bool:
    node = graph.get(ref)
    return node is not None and (node.deleting or graph.records.get(Deferral, node.uid) is not None)
