"""What becomes of each object that leaves a root: its deployer deletes it, leaves it, or hands it over."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from webhook.deployers.base import prunes
from webhook.diff.predict.applications import why_not_synced_away
from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.pruner import PruneSettings
from webhook.diff.predict.releases import orphans_in_uninstall, uninstalled_as
from webhook.diff.predict.report import Keep, Kept, Trigger
from webhook.diff.render.model import Comparison, Unknown
from webhook.diff.render.releases import is_in_release
from webhook.formatting.remarks import Location
from webhook.graph.fields import Json, mapping
from webhook.graph.node import Node
from webhook.graph.refs import CRD, HELM_RELEASE, RELEASE, Ref
from webhook.graph.syncs import APPLICATION, APPLICATION_SET
from webhook.needs.cascade import Cascade, contents, owned, together
from webhook.needs.view import View


class Removal(NamedTuple):
    """An object that a root has in the base, and loses through the change."""

    root: Ref
    object: Ref
    cause: Location
    is_noticed: bool  # the root reconciles after the merge, and finds the object missing
    races: bool = False  # it notices only if it reconciles before its parent deletes it
    comes_back: bool = False  # it applies the object again once its parent has updated its spec
    doubt: Unknown | None = None  # why the head may have the object after all


class Sent(NamedTuple):
    """A delete that a deployer sends because of the change itself, and not because of another delete."""

    node: Node
    sender: Ref  # the root, or a HelmRelease or StatefulSet that is edited
    trigger: Trigger
    cause: Location


class Prunes:
    """The deletes that a change causes in one cluster, and their cascade.

    `live` has the bodies of the cluster's roots, which count instead of the base's. `replaced` are further
    deletes, of objects that stay in Git.
    """

    def __init__(
        self,
        view: View,
        comparison: Comparison,
        cluster: str,
        removals: Iterable[Removal],
        live: Mapping[Ref, Json],
        replaced: Iterable[Sent],
    ) -> None:
        self.view, self.cluster, self._live = view, cluster, live
        self.base, self.head = comparison.base, comparison.head
        self._appliers: dict[tuple[Ref, str], list[Ref]] = defaultdict(list)
        for applier in comparison.head.roots_in(cluster):
            for found in (applier.objects or {}).values():
                self._appliers[found.identity].append(applier.ref)
        present = [each for each in removals if view.get(each.object) and view.get(each.root)]
        self.removals = [each for each in present if not each.doubt or self.new_owner(each)]
        self._listed = {
            node.ref: {ref for inventory in node.inventories for ref in inventory.refs}
            for node in view.find({each.root for each in present})
        }
        # Those that are pruned if the head does lack them.
        self.doubtful = [
            each
            for each in present
            if each.doubt and each.is_noticed and not (self.new_owner(each) or self._why_not_pruned(each))
        ]
        self._racing = {each.object for each in self.removals if each.races}
        self.sent = {one.node.ref: one for one in replaced}
        for each in self.removals:
            if each.is_noticed and not (self.new_owner(each) or self._why_not_pruned(each)):
                sent = Sent(self._node(each.object), each.root, self._trigger(each), each.cause)
                self.sent.setdefault(each.object, sent)
        self._moving = {
            (taker, each.object)
            for each in self.removals
            if self.new_owner(each)
            for taker in (self._listed[each.root] if each.root.kind == HELM_RELEASE else [each.root])
        }
        self._orphaned = set(self._orphaned_by_uninstalls())
        sent_at_once = together(one.node for one in self.sent.values())
        self.cascade = Cascade(view, sent_at_once, left=self._moving | self._orphaned)

    def cascade_of(self, node: Node) -> Cascade:
        """What one object would take if its deployer deleted it."""
        return Cascade(self.view, node, left=self._orphaned)

    def _orphaned_by_uninstalls(self) -> Iterator[tuple[Ref, Ref]]:
        """Each owner in a release, with what it would leave. What an upgrade deletes leaves nothing."""
        view = self.view
        helm_releases = view.find(
            ref
            for ref, root in self.base.roots.items()
            if ref.kind == HELM_RELEASE and orphans_in_uninstall(root, self.head.roots.get(ref))
        )
        releases = (release for one in helm_releases for release in contents(view, one))
        for node in (member for release in releases for member in contents(view, release)):
            if node.ref not in self.sent or self.sent[node.ref].trigger is Trigger.REINSTALLED:
                yield from ((node.ref, child.ref) for child in owned(view, node))

    def new_owner(self, removal: Removal) -> Ref | None:
        """The root that applies the object again after its removal, if any."""
        if removal.comes_back:
            return removal.root
        found = (self.base.roots[removal.root].objects or {}).get(removal.object)
        appliers = self._appliers.get(found.identity if found else (removal.object, ""), ())
        return next((ref for ref in appliers if ref != removal.root), None)

    def why_kept(self, removal: Removal) -> Kept | None:
        """Why the object stays. None if its root deletes it, in a prune or in its own deletion."""
        if removal.races and not self._why_not_pruned(removal):
            return None
        if removal.root not in self.cascade:
            return self._why_not_pruned(removal) if removal.is_noticed else Kept.PARENT_STAYS
        if self._node(removal.root).deletes_inventory:
            return self._why_skipped(removal)
        before = self._settings(removal.root)[0]
        if before.is_suspended:
            return Kept.SUSPENDED
        return Kept.POLICY if before.orphans else Kept.NO_PRUNE

    def deletes_as_it_prunes(self, root: Ref) -> bool:
        """Whether the root's deletion takes its objects just if it prunes."""
        before = self._settings(root)[0]
        if root.kind == APPLICATION:  # Its deletion heeds other marks than its prunes do.
            return not before.prunes
        return before.is_suspended or self._node(root).deletes_inventory == before.prunes

    def is_suspended(self, root: Ref) -> bool:
        """Whether one of the head's roots is suspended after the merge, or one that applies it."""
        parent = self.head.roots[root].parent
        return self._settings(root)[1].is_suspended or (parent is not None and self.is_suspended(parent))

    def origin_of(self, ref: Ref) -> Sent:
        """The delete whose cascade takes the object."""
        return self.sent[self.cascade.path(ref)[1].ref]

    def trigger_of(self, ref: Ref) -> Trigger:
        """Why the object is deleted, and whether that is certain."""
        is_racing = any(node.ref in self._racing for node in self.cascade.path(ref))
        return Trigger.RACE if is_racing else self.origin_of(ref).trigger

    def keep(self, ref: Ref) -> Keep:
        """How to keep the base's root from deleting an object."""
        appliers = (each.ref for each in self.base.roots_in(self.cluster) if ref in (each.objects or ()))
        return Keep(ref, PRUNERS[next(appliers, next(iter(self.base.roots))).kind].keep_mark)

    def comes_back(self, sent: Sent) -> bool:
        """Whether the object is only deleted in order to be created again."""
        is_applied = (sent.node.ref, "") in self._appliers
        return sent.trigger in (Trigger.FORCED, Trigger.HOOK, Trigger.REPLACED) or (
            sent.trigger is Trigger.REINSTALLED and is_applied
        )

    def _node(self, ref: Ref) -> Node:
        node = self.view.get(ref)
        assert node
        return node

    def _settings(self, root: Ref) -> tuple[PruneSettings, PruneSettings]:
        """Those before and after the merge. A field that the change leaves alone keeps its live value."""
        specs = [
            mapping(side.roots[root].body, "spec") for side in (self.base, self.head) if root in side.roots
        ]
        old, new = specs[0], specs[-1]
        before = (root in self.base.roots and mapping(self._live.get(root), "spec")) or old
        after = before | {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}
        return PRUNERS[root.kind].settings(before), PRUNERS[root.kind].settings(after)

    def _why_not_pruned(self, removal: Removal) -> Kept | None:
        after = self.head.roots.get(removal.root)
        if after and removal.object in after.deleted_hooks:  # No mark or setting keeps it.
            return None
        if not any(one.prunes for one in self._settings(removal.root)):
            return Kept.NO_PRUNE
        if removal.root.kind == APPLICATION:
            return why_not_synced_away(self.base.roots[removal.root], after, removal.object)
        return self._why_skipped(removal)

    def _why_skipped(self, removal: Removal) -> Kept | None:
        owner, node = self._node(removal.root), self._node(removal.object)
        if owner.ref.kind == HELM_RELEASE:
            found, after = (
                (self.base.roots[owner.ref].objects or {})[node.ref],
                self.head.roots.get(owner.ref),
            )
            if not is_in_release(found):
                return Kept.NOT_IN_RELEASE
            if after and uninstalled_as(found, after) != node.ref:
                return Kept.LEFT_BEHIND
            return Kept.MARKED if node.marks.keep else None
        if owner.ref.kind == APPLICATION_SET:
            return None
        if owner.ref.kind == APPLICATION and node.ref.kind == CRD:
            return Kept.DEFINITION
        if any(inventory.pruning.skip_flag in node.flags for inventory in owner.inventories):
            return Kept.MARKED
        # The labels of an object that two roots apply may name either at the next prune.
        is_tracked = self.new_owner(removal) or any(prunes(owner, one, node) for one in owner.inventories)
        return None if is_tracked and node.ref in self._listed[owner.ref] else Kept.UNTRACKED

    def _trigger(self, removal: Removal) -> Trigger:
        before, after = self._settings(removal.root)
        if after.is_suspended:
            return Trigger.ON_RESUME
        return Trigger.PRUNED if before.prunes and after.prunes else Trigger.RACE

    def update_inventories(self) -> None:
        """Take what moves out of the graph's inventories, so that no cascade has it, and mark prunes."""
        pruned = defaultdict(set)
        for each in self.removals:
            if each.object in self.sent and not self.new_owner(each):
                pruned[each.root].add(each.object)
        for node in self.view.find({root for root, _ in self._moving} | pruned.keys()):
            inventories = tuple(
                one._replace(
                    refs=tuple(ref for ref in one.refs if (node.ref, ref) not in self._moving),
                    unwanted=frozenset(pruned[node.ref]),
                )
                for one in node.inventories
            )
            details = node.sync._replace(to_prune=frozenset(pruned[node.ref])) if node.sync else node.details
            self.view.graph.put(replace(node, inventories=inventories, details=details))
        for node in self.view.find(ref for taker, ref in self._moving if taker.kind == RELEASE):
            self.view.graph.put(replace(node, release=None))
        self.sent = {ref: one._replace(node=self._node(ref)) for ref, one in self.sent.items()}
        self.cascade = self.cascade_of(together(one.node for one in self.sent.values()))
