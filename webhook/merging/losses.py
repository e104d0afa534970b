"""The irreplaceable objects that a change deletes, and those that its moves put at risk."""

from collections.abc import Iterator

from webhook.gitops.model import KUSTOMIZATION, Location, Side
from webhook.graph import names
from webhook.graph.fields import mapping, text
from webhook.graph.modes import mode_of, namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.refs import Ref, namespace_ref
from webhook.merging.clusters import applied_in
from webhook.merging.prunes import Prunes, Removal
from webhook.merging.report import Lost, Moved, Trigger
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, losses_in
from webhook.needs.view import View
from webhook.policy.confirmations import Confirmations
from webhook.policy.overrides import Override


def lost_in(view: View, prunes: Prunes, cluster: str) -> Iterator[Lost]:
    cascade, needs = prunes.cascade, Needs(view)
    confirmations = Confirmations(needs, cascade)
    for loss in losses_in(view, cascade.nodes):
        root, ref = prunes.root_of(loss.node.ref), loss.node.ref
        keep = _to_keep(needs, prunes, loss.node)
        path, confirmation = cascade.path(ref)[1:], confirmations.of(loss.node)
        yield _lost(loss, path, confirmation, prunes.trigger_of(ref), keep, root.cause, cluster)


def moves_in(view: View, prunes: Prunes, head: Side, cluster: str) -> Iterator[Moved]:
    unenforced = _not_enforced_in(head, cluster)
    for removal in prunes.removals:
        new = prunes.new_owner(removal)
        if new and removal.object not in prunes.cascade:
            pruned = prunes.why_kept(removal) is None
            risks = list(_risks(view, prunes, removal, cluster)) if pruned else []
            enforced = bool(risks) and all(_is_enforced(view, loss, unenforced) for loss, _ in risks)
            lost = tuple(each for _, each in risks)
            yield Moved(
                removal.object, removal.kustomization, new, pruned, lost, enforced, removal.cause, cluster
            )


def _risks(view: View, prunes: Prunes, removal: Removal, cluster: str) -> Iterator[tuple[Loss, Lost]]:
    for node in view.find([removal.object]):
        cascade = Cascade(view, node)
        confirmations = Confirmations(Needs(view), cascade)
        for loss in losses_in(view, cascade.nodes):
            if loss.node.ref not in prunes.cascade:
                path, confirmation = cascade.path(loss.node.ref), confirmations.of(loss.node)
                yield loss, _lost(loss, path, confirmation, Trigger.RACE, (node.ref,), removal.cause, cluster)


def _lost(
    loss: Loss,
    path: tuple[Node, ...],
    confirmation: Override | None,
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
        confirmation=confirmation.reason if confirmation else "",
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


def _is_enforced(view: View, loss: Loss, unenforced: set[Ref]) -> bool:
    """Whether the loss is in enforce mode both before and after the merge.

    Flux may apply a changed label before or after it prunes.
    """
    mode = mode_of(view.graph, loss.node) or namespace_mode(view.graph, loss.namespace)
    return mode is Mode.ENFORCE and namespace_ref(loss.namespace) not in unenforced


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
