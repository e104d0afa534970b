"""Holds a CRD until the root that lists objects of its kind has had all its other deletes admitted.

After a denial, Flux and Helm start again from the whole list. A kind that has gone is an error for them,
not an object that has gone, so with the CRD every later attempt would fail.
"""

from collections.abc import Iterator

from webhook.deployers.lookup import deployer_for
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.graph.records import Refusal
from webhook.graph.refs import CRD, ApiKind
from webhook.needs.cascade import Cascade, contents
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.policy.holds import Hold, Holds

LISTS_KIND = Relation(
    LinkType.NEEDS, "defines a kind that it lists: without that, it cannot try the rest again"
)


def defines_listed_kind(graph: Graph, root: Node, node: Node) -> bool:
    """Whether the object is a CRD, and the root lists an object of its kind. That one may have gone."""
    if not isinstance(node.details, ApiKind):
        return False
    return node.details.kind in (ref.kind for ref in deployer_for(root.ref).listed(graph, root))


def holds_for_retries(needs: Needs, crd: Node) -> Iterator[Hold]:
    """A hold for each root that is deleting the CRD, and has other objects left to delete.

    This is for deployers that delete CRDs last. Helm deletes them early, so for a release
    `policy/deferral.py` predicts the refusals instead.
    """
    if crd.ref.kind != CRD or crd.deleting:
        return
    graph = needs.view.graph
    for root in needs.ancestry.listed_by(crd):
        deployer = deployer_for(root.ref)
        is_retrying = root.deleting and deployer.can_be_ordered(root) and deployer.deletes(graph, root, crd)
        if not (is_retrying and defines_listed_kind(graph, root, crd)):
            continue
        members = contents(needs.view, root)
        left = tuple(one for one in members if one.ref not in (crd.ref, root.ref) and _is_left(needs, one))
        if left and (mode := _mode(needs, [root, *members], left)):
            need = Need((Edge(root, Link(LISTS_KIND, crd.ref)),))
            yield Hold.of(needs, need, (crd,), mode, waits_for=left)


def _is_left(needs: Needs, member: Node) -> bool:
    """Whether the member's delete has been refused, or is about to be.

    CRDs come last. So any other live member has been refused, even if its blocker has gone since.
    """
    return not member.deleting and (member.ref.kind != CRD or any(_refusing_modes(needs, member)))


def _refusing_modes(needs: Needs, member: Node) -> Iterator[Mode]:
    if needs.view.graph.records.get(Refusal, member.uid):
        yield Mode.ENFORCE
    yield from (hold.mode for hold in Holds(needs, Cascade(needs.view, member)) if hold.blocks)


def _mode(needs: Needs, objects: list[Node], left: tuple[Node, ...]) -> Mode | None:
    """Enforce if the root or one of its objects is enforced, or an enforced dependent holds one of them.

    Audit mode refuses no member, so it has no reason to report the CRD.
    """
    view = needs.view
    is_enforced = (
        view.enforce_all
        or any(mode_of(view.graph, one) is Mode.ENFORCE for one in objects)
        or any(Mode.ENFORCE in _refusing_modes(needs, one) for one in left)
    )
    return Mode.ENFORCE if is_enforced else None
