"""Which needs one delete would break, and how much each of them weighs."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import zip_longest
from typing import NamedTuple

from webhook.graph import refs
from webhook.graph.grants import Grant, grant_of, grants, may_finalize
from webhook.graph.modes import mode_of, namespace_mode, opted_in
from webhook.graph.names import Mode
from webhook.graph.node import MOVED, PAUSED, Node, Tie, Workload
from webhook.graph.rbac import covers
from webhook.graph.refs import Ref, namespace_ref
from webhook.graph.releases import release_of, status_of
from webhook.teardown.cascade import Cascade
from webhook.teardown.edges import POD_STOPS, Edge
from webhook.teardown.needs import Need, Needs, may_be_needed
from webhook.teardown.overrides import Override, find_override
from webhook.teardown.wholes import is_spent, whole_of


class Leniency(StrEnum):
    """Why a broken need only warns."""

    GUESSED = "guessed"
    REPLACEABLE = "replaceable"
    REGENERATED = "regenerated"
    FOREIGN = "foreign"
    CYCLE = "cycle"


class Hold(NamedTuple):
    need: Need
    chain: tuple[Node, ...]  # from the object that is deleted to the provider
    mode: Mode
    trapped: bool  # a Namespace takes the dependent and the provider at once
    leniency: Leniency | None
    override: Override | None

    @property
    def dependent(self) -> Node:
        return self.need.dependent

    @property
    def provider(self) -> Node:
        return self.chain[-1]

    @property
    def blocks(self) -> bool:
        return self.leniency is None and self.override is None


class Holds:
    """Of one delete. Cycles among them are broken later.

    `one_by_one` counts on the webhook to hold each provider in the cascade when its own delete comes.
    """

    def __init__(self, needs: Needs, cascade: Cascade, *, one_by_one: bool = True) -> None:
        self._needs, self._cascade, self._one_by_one = needs, cascade, one_by_one
        self._view, self._ancestry, self._root = needs.view, needs.ancestry, cascade.root
        self._regenerated: dict[Ref, bool] = {}

    def __iter__(self) -> Iterator[Hold]:
        root = self._root
        # Helm deletes and recreates its hooks, and `clusterctl move` deletes what it has copied.
        if root.deleting or root.hook or MOVED in root.tags:
            return
        for provider in self.providers():
            for need in self._needs.on(provider, transient=provider is root):
                if hold := self._weigh(need, provider):
                    yield hold

    def providers(self) -> Iterator[Node]:
        graph, catalog = self._view.graph, self._view.catalog
        for ref, node in self._cascade.nodes.items():
            if may_be_needed(graph, catalog, ref) and can_be_held(node):
                yield node

    def _weigh(self, need: Need, provider: Node) -> Hold | None:
        dependent, cascade = need.dependent, self._cascade
        home = cascade.nodes.get(namespace_ref(provider.ref.namespace))
        trapped = home is not None and not home.deleting and dependent.ref.namespace == home.ref.name
        if not trapped and self._finishes_first(dependent, provider):
            return None
        mode = self._mode(need, provider)
        if not opted_in(mode) or self._has_lapsed(need) or self._is_met_elsewhere(need):
            return None
        chain = (*cascade.path(home.ref), provider) if trapped and home else cascade.path(provider.ref)
        leniency = self._leniency(need, chain, mode, trapped)
        override = find_override(self._view, self._ancestry, need, chain)
        return Hold(need, chain, mode, trapped, leniency, override)

    def _finishes_first(self, dependent: Node, provider: Node) -> bool:
        """The dependent is going too, and the provider's own delete is still to come and can be held."""
        root, cascade = self._root, self._cascade
        if provider is root or not self._one_by_one:
            return dependent.ref == root.ref
        if dependent.ref in cascade:
            return not self._is_in_earlier_wave(provider, dependent)
        at_once = root.ref.kind == refs.CRD or root.ref == namespace_ref(provider.ref.namespace)
        return not at_once and self._ancestry.leaving(dependent)

    def _is_in_earlier_wave(self, provider: Node, dependent: Node) -> bool:
        holder = self._cascade.parents.get(provider.ref)
        if holder is None or holder is not self._cascade.parents.get(dependent.ref):
            return False
        return any(
            inventory.waves and inventory.waves.get(provider.ref, 0) > inventory.waves.get(dependent.ref, 0)
            for inventory in holder.inventories
        )

    def _mode(self, need: Need, provider: Node) -> Mode:
        graph, dependent = self._view.graph, need.dependent
        if self._view.enforce_all:
            return Mode.ENFORCE
        mode = mode_of(graph, dependent)
        if mode is None and need.relation.tie is Tie.CONVERTS:
            dependent = self._needs.edges.definition(dependent) or dependent
            mode = mode_of(graph, dependent)
        if mode is None and not dependent.ref.namespace:
            mode = mode_of(graph, provider)
        return mode or Mode.OFF

    def _has_lapsed(self, need: Need) -> bool:
        view, dependent, relation = self._view, need.dependent, need.relation
        if MOVED in dependent.tags or (relation.until_parts_gone and is_spent(view, dependent)):
            return True
        if relation.transient:
            return self._needs.is_terminating(dependent.ref.namespace)
        target = view.get(need.edges[0].link.target) if relation.yields else None
        if target and (name := whole_of(view, target)):
            whole = view.get(name)
            if whole is None or name in self._cascade or is_spent(view, whole):
                return True
            # The whole's own teardown deletes the owners of the provider, which is held when its turn comes.
            return target.ref != self._root.ref and self._ancestry.leaving(whole)
        return False

    def _is_met_elsewhere(self, need: Need) -> bool:
        for edge, following in zip_longest(need.edges, need.edges[1:]):
            if any(peer.ref != edge.link.target and self._stays(peer) for peer in edge.peers):
                return True
            if edge.source.ref.kind == refs.ACCOUNT and self._is_spare_grant(need.dependent, edge, following):
                return True
        return False

    def _stays(self, node: Node) -> bool:
        if isinstance(node.facts, Workload) and node.facts.finished:
            return False
        return (
            node.ref not in self._cascade
            and self._view.get(node.ref) is not None
            and not self._ancestry.leaving(node)
        )

    def _is_spare_grant(self, dependent: Node, edge: Edge, following: Edge | None) -> bool:
        graph, account = self._view.graph, edge.source.ref
        binding = following.source if following else self._cascade.nodes[edge.link.target]
        grant, namespace = grant_of(graph, binding), binding.ref.namespace
        # Anyone can bind an account in a namespace of their own, and must still be able to delete that.
        if namespace not in ("", account.namespace):
            kind = graph.kinds.get(dependent.ref.kind)
            if namespace != dependent.ref.namespace or kind is None or not may_finalize(grant.rules, kind):
                return True
        others = [
            other for other in grants(graph, account) if other.applies_in(namespace) and self._remains(other)
        ]
        return covers((rule for other in others for rule in other.rules), grant.rules)

    def _remains(self, grant: Grant) -> bool:
        return grant.role is not None and self._stays(grant.binding) and self._stays(grant.role)

    def _leniency(self, need: Need, chain: tuple[Node, ...], mode: Mode, trapped: bool) -> Leniency | None:
        relation, provider = need.relation, chain[-1]
        if relation.guessed:
            return Leniency.GUESSED
        if any(
            edge.link.foreign and not self._consents(edge.link.target.namespace, mode) for edge in need.edges
        ):
            return Leniency.FOREIGN
        if provider is self._root and need.dependent.ref in self._cascade:
            return Leniency.CYCLE  # nothing deletes the dependent until the provider has gone
        if relation.transient:
            return (
                Leniency.REPLACEABLE if relation is POD_STOPS and self._is_being_changed(provider) else None
            )
        if any(edge.link.relation.replaceable for edge in need.edges) and not self._is_teardown(chain):
            return Leniency.REPLACEABLE
        return Leniency.REGENERATED if not trapped and self._is_regenerated(provider) else None

    def _consents(self, namespace: str, mode: Mode) -> bool:
        return self._view.enforce_all or namespace_mode(self._view.graph, namespace) in (Mode.ENFORCE, mode)

    def _is_being_changed(self, account: Node) -> bool:
        """An upgrade fails on a denial, and a GitOps controller forgets the object or puts it back."""
        release = release_of(self._view.graph, account)
        upgrading = release is not None and status_of(release) in ("pending-upgrade", "pending-rollback")
        return upgrading or self._ancestry.recreator(account) is not None

    def _is_teardown(self, chain: tuple[Node, ...]) -> bool:
        roots = self._view.catalog.root_kinds
        if any(node.ref.kind in roots for node in chain[:-1]):
            return True
        route = self._ancestry.route(self._root)
        above = () if route is None else (self._root, *(taker.node for taker in route))
        return any(node.ref.kind in roots or self._ancestry.deferred(node) for node in above)

    def _is_regenerated(self, provider: Node) -> bool:
        if provider.ref not in self._regenerated:
            can_return = not self._needs.is_terminating(provider.ref.namespace)
            self._regenerated[provider.ref] = can_return and any(
                self._is_active(user) and self._is_active(self._view.get(link.regenerator))
                for user in self._view.linked(Tie.NEEDS, provider.ref)
                for link in user.links
                if link.target == provider.ref and link.regenerator
            )
        return self._regenerated[provider.ref]

    def _is_active(self, node: Node | None) -> bool:
        return node is not None and PAUSED not in node.tags and self._stays(node)


def can_be_held(node: Node) -> bool:
    # Kubernetes puts the default account back.
    is_default = node.ref.kind == refs.ACCOUNT and node.ref.name == "default"
    return not (node.deleting or node.hook or is_default or MOVED in node.tags)
