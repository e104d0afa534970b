"""Who waits for whom. A hold that would close a circle of waiting is dropped, so the guard never wedges."""

from collections.abc import Iterator

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph.node import Node, Until
from webhook.graph.refs import NAMESPACE, Ref
from webhook.needs.ancestry import waits_for_owner
from webhook.needs.cascade import FOREGROUND, Cascade, contents, owned
from webhook.needs.index import Needs, may_be_needed
from webhook.needs.wholes import parts_of
from webhook.policy.holds import Hold, Holds


class WaitForGraph:
    """Seen from one object whose delete is being judged."""

    def __init__(self, needs: Needs, root: Ref) -> None:
        self._needs, self._view, self._root = needs, needs.view, root
        self._independent: set[Ref] = set()
        self._waits: dict[Ref, list[Node]] = {}
        self._needed: dict[tuple[str, str], list[Node]] = {}

    def would_deadlock(self, hold: Hold) -> bool:
        queue = self.awaited(hold)
        seen = {node.ref for node in queue}
        for node in queue:
            if node.ref == self._root:
                return True
            if node.ref in self._independent:
                continue
            if node.ref not in self._waits:
                self._waits[node.ref] = list(self._finishing(node) if node.deleting else self._starting(node))
            for other in self._waits[node.ref]:
                if other.ref not in seen:
                    seen.add(other.ref)
                    queue.append(other)
        self._independent |= seen
        return False

    def awaited(self, hold: Hold) -> list[Node]:
        """What has to go for the hold to end."""
        if hold.need.relation.until is Until.PARTS_GONE and hold.dependent.deleting:
            return parts_of(self._view, hold.dependent)
        if hold.need.relation.transient:
            return []
        return [hold.dependent]

    def _finishing(self, node: Node) -> Iterator[Node]:
        """What an object that is being deleted waits for."""
        waits_until_gone = deployer_for(node.ref).waits_until_gone(node)
        for child in contents(self._view, node):
            # Whatever runs Helm waits for the end of the uninstall.
            if waits_until_gone or not child.deleting or not is_api_object(child.ref):
                yield child
        if FOREGROUND in node.finalizers:
            for child in owned(self._view, node):
                if any(owner.uid == node.uid and owner.blocks for owner in child.owners):
                    yield child

    def _starting(self, node: Node) -> Iterator[Node]:
        """What must happen before an object's delete is sent and admitted."""
        for hold in Holds(self._needs, Cascade(self._view, node)):
            if hold.blocks:
                yield from self.awaited(hold)
        deletion_path = self._needs.ancestry.deletion_path(node, retried_only=True)
        if not deletion_path:
            return
        parent = deletion_path[0].node
        if deletion_path[0].is_owner:
            owners = (one for one in self._needs.ancestry.cascade_parents(node) if one.is_owner)
            yield from (one.node for one in owners if not one.node.deleting or waits_for_owner(one))
        elif not parent.deleting:
            yield parent
        elif parent.ref.kind == NAMESPACE:
            # One denial stops the namespace controller for the rest of that kind.
            yield from (sibling for sibling in self._needed_siblings(node) if sibling.ref < node.ref)
        if any(inventory.waves for inventory in parent.inventories):
            deployer, siblings = deployer_for(parent.ref), contents(self._view, parent)
            yield from (one for one in siblings if deployer.deletes_first(parent, one.ref, node.ref))

    def _needed_siblings(self, node: Node) -> list[Node]:
        view, key = self._view, node.ref[:2]
        if key not in self._needed:
            self._needed[key] = [
                sibling
                for sibling in view.present(view.graph.of_kind(*key))
                if not sibling.deleting and may_be_needed(view.graph, view.catalog, sibling.ref)
            ]
        return self._needed[key]
