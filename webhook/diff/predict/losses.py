"""The irreplaceable objects that a change deletes, and those that its moves put at risk."""

from collections.abc import Iterator

from webhook.diff.predict.clusters import OWN, applied_in
from webhook.diff.predict.prunes import Prunes, Removal
from webhook.diff.predict.report import Consent, Lost, Moved, Trigger
from webhook.diff.render.model import Comparison, Location, Side
from webhook.diff.render.sources import source_ref
from webhook.graph import names
from webhook.graph.fields import mapping, text
from webhook.graph.modes import mode_of, namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.refs import KUSTOMIZATION, NAMESPACE, Ref, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, label_of, losses_in
from webhook.needs.pieces import lost_pieces, wholes_with_piece
from webhook.needs.view import View
from webhook.policy.confirmations import Confirmations


class Consents:
    """Looks up what accepts the loss of each object in one cascade."""

    def __init__(self, view: View, cascade: Cascade) -> None:
        self._view, self._cascade, self._needs = view, cascade, Needs(view)
        self._annotations = Confirmations(self._needs, cascade)

    def of(self, node: Node, loss: Loss | None = None, target: str = "") -> Consent:
        """Without `loss`, the object is protected as its Namespace is, or as the `target` that it fills."""
        above = (*self._needs.ancestry.ancestors(node).values(), *self._cascade.path(node.ref))
        takers = dict.fromkeys(one.ref for one in above if one.ref in self._cascade)
        annotation = self._annotations.of(node)
        judged = (self._view.get(namespace_ref(target)) if target else node) or node
        protected = loss.protected if loss else label_of(self._view.get(namespace_ref(_namespace_of(judged))))
        is_asked_for = bool(protected) and not annotation and _is_enforced(self._view, judged, loss)
        return Consent(tuple(takers), annotation.reason if annotation else "", is_asked_for)


class HandOvers:
    """Tells where the webhook holds a prune until another Kustomization has adopted the object."""

    def __init__(self, view: View, prunes: Prunes, comparison: Comparison, cluster: str) -> None:
        self._view, self._prunes, self._comparison, self._cluster = view, prunes, comparison, cluster
        self._unenforced = _not_enforced_in(comparison.head, cluster)

    def covers(self, old: Ref, new: Ref, node: Node, loss: Loss | None = None) -> bool:
        """Enforce mode counts only if it holds before and after: Flux may apply a label before it prunes."""
        sources = {
            source_ref(mapping(side.kustomizations[ref].body, "spec", "sourceRef"), ref.namespace)
            for side, ref in ((self._comparison.base, old), (self._comparison.head, new))
        }
        is_awaited = self._cluster == OWN and len(sources) == 1 and not self._prunes.is_suspended(new)
        stays_enforced = namespace_ref(_namespace_of(node, loss)) not in self._unenforced
        return is_awaited and stays_enforced and _is_enforced(self._view, node, loss)


def losses_of(view: View, cascade: Cascade) -> list[Loss]:
    """The irreplaceable objects in a cascade, and the vital pieces of those that stay."""
    return losses_in(view, cascade.nodes) + [
        piece._replace(what=f"{whole.ref}, which cannot live without it")
        for piece in lost_pieces(view, cascade.nodes)
        for whole in wholes_with_piece(view, piece.node)[:1]
    ]


def lost_in(view: View, prunes: Prunes, cluster: str) -> Iterator[Lost]:
    cascade, needs, consents = prunes.cascade, Needs(view), Consents(view, prunes.cascade)
    for loss in losses_of(view, cascade):
        root, ref = prunes.root_of(loss.node.ref), loss.node.ref
        keep = _to_keep(needs, prunes, loss.node)
        path, consent = cascade.path(ref)[1:], consents.of(loss.node, loss)
        if root.trigger is Trigger.SCALED_DOWN:  # By then its Pod owns it, so the webhook lets it go.
            consent = consent._replace(is_asked_for=False)
        yield _lost(loss, path, consent, prunes.trigger_of(ref), keep, root.cause, cluster)


def moves_in(view: View, prunes: Prunes, hand_overs: HandOvers, cluster: str) -> Iterator[Moved]:
    for removal in prunes.removals:
        old, new = removal.kustomization, prunes.new_owner(removal)
        if new and removal.object not in prunes.cascade:
            pruned = prunes.why_kept(removal) is None
            risks = list(_risks(view, prunes, removal, cluster)) if pruned else []
            enforced = bool(risks) and all(hand_overs.covers(old, new, one.node, one) for one, _ in risks)
            lost = tuple(each for _, each in risks)
            yield Moved(removal.object, old, new, pruned, lost, enforced, removal.cause, cluster)


def _risks(view: View, prunes: Prunes, removal: Removal, cluster: str) -> Iterator[tuple[Loss, Lost]]:
    for node in view.find([removal.object]):
        cascade = Cascade(view, node)
        consents = Consents(view, cascade)
        for loss in losses_of(view, cascade):
            if loss.node.ref not in prunes.cascade:
                path, consent = cascade.path(loss.node.ref), consents.of(loss.node, loss)
                yield loss, _lost(loss, path, consent, Trigger.RACE, (node.ref,), removal.cause, cluster)


def _lost(
    loss: Loss,
    path: tuple[Node, ...],
    consent: Consent,
    trigger: Trigger,
    keep: tuple[Ref, ...],
    cause: Location,
    cluster: str,
) -> Lost:
    return Lost(
        object=loss.node.ref,
        what=loss.what,
        size=loss.size,
        path=tuple(node.ref for node in path),
        trigger=trigger,
        keep=keep,
        protected=bool(loss.protected),
        consent=consent,
        cause=cause,
        cluster=cluster,
    )


def _to_keep(needs: Needs, prunes: Prunes, lost: Node) -> tuple[Ref, ...]:
    """The objects that Flux must not prune if `lost` is to stay.

    Beside the object itself, that can be its Namespace or an owner: those take it whatever its annotations.
    """
    keep, queue = [], [lost]
    for node in queue:
        parents = [one for one, _ in needs.ancestry.cascade_parents(node) if one.ref in prunes.cascade]
        if node.ref in prunes.roots or any(one.ref.kind == KUSTOMIZATION for one in parents):
            keep.append(node.ref)
        queue += [one for one in parents if one.ref.kind != KUSTOMIZATION and one not in queue]
    return tuple(keep) or (prunes.root_of(lost.ref).node.ref,)


def _namespace_of(node: Node, loss: Loss | None = None) -> str:
    """The namespace whose labels count for the object."""
    own = node.ref.name if node.ref.kind == NAMESPACE else node.ref.namespace
    return loss.namespace if loss else own


def _is_enforced(view: View, node: Node, loss: Loss | None) -> bool:
    return (
        mode_of(view.graph, node) or namespace_mode(view.graph, _namespace_of(node, loss))
    ) is Mode.ENFORCE


def _not_enforced_in(head: Side, cluster: str) -> set[Ref]:
    return {
        ref
        for each in applied_in(head, cluster)
        for ref, found in (each.objects or {}).items()
        if not ref.namespace
        and Mode.ENFORCE
        not in (
            text(mapping(found.body, "metadata", place), names.MODE) for place in ("labels", "annotations")
        )
    }
