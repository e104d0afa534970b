"""The holds that count against one delete."""

from collections.abc import Iterator

from webhook.graph.node import Node
from webhook.teardown.cascade import Cascade
from webhook.teardown.holds import Hold, Holds, Leniency
from webhook.teardown.needs import Needs
from webhook.teardown.waiting import Waiting


def can_be_ordered(root: Node) -> bool:
    return any(inventory.takes and inventory.pruning.orderable for inventory in root.inventories)


def final_holds(needs: Needs, cascade: Cascade) -> Iterator[Hold]:
    """With `teardown: ordered` honoured, and with those that would wedge turned into warnings."""
    root = cascade.root
    ordered = root.ordered and can_be_ordered(root)
    waiting = Waiting(needs, root.ref)
    for hold in Holds(needs, cascade):
        # Each provider is held when its turn comes. A dependent that stays would make that last for ever.
        if ordered and hold.trapped:
            continue
        yield hold._replace(leniency=Leniency.CYCLE) if hold.blocks and waiting.closes_circle(hold) else hold
