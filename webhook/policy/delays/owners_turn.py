"""The owner's turn: a deployer does not delete the parts of what a controller is about to take apart.

That controller knows the order, as Cluster API does for a cluster's machines and its infrastructure. It
deletes the part itself, or the garbage collector does once the owner has gone. So such a delete can be
deferred although pruneguard has no right to delete the kind.

In a foreground deletion the garbage collector deletes all parts at once, and the owner may be waiting for
that. So there only a vital piece of a whole is kept, and only while the whole's parts are going without it.
"""

from collections.abc import Iterator
from dataclasses import replace

from webhook.deployers.base import may_be_garbage_collector
from webhook.graph.grants import rules_in
from webhook.graph.graph import Graph
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.graph.rbac import allows
from webhook.needs.cascade import FOREGROUND
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.needs.wholes import parts_of, whole_of
from webhook.policy.delays.teardowns import Teardown, delay_for, deployers_teardown, working_controllers
from webhook.policy.findings import Finding
from webhook.policy.holds import Hold, can_be_held
from webhook.policy.verdict import Case, Verdict

# Taking a cluster apart often takes longer than `GUESS_SECONDS`.
OWNER_SECONDS = 3600
TAKES_APART = Relation(LinkType.NEEDS, "its owner's controller deletes in its turn", conventional=True)


def may_wait_for_owner(graph: Graph, node: Node) -> bool:
    """A quick filter: if it is false, the rule does not delay the object."""
    is_deployed = node.owners and (node.release or node.ref in graph.listed_by.entries)
    return bool(is_deployed) and any(owner.finalizers for owner in graph.owners(node))


def owners_turn(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds a hold on a part whose owner is being finalized, or is about to be."""
    yield from findings
    needs, root, graph = case.needs, case.root, case.needs.view.graph
    if not root.owners or case.cascade.orphan or not can_be_held(root):
        return
    teardown, pruner = deployers_teardown(case) or _foreground_teardown(case), case.pruner
    if not (teardown or (pruner and pruner.inventories)):  # a denial would fail a Helm upgrade
        return
    for owner, is_owner in needs.ancestry.cascade_parents(root):
        if not (is_owner and takes_apart(needs, owner, root, case.user)):
            continue
        pending = graph.records.pending(owner.uid)
        if pending or needs.ancestry.will_be_deleted(owner):
            own = graph.records.pending(root.uid)
            since = teardown.since if teardown else own.since if own else needs.view.now
            need = Need((Edge(owner, Link(TAKES_APART, root.ref)),))
            if hold := delay_for(case, need, since, OWNER_SECONDS):
                is_foreground = _is_foreground(owner, case.user)
                yield replace(hold, waits_for=tuple(parts_of(needs.view, owner))) if is_foreground else hold


def _foreground_teardown(case: Case) -> Teardown | None:
    """The owner's foreground deletion, if the garbage collector has sent the delete.

    In any other deletion the garbage collector waits until the owner has gone.
    """
    owners = case.needs.view.graph.owners(case.root) if may_be_garbage_collector(case.user) else ()
    return next((Teardown(one.deleted_at) for one in owners if one.deleting), None)


def _is_foreground(owner: Node, user: str) -> bool:
    """Whether the owner is being deleted in the foreground.

    The finalizer `foregroundDeletion` can go before all the owned objects have, so the sender counts too.
    """
    return FOREGROUND in owner.finalizers or may_be_garbage_collector(user)


def takes_apart(needs: Needs, owner: Node, part: Node, user: str = "") -> bool:
    """Whether the owner's controller can delete the part before it removes its finalizer.

    One with no such right may be waiting for someone else to do that. In a circle of owners none would get
    its turn.
    """
    controllers, kind = working_controllers(needs, owner), needs.view.graph.kinds[part.ref.kind]
    if controllers is None or part.ref in needs.ancestry.ancestors(owner):
        return False
    if _is_foreground(owner, user):
        return _outlasts_parts(needs, owner, part)
    rights = (rules_in(needs.edges.finalizers.grants_of(one), part.ref.namespace) for one in controllers)
    is_described = whole_of(needs.view, owner) == owner.ref
    return is_described or any(allows(rules, "delete", kind.group, kind.plural) for rules in rights)


def _outlasts_parts(needs: Needs, whole: Node, piece: Node) -> bool:
    """Whether the whole lives by this piece, and has parts left, none of which goes with the piece."""
    parts = parts_of(needs.view, whole) if whole_of(needs.view, whole) == whole.ref else []
    is_vital = piece.ref in whole.targets(LinkType.LIVES_BY)
    return bool(parts) and is_vital and all(piece.ref not in needs.ancestry.ancestors(one) for one in parts)


def is_left_to_owner(verdict: Verdict) -> bool:
    """Whether the delete waits only for an owner that is going to take the object with it."""
    return all(isinstance(one, Hold) and one.need.relation is TAKES_APART for one in verdict.blocking)
