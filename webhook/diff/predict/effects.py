"""Fills a report: the prunes of each cluster that the change deploys to, and what follows from them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from webhook.deployers.lookup import is_api_object
from webhook.diff.predict.breaks import broken_needs, dangling_references
from webhook.diff.predict.live import Live, left_in_inventories, reviews_of
from webhook.diff.predict.losses import HandOvers, adopted_by_new_releases, losses_of, lost_in, moves_in
from webhook.diff.predict.manifests import apply_changes, changed_objects, drop_retention, graph_of
from webhook.diff.predict.mass_prunes import held_prunes
from webhook.diff.predict.prunes import Prunes, Removal, Sent
from webhook.diff.predict.replacements import Replacement
from webhook.diff.predict.report import Deleted, Orphaned, Report
from webhook.diff.predict.unchecked import Unseen
from webhook.diff.render.change import Change
from webhook.diff.render.model import OWN, Comparison, Difference, Reason, Unknown
from webhook.graph.fields import Json
from webhook.graph.node import Node
from webhook.graph.refs import CLAIM, NAMESPACE, Ref
from webhook.graph.syncs import APPLICATION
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
        # Nothing else applies the entry's root, so it runs on even if the head does not define it.
        entry = [ref for ref, each in self._base.roots.items() if each.parent is None]
        self._running = {*self._head.roots, *entry}
        self._removals = [
            Removal(each.root, each.object.ref, each.cause, each.root in self._running)
            for each in comparison.removed
        ]
        self._removals += [
            Removal(each.root, each.object.ref, each.cause, is_noticed=True, comes_back=True)
            for each in in_between
        ]
        self._removals += [
            Removal(owner, found.ref, cause, owner in self._running, doubt=doubt)
            for owner, found, cause, doubt in comparison.maybe_removed
            if self._may_be_gone(owner, found.ref, doubt)
        ]

    def _may_be_gone(self, root: Ref, ref: Ref, doubt: Unknown | None) -> bool:
        """Not if the build fails, which prunes nothing, nor if the name is written as before.

        An encrypted variable in a name looks changed whenever its file is encrypted anew.
        """
        after = self._head.roots.get(root)
        is_written_alike = after is not None and ref in (after.objects or ())
        if doubt is None or doubt.reason is Reason.BROKEN_BUILD or is_written_alike:
            return False
        # An upgrade to a chart that cannot be had is only a warning.
        return not (doubt.reason is Reason.CHART and after is not None and after.objects is None)

    def add_to(self, report: Report) -> None:
        for each in left_in_inventories(self._live, self._change, self._comparison) if self._live else ():
            if isinstance(each, Removal):
                self._removals.append(each)
            else:
                report.unknown.append(each)
        view = self._view(OWN)
        own = self._prunes(view, OWN, [])
        if self._follow_orphans(own):
            own = self._prunes(view, OWN, [])
        self._add(report, own)
        for cluster in sorted({each.cluster for each in self._base.roots.values()} - {OWN}):
            view = self._view(cluster)
            deleted = view.find(each.ref for each in self._base.roots_in(cluster) if each.ref in own.cascade)
            sent = [own.origin_of(node.ref)._replace(node=node) for node in deleted]
            self._add(report, self._prunes(view, cluster, sent))

    def _view(self, cluster: str) -> View:
        if self._live and cluster == OWN:
            return replace(self._live.view, enforce_all=True)
        return View(graph_of(self._base, cluster, self._catalog), self._catalog, now=0, enforce_all=True)

    def _prunes(self, view: View, cluster: str, sent: list[Sent]) -> Prunes:
        here = {each.ref for each in self._base.roots_in(cluster)}
        removals = [each for each in self._removals if each.root in here]
        sent = [*sent, *self._replaced(view, here)]
        live: Mapping[Ref, Json] = {}
        if self._live and cluster == OWN:
            live = self._live.roots
            self._live.read_releases([*view.find(each.object for each in removals), *(r.node for r in sent)])
        prunes = Prunes(view, self._comparison, cluster, removals, live, sent)
        if held := {each.object: each for each in adopted_by_new_releases(prunes)}:
            sent = [each for each in sent if each.node.ref not in held]
            return Prunes(view, self._comparison, cluster, [*removals, *held.values()], live, sent)
        return prunes

    def _replaced(self, view: View, roots: set[Ref]) -> Iterator[Sent]:
        for root, sender, replaced, trigger, cause in self._replacements:
            node = view.get(replaced) if root in roots else None
            if node and replaced != sender:
                yield Sent(node, sender, trigger, cause)
            elif node:
                for ref in (ref for inventory in node.inventories for ref in inventory.refs):
                    if view.get(ref) is None and not self._live:
                        view.graph.put(Node(ref, str(ref)))
                    yield from (Sent(one, node.ref, trigger, cause) for one in view.find([ref]))

    def _follow_orphans(self, prunes: Prunes) -> bool:
        """Note what the roots that leave Git still prune. True if there is anything.

        One that Flux does not delete goes on reconciling. One that Flux deletes may reconcile once more,
        which matters if its `deletionPolicy` contradicts its `prune`.
        """
        left = {each.object for each in prunes.removals} - self._running
        stay = {ref for ref in left if ref not in prunes.cascade}
        owners = {each.root for each in prunes.removals}
        late = {ref for ref in (left & owners) - stay if not prunes.deletes_as_it_prunes(ref)}
        removed = self._change.removed_under_old_specs(stay | late)
        # What an Application's deletion takes anyway is in no race, as it forgets no object.
        certain = {ref for ref in late if ref.kind == APPLICATION}
        taken = {each[:2] for each in prunes.removals if each.root in certain and not prunes.why_kept(each)}
        causes = {key: one.cause for one in removed if (key := (one.root, one.object.ref)) not in taken}
        self._removals = [
            each._replace(cause=causes[each[:2]], is_noticed=True, races=each.root in late)
            if each[:2] in causes
            else each
            for each in self._removals
        ]
        return bool(causes)

    def _add(self, report: Report, prunes: Prunes) -> None:
        """Take the graph through the merge step by step, and note what each step shows."""
        view, cluster = prunes.view, prunes.cluster
        prunes.update_inventories()
        live = self._live if cluster == OWN else None
        changed = list(changed_objects(self._base, self._head, cluster))
        drop_retention(view.graph, self._catalog, changed)
        hand_overs, unseen = HandOvers(prunes), Unseen(prunes, is_live=live is not None)
        deletes = list(_deletes(prunes, is_live=live is not None))
        loses, moves = list(lost_in(prunes)), list(moves_in(prunes, hand_overs))
        report.deletes += deletes
        report.loses += loses
        report.moves += moves
        report.orphans += _orphans(prunes, unseen)
        report.mass_prunes += held_prunes(prunes) if cluster == OWN else ()
        if live:
            moving = [Cascade(view, node) for node in view.find(one.object for one in moves if one.pruned)]
            taken = [node for one in (prunes.cascade, *moving) for node in one.nodes.values()]
            report.may_miss_something = live.read_releases([]).might_change_verdict(view, taken[1:])
            # The cluster has shown what the deleted objects take.
            report.unknown = [each for each in report.unknown if each.subject not in prunes.cascade]
        here = {each.ref for each in self._base.roots_in(cluster)}
        report.add_doubts(unseen.deleted())
        for each in self._replacements:
            if each.object == each.sender and each.root in here:
                report.add_doubts(unseen.reinstalled(each.object, each.cause))
        report.add_doubts(each for move in moves for each in unseen.moved(move, hand_overs))
        report.add_doubts((*unseen.maybe_deleted(), *unseen.kept_by_class(self._change)))
        report.add_doubts((*unseen.of_unknown_kinds(), *unseen.delete_hooks()))
        staying = (each for each in changed if each.ref not in prunes.cascade)
        apply_changes(view.graph, self._catalog, self._head, cluster, staying)
        breaks = [*broken_needs(prunes, is_live=live is not None), *dangling_references(prunes)]
        report.breaks += breaks
        if live:
            report.reviews = list(reviews_of(live, prunes))
        if deletes:
            listed = {each.object for each in deletes} | set(prunes.sent)
            listed |= {ref for each in breaks for ref in each.path}
            prominent = [*prunes.sent, *(each.object for each in loses), *(each.provider for each in breaks)]
            prominent += [ref for ref in listed if ref.kind in self._catalog.root_kinds]
            parents = {ref: parent.ref for ref, parent in prunes.cascade.parents.items() if ref in listed}
            report.trees[cluster] = fold(prunes.cascade, parents, prominent)


def _deletes(prunes: Prunes, *, is_live: bool) -> Iterator[Deleted]:
    """The objects that the prunes delete.

    With no live cluster, an object that is not in Git counts only if it is a Namespace, a claim or a release.
    """
    in_git = {each.ref for each in prunes.base.objects(prunes.cluster)}
    for ref, parent in sorted(prunes.cascade.parents.items()):
        if is_live or ref in in_git or ref.kind in (NAMESPACE, CLAIM) or not is_api_object(ref):
            sent = prunes.origin_of(ref)
            taker = sent.sender if ref in prunes.sent else parent.ref
            yield Deleted(ref, taker, prunes.trigger_of(ref), sent.cause, prunes.cluster)


def _orphans(prunes: Prunes, unseen: Unseen) -> Iterator[Orphaned]:
    view, cluster = prunes.view, prunes.cluster
    for each in prunes.removals:
        stays = each.object not in prunes.cascade and not prunes.new_owner(each)
        if stays and (why := prunes.why_kept(each)) and (node := view.get(each.object)):
            cascade = Cascade(view, node)
            takes = [loss.node.ref for loss in losses_of(view, cascade)]
            takes += [one.ref for one, _, _ in unseen.within(cascade)]
            yield Orphaned(each.object, each.root, why, tuple(takes), each.cause, cluster)
