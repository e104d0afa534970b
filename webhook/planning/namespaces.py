"""Puts the finalized custom resources of a Namespace before the Namespace itself in a safe order."""

from collections.abc import Iterator

from webhook.graph.names import Mode
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.graph.refs import is_kubernetes_kind, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.policy.holds import Hold
from webhook.policy.warn_only import WarnReason

_MAY_CREATE = Relation(
    LinkType.NEEDS, "its finalizer may need in order to start a Pod or a Job", guessed=True
)


def finalizers_before_namespace(needs: Needs, cascade: Cascade) -> Iterator[Hold]:
    """A guessed hold on each Namespace of the cascade, for each custom resource with an unknown finalizer.

    Nothing can be created in a terminating Namespace, and many finalizers have to run something there.
    """
    view = needs.view
    for kind, finalizer in needs.edges.finalizers.in_use():
        if is_kubernetes_kind(kind) or view.catalog.knows_needs_of(kind, finalizer):
            continue
        for node in view.find(ref for ref in view.graph.finalized.get((kind, finalizer)) if ref in cascade):
            namespace = cascade.nodes.get(namespace_ref(node.ref.namespace))
            if namespace and not namespace.deleting:
                yield _hold(cascade, namespace, node)


def _hold(cascade: Cascade, namespace: Node, dependent: Node) -> Hold:
    need = Need((Edge(dependent, Link(_MAY_CREATE, namespace.ref)),))
    return Hold(
        chain=cascade.path(namespace.ref),
        reason=need.reason,
        mode=Mode.ENFORCE,
        warn_reason=WarnReason.GUESSED,
        need=need,
        shares_deleted_namespace=True,
    )
