"""Whether deleting a hook would take something that is still in use."""

from webhook.deployers.helm.chart import DISPOSABLE, RUNNERS
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.refs import Ref
from webhook.graph.walk import reachable


def users_of(graph: Graph, account: Ref) -> list[Node]:
    """The Pods, Jobs and workloads that run as a ServiceAccount, and are at work."""
    return [node for node in graph.linked(LinkType.RUNS_AS, account) if _is_at_work(graph, node)]


def _is_at_work(graph: Graph, node: Node) -> bool:
    """False once it has finished. Also for a hook in which nothing has started, as it may never do so."""
    if node.has_finished:
        return False
    jobs = [one for one in graph.owners(node) if one.ref.kind == refs.JOB]
    if not any(one.marks.hook and one.ref.kind in RUNNERS for one in (node, *jobs)):
        return True
    pods = [one for one in descendants(graph, node) if one.ref.kind == refs.POD]
    return any(Flag.UNSTARTED not in one.flags for one in pods or [node])


def descendants(graph: Graph, node: Node) -> list[Node]:
    """What the object owns, what those own, and so on: the garbage collector would delete them with it."""
    return list(reachable([node], lambda owner: graph.find(graph.children.get(owner.uid))))[1:]


def owned_data(graph: Graph, node: Node) -> Node | None:
    """A volume, or anything else worth keeping, that would go with the hook."""
    return next(
        (one for one in descendants(graph, node) if one.marks.keep or one.ref.kind not in DISPOSABLE), None
    )


def is_busy(graph: Graph, node: Node) -> bool:
    """Whether the object is a hook that is still running, or a ServiceAccount that something runs as."""
    if node.ref.kind == refs.ACCOUNT:
        return bool(users_of(graph, node.ref))
    return any(
        one.ref.kind in RUNNERS and _is_at_work(graph, one) for one in (node, *descendants(graph, node))
    )


def scopes_of_users(hooks: list[Node]) -> set[tuple[str, str]]:
    """The lists to read live before a sweep trusts that these hooks are idle and own no volume.

    Each is a kind with a namespace.
    """
    namespaces = {node.ref.namespace for node in hooks if node.ref.kind in RUNNERS | {refs.ACCOUNT}}
    return {(kind, namespace) for kind in (refs.POD, "PersistentVolumeClaim") for namespace in namespaces}
