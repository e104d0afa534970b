"""Refuses a root whose deletion takes the controller that carries it out. No order is safe then."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from webhook.graph import refs
from webhook.graph.modes import mode_of, opted_in, strictest_mode
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Need, Needs
from webhook.needs.view import View
from webhook.policy.ended_needs import EndedNeeds
from webhook.policy.findings import Finding
from webhook.policy.holds import Hold, can_be_held

_PARTS = refs.WORKLOADS | {refs.ACCOUNT}


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnControllerHold(Hold):
    """A hold on a controller or its account, for a deployer's root that both needs it and would prune it."""


def own_controller_hold(findings: Iterable[Finding]) -> OwnControllerHold | None:
    return next((one for one in findings if isinstance(one, OwnControllerHold) and one.blocks), None)


def holds_on_own_controllers(needs: Needs, cascade: Cascade) -> Iterator[OwnControllerHold]:
    """One hold for each controller that would be pruned by a root whose finalizer it has to remove.

    Of nested roots, the dependent is the one nearest to the controller. The others reach the controller only
    through that one, so it is the one to change.
    """
    if cascade.root.deleting or cascade.root.marks.hook:
        return
    for parts in _deployer_controllers(needs, cascade):
        above = (root for part in parts for root in needs.ancestry.ancestors(part).values())
        roots = (root for root in above if _would_prune(cascade, root))
        if hold := next(filter(None, (_hold(needs, cascade, root, parts) for root in roots)), None):
            yield hold


def _deployer_controllers(needs: Needs, cascade: Cascade) -> Iterator[list[Node]]:
    """For each controller of a root in the cascade, what the cascade takes of it: workload and account."""
    nodes = cascade.nodes
    roots = [node for node in nodes.values() if node.inventories]
    if not roots or not any(ref.kind in _PARTS for ref in nodes):
        return
    workloads = {
        workload.ref: workload
        for root in roots
        for finalizer in root.finalizers
        for workload in needs.edges.finalizers.controllers(root, finalizer).workloads
    }
    for ref, workload in workloads.items():
        taken = [nodes[one] for one in (ref, *workload.targets(LinkType.RUNS_AS)) if one in nodes]
        yield list(filter(can_be_held, taken))


def _would_prune(cascade: Cascade, root: Node) -> bool:
    is_deleted = bool(root.inventories) and root.ref in cascade and not root.deleting
    return is_deleted and not cascade.loses_finalizer(root)


def _hold(needs: Needs, cascade: Cascade, root: Node, parts: list[Node]) -> OwnControllerHold | None:
    view = needs.view
    own = cascade if root.ref == cascade.root.ref else Cascade(view, root)
    need = _broken_need(needs, own, {part.ref for part in parts})
    mode = _mode(view, cascade, root) if need else None
    if not (need and mode and opted_in(mode)):
        return None
    chain = (*cascade.path(root.ref), *own.path(need.provider)[1:])
    return OwnControllerHold.of(needs, need, chain, mode)


def _broken_need(needs: Needs, own: Cascade, parts: set[Ref]) -> Need | None:
    """The root's need for a workload or account in `parts` that it deletes itself. None if another would do.

    `own` is the root's cascade.
    """
    ended = EndedNeeds(needs, own)
    for need in needs.of(own.root):
        is_known = need.edges[0].finalizer and not need.relation.guessed
        if is_known and need.provider in parts and need.provider in own and not ended.is_met_elsewhere(need):
            return need
    return None


def _mode(view: View, cascade: Cascade, root: Node) -> Mode | None:
    """The root's mode. If it has none, the strictest in the cascade, which would be left half deleted."""
    if view.enforce_all:
        return Mode.ENFORCE
    names = {ref.name if ref.kind == refs.NAMESPACE else ref.namespace for ref in cascade.nodes}
    return mode_of(view.graph, root) or strictest_mode(view.graph, names)
