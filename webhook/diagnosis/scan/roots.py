"""What the deletion of each root would destroy for good, and what it would strand, if nothing stopped it."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from webhook.deployers.lookup import deployer_for
from webhook.graph import refs
from webhook.graph.modes import mode_of, namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.needs.losses import Loss, losses_in
from webhook.needs.pieces import lost_pieces
from webhook.needs.wholes import whole_of
from webhook.policy.confirmations import Confirmations
from webhook.policy.holds import Hold, Holds, can_be_held, mode_of_need
from webhook.policy.roots.own_controller import holds_on_own_controllers
from webhook.policy.warn_only import WarnReason


class Stranding(NamedTuple):
    """A dependent that a root's deletion would strand."""

    dependent: Ref
    provider: Ref  # of those that it would lose, the one that it needs most directly
    mode: Mode | None  # in which the need is judged
    namespace: str  # the one whose label would set that mode; empty if there is none


class Destruction(NamedTuple):
    """A loss, with the mode in which it is judged."""

    loss: Loss
    mode: Mode | None
    is_refusable: bool  # it is protected, and no confirmation stands


class Risk(NamedTuple):
    """A root whose deletion would destroy or strand something."""

    root: Ref
    takes: int  # the number of objects in its cascade
    destroys: list[Destruction]
    strands: list[Stranding]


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
        destroys, strands = list(_destructions(needs, cascade)), _strandings(needs, index, cascade)
        if destroys or strands:
            found.append(Risk(root.ref, len(cascade.nodes), destroys, strands))
    return sorted(found, key=lambda risk: (-len(risk.destroys), -len(risk.strands), risk.root))


def _destructions(needs: Needs, cascade: Cascade) -> Iterator[Destruction]:
    graph, confirmations = needs.view.graph, Confirmations(needs, cascade)
    for loss in losses_in(needs.view, cascade.nodes) + lost_pieces(needs.view, cascade.nodes):
        if loss.protected is not False:
            mode = mode_of(graph, loss.node) or namespace_mode(graph, loss.namespace)
            yield Destruction(loss, mode, bool(loss.protected) and confirmations.of(loss.node) is None)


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


def _strandings(needs: Needs, index: _NeedsByProvider, cascade: Cascade) -> list[Stranding]:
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
    holds, found = Holds(needs, cascade, one_by_one=False), dict[Ref, Stranding]()
    for provider, firsts, rest in sorted(ways, key=lambda way: (len(way[2]), way[0].ref)):
        path = cascade.path(provider.ref)
        for first in firsts:
            dependent = first.source
            if dependent.ref in found or _goes_in_time(needs, cascade, dependent, path):
                continue
            hold = holds.hold_for(Need((first, *rest)), provider)
            if hold and hold.override is None and hold.warn_reason in (None, WarnReason.HELD_LATER):
                found[dependent.ref] = _stranding(needs, hold)
    for hold in holds_on_own_controllers(needs, cascade):
        if hold.blocks:
            found.setdefault(hold.dependent.ref, _stranding(needs, hold))
    return [found[ref] for ref in sorted(found)]


def _stranding(needs: Needs, hold: Hold) -> Stranding:
    places = (*(edge.source for edge in hold.need.edges), hold.provider)
    namespace = next(filter(None, (node.ref.namespace for node in places)), "")
    return Stranding(
        hold.dependent.ref, hold.provider.ref, mode_of_need(needs, hold.need, hold.provider), namespace
    )


def _goes_in_time(needs: Needs, cascade: Cascade, dependent: Node, path: tuple[Node, ...]) -> bool:
    """Whether the dependent finishes, with nobody's help, before the provider at the end of `path` goes."""
    if dependent.ref not in cascade:
        return False
    if dependent.ref.kind in refs.REGISTRATIONS:  # it goes at once, and then nothing calls its backend
        return True
    provider = path[-1]
    if refs.namespace_ref(provider.ref.namespace) in cascade:
        return False
    whole = whole_of(needs.view, dependent)
    if any(node.ref in (dependent.ref, whole) for node in path[:-1]):
        return True
    # Find the last object that takes both. If it is an Argo CD Application, its waves may set the order.
    own_path = cascade.path(dependent.ref)
    for (parent, later), (_, earlier) in zip(pairwise(path), pairwise(own_path), strict=False):
        if later is not earlier:
            return deployer_for(parent.ref).deletes_first(parent, earlier.ref, later.ref)
    return False
