"""What the deletion of each root would destroy for good, and what it would strand, if nothing stopped it."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.graph import refs
from webhook.graph.node import Flag, LinkType
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.needs.losses import Loss, losses_in
from webhook.needs.pieces import lost_pieces
from webhook.policy.confirmations import Confirmations
from webhook.policy.harmless import ends_in_time
from webhook.policy.holds import Hold, Holds, can_be_held
from webhook.policy.roots.own_controller import holds_on_own_controllers
from webhook.policy.warn_only import WarnReason


class Risk(NamedTuple):
    """A root whose deletion would destroy or strand something."""

    root: Ref
    takes: int  # the number of objects in its cascade
    destroys: list[Loss]
    strands: list[Hold]  # for each dependent, that on the provider which it needs most directly
    refusable: set[Ref]  # the losses that are protected, and for which no confirmation stands

    @property
    def harms(self) -> list[Hold | Loss]:
        return [*self.strands, *self.destroys]


def risks(needs: Needs, progress: Callable[[int, int], None]) -> list[Risk]:
    """The risk of each root that has one, the greatest first. The view has to be one with `enforce_all`."""
    view, index = needs.view, _NeedsByProvider(needs)
    roots = [
        node
        for node in view.graph.everything()
        if (node.ref.kind in view.catalog.root_kinds or node.inventories)
        and not (
            node.deleting
            or node.marks.hook
            or Flag.MOVED in node.flags
            or node.ref in refs.SYSTEM_NAMESPACE_REFS
        )
    ]
    found = []
    for number, root in enumerate(roots):
        progress(number, len(roots))
        cascade = Cascade(view, root)
        lost = losses_in(view, cascade.nodes) + lost_pieces(view, cascade.nodes)
        destroys, strands = (
            [one for one in lost if one.protected is not False],
            _strandings(needs, index, cascade),
        )
        if destroys or strands:
            confirmations = Confirmations(needs, cascade)
            refusable = {one.node.ref for one in destroys if one.protected and not confirmations.of(one.node)}
            found.append(Risk(root.ref, len(cascade.nodes), destroys, strands, refusable))
    return sorted(found, key=lambda risk: (-len(risk.destroys), -len(risk.strands), risk.root))


class _NeedsByProvider:
    """An index of the needs that are neither guessed nor transient, by provider.

    A verdict searches for the needs of one cascade. A scan judges every root, so it lists them all once.
    """

    def __init__(self, needs: Needs) -> None:
        graph = needs.view.graph
        converted = {
            kind
            for kind, served in graph.kinds.items()
            if (crd := graph.get(served.crd)) and crd.targets(LinkType.CONVERTS)
        }
        alike: dict[tuple[Ref, bool], list[Edge]] = {}
        for node in graph.everything():
            if node.finalizers or node.ref.kind in converted or (node.links and node.targets(LinkType.NEEDS)):
                for edge in needs.edges.needs(node):
                    relation = edge.link.relation
                    if not (relation.transient or relation.guessed or relation.conventional):
                        alike.setdefault((edge.link.target, relation.includes_uses), []).append(edge)
        # Many dependents need the same object, such as a controller, and through it the same providers. So an
        # entry is a pair: every dependent's edge to that object, and the shared edges on to the provider.
        self.entries: dict[Ref, list[tuple[list[Edge], tuple[Edge, ...]]]] = {}
        for firsts in alike.values():
            for need in (one for one in needs.through(firsts[0]) if not one.is_conventional):
                self.entries.setdefault(need.provider, []).append((firsts, need.edges[1:]))


def _strandings(needs: Needs, index: _NeedsByProvider, cascade: Cascade) -> list[Hold]:
    """The dependents that the cascade would strand if no webhook put its deletes in order."""
    own_namespace = needs.view.own_namespace  # pruneguard never holds its own parts
    ways = [
        (provider, firsts, rest)
        for ref, provider in cascade.nodes.items()
        if ref in index.entries and can_be_held(provider) and ref.namespace != own_namespace
        for firsts, rest in index.entries[ref]
    ]
    if not ways:
        return []
    holds, found = Holds(needs, cascade, one_by_one=False), dict[Ref, Hold]()
    for provider, firsts, rest in sorted(ways, key=lambda way: (len(way[2]), way[0].ref)):
        for first in firsts:
            dependent, need = first.source, Need((first, *rest))
            if dependent.ref in found or ends_in_time(needs.view, cascade, need, provider):
                continue
            hold = holds.hold_for(need, provider)
            if hold and hold.override is None and hold.warn_reason in (None, WarnReason.HELD_LATER):
                found[dependent.ref] = hold
    for hold in holds_on_own_controllers(needs, cascade):
        if hold.blocks:
            found.setdefault(hold.dependent.ref, hold)
    return [found[ref] for ref in sorted(found)]
