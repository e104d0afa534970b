"""Losses: what a cascade takes that Git cannot bring back."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from webhook.graph import refs
from webhook.graph.modes import namespace_mode, opted_in
from webhook.graph.node import Flag, Node
from webhook.graph.protection import Claim, Protection, StorageClass, Volume
from webhook.graph.refs import Ref, namespace_ref
from webhook.graph.walk import reachable
from webhook.needs.view import View

# What is lost with an object that no profile calls irreplaceable, but that is labelled for protection.
LABELLED = "what its protect label is meant to keep"
_UNMARKED = Protection()


class Loss(NamedTuple):
    """An irreplaceable object that a delete takes."""

    node: Node
    what: str  # what is lost with it, such as "the data on its volume"
    size: int  # in bytes; 0 if unknown
    namespace: str  # the one whose labels count for it; a volume has that of its claim
    protected: bool | None  # what `pruneguard.io/protect` says for it; None if nothing has the label


def losses_in(view: View, taken: Mapping[Ref, Node]) -> list[Loss]:
    """The irreplaceable among the objects that a delete takes, such as `Cascade(view, root).nodes`.

    Modes and confirmations play no part. An object that is terminating, or has been moved to another cluster,
    is left out. A claim counts unless its volume is seen to be retained, so the graph may be of manifests.
    """
    marked = [node for node in taken.values() if node.protection is not None]
    view.budget.spend(len(marked))
    finder = _LossFinder(view)
    found = [loss for node in marked if (loss := finder.loss_of(node))]
    # A claim, its volume and the storage behind that are one loss.
    lost = {loss.node.ref for loss in found}
    return [loss for loss in found if lost.isdisjoint(one.ref for one in served_by(view, loss.node))]


def protected_losses(view: View) -> list[Loss]:
    """Every protected object in the graph, as the loss that its delete would be."""
    if not view.graph.protected.entries:
        return []
    view.budget.spend(len(view.graph))
    marked = {node.ref: node for node in view.graph.everything() if node.protection}
    return [loss for loss in losses_in(view, marked) if loss.protected]


def served_by(view: View, node: Node) -> list[Node]:
    """The objects whose data is in this one: a volume's claim, or a Longhorn Volume's volume and claim."""
    if isinstance(node.details, Volume):
        return view.find([node.details.claim] if node.details.claim else [])
    if original := _original_of(view, node):
        return [original, *served_by(view, original)]
    name = node.protection.volume if node.protection else ""
    volume = view.get(Ref(refs.VOLUME, "", name)) if name else None
    return [volume, *served_by(view, volume)] if volume else []


def _original_of(view: View, node: Node) -> Node | None:
    """The object of whose data this one holds a copy, such as a Longhorn Replica's Volume."""
    original = view.get(node.protection.copy_of) if node.protection and node.protection.copy_of else None
    return None if original is None or (original.protection or _UNMARKED).copy_of else original


def storage_partner(node: Node) -> Ref | None:
    """The other object that decides whether this one is a loss, as a claim and its volume name each other."""
    if node.protection and node.protection.volume:
        return Ref(refs.VOLUME, "", node.protection.volume)
    if node.protection and (partner := node.protection.kept_by or node.protection.copy_of):
        return partner
    if isinstance(node.details, Claim) and node.details.volume:
        return Ref(refs.VOLUME, "", node.details.volume)
    return node.details.claim if isinstance(node.details, Volume) else None


def label_of(node: Node | None) -> bool | None:
    """What an object's own `pruneguard.io/protect` label says."""
    return node.protection.label if node is not None and node.protection is not None else None


class _LossFinder:
    """Decides for one object at a time whether it is a loss. It caches, so it serves only one view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._namespace_labels: dict[str, bool | None] = {}

    def loss_of(self, node: Node) -> Loss | None:
        protection = node.protection or _UNMARKED
        if node.deleting or Flag.MOVED in node.flags:
            return None
        if protection.copy_of and protection.label is None and (original := _original_of(self._view, node)):
            loss = self.loss_of(original)
            return loss._replace(node=node, what=protection.loses) if loss else None
        if protection.volume or (node.ref.namespace and protection.namespace):
            return self._loss_of_storage(node, protection)
        partner_ref = storage_partner(node)
        partner = self._view.get(partner_ref) if partner_ref else None
        if isinstance(node.details, Volume) and _is_being_reclaimed(node.details, partner):
            return None
        namespace = node.ref.namespace or protection.namespace or self._namespace_above(node)
        if protection.loses and not self._is_spared_by_partner(node, partner):
            protected = protection.label if protection.label is not None else label_of(partner)
            if protected is None:
                protected = self._namespace_label(namespace)
            return Loss(node, protection.loses, protection.size, namespace, protected)
        # On a Namespace, the label is about what is in it.
        if protection.label and node.ref.kind != refs.NAMESPACE:
            return Loss(node, LABELLED, 0, namespace or (partner_ref.namespace if partner_ref else ""), True)
        return None

    def _namespace_above(self, node: Node) -> str:
        """The namespace of the claim that takes a cluster-scoped object's owner, or "" if there is none.

        Crossplane removes the label that names this namespace just before it deletes a composed resource.
        """
        graph = self._view.graph
        for owner in reachable(graph.owners(node), graph.owners):
            for ref in graph.listed_by.get(owner.ref):
                if ref.namespace and ref.kind not in self._view.catalog.root_kinds:  # no deployer's root
                    return ref.namespace
        return ""

    def _loss_of_storage(self, node: Node, protection: Protection) -> Loss | None:
        """The loss of the object that holds a volume's data. It is protected as the volume's claim is."""
        served, namespace = served_by(self._view, node), protection.namespace
        volume, claim = (*served, None, None)[:2]
        if volume is not None and isinstance(volume.details, Volume):
            if _is_being_reclaimed(volume.details, claim) or self._is_spared_by_partner(volume, claim):
                return None
            namespace = volume.details.claim.namespace if volume.details.claim else namespace
        labels = (*map(label_of, (node, *reversed(served))), self._namespace_label(namespace))
        protected = next((label for label in labels if label is not None), None)
        # The storage system's own namespace counts where the claim's says nothing.
        at_home = self._namespace_label(node.ref.namespace)
        if not opted_in(namespace_mode(self._view.graph, namespace)) or (protected is None and at_home):
            namespace = node.ref.namespace or namespace
        protected = at_home if protected is None else protected
        return Loss(node, protection.loses, protection.size, namespace, protected)

    def _is_spared_by_partner(self, node: Node, partner: Node | None) -> bool:
        """Whether a claim's volume or the like is retained, or a volume's claim is scratch space."""
        if isinstance(node.details, Volume):
            return partner is not None and not (partner.protection or _UNMARKED).loses
        if not isinstance(node.details, Claim):
            return partner is not None and Flag.RETAINS in partner.flags
        if node.details.volume:
            return partner is not None and isinstance(partner.details, Volume) and partner.details.retained
        if node.ref in self._reserved:
            return self._reserved[node.ref].retained
        return node.details.storage_class in self._retaining_classes

    @cached_property
    def _reserved(self) -> dict[Ref, Volume]:
        """The volumes by the claims that they name. In manifests, nothing else may tie the two."""
        volumes = (node.details for node in self._view.present(self._view.graph.of_kind(refs.VOLUME)))
        return {one.claim: one for one in volumes if isinstance(one, Volume) and one.claim}

    @cached_property
    def _retaining_classes(self) -> set[str | None]:
        """The names of the StorageClasses that retain their volumes, with None if the default one does."""
        classes = {
            node.ref.name: node.details
            for node in self._view.graph.of_kind(refs.STORAGE_CLASS)
            if isinstance(node.details, StorageClass)
        }
        found: set[str | None] = {name for name, one in classes.items() if one.retained}
        defaults = {name for name, one in classes.items() if one.is_default}
        return found | {None} if defaults and defaults <= found else found

    def _namespace_label(self, name: str) -> bool | None:
        if name not in self._namespace_labels:
            self._namespace_labels[name] = label_of(self._view.graph.get(namespace_ref(name)))
        return self._namespace_labels[name]


def _is_being_reclaimed(volume: Volume, claim: Node | None) -> bool:
    """Whether the volume's storage is going already, because its claim has been deleted."""
    if volume.is_kept:
        return False
    return not volume.retained and (volume.released or (claim is not None and claim.deleting))
