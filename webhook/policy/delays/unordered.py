"""What the delays would put in order within one cascade, for the commands that count on no webhook."""

from collections.abc import Iterator

from webhook.graph.names import Mode
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.graph.refs import NAMESPACE, namespace_ref
from webhook.needs.cascade import SET, Cascade
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.policy.delays.finalizers_first import MAY_READ, READABLE, has_unknown_finalizer
from webhook.policy.delays.owners_turn import TAKES_APART, takes_apart
from webhook.policy.holds import Hold
from webhook.policy.warn_only import WarnReason

_MAY_CREATE = Relation(
    LinkType.NEEDS, "its finalizer may need in order to start a Pod or a Job", guessed=True
)


def delays_within(needs: Needs, cascade: Cascade) -> Iterator[Hold]:
    """Holds that only warn: one for each unknown finalizer, and one for each part that a deployer deletes.

    Nothing can be created in a terminating Namespace, and many controllers have to run a Pod there. So a
    resource goes before its Namespace, whatever else that holds. Manifests show no owners, so a whole stands
    for the owner of its vital pieces.
    """
    view, nodes = needs.view, cascade.nodes
    roots = (view.catalog.root_kinds - {NAMESPACE}) | {SET}
    deployed = [nodes[ref] for ref, parent in cascade.parents.items() if parent.ref.kind in roots]
    readable = next((one for one in deployed if one.ref.kind in READABLE and not one.deleting), None)
    for node in (one for one in nodes.values() if one.finalizers and has_unknown_finalizer(view, one)):
        namespace = nodes.get(namespace_ref(node.ref.namespace))
        if namespace and not namespace.deleting:
            yield _hold(needs, cascade, node, _MAY_CREATE, namespace)
        elif readable and node not in cascade.path(readable.ref):
            yield _hold(needs, cascade, node, MAY_READ, readable)
    for part in (one for one in deployed if not one.deleting):
        for owner in view.graph.owners(part) or view.linked(LinkType.LIVES_BY, part.ref):
            if owner.ref in cascade and owner.finalizers and takes_apart(needs, owner, part):
                yield _hold(needs, cascade, owner, TAKES_APART, part)


def _hold(needs: Needs, cascade: Cascade, dependent: Node, relation: Relation, provider: Node) -> Hold:
    return Hold.of(
        needs,
        Need((Edge(dependent, Link(relation, provider.ref)),)),
        cascade.path(provider.ref),
        Mode.ENFORCE,
        warn_reason=WarnReason.GUESSED,
        shares_deleted_namespace=relation is _MAY_CREATE,
    )
