"""Finds the holds that would deadlock: those whose dependent waits, in turn, for the held object."""

from collections.abc import Iterator

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph.node import Node, Until
from webhook.graph.refs import NAMESPACE, Ref
from webhook.graph.walk import reachable
from webhook.needs.ancestry import waits_for_owner
from webhook.needs.cascade import FOREGROUND, Cascade, contents, owned
from webhook.needs.index import Needs, may_be_needed
from webhook.needs.wholes import parts_of
from webhook.policy.holds import Hold, Holds


class WaitForGraph:
    """Which objects wait for which others to go, explored on demand for the delete of `root`."""

    def __init__(self, needs: Needs, root: Ref) -> None:
        self._needs, self._view, self._root = needs, needs.view, root
        self._waits: dict[Ref, list[Node]] = {}
        self._needed: dict[tuple[str, str], list[Node]] = {}

    def would_deadlock(self, hold: Hold) -> bool:
        """Whether something that the hold waits for is waiting, directly or not, for the root to go."""
        seen = set()
        for node in reachable(self.awaited(hold), self._awaited_by):
            if node.ref == self._root:
                return True
            seen.add(node.ref)
        self._waits |= {ref: [] for ref in seen}  # none waits for the root, so none is followed again
        return False

    def _awaited_by(self, node: Node) -> list[Node]:
        if node.ref not in self._waits:
            awaited_by = self._awaited_to_finish if node.deleting else self._awaited_to_start
            self._waits[node.ref] = list(awaited_by(node))
        return self._waits[node.ref]

    def awaited(self, hold: Hold) -> list[Node]:
        """What has to go for the hold to end."""
        if hold.waits_for:
            return list(hold.waits_for)
        if hold.need.relation.until is Until.PARTS_GONE and hold.dependent.deleting:
            return parts_of(self._view, hold.dependent)
        if hold.need.relation.transient:
            return []
        return [hold.dependent]

    def _awaited_to_finish(self, node: Node) -> Iterator[Node]:
        """What an object that is being deleted waits for before it goes."""
        waits_until_gone = deployer_for(node.ref).waits_until_gone(node)
        for child in contents(self._view, node):
            # Most deployers wait only until a delete is admitted. But an object that runs Helm, such as a
            # HelmRelease, always waits for the end of its release's uninstall.
            if waits_until_gone or not child.deleting or not is_api_object(child.ref):
                yield child
        if FOREGROUND in node.finalizers:
            for child in owned(self._view, node):
                if any(owner.uid == node.uid and owner.blocks for owner in child.owners):
                    yield child

    def _awaited_to_start(self, node: Node) -> Iterator[Node]:
        """What a live object waits for before its own delete is sent and admitted."""
        for hold in Holds(self._needs, Cascade(self._view, node)):
            if hold.blocks:
                yield from self.awaited(hold)
        path = self._needs.ancestry.deletion_path(node, retried_only=True)
        if not path:
            return
        parent = path[0].node
        if path[0].is_owner:
            owners = (one for one in self._needs.ancestry.cascade_parents(node) if one.is_owner)
            yield from (one.node for one in owners if not one.node.deleting or waits_for_owner(one))
        elif not parent.deleting:
            yield parent
        elif parent.ref.kind == NAMESPACE:
            # The namespace controller deletes the objects of a kind in the order of their names, and stops at
            # the first denial. So this object waits for any held one with an earlier name.
            yield from (sibling for sibling in self._needed_siblings(node) if sibling.ref < node.ref)
        if any(inventory.waves for inventory in parent.inventories):
            deployer, siblings = deployer_for(parent.ref), contents(self._view, parent)
            yield from (one for one in siblings if deployer.deletes_first(parent, one.ref, node.ref))

    def _needed_siblings(self, node: Node) -> list[Node]:
        """The live objects of the same kind and namespace whose deletes might be held."""
        view, key = self._view, node.ref[:2]
        if key not in self._needed:
            self._needed[key] = [
                sibling
                for sibling in view.present(view.graph.of_kind(*key))
                if not sibling.deleting and may_be_needed(view.graph, view.catalog, sibling.ref)
            ]
        return self._needed[key]
