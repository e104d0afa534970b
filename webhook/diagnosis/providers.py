"""Deletions that hang because a provider has gone: a Secret, an identity, or the Cluster of a Machine."""

from collections.abc import Iterator

from webhook.diagnosis.causes import Cause, Code, last_resort
from webhook.formatting.commands import merge_patch
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.node import LinkType, Node, Relation, Until
from webhook.graph.refs import Ref
from webhook.messages.verdicts import describe
from webhook.needs.cascade import owned
from webhook.needs.index import Need, Needs
from webhook.needs.view import View
from webhook.needs.wholes import parts_of, whole_of


def live_objects_serving(view: View, stuck: list[Node]) -> list[Node]:
    """The objects that are not being deleted, but whose providers a stuck part uses.

    A Machine drains with its Cluster's kubeconfig, and is shut down with the credentials of the
    infrastructure object that the Cluster owns.
    """
    wholes = view.find(dict.fromkeys(whole for node in stuck for whole in node.targets(LinkType.PART_OF)))
    children = [child for whole in wholes for child in owned(view, whole) if child.targets(LinkType.NEEDS)]
    return [node for node in (*wholes, *children) if not node.deleting]


def lost_providers(needs: Needs, node: Node) -> Iterator[Cause]:
    """At most one cause, which names every provider that the object has lost."""
    view, missing = needs.view, missing_needs(needs, node)
    if not missing:
        return
    need = missing[0]
    through = "".join(f", which is used by {edge.source.ref}" for edge in reversed(need.edges[1:]))
    message = f"{describe(view, node)} has lost {need.provider}{through}, which {need.reason}."
    if others := list(dict.fromkeys(one.provider for one in missing if one.provider != need.provider)):
        message += f" Also missing: {listing(others)}."
    parts = parts_of(view, node) if whole_of(view, node) == node.ref or not node.deleting else []
    waiting = [part for part in _parts_that_use(need.relation, node, parts) if part.deleting] or [node]
    repairs = [*_workarounds(view, need.relation, waiting), restore(view, need.provider)]
    repairs.sort(key=lambda repair: repair.destructive)
    kept = (node.ref, *(part.ref for part in parts if node.deleting or part.deleting))
    yield Cause(Code.PROVIDER_MISSING, kept, message, (*repairs, *last_resort(view.graph, waiting)))


def lost_wholes(view: View, stuck: list[Node]) -> Iterator[Cause]:
    """One cause for each whole, such as a Cluster, that went before its parts."""
    orphans: dict[Ref, list[Node]] = {}
    for node in stuck:
        for whole in node.targets(LinkType.PART_OF):
            if view.is_missing(whole):
                orphans.setdefault(whole, []).append(node)
    for whole, parts in orphans.items():
        refs = tuple(part.ref for part in parts)
        message = f"{whole} went before {listing(refs)}, which cannot finish being deleted without it."
        yield Cause(
            Code.PROVIDER_MISSING, refs, message, (restore(view, whole), *last_resort(view.graph, parts))
        )


def missing_needs(needs: Needs, node: Node) -> list[Need]:
    """The object's needs whose providers have gone. Needs for a controller are left to `finalizer_cause`."""
    view = needs.view
    declared = [need for need in needs.of(node) if not (need.edges[0].finalizer or need.is_conventional)]
    missing = [need for need in declared if view.is_missing(need.provider)]
    # Of the providers that a whole needs for its parts, only the first (the kubeconfig) is sure to have
    # existed: a managed cluster never has certificate Secrets. So the rest count only if that one is lost.
    first = next((need for need in declared if need.relation.until is Until.PARTS_GONE), None)
    if not (first and first in missing and _parts_that_use(first.relation, node, parts_of(view, node))):
        missing = [need for need in missing if need.relation.until is not Until.PARTS_GONE]
    if not node.deleting and whole_of(view, node) == node.ref:
        # A live Cluster's Machines come and go without its other providers, such as its ClusterClass.
        return [need for need in missing if need.relation.until is Until.PARTS_GONE]
    return missing


def _parts_that_use(relation: Relation, dependent: Node, parts: list[Node]) -> list[Node]:
    """The parts that still use a provider. Once the whole is being deleted, only some kinds may."""
    kinds = relation.parts_while_deleting if dependent.deleting else ()
    return [part for part in parts if not kinds or part.ref.kind in kinds]


def _workarounds(view: View, relation: Relation, stuck: list[Node]) -> Iterator[Repair]:
    """The profile's ways to finish without the provider, where they fit the served API version."""
    graph = view.graph
    for workaround in relation.workarounds:
        refs = [node.ref for node in stuck if node.ref.kind == workaround.kind]
        if refs and workaround.version in ("", graph.kinds[workaround.kind].version):
            commands = tuple(merge_patch(graph, ref, workaround.patch) for ref in refs)
            yield Repair(workaround.action, commands, workaround.destructive)


def restore(view: View, provider: Ref, *, waits: bool = True) -> Repair:
    """The repair that puts a provider back. `waits` says that a deletion is waiting for it."""
    if view.terminating(provider.namespace):
        return Repair(
            f"{provider} cannot be put back: nothing can be created in a terminating Namespace. "
            "If a backup has it, use that to clean up by hand."
        )
    then = " The deletion then goes on by itself." if waits else ""
    return Repair(f"Put {provider} back, from a backup or from Git.{then}")
