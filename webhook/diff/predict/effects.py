"""Fills a report: the prunes of each cluster that the change deploys to, and what follows from them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from webhook.deployers.lookup import is_api_object
from webhook.diff.predict.breaks import broken_needs, dangling_references
from webhook.diff.predict.clusters import OWN, applied_in, cluster_of
from webhook.diff.predict.live import Live, left_in_inventories, reviews_of
from webhook.diff.predict.losses import HandOvers, losses_of, lost_in, moves_in
from webhook.diff.predict.manifests import apply_changes, changed_objects, drop_retention, graph_of
from webhook.diff.predict.prunes import Prunes, Removal, Root
from webhook.diff.predict.replacements import Replacement
from webhook.diff.predict.report import Deleted, Orphaned, Report, Trigger
from webhook.diff.predict.unchecked import Unseen
from webhook.diff.render.change import Change
from webhook.diff.render.model import Comparison, Difference, Reason, Unknown
from webhook.graph.fields import Json
from webhook.graph.node import Node
from webhook.graph.refs import CLAIM, KUSTOMIZATION, NAMESPACE, Ref
from webhook.needs.cascade import Cascade
from webhook.needs.view import View
from webhook.planning.tree import fold
from webhook.profiles.catalog import Catalog


class Effects:
    """Works out what one change does. `comparison` has every object that the change can affect."""

    def __init__(
        self,
        change: Change,
        comparison: Comparison,
        in_between: list[Difference],
        replacements: list[Replacement],
        catalog: Catalog,
        live: Live | None,
    ) -> None:
        self._change, self._comparison, self._catalog, self._live = change, comparison, catalog, live
        self._base, self._head = comparison.base, comparison.head
        self._replacements = replacements
        # Nothing else applies the entry's Kustomization, so it runs on even if the head does not define it.
        entry = [ref for ref, each in self._base.kustomizations.items() if each.parent is None]
        self._running = {*self._head.kustomizations, *entry}
        self._removals = [
            Removal(each.kustomization, each.object.ref, each.cause, each.kustomization in self._running)
            for each in comparison.removed
        ]
        self._removals += [
            Removal(each.kustomization, each.object.ref, each.cause, is_noticed=True, comes_back=True)
            for each in in_between
        ]
        self._removals += [
            Removal(owner, found.ref, cause, owner in self._running, doubt=doubt)
            for owner, found, cause, doubt in comparison.maybe_removed
            if self._may_be_gone(owner, found.ref, doubt)
        ]

    def _may_be_gone(self, kustomization: Ref, ref: Ref, doubt: Unknown | None) -> bool:
        """Not if the build fails, which prunes nothing, nor if the name is written as before.

        An encrypted variable in a name looks changed whenever its file is encrypted anew.
        """
        after = self._head.kustomizations.get(kustomization)
        is_written_alike = after is not None and ref in (after.objects or ())
        return doubt is not None and doubt.reason is not Reason.BROKEN_BUILD and not is_written_alike

    def add_to(self, report: Report) -> None:
        for each in left_in_inventories(self._live, self._change, self._comparison) if self._live else ():
            if isinstance(each, Removal):
                self._removals.append(each)
            else:
                report.unknown.append(each)
        view = self._view(OWN)
        untouched = view.graph.of_kind(KUSTOMIZATION)
        own = self._prunes(view, OWN, [])
        if self._follow_orphans(own):
            for node in untouched:  # `Prunes` has edited their inventories
                view.graph.put(node)
            own = self._prunes(view, OWN, [])
        self._add(report, view, own, OWN)
        for cluster in sorted(set(map(cluster_of, self._base.kustomizations.values())) - {OWN}):
            view = self._view(cluster)
            deleted = view.find(
                each.ref for each in applied_in(self._base, cluster) if each.ref in own.cascade
            )
            roots = [own.root_of(node.ref)._replace(node=node) for node in deleted]
            self._add(report, view, self._prunes(view, cluster, roots), cluster)

    def _view(self, cluster: str) -> View:
        if self._live and cluster == OWN:
            return replace(self._live.view, enforce_all=True)
        return View(graph_of(self._base, cluster, self._catalog), self._catalog, now=0, enforce_all=True)

    def _prunes(self, view: View, cluster: str, roots: list[Root]) -> Prunes:
        here = {each.ref for each in applied_in(self._base, cluster)}
        removals = [each for each in self._removals if each.kustomization in here]
        roots = [*roots, *self._replaced(view, here)]
        live: Mapping[Ref, Json] = {}
        if self._live and cluster == OWN:
            live = self._live.kustomizations
            self._live.read_releases([*view.find(each.object for each in removals), *(r.node for r in roots)])
        return Prunes(view, self._comparison, cluster, removals, live, roots)

    def _replaced(self, view: View, kustomizations: set[Ref]) -> Iterator[Root]:
        for kustomization, sender, replaced, trigger, cause in self._replacements:
            node = view.get(replaced) if kustomization in kustomizations else None
            if node and trigger is not Trigger.REINSTALLED:
                yield Root(node, sender, trigger, cause)
            elif node:
                for ref in (ref for inventory in node.inventories for ref in inventory.refs):
                    if view.get(ref) is None and not self._live:
                        view.graph.put(Node(ref, str(ref)))
                    yield from (Root(one, node.ref, trigger, cause) for one in view.find([ref]))

    def _follow_orphans(self, prunes: Prunes) -> bool:
        """Note what the Kustomizations that leave Git still prune. True if there is anything.

        One that Flux does not delete goes on reconciling. One that Flux deletes may reconcile once more,
        which matters if its `deletionPolicy` contradicts its `prune`.
        """
        left = {each.object for each in prunes.removals} - self._running
        stay = {ref for ref in left if ref not in prunes.cascade}
        owners = {each.kustomization for each in prunes.removals}
        late = {ref for ref in (left & owners) - stay if not prunes.deletes_as_it_prunes(ref)}
        removed = self._change.removed_under_old_specs(stay | late)
        causes = {(one.kustomization, one.object.ref): one.cause for one in removed}
        self._removals = [
            each._replace(cause=causes[each[:2]], is_noticed=True, races=each.kustomization in late)
            if each[:2] in causes
            else each
            for each in self._removals
        ]
        return bool(causes)

    def _add(self, report: Report, view: View, prunes: Prunes, cluster: str) -> None:
        live = self._live if cluster == OWN else None
        changed = list(changed_objects(self._base, self._head, cluster))
        drop_retention(view.graph, self._catalog, changed)
        deletes = list(self._deletes(prunes, cluster, is_live=live is not None))
        hand_overs = HandOvers(view, prunes, self._comparison, cluster)
        loses, moves = list(lost_in(view, prunes, cluster)), list(moves_in(view, prunes, hand_overs, cluster))
        unseen = Unseen(view, prunes, self._comparison, cluster, live is not None)
        report.deletes += deletes
        report.loses += sorted(loses)
        report.moves += moves
        report.orphans += _orphans(view, prunes, unseen, cluster)
        if live:
            moving = [Cascade(view, node) for node in view.find(one.object for one in moves if one.pruned)]
            taken = [node for one in (prunes.cascade, *moving) for node in one.nodes.values()]
            report.may_miss_something = live.read_releases([]).might_change_verdict(view, taken[1:])
            # The cluster has shown what the deleted objects take.
            report.unknown = [
                each for each in report.unknown if (each.object or each.kustomization) not in prunes.cascade
            ]
        here = {each.ref for each in applied_in(self._base, cluster)}
        report.add_doubts(unseen.deleted())
        for each in self._replacements:
            if each.trigger is Trigger.REINSTALLED and each.kustomization in here:
                report.add_doubts(unseen.reinstalled(each.object, each.cause))
        report.add_doubts(each for move in moves for each in unseen.moved(move, hand_overs))
        report.add_doubts((*unseen.maybe_deleted(), *unseen.kept_by_class(self._change)))
        report.add_doubts(unseen.of_unknown_kinds())
        apply_changes(
            view.graph,
            self._catalog,
            self._head,
            cluster,
            (o for o in changed if o.ref not in prunes.cascade),
        )
        breaks = broken_needs(view, prunes, cluster, is_live=live is not None)
        breaks += dangling_references(self._head, prunes, cluster)
        report.breaks += breaks
        if live:
            report.reviews = list(reviews_of(live, prunes))
        if deletes:
            listed = {each.object for each in deletes} | set(prunes.roots)
            listed |= {ref for each in breaks for ref in each.path}
            prominent = [*prunes.roots, *(each.object for each in loses), *(each.provider for each in breaks)]
            prominent += [ref for ref in listed if ref.kind in self._catalog.root_kinds]
            parents = {ref: parent.ref for ref, parent in prunes.cascade.parents.items() if ref in listed}
            report.trees[cluster] = fold(prunes.cascade, parents, prominent)

    def _deletes(self, prunes: Prunes, cluster: str, *, is_live: bool) -> Iterator[Deleted]:
        """The objects that the prunes delete.

        With no live cluster, an object that is not in Git counts only if it is a Namespace, a claim or a
        release.
        """
        in_git = {ref for each in applied_in(self._base, cluster) for ref in each.objects or ()}
        for ref, parent in sorted(prunes.cascade.parents.items()):
            if is_live or ref in in_git or ref.kind in (NAMESPACE, CLAIM) or not is_api_object(ref):
                root = prunes.root_of(ref)
                yield Deleted(
                    ref,
                    root.sender if ref in prunes.roots else parent.ref,
                    prunes.trigger_of(ref),
                    root.cause,
                    cluster,
                )


def _orphans(view: View, prunes: Prunes, unseen: Unseen, cluster: str) -> Iterator[Orphaned]:
    for each in prunes.removals:
        stays = each.object not in prunes.cascade and not prunes.new_owner(each)
        if stays and (why := prunes.why_kept(each)) and (node := view.get(each.object)):
            cascade = Cascade(view, node)
            takes = [loss.node.ref for loss in losses_of(view, cascade)]
            takes += [one.ref for one, _, _ in unseen.within(cascade)]
            yield Orphaned(each.object, each.kustomization, why, tuple(takes), each.cause, cluster)
