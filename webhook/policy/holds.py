"""Which needs one delete would break, and how much each of them weighs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph import refs
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.names import Mode
from webhook.graph.node import MOVED, LinkType, Node
from webhook.graph.refs import namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Need, Needs, may_be_needed
from webhook.policy.ended_needs import EndedNeeds
from webhook.policy.findings import Finding
from webhook.policy.overrides import find_override
from webhook.policy.warn_only import WarnOnlyCases

LARGE_CASCADE = 1000
# A refusal is confirmed by live reads for this many dependents. Any one of them is enough to refuse.
LEADING_DEPENDENTS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Hold(Finding):
    """The finding that a delete takes a provider from a dependent. Its `chain` ends in the provider."""

    need: Need
    shares_deleted_namespace: bool  # a Namespace takes the dependent and the provider at once

    @property
    def dependent(self) -> Node:
        return self.need.dependent

    @property
    def provider(self) -> Node:
        return self.chain[-1]


def holds_among(findings: Iterable[Finding]) -> list[Hold]:
    return [finding for finding in findings if isinstance(finding, Hold)]


class Holds:
    """Of one delete. Cycles among them are broken later.

    `one_by_one` counts on the webhook to hold each provider in the cascade when its own delete comes.
    """

    def __init__(self, needs: Needs, cascade: Cascade, *, one_by_one: bool = True) -> None:
        self._needs, self._cascade, self._one_by_one = needs, cascade, one_by_one
        self._view, self._ancestry, self._root = needs.view, needs.ancestry, cascade.root
        self._ended_needs, self._warn_only = EndedNeeds(needs, cascade), WarnOnlyCases(needs, cascade)

    def __iter__(self) -> Iterator[Hold]:
        root = self._root
        # Helm deletes and recreates its hooks, and `clusterctl move` deletes what it has copied.
        if root.deleting or root.hook or MOVED in root.states:
            return
        for provider in self.providers():
            for need in self._needs.on(provider, transient=provider is root):
                if hold := self._weigh(need, provider):
                    yield hold

    def providers(self) -> Iterator[Node]:
        graph, catalog, nodes = self._view.graph, self._view.catalog, self._cascade.nodes
        if len(nodes) > LARGE_CASCADE:
            needed = self._needs.all_providers() | {self._root.ref}
            found = [node for ref, node in nodes.items() if ref in needed]
        else:
            found = [node for ref, node in nodes.items() if may_be_needed(graph, catalog, ref)]
        return filter(can_be_held, found)

    def _weigh(self, need: Need, provider: Node) -> Hold | None:
        dependent, cascade = need.dependent, self._cascade
        home = None if provider is self._root else cascade.nodes.get(namespace_ref(provider.ref.namespace))
        shares_deleted_namespace = (
            home is not None and not home.deleting and dependent.ref.namespace == home.ref.name
        )
        if not shares_deleted_namespace and self._finishes_first(dependent, provider):
            return None
        mode = self._mode(need, provider)
        if not opted_in(mode) or self._ended_needs.no_longer_needed(need):
            return None
        chain = (
            (*cascade.path(home.ref), provider)
            if shares_deleted_namespace and home
            else cascade.path(provider.ref)
        )
        warn_reason = self._warn_only.of(need, chain, mode, shares_deleted_namespace=shares_deleted_namespace)
        override = find_override(self._view, self._ancestry, need, chain)
        return Hold(
            chain=chain,
            reason=need.reason,
            mode=mode,
            warn_reason=warn_reason,
            override=override,
            need=need,
            shares_deleted_namespace=shares_deleted_namespace,
        )

    def _finishes_first(self, dependent: Node, provider: Node) -> bool:
        """The dependent is going too, and the provider's own delete is still to come and can be held."""
        root, cascade = self._root, self._cascade
        if provider is root or not self._one_by_one:
            return dependent.ref == root.ref
        if dependent.ref in cascade:
            return not (self._is_in_earlier_wave(provider, dependent) or self._races_with_record(dependent))
        at_once = root.ref.kind == refs.CRD or root.ref == namespace_ref(provider.ref.namespace)
        return not at_once and self._ancestry.will_be_deleted(dependent)

    def _races_with_record(self, dependent: Node) -> bool:
        """A release is never uninstalled if its Namespace takes the record before the controller reads it."""
        home = self._root.ref
        return home.kind == refs.NAMESPACE and any(
            not is_api_object(node.ref) and node.ref.namespace == home.name
            for node in self._cascade.path(dependent.ref)
        )

    def _is_in_earlier_wave(self, provider: Node, dependent: Node) -> bool:
        holder = self._cascade.parents.get(provider.ref)
        if holder is None or holder is not self._cascade.parents.get(dependent.ref):
            return False
        return deployer_for(holder.ref).deletes_first(holder, provider.ref, dependent.ref)

    def _mode(self, need: Need, provider: Node) -> Mode:
        graph, dependent = self._view.graph, need.dependent
        if self._view.enforce_all:
            return Mode.ENFORCE
        mode = mode_of(graph, dependent)
        if mode is None and need.relation.link_type is LinkType.CONVERTS:
            dependent = self._needs.edges.definition(dependent) or dependent
            mode = mode_of(graph, dependent)
        if mode is None and not dependent.ref.namespace:
            # The controller's mode comes first: to hold it and let its ClusterRole go would be a wedge.
            providers = (*(edge.source for edge in need.edges[1:]), provider)
            mode = next(filter(None, (mode_of(graph, one) for one in providers)), None)
        return mode or Mode.OFF


def can_be_held(node: Node) -> bool:
    # Kubernetes puts the default account back.
    is_default = node.ref.kind == refs.ACCOUNT and node.ref.name == "default"
    return not (node.deleting or node.hook or is_default or MOVED in node.states)


def leading_holds(holds: list[Hold], limit: int = LEADING_DEPENDENTS) -> list[Hold]:
    """One for each of the first few dependents."""
    first: dict[object, Hold] = {}
    for hold in holds:
        first.setdefault(hold.dependent.ref, hold)
    return list(first.values())[:limit]
