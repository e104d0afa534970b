"""Which hooks an uninstalled release has left, and which of them may go."""

from collections.abc import Container
from typing import NamedTuple

from webhook.cleanup.usage import is_busy, owned_data, users_of
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Uninstall
from webhook.graph.refs import Ref
from webhook.hooks.release.chart import DISPOSABLE, RUNNERS


class LeftoverHooks(NamedTuple):
    remove: list[Node]  # in the order of deletion
    waiting: list[Node]  # in use for now
    kept: dict[Ref, str]  # and why


def is_unclaimed(node: Node, release: Ref) -> bool:
    """An older hook, in the one namespace where a record's word counts."""
    return (
        node.hook
        and node.release is None
        and node.ref.namespace == release.namespace
        and not node.targets(LinkType.TRACKED_BY)
    )


def left_by(graph: Graph, uninstall: Uninstall) -> list[Node]:
    """Hooks and kept objects that name the release, and what exists of the hooks that its record lists."""
    named = [node for node in graph.find(graph.by_release.get(uninstall.release)) if node.hook or node.keep]
    listed = [
        node
        for node in graph.find(uninstall.hooks)
        if node.hook and (node.release is None or is_inherited(graph, node, uninstall.release))
    ]
    return [node for node in dict.fromkeys(named + listed) if not node.deleting]


def is_inherited(graph: Graph, node: Node, release: Ref) -> bool:
    """A shared account or RBAC, whose stamp names a neighbour that was uninstalled first.

    Whoever can make up this release's record could as well make up the neighbour's.
    """
    return (
        node.ref.kind in DISPOSABLE - RUNNERS
        and node.release is not None
        and node.release.namespace == release.namespace
        and graph.get(node.release) is None
    )


def sort_leftover_hooks(
    graph: Graph, uninstall: Uninstall, left: list[Node], reasons: dict[Ref, str]
) -> LeftoverHooks:
    """`reasons` are the ones to keep a hook that the graph cannot show."""
    kept = {node.ref: why for node in left if (why := why_hook_stays(graph, node) or reasons.get(node.ref))}
    ours = {node.ref: node for node in left if node.ref not in kept}
    hooks = {node.ref for node in left}
    waiting = {ref for ref, node in ours.items() if _in_use(graph, node, hooks, {*uninstall.pods, *hooks})}
    for ref in (ref for ref in ours if ref.kind in refs.ROLES):
        staying = [
            one.ref for one in graph.linked(LinkType.USES, ref) if one.ref not in ours or one.ref in waiting
        ]
        if others := [one for one in staying if one not in waiting]:
            kept[ref] = f"{others[0]} refers to it"
        elif staying:
            waiting.add(ref)
    remove = [node for ref, node in ours.items() if ref not in waiting and ref not in kept]
    remove.sort(key=lambda node: (node.ref.kind not in RUNNERS, node.ref.kind not in refs.BINDINGS, node.ref))
    return LeftoverHooks(remove, [ours[ref] for ref in sorted(waiting)], kept)


def why_hook_stays(graph: Graph, node: Node) -> str:
    """The reason never to delete a hook, or "" if there is none."""
    if node.keep:
        return "it is marked to be kept"
    if node.ref.kind not in DISPOSABLE:
        return "it may hold data"
    if node.owners or node.targets(LinkType.TRACKED_BY):
        return "something else manages it"
    data = owned_data(graph, node)
    return f"{data.ref} would go with it" if data else ""


def _in_use(graph: Graph, node: Node, hooks: Container[Ref], own: Container[Ref]) -> bool:
    """A binding is in use while the release's Pods run under it, or anything under a hook's account."""
    return is_busy(graph, node) or any(
        account in hooks or user.ref in own
        for account in node.targets(LinkType.BINDS)
        for user in users_of(graph, account)
    )
