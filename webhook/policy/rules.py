"""The holds that count against one delete."""

from collections.abc import Iterator

from webhook.graph.node import Node
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.policy.deadlock import WaitForGraph
from webhook.policy.holds import Hold, Holds
from webhook.policy.warn_only import WarnReason


def can_be_ordered(root: Node) -> bool:
    return any(inventory.takes and inventory.pruning.orderable for inventory in root.inventories)


def final_holds(needs: Needs, cascade: Cascade) -> Iterator[Hold]:
    """With `teardown: ordered` honoured, and with those that would wedge turned into warnings."""
    waiting = WaitForGraph(needs, cascade.root.ref)
    for hold in Holds(needs, cascade):
        # Each provider is held when its turn comes. A dependent that stays would make that last for ever.
        if hold.shares_deleted_namespace and any(
            node.ordered and can_be_ordered(node) for node in hold.chain
        ):
            continue
        yield (
            hold._replace(warn_reason=WarnReason.CYCLE)
            if hold.blocks and waiting.would_deadlock(hold)
            else hold
        )
