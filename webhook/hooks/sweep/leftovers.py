"""Which hooks an uninstalled release has left, and which of them may go."""

from collections.abc import Container
from typing import NamedTuple

from webhook.deployers.helm.chart import DISPOSABLE, RUNNERS
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Uninstall
from webhook.graph.refs import Ref
from webhook.hooks.sweep.usage import is_busy, owned_data, users_of


class LeftoverHooks(NamedTuple):
    """The hooks that an uninstall has left, by what the sweep does with them."""

    remove: list[Node]  # these can go now, in this order
    waiting: list[Node]  # these can go once nothing uses them
    kept: dict[Ref, str]  # these stay for good, each with the reason


def is_unclaimed(node: Node, release: Ref) -> bool:
    """True for a hook with no release annotation, in the release's own namespace, that Flux does not track.

    Such a hook has no stamp, as when it is older than the opt-in, so only the release record can say whose it
    is. Anyone can make up a release record, so one is believed only about its own namespace.
    """
    return (
        node.marks.hook
        and node.release is None
        and node.ref.namespace == release.namespace
        and not node.targets(LinkType.TRACKED_BY)
    )


def left_by(graph: Graph, uninstall: Uninstall) -> list[Node]:
    """The live objects that an uninstall has left.

    They are the hooks and kept objects whose annotations name the release, and the hooks that its release
    record lists.
    """
    named = [
        node
        for node in graph.find(graph.by_release.get(uninstall.release))
        if node.marks.hook or node.marks.keep
    ]
    listed = [
        node
        for node in graph.find(uninstall.hooks)
        if node.marks.hook and (node.release is None or is_inherited(graph, node, uninstall.release))
    ]
    return [node for node in dict.fromkeys(named + listed) if not node.deleting]


def is_inherited(graph: Graph, node: Node, release: Ref) -> bool:
    """Whether `release` may sweep a hook whose stamp names another release.

    Two releases can share a hook's account or RBAC, and the stamp names only one. Once that one is
    uninstalled, the hook passes to the other, if both are of one namespace. This gives a forger nothing:
    whoever can make up one release record there can as well make up the other.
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
    """Divide the objects in `left` into those to remove now, those to remove later, and those that stay.

    `reasons` has further hooks that must stay, each with a reason that the caller has found outside the
    graph.
    """
    kept = {node.ref: why for node in left if (why := why_hook_stays(graph, node) or reasons.get(node.ref))}
    ours = {node.ref: node for node in left if node.ref not in kept}
    hooks = {node.ref for node in left}
    waiting = {ref for ref, node in ours.items() if _in_use(graph, node, hooks, {*uninstall.pods, *hooks})}
    # A role stays for as long as a binding to it does.
    for ref in (ref for ref in ours if ref.kind in refs.ROLES):
        staying = [
            one.ref for one in graph.linked(LinkType.USES, ref) if one.ref not in ours or one.ref in waiting
        ]
        if others := [one for one in staying if one not in waiting]:
            kept[ref] = f"{others[0]} refers to it"
        elif staying:
            waiting.add(ref)
    remove = [node for ref, node in ours.items() if ref not in waiting and ref not in kept]
    # Jobs and Pods go first, then bindings, then the accounts and roles that those name.
    remove.sort(key=lambda node: (node.ref.kind not in RUNNERS, node.ref.kind not in refs.BINDINGS, node.ref))
    return LeftoverHooks(remove, [ours[ref] for ref in sorted(waiting)], kept)


def why_hook_stays(graph: Graph, node: Node) -> str:
    """The reason never to delete a hook, or "" if there is none."""
    if node.marks.keep:
        return "it is marked to be kept"
    if node.ref.kind not in DISPOSABLE:
        return "it may hold data"
    if node.owners or node.targets(LinkType.TRACKED_BY):
        return "something else manages it"
    data = owned_data(graph, node)
    return f"{data.ref} would go with it" if data else ""


def _in_use(graph: Graph, node: Node, hooks: Container[Ref], release_objects: Container[Ref]) -> bool:
    """Whether a hook is running or, if it is an account or a binding, whether something runs under it.

    A binding of a hook's account is in use while anything runs as that account. A binding of any other
    account is in use only while one of `release_objects`, the release's own Pods and hooks, does.
    """
    return is_busy(graph, node) or any(
        account in hooks or user.ref in release_objects
        for account in node.targets(LinkType.BINDS)
        for user in users_of(graph, account)
    )
