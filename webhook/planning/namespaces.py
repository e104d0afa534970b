"""In a safe order, puts the custom resources that have finalizers before the Namespace that they are in."""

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
    """A guessed hold on a Namespace in the cascade, for each custom resource in it that has a finalizer.

    Nothing can be created in a terminating Namespace, and many controllers have to run a Pod there before
    they remove their finalizer. A resource whose needs a profile gives is left out.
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
