"""The irreplaceable objects that a change deletes, and those that its moves put at risk."""

from collections.abc import Iterator
from dataclasses import replace

from webhook.diff.predict.applications import managed_namespaces
from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.prunes import Prunes, Removal
from webhook.diff.predict.releases import adopts, is_reinstalled
from webhook.diff.predict.report import Consent, Lost, Moved, Trigger
from webhook.diff.render.model import Side
from webhook.graph import names
from webhook.graph.fields import Json, text
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.refs import HELM_RELEASE, NAMESPACE, RELEASE, Ref, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, label_of, losses_in
from webhook.needs.pieces import lost_pieces, wholes_with_piece
from webhook.needs.view import View
from webhook.policy.confirmations import Confirmations
from webhook.policy.protection import modes_of_losses

_EXEMPT = f"the label {names.PROTECT}=false exempts it."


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
        exemption = _EXEMPT if loss and loss.protected is False else ""
        return Consent(tuple(takers), annotation.reason if annotation else exemption, is_asked_for)


class HandOvers:
    """Tells where the webhook holds a prune until another root has adopted the object."""

    def __init__(self, prunes: Prunes) -> None:
        self._prunes, self._unenforced = prunes, _not_enforced_in(prunes.head, prunes.cluster)

    def covers(self, old: Ref, new: Ref, node: Node, loss: Loss | None = None) -> bool:
        """Enforce mode counts only if it holds before and after: Flux may apply a label before it prunes."""
        prunes = self._prunes
        is_exempt = loss is not None and loss.protected is False
        is_awaited = not is_exempt and self._is_awaited(old, new, _namespace_of(node, loss))
        stays_enforced = namespace_ref(_namespace_of(node, loss)) not in self._unenforced
        is_enforced = stays_enforced and _is_enforced(prunes.view, node, loss)
        return is_awaited and is_enforced and not prunes.is_suspended(new)

    def _is_awaited(self, old: Ref, new: Ref, namespace: str) -> bool:
        """A HelmRelease is awaited, and waits, by way of the root that applies it."""
        base, head = self._prunes.base.roots, self._prunes.head.roots
        before, after = base[old], head[new]
        if new.kind == HELM_RELEASE and after.parent:
            if not adopts(after, namespace):
                return False
            after = head[after.parent]
        if old.kind == HELM_RELEASE and before.parent:
            # What an upgrade drops is not handed over.
            is_uninstalled = old not in head or is_reinstalled(before, head[old])
            if not (is_uninstalled and PRUNERS[old.kind].hands_over(before, after)):
                return False
            if old == new:
                return True
            before = base[before.parent]
        return PRUNERS[before.ref.kind].hands_over(before, after)


def adopted_by_new_releases(prunes: Prunes) -> Iterator[Removal]:
    """The objects that the webhook keeps while their HelmRelease is installed anew, which adopts them."""
    hand_overs = HandOvers(prunes)
    for sent in prunes.sent.values():
        root, ref = sent.sender, sent.node.ref
        after = prunes.head.roots.get(root)
        if sent.trigger is Trigger.REINSTALLED and after and ref in (after.objects or ()):
            losses = losses_of(prunes.view, prunes.cascade_of(sent.node))
            if losses and all(hand_overs.covers(root, root, one.node, one) for one in losses):
                yield Removal(root, ref, sent.cause, is_noticed=True, comes_back=True)


def losses_of(view: View, cascade: Cascade) -> list[Loss]:
    """The irreplaceable objects in a cascade, and the vital pieces of those that stay."""
    return losses_in(view, cascade.nodes) + [
        piece._replace(what=f"{whole.ref}, which cannot live without it")
        for piece in lost_pieces(view, cascade.nodes)
        for whole in wholes_with_piece(view, piece.node)[:1]
    ]


def lost_in(prunes: Prunes) -> Iterator[Lost]:
    view, cascade = prunes.view, prunes.cascade
    needs, consents = Needs(view), Consents(view, cascade)
    for loss in sorted(losses_of(view, cascade), key=lambda one: (one.node.ref, one.what)):
        ref = loss.node.ref
        sent, keep = prunes.origin_of(ref), tuple(map(prunes.keep, _to_keep(needs, prunes, loss.node)))
        path, consent = tuple(node.ref for node in cascade.path(ref)[1:]), consents.of(loss.node, loss)
        if sent.trigger is Trigger.SCALED_DOWN:  # By then its Pod owns it, so the webhook lets it go.
            consent = consent._replace(is_asked_for=False)
        yield Lost(loss, path, prunes.trigger_of(ref), keep, consent, sent.cause, prunes.cluster)


def moves_in(prunes: Prunes, hand_overs: HandOvers) -> Iterator[Moved]:
    for removal in prunes.removals:
        old, new = removal.root, prunes.new_owner(removal)
        if new and removal.object not in prunes.cascade:
            pruned = prunes.why_kept(removal) is None
            risks = tuple(_risks(prunes, removal)) if pruned else ()
            enforced = bool(risks) and all(
                hand_overs.covers(old, new, one.loss.node, one.loss) for one in risks
            )
            yield Moved(removal.object, old, new, pruned, risks, enforced, removal.cause, prunes.cluster)


def _risks(prunes: Prunes, removal: Removal) -> Iterator[Lost]:
    view = prunes.view
    for node in view.find([removal.object]):
        cascade = prunes.cascade_of(node)
        consents = Consents(view, cascade)
        for loss in losses_of(view, cascade):
            if loss.node.ref not in prunes.cascade:
                path, consent = (
                    tuple(one.ref for one in cascade.path(loss.node.ref)),
                    consents.of(loss.node, loss),
                )
                keep = (prunes.keep(node.ref),)
                yield Lost(loss, path, Trigger.RACE, keep, consent, removal.cause, prunes.cluster)


def _to_keep(needs: Needs, prunes: Prunes, lost: Node) -> tuple[Ref, ...]:
    """The objects that Flux must not prune if `lost` is to stay.

    Beside the object itself, that can be its Namespace or an owner: those take it whatever its annotations.
    """
    keep, queue, roots = [], [lost], {*PRUNERS, RELEASE}
    for node in queue:
        parents = [one for one, _ in needs.ancestry.cascade_parents(node) if one.ref in prunes.cascade]
        if node.ref in prunes.sent or any(one.ref.kind in roots for one in parents):
            keep.append(node.ref)
        queue += [one for one in parents if one.ref.kind not in roots and one not in queue]
    return tuple(keep) or (prunes.origin_of(lost.ref).node.ref,)


def _namespace_of(node: Node, loss: Loss | None = None) -> str:
    """The namespace whose labels count for the object."""
    own = node.ref.name if node.ref.kind == NAMESPACE else node.ref.namespace
    return loss.namespace if loss else own


def _is_enforced(view: View, node: Node, loss: Loss | None) -> bool:
    mode = modes_of_losses(replace(view, enforce_all=False))(loss) if loss else mode_of(view.graph, node)
    return mode is Mode.ENFORCE


def _not_enforced_in(head: Side, cluster: str) -> set[Ref]:
    def is_enforced(body: Json) -> bool:
        return Mode.ENFORCE in (
            text(body, "metadata", place, names.MODE) for place in ("labels", "annotations")
        )

    bodies = [*managed_namespaces(head, cluster), *((one.ref, one.body) for one in head.objects(cluster))]
    return {ref for ref, body in dict(bodies).items() if not (ref.namespace or is_enforced(body))}
