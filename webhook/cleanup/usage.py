"""Whether deleting a hook would take something that is still in use."""

from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, Workload
from webhook.graph.refs import Ref
from webhook.hooks.release.chart import DISPOSABLE, RUNNERS


def has_finished(node: Node) -> bool:
    return isinstance(node.details, Workload) and node.details.finished


def users_of(graph: Graph, account: Ref) -> list[Node]:
    """The Pods, Jobs and workloads that run under an account, or may yet."""
    return [node for node in graph.linked(LinkType.RUNS_AS, account) if not has_finished(node)]


def descendants(graph: Graph, node: Node) -> list[Node]:
    """All that the garbage collector would take with it."""
    found, queue = {node.uid: node}, [node]
    while queue:
        for child in graph.find(graph.children.get(queue.pop().uid)):
            if child.uid not in found:
                found[child.uid] = child
                queue.append(child)
    return [one for one in found.values() if one is not node]


def owned_data(graph: Graph, node: Node) -> Node | None:
    """A volume, or anything else worth keeping, that would go with the hook."""
    return next((one for one in descendants(graph, node) if one.keep or one.ref.kind not in DISPOSABLE), None)


def is_busy(graph: Graph, node: Node) -> bool:
    """A hook that is running, or an account that something runs under."""
    if node.ref.kind == refs.ACCOUNT:
        return bool(users_of(graph, node.ref))
    return any(one.ref.kind in RUNNERS and not has_finished(one) for one in (node, *descendants(graph, node)))


def scopes_of_users(hooks: list[Node]) -> set[tuple[str, str]]:
    """The kinds and namespaces to read live, before believing that those hooks are idle and own no volume."""
    namespaces = {node.ref.namespace for node in hooks if node.ref.kind in RUNNERS | {refs.ACCOUNT}}
    return {(kind, namespace) for kind in (refs.POD, "PersistentVolumeClaim") for namespace in namespaces}
