"""Finding an object's deployer. A `Deployer` subclass in this package needs no further registration."""

import importlib
import pkgutil

from webhook import deployers
from webhook.deployers.base import Deployer
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import Ref


def _all_deployers() -> tuple[Deployer, ...]:
    for module in pkgutil.walk_packages(deployers.__path__, f"{deployers.__name__}."):
        importlib.import_module(module.name)
    return tuple(subclass() for subclass in Deployer.__subclasses__())


_ALL = _all_deployers()
_BY_KIND = {kind: deployer for deployer in _ALL for kind in deployer.kinds}
_FROM_PROFILE = Deployer()


def deployer_for(root: Ref) -> Deployer:
    """The deployer for a root's kind. Any object has one: for an ordinary object, it finds no contents."""
    return _BY_KIND.get(root.kind, _FROM_PROFILE)


def is_api_object(ref: Ref) -> bool:
    """False for a Helm release, which cannot be read, deleted or watched through the API."""
    return not deployer_for(ref).stored_as


def stored_kind(ref: Ref) -> str:
    """The kind that has to be listed in order to know whether the object exists."""
    return deployer_for(ref).stored_as or ref.kind


def claimed_roots(graph: Graph, node: Node) -> list[Node]:
    """The roots that an object's own metadata names: its Helm release."""
    return [root for deployer in _ALL if (root := deployer.claimed_root(graph, node))]


def roots_of(graph: Graph, node: Node) -> list[Node]:
    """The roots that list the object or that it names, whether or not they would delete it."""
    return graph.find(graph.listed_by.get(node.ref)) + claimed_roots(graph, node)


def deletion_begun_by(graph: Graph, node: Node, user: str) -> Node | None:
    """The root for whose deletion this user deletes the object, if that delete is never sent again."""
    return next(filter(None, (deployer.deletion_begun_by(graph, node, user) for deployer in _ALL)), None)


def is_pruned(graph: Graph, node: Node, user: str) -> bool:
    """Whether the object's deployer has dropped it: this user's delete is its prune, or one is pending."""
    pending = graph.records.pending(node.uid)
    # A root in another cluster has no UID here, and its prune may as well be part of a rename.
    if pending and pending.source_uid and pending.source not in graph.listed_by.get(node.ref):
        return True
    return any(deployer_for(root.ref).is_pruning(graph, root, node, user) for root in roots_of(graph, node))


def sender_of(graph: Graph, node: Node, user: str) -> Node | None:
    """The root for which this user deletes the object, if a refusal makes that a pending delete."""
    roots = (
        root for root in roots_of(graph, node) if deployer_for(root.ref).has_sent(graph, root, node, user)
    )
    unlisted = filter(None, (deployer.unlisted_sender(graph, node, user) for deployer in _ALL))
    if root := next(roots, None) or next(unlisted, None):
        return root
    # The root may have stopped listing the object since it first sent the delete.
    pending = graph.records.pending(node.uid)
    root = graph.get(pending.source) if pending and pending.user == user else None
    return (
        root if root and pending and (root.uid == pending.source_uid or not is_api_object(root.ref)) else None
    )


def delete_command(graph: Graph, ref: Ref) -> str:
    """The shell command that deletes an object, or uninstalls a release."""
    return deployer_for(ref).delete_command(graph, ref)
