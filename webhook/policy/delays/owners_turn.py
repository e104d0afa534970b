"""The owner's turn: a deployer does not delete the parts of what a controller is about to take apart.

That controller knows the order, as Cluster API does for a cluster's machines and its infrastructure. It
deletes the part itself, or the garbage collector does once the owner has gone. So such a delete can be
deferred although pruneguard has no right to delete the kind.
"""

from collections.abc import Iterator

from webhook.graph.grants import rules_in
from webhook.graph.graph import Graph
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.graph.rbac import allows
from webhook.needs.cascade import FOREGROUND
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.needs.wholes import whole_of
from webhook.policy.delays.teardowns import delay_for, deployers_teardown, working_controllers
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
    teardown, pruner = deployers_teardown(case), case.pruner
    if not (teardown or (pruner and pruner.inventories)):  # a denial would fail a Helm upgrade
        return
    for owner, is_owner in needs.ancestry.cascade_parents(root):
        if not (is_owner and takes_apart(needs, owner, root)):
            continue
        pending = graph.records.pending(owner.uid)
        if pending or needs.ancestry.will_be_deleted(owner):
            own = graph.records.pending(root.uid)
            since = teardown.since if teardown else own.since if own else needs.view.now
            need = Need((Edge(owner, Link(TAKES_APART, root.ref)),))
            yield from filter(None, [delay_for(case, need, since, OWNER_SECONDS)])


def takes_apart(needs: Needs, owner: Node, part: Node) -> bool:
    """Whether the owner's controller can delete the part before it removes its finalizer.

    One with no such right may be waiting for someone else to do that. In a foreground deletion the garbage
    collector deletes all parts at once, and in a circle of owners none would get its turn.
    """
    controllers, kind = working_controllers(needs, owner), needs.view.graph.kinds[part.ref.kind]
    if controllers is None or FOREGROUND in owner.finalizers or part.ref in needs.ancestry.ancestors(owner):
        return False
    rights = (rules_in(needs.edges.finalizers.grants_of(one), part.ref.namespace) for one in controllers)
    is_described = whole_of(needs.view, owner) == owner.ref
    return is_described or any(allows(rules, "delete", kind.group, kind.plural) for rules in rights)


def is_left_to_owner(verdict: Verdict) -> bool:
    """Whether the delete waits only for an owner that is going to take the object with it."""
    return all(isinstance(one, Hold) and one.need.relation is TAKES_APART for one in verdict.blocking)
