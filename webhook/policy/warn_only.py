"""Broken needs that only warn, because a denial would block ordinary work."""

from enum import StrEnum

from webhook.deployers.lookup import deployer_for, roots_of
from webhook.graph.modes import namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import PAUSED, LinkType, Node
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Need, Needs
from webhook.policy.ended_needs import EndedNeeds


class WarnReason(StrEnum):
    GUESSED = "guessed"
    REPLACEABLE = "replaceable"
    REGENERATED = "regenerated"
    FOREIGN = "foreign"
    CYCLE = "cycle"
    HELD_LATER = "held-later"


class WarnOnlyCases:
    """Given one delete."""

    def __init__(self, needs: Needs, cascade: Cascade) -> None:
        self._needs, self._view, self._ancestry = needs, needs.view, needs.ancestry
        self._cascade, self._root, self._ended_needs = cascade, cascade.root, EndedNeeds(needs, cascade)
        self._regenerated: dict[Ref, bool] = {}

    def of(
        self, need: Need, chain: tuple[Node, ...], mode: Mode, *, shares_deleted_namespace: bool
    ) -> WarnReason | None:
        relation, provider = need.relation, chain[-1]
        links = [edge.link for edge in need.edges]
        if relation.guessed:
            return WarnReason.GUESSED
        if any(link.foreign and not self._consents(link.target.namespace, mode) for link in links):
            return WarnReason.FOREIGN
        if provider is self._root and need.dependent.ref in self._cascade:
            return WarnReason.CYCLE  # nothing deletes the dependent until the provider has gone
        if relation.transient:
            return WarnReason.REPLACEABLE if self._is_being_changed(provider) else None
        if any(link.relation.replaceable for link in links) and not self._is_teardown(chain):
            return WarnReason.REPLACEABLE
        if shares_deleted_namespace:
            return None
        if self._is_regenerated(provider):
            return WarnReason.REGENERATED
        may_go_too = self._has_clean_up_hook(chain) or self._is_pruned_with(need.dependent, provider)
        return WarnReason.HELD_LATER if may_go_too else None

    def _consents(self, namespace: str, mode: Mode) -> bool:
        return self._view.enforce_all or namespace_mode(self._view.graph, namespace) in (Mode.ENFORCE, mode)

    def _is_being_changed(self, provider: Node) -> bool:
        """An upgrade fails on a denial, and a GitOps controller forgets the object or puts it back."""
        graph = self._view.graph
        roots = self._view.present(roots_of(graph, provider))
        return any(deployer_for(root.ref).is_changing(graph, root) for root in roots)

    def _is_teardown(self, chain: tuple[Node, ...]) -> bool:
        roots = self._view.catalog.root_kinds
        if any(node.ref.kind in roots for node in chain[:-1]):
            return True
        deletion_path = self._ancestry.deletion_path(self._root)
        above = () if deletion_path is None else (self._root, *(parent.node for parent in deletion_path))
        return any(node.ref.kind in roots or self._ancestry.deferred(node) for node in above)

    def _is_regenerated(self, provider: Node) -> bool:
        if provider.ref not in self._regenerated:
            can_return = not self._needs.is_terminating(provider.ref.namespace)
            self._regenerated[provider.ref] = can_return and any(
                self._is_active(user) and self._is_active(self._view.get(link.regenerator))
                for user in self._view.linked(LinkType.NEEDS, provider.ref)
                for link in user.links
                if link.target == provider.ref and link.regenerator
            )
        return self._regenerated[provider.ref]

    def _is_active(self, node: Node | None) -> bool:
        return node is not None and PAUSED not in node.states and self._ended_needs.stays(node)

    def _has_clean_up_hook(self, chain: tuple[Node, ...]) -> bool:
        """A release's pre-delete hook may remove the dependent, and runs only if this delete is admitted."""
        return any(deployer_for(node.ref).has_cleanup_hook(self._view.graph, node) for node in chain[1:])

    def _is_pruned_with(self, dependent: Node, provider: Node) -> bool:
        """Flux prunes in the order of kinds, so the provider's owner can come just before the dependent."""
        root = self._root
        if provider is root or root.ref.kind in self._view.catalog.root_kinds:
            return False
        listed_by = {holder.ref for holder in self._ancestry.listed_by(root)}
        return any(holder.ref in listed_by for holder in self._ancestry.listed_by(dependent))
