"""The deletes in one cluster that may take data, and that `diff` cannot look into.

These are the cases, with those of `unrendered`:

- A Namespace, CRD, Crossplane definition or package, or Capsule Tenant is deleted, or may be in a move. So is
  a Kustomization, Application or set that cannot be rendered in full.
- A release whose chart or values cannot be had is deleted, moves, or is installed anew. No hand-over is
  promised for it.
- A custom resource of an unknown kind is deleted, and has a field such as `storage`, `volumeClaimTemplate` or
  `chart`.
- A base or a patch at a URL is removed, or a Kustomization with another source gets another `path` or
  `targetNamespace`.
- A guessed object of a set that may hold data is removed, or such a generator or provider changes or goes. Or
  a set changes whose template Helm cannot evaluate.
- An Application that prunes, and cannot be rendered, gets another path, chart, release name or destination
  namespace.
- The head may lack something that holds data, as when a variable in a claim's name is mistyped.
- Only a StorageClass retains a deleted claim's volume, and its policy or default mark has changed since the
  claim was added.
"""

from collections.abc import Iterator

from webhook.diff.predict.losses import Consents, HandOvers, losses_of
from webhook.diff.predict.prunes import Prunes
from webhook.diff.predict.report import Moved, Unchecked
from webhook.diff.predict.stateful_sets import STATEFUL_SET, claims_of
from webhook.diff.predict.unseen import is_known_kind, may_strand, unseen_contents, unseen_prunes
from webhook.diff.render.change import Change
from webhook.diff.render.model import OWN, Object, Reason, Unknown
from webhook.formatting.remarks import Location
from webhook.graph.fields import mapping, text
from webhook.graph.node import Node
from webhook.graph.protection import Claim, StorageClass, Volume
from webhook.graph.refs import HELM_RELEASE, STORAGE_CLASS, VOLUME, Ref
from webhook.needs.cascade import Cascade
from webhook.needs.pieces import wholes_with_piece

# The lines of a StorageClass that decide what becomes of a new claim's volume.
_RETENTION = "reclaimPolicy|is-default-class"
_MAY_BE_DELETED = "may be deleted, as Git does not show that it stays"


class Unseen:
    """Finds those deletes. With a live cluster, only what a root has in another cluster is out of sight."""

    def __init__(self, prunes: Prunes, *, is_live: bool) -> None:
        self._prunes, self._view, self._cluster, self._is_live = prunes, prunes.view, prunes.cluster, is_live
        self._manifests = {
            ref: (each.ref, found)
            for each in prunes.base.roots_in(prunes.cluster)
            for ref, found in (each.objects or {}).items()
        }

    def deleted(self) -> Iterator[Unchecked]:
        cascade = self._prunes.cascade
        consents, deleted = Consents(self._view, cascade), sorted(cascade.parents)
        for node, reason, why in self.within(cascade):
            detail = f"is deleted, and {why}{may_strand(node.ref, deleted)}"
            yield self._entry(node, reason, detail, consents, self._prunes.origin_of(node.ref).cause)

    def of_unknown_kinds(self) -> Iterator[Unknown]:
        """The deleted custom resources that no profile knows. Most only configure, so these are no errors.

        A live cluster shows what one owns, so there only a finalizer can take more.
        """
        cascade = self._prunes.cascade
        lost = {loss.node.ref for loss in losses_of(self._view, cascade)}
        for ref in sorted(cascade.parents.keys() & self._manifests.keys() - lost):
            root, found = self._manifests[ref]
            node = cascade.nodes[ref]
            is_seen = (self._is_live and not node.finalizers) or node.protection or node.inventories
            is_piece = any(whole.ref in lost for whole in wholes_with_piece(self._view, node))
            if not (is_seen or is_piece or is_known_kind(ref.kind, self._view.catalog)):
                detail = f"{ref} is deleted, and no profile says whether its operator destroys data with it"
                yield Unknown(root, Reason.NOT_IN_GIT, detail, found.file, ref)

    def delete_hooks(self) -> Iterator[Unknown]:
        """The hooks that the deleted releases run."""
        for root in self._prunes.base.roots_in(self._cluster):
            node = self._prunes.cascade.nodes.get(root.ref)
            if node and node.deletes_inventory:
                yield from (each for each in root.unknown if each.reason is Reason.CHART and each.object)

    def reinstalled(self, release: Ref, cause: Location) -> Iterator[Unchecked]:
        for node in self._view.find([release]):
            if not (self._is_live and node.inventories):
                consents = Consents(self._view, Cascade(self._view, node))
                detail = "is installed anew, and its chart may hold claims"
                yield self._entry(node, Reason.CHART, detail, consents, cause)

    def moved(self, move: Moved, hand_overs: HandOvers) -> Iterator[Unchecked]:
        """No hand-over is promised for a chart that is not seen: it may install anything, anywhere."""
        for root in self._view.find([move.object] if move.pruned else []):
            cascade = Cascade(self._view, root)
            for node, reason, why in self.within(cascade, moves=True):
                is_chart = reason is Reason.CHART or node.ref.kind == HELM_RELEASE
                is_held = not is_chart and hand_overs.covers(move.old, move.new, node)
                if not is_held and node.ref not in self._prunes.cascade:
                    detail = f"may be deleted in a move to {move.new}, and {why}"
                    entry = self._entry(node, reason, detail, Consents(self._view, cascade), move.cause)
                    yield entry._replace(keep=(self._prunes.keep(root.ref),))

    def maybe_deleted(self) -> Iterator[Unchecked]:
        """What the head may or may not have, as when a variable in its name is unknown."""
        for removal in self._prunes.doubtful:
            for node in self._view.find([removal.object]):
                cascade = Cascade(self._view, node)
                if removal.doubt and (losses_of(self._view, cascade) or any(self.within(cascade))):
                    why = "is deleted if it exists" if removal.doubt.is_guess else _MAY_BE_DELETED
                    detail = f"{why}: {removal.doubt.detail}"
                    consents = Consents(self._view, cascade)
                    yield self._entry(node, removal.doubt.reason, detail, consents, removal.cause)

    def kept_by_class(self, change: Change) -> Iterator[Unchecked | Unknown]:
        """The deleted claims that only a StorageClass speaks for. A volume keeps its first policy."""
        cascade, graph = self._prunes.cascade, self._view.graph
        lost = {loss.node.ref for loss in losses_of(self._view, cascade)}
        reserved = {one.details.claim for one in graph.of_kind(VOLUME) if isinstance(one.details, Volume)}
        sets = [each for ref, each in self._manifests.items() if ref.kind == STATEFUL_SET]
        manifests = {claim: each for each in sets for claim, _ in claims_of(each[1])} | self._manifests
        for ref in sorted(cascade.parents.keys() & manifests.keys() - lost - reserved):
            node, (root, found) = cascade.nodes[ref], manifests[ref]
            if not (isinstance(node.details, Claim) and not node.details.volume and node.protection):
                continue
            for kind in self._classes_of(node.details) if node.protection.loses else ():
                detail = f"is deleted, and its volume stays only if {kind.ref} had Retain when that was made"
                unknown = Unknown(root, Reason.NOT_IN_GIT, f"{ref} {detail}", found.file, ref)
                if change.is_unchanged_since(kind.file, _RETENTION, found.file):
                    yield unknown
                else:
                    consent, cause = Consents(self._view, cascade).of(node), self._prunes.origin_of(ref).cause
                    unknown = unknown._replace(detail=f"{unknown.detail}, which the history does not show")
                    yield Unchecked(unknown, (), consent, cause, self._cluster)

    def _classes_of(self, claim: Claim) -> Iterator[Object]:
        for node in self._view.graph.of_kind(STORAGE_CLASS):
            is_default = isinstance(node.details, StorageClass) and node.details.is_default
            is_used = is_default if claim.storage_class is None else claim.storage_class == node.ref.name
            if is_used and node.ref in self._manifests:
                yield self._manifests[node.ref][1]

    def within(self, cascade: Cascade, *, moves: bool = False) -> Iterator[tuple[Node, Reason, str]]:
        """The objects in a cascade that take more than can be seen, and why. A loss is reported as that."""
        lost = {loss.node.ref for loss in losses_of(self._view, cascade)}
        for ref in sorted(cascade.nodes.keys() & self._manifests.keys() - lost):
            node, body = cascade.nodes[ref], self._manifests[ref][1].body
            is_remote = ref.namespace and ref.kind in self._view.catalog.root_kinds and not node.inventories
            if cascade.loses_finalizer(node) or (self._is_live and not is_remote):
                continue
            followed = self._prunes.base.roots.get(ref) if self._cluster == OWN else None
            if followed:
                found = unseen_prunes(node, followed, moves=moves)
            else:
                found = unseen_contents(node, body, self._view.catalog)
            if found:
                yield node, *found

    def _entry(
        self, node: Node, reason: Reason, detail: str, consents: Consents, cause: Location
    ) -> Unchecked:
        root, found = self._manifests.get(node.ref, (node.ref, None))
        file = found.file if found else cause.file
        unknown = Unknown(root, reason, f"{node.ref} {detail}", file, node.ref)
        spec = mapping(found.body, "spec") if found else {}
        target = (
            ""
            if spec.get("kubeConfig")
            else text(spec, "targetNamespace") or text(spec, "destination", "namespace")
        )
        return Unchecked(unknown, (), consents.of(node, target=target), cause, self._cluster)
