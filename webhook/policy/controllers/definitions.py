"""Holds a CRD whose instances have lost their controller: its deletion would hang, and cannot be undone.

It only warns if a workload with wildcard rights might be that controller.
"""

from collections.abc import Iterator

from webhook.graph.modes import mode_of, opted_in, strictest_mode
from webhook.graph.names import Mode
from webhook.graph.node import Flag, Link, LinkType, Node, Relation
from webhook.needs.cascade import Cascade
from webhook.needs.controllers.lost import former_namespaces, has_no_controller, may_have_hidden_controller
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.policy.holds import Hold
from webhook.policy.warn_only import WarnReason

CONTROLLER_GONE = Relation(LinkType.NEEDS, "would hang, as no workload removes the finalizer")


def holds_on_definitions(needs: Needs, cascade: Cascade) -> Iterator[Hold]:
    """A hold on each CRD in the cascade, for each of its instances whose finalizer has no controller."""
    if cascade.root.deleting or cascade.root.marks.hook or len(cascade.nodes) == 1:
        return
    graph = needs.view.graph
    for kind, finalizer in needs.edges.finalizers.in_use():
        crd = cascade.nodes.get(graph.kinds[kind].crd)
        if crd and not crd.deleting:
            instances = needs.view.find(graph.finalized.get((kind, finalizer)))
            chain = cascade.path(crd.ref)
            yield from filter(None, (_hold(needs, chain, instance, finalizer) for instance in instances))


def _hold(needs: Needs, chain: tuple[Node, ...], instance: Node, finalizer: str) -> Hold | None:
    view, finalizers, crd = needs.view, needs.edges.finalizers, chain[-1]
    mode = Mode.ENFORCE if view.enforce_all else mode_of(view.graph, instance) or mode_of(view.graph, crd)
    if mode is None and not instance.ref.namespace:
        # Such an object takes the mode of its controller, and that must not end when the controller goes.
        mode = strictest_mode(view.graph, former_namespaces(view, finalizers, instance, finalizer))
    if not (mode and opted_in(mode)) or Flag.MOVED in instance.flags:
        return None
    if not has_no_controller(view, finalizers, instance, finalizer):
        return None
    need = Need((Edge(instance, Link(CONTROLLER_GONE, crd.ref), finalizer=finalizer),))
    is_guess = may_have_hidden_controller(view, finalizers, instance, finalizer)
    return Hold.of(needs, need, chain, mode, warn_reason=WarnReason.GUESSED if is_guess else None)
