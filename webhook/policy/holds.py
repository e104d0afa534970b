"""Holds: the needs that one delete would break, each with its mode, and whether it refuses or only warns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph import refs
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.refs import namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Need, Needs, may_be_needed
from webhook.policy.controllers.impersonation import installs_elsewhere, is_impersonation
from webhook.policy.ended_needs import EndedNeeds
from webhook.policy.findings import Finding
from webhook.policy.overrides import find_override
from webhook.policy.warn_only import WarnOnlyCases

# Above this many objects, it is quicker to list all providers once than to ask about each object.
LARGE_CASCADE = 1000
# A refusal is confirmed by live reads for this many dependents. Any one of them is enough to refuse.
LEADING_DEPENDENTS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Hold(Finding):
    """The finding that a delete takes a provider from a dependent. Its `chain` ends in the provider."""

    need: Need
    shares_deleted_namespace: bool = False  # a Namespace takes the dependent and the provider at once
    # If set, the hold waits for these instead of the dependent: a Cluster's Machines, or a root's objects.
    waits_for: tuple[Node, ...] = ()

    @classmethod
    def of(cls, needs: Needs, need: Need, chain: tuple[Node, ...], mode: Mode, **fields: Any) -> Self:
        """The hold for a need, with the `allow-delete` that lets it be broken, if there is one."""
        override = find_override(needs.view, needs.ancestry, need, chain)
        return cls(chain=chain, reason=need.reason, mode=mode, override=override, need=need, **fields)

    @property
    def dependent(self) -> Node:
        return self.need.dependent

    @property
    def provider(self) -> Node:
        return self.chain[-1]

    def ends_if_ordered(self, cascade: Cascade) -> bool:
        """Whether `teardown: ordered` can admit the delete in spite of this hold.

        It can if a Namespace takes both the dependent and the provider: the Namespace, or the provider in it,
        is then held when its turn comes. It cannot if the provider is the Namespace itself and nothing else
        would delete the dependent, as each would wait for the other.
        """
        parent = cascade.parents.get(self.dependent.ref)
        return self.shares_deleted_namespace and not (
            self.provider.ref.kind == refs.NAMESPACE and parent is self.provider
        )


def holds_among(findings: Iterable[Finding]) -> list[Hold]:
    return [finding for finding in findings if isinstance(finding, Hold)]


class Holds:
    """The holds on one delete, worked out one at a time. A later rule turns any deadlock into a warning.

    With `one_by_one`, it counts on the webhook to review each delete in the cascade, and to hold a provider
    when its turn comes. A plan turns that off, because its order must be safe with no webhook.
    """

    def __init__(self, needs: Needs, cascade: Cascade, *, one_by_one: bool = True, user: str = "") -> None:
        self._needs, self._cascade, self._one_by_one = needs, cascade, one_by_one
        self._view, self._ancestry, self._root = needs.view, needs.ancestry, cascade.root
        self._ended_needs, self._warn_only = EndedNeeds(needs, cascade), WarnOnlyCases(needs, cascade, user)

    def __iter__(self) -> Iterator[Hold]:
        root = self._root
        # Three deletes are never held: a repeated one, which changes nothing; a hook's, which Helm recreates;
        # and that of an object which `clusterctl move` has copied elsewhere.
        if root.deleting or root.marks.hook or Flag.MOVED in root.flags:
            return
        for provider in self.providers():
            # Nothing is deferred in kube-system, so a stopping Pod there would only make an uninstall fail.
            transient = provider is root and root.ref.namespace != refs.KUBE_SYSTEM
            for need in self._needs.on(provider, transient=transient):
                if hold := self.hold_for(need, provider):
                    yield hold

    def providers(self) -> Iterator[Node]:
        """The objects in the cascade that might be needed, and that can be held."""
        graph, catalog, nodes = self._view.graph, self._view.catalog, self._cascade.nodes
        if len(nodes) > LARGE_CASCADE:
            needed = self._needs.all_providers() | {self._root.ref}
            found = [node for ref, node in nodes.items() if ref in needed]
        else:
            found = [node for ref, node in nodes.items() if may_be_needed(graph, catalog, ref)]
        # The `default` account is not recreated once its Namespace goes, so that is refused for it.
        return (
            node
            for node in found
            if can_be_held(node) or (_is_default_account(node) and namespace_ref(node.ref.namespace) in nodes)
        )

    def hold_for(self, need: Need, provider: Node) -> Hold | None:
        """The hold for one need. None if the delete does not break it, or its dependent is not opted in."""
        dependent, cascade = need.dependent, self._cascade
        namespace = self._shared_namespace(need, provider)
        shares_deleted_namespace = namespace is not None
        if not shares_deleted_namespace and (
            self._finishes_first(dependent, provider) or self._dependent_goes_with_claim(need, provider)
        ):
            return None
        mode = (
            Mode.ENFORCE if self._view.enforce_all else mode_of_need(self._needs, need, provider) or Mode.OFF
        )
        if not opted_in(mode) or self._ended_needs.no_longer_needed(need):
            return None
        if namespace and namespace.ref != provider.ref:
            chain = (*cascade.path(namespace.ref), provider)
        else:
            chain = cascade.path(provider.ref)
        warn_reason = self._warn_only.of(need, chain, mode, shares_deleted_namespace=shares_deleted_namespace)
        return Hold.of(
            self._needs,
            need,
            chain,
            mode,
            warn_reason=warn_reason,
            shares_deleted_namespace=shares_deleted_namespace,
        )

    def _shared_namespace(self, need: Need, provider: Node) -> Node | None:
        """The Namespace in the cascade that takes both sides of the need at once, or that is its provider."""
        namespace = self._cascade.nodes.get(namespace_ref(need.dependent.ref.namespace))
        if namespace is None or namespace.deleting:
            return None
        if namespace.ref == provider.ref:
            return namespace
        can_finish = need.relation.admits_namespace or (
            is_impersonation(need)
            and installs_elsewhere(self._needs, need.dependent)
            and can_be_held(provider)
        )
        is_held_later = self._one_by_one and (can_finish or need.is_conventional)
        is_inside = provider is not self._root and provider.ref.namespace == namespace.ref.name
        return namespace if is_inside and not is_held_later else None

    def _dependent_goes_with_claim(self, need: Need, provider: Node) -> bool:
        """Whether the dependent, such as a volume, will be deleted because the cascade takes its claim.

        This delete then needs no hold, since the provider can be held later. That is not so if the provider
        is the root itself, or is a controller whose Namespace the cascade takes.
        """
        claim = self._ancestry.claim_of(need.dependent) if self._one_by_one else None
        if claim is None or claim.ref not in self._cascade or provider is self._root:
            return False
        return not (need.edges[0].finalizer and namespace_ref(provider.ref.namespace) in self._cascade)

    def _finishes_first(self, dependent: Node, provider: Node) -> bool:
        """Whether the dependent will finish before the provider goes, so that this delete needs no hold.

        That is so if the dependent is being deleted too, and the provider's own delete is still to come and
        can be held then.
        """
        root, cascade = self._root, self._cascade
        if provider is root or not self._one_by_one:
            return dependent.ref == root.ref
        if dependent.ref in cascade:
            return not (
                self._is_in_earlier_wave(provider, dependent) or self._races_with_release_record(dependent)
            )
        # The provider cannot be held later if it is an instance of the deleted CRD, as those get no review.
        # Nor if it is in the deleted Namespace, whose deletion cannot be called off.
        at_once = root.ref.kind == refs.CRD or root.ref == namespace_ref(provider.ref.namespace)
        return not at_once and self._ancestry.will_be_deleted(dependent)

    def _races_with_release_record(self, dependent: Node) -> bool:
        """Whether the dependent goes through a Helm release whose record is in the deleted Namespace.

        If the Namespace takes the release record before Helm's controller has read it, the release is never
        uninstalled, and the dependent stays.
        """
        root = self._root.ref
        return root.kind == refs.NAMESPACE and any(
            not is_api_object(node.ref) and node.ref.namespace == root.name
            for node in self._cascade.path(dependent.ref)
        )

    def _is_in_earlier_wave(self, provider: Node, dependent: Node) -> bool:
        """Whether their deployer waits for the provider to go before it deletes the dependent."""
        parent = self._cascade.parents.get(provider.ref)
        if parent is None or parent is not self._cascade.parents.get(dependent.ref):
            return False
        return deployer_for(parent.ref).deletes_first(parent, provider.ref, dependent.ref)


def mode_of_need(needs: Needs, need: Need, provider: Node) -> Mode | None:
    """The mode in which a need is judged: its dependent's, with fallbacks if that has none."""
    graph, dependent = needs.view.graph, need.dependent
    mode = mode_of(graph, dependent)
    if mode is None and need.relation.link_type is LinkType.CONVERTS:
        dependent = needs.edges.definition(dependent) or dependent
        mode = mode_of(graph, dependent)
    if mode is None and not dependent.ref.namespace:
        # A cluster-scoped dependent with no mode uses its controller's. Otherwise the Deployment would be
        # kept, its ClusterRole deleted, and the finalizer never removed.
        providers = (*(edge.source for edge in need.edges[1:]), provider)
        mode = next(filter(None, (mode_of(graph, one) for one in providers)), None)
    return mode


def can_be_held(node: Node) -> bool:
    """False for a terminating or moved object, a hook, and the `default` account, which is recreated."""
    return not (node.deleting or node.marks.hook or _is_default_account(node) or Flag.MOVED in node.flags)


def _is_default_account(node: Node) -> bool:
    return node.ref.kind == refs.ACCOUNT and node.ref.name == "default"


def leading_holds(holds: list[Hold], limit: int = LEADING_DEPENDENTS) -> list[Hold]:
    """The first hold of each of the first `limit` dependents."""
    first: dict[object, Hold] = {}
    for hold in holds:
        first.setdefault(hold.dependent.ref, hold)
    return list(first.values())[:limit]
