"""Whether a plan that was made in the middle of a teardown is still the one that the user agreed to."""

from collections.abc import Iterator

from webhook.graph.node import Node
from webhook.graph.refs import NAMESPACE
from webhook.needs.cascade import contents
from webhook.planning.plan import Plan


def drift(confirmed: Plan, plan: Plan) -> str:
    """The first difference that matters, or nothing."""
    agreed = {node.uid: node for node in confirmed.taken.values()}
    for node in _needing_agreement(plan):
        if node.uid not in agreed:
            return f"{node.ref} was not in the plan"
    for node in plan.taken.values():
        # Somebody has suspended it, say. Deleting it now would orphan what the run then waits for.
        was_taking = node.uid in agreed and _takes(agreed[node.uid])
        if was_taking and node.inventories and not _takes(node) and not node.deleting:
            return f"{node.ref} would no longer delete what it has deployed, as it did in the plan"
    return ""


def _needing_agreement(plan: Plan) -> Iterator[Node]:
    """What controllers own, and what is in a Namespace, comes and goes. An inventory must not grow."""
    yield from (node for step in plan.steps for node in (step.node, *step.stop))
    yield from plan.suspensions
    for ref, node in plan.taken.items():
        listed = not node.owners and ref in plan.parents and plan.parents[ref].kind != NAMESPACE
        if listed or ref.kind in plan.view.catalog.root_kinds:
            yield node
        if node.inventories:
            yield from contents(plan.view, node)  # these are pruned whoever owns them


def _takes(node: Node) -> bool:
    return any(inventory.deleted_with_root for inventory in node.inventories)
