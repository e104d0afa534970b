"""What becomes of each object that leaves a Kustomization: Flux deletes it, leaves it, or hands it over."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from webhook.deployers.base import prunes
from webhook.diff.predict.clusters import applied_in
from webhook.diff.predict.report import Kept, Trigger
from webhook.diff.render.model import Comparison, Location, Unknown
from webhook.graph.fields import Json, mapping
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade, together
from webhook.needs.view import View


class Removal(NamedTuple):
    """An object that a Kustomization has in the base, and loses through the change."""

    kustomization: Ref
    object: Ref
    cause: Location
    is_noticed: bool  # the Kustomization reconciles after the merge, and finds the object missing
    races: bool = False  # it notices only if it reconciles before its parent deletes it
    comes_back: bool = False  # it applies the object again once its parent has updated its spec
    doubt: Unknown | None = None  # why the head may have the object after all


class Root(NamedTuple):
    """A delete that Flux sends because of the change itself, and not because of another delete."""

    node: Node
    sender: Ref  # the Kustomization, HelmRelease or StatefulSet
    trigger: Trigger
    cause: Location


class Prunes:
    """The deletes that a change causes in one cluster, and their cascade.

    It edits the view's graph: an object that moves is taken out of its old Kustomization's inventory. `live`
    has the bodies of the cluster's Kustomizations, which count instead of the base's. `replaced` are further
    deletes, of objects that stay in Git.
    """

    def __init__(
        self,
        view: View,
        comparison: Comparison,
        cluster: str,
        removals: Iterable[Removal],
        live: Mapping[Ref, Json],
        replaced: Iterable[Root],
    ) -> None:
        self._view, self._base, self._head, self._live = view, comparison.base, comparison.head, live
        self._appliers: dict[tuple[Ref, str], list[Ref]] = defaultdict(list)
        for applier in applied_in(comparison.head, cluster):
            for found in (applier.objects or {}).values():
                self._appliers[found.identity].append(applier.ref)
        present = [each for each in removals if view.get(each.object) and view.get(each.kustomization)]
        self.removals = [each for each in present if not each.doubt or self.new_owner(each)]
        self._listed = {
            node.ref: {ref for inventory in node.inventories for ref in inventory.refs}
            for node in view.find({each.kustomization for each in present})
        }
        # Those that Flux prunes if the head does lack them.
        self.doubtful = [
            each
            for each in present
            if each.doubt and each.is_noticed and not (self.new_owner(each) or self._why_not_pruned(each))
        ]
        self._racing = {each.object for each in self.removals if each.races}
        self.roots = {root.node.ref: root for root in replaced}
        for each in self.removals:
            if each.is_noticed and not (self.new_owner(each) or self._why_not_pruned(each)):
                root = Root(self._node(each.object), each.kustomization, self._trigger(each), each.cause)
                self.roots.setdefault(each.object, root)
        self._update_inventories()
        self.roots = {ref: root._replace(node=self._node(ref)) for ref, root in self.roots.items()}
        self.cascade = Cascade(view, together(root.node for root in self.roots.values()))

    def new_owner(self, removal: Removal) -> Ref | None:
        """The Kustomization that applies the object again after its removal, if any."""
        if removal.comes_back:
            return removal.kustomization
        found = (self._base.kustomizations[removal.kustomization].objects or {}).get(removal.object)
        appliers = self._appliers.get(found.identity if found else (removal.object, ""), ())
        return next((ref for ref in appliers if ref != removal.kustomization), None)

    def why_kept(self, removal: Removal) -> Kept | None:
        """Why the object stays. None if its Kustomization deletes it, in a prune or in its own deletion."""
        if removal.races and not self._why_not_pruned(removal):
            return None
        if removal.kustomization not in self.cascade:
            return self._why_not_pruned(removal) if removal.is_noticed else Kept.PARENT_STAYS
        if self._node(removal.kustomization).deletes_inventory:
            return self._why_skipped(removal)
        spec = self._specs(removal.kustomization)[0]
        if spec.get("suspend"):
            return Kept.SUSPENDED
        return Kept.POLICY if spec.get("deletionPolicy") == "Orphan" else Kept.NO_PRUNE

    def deletes_as_it_prunes(self, kustomization: Ref) -> bool:
        """Whether the Kustomization's `deletionPolicy` agrees with its `prune`."""
        spec = self._specs(kustomization)[0]
        deletes = self._node(kustomization).deletes_inventory
        return bool(spec.get("suspend")) or deletes == bool(spec.get("prune"))

    def is_suspended(self, kustomization: Ref) -> bool:
        """Whether one of the head's Kustomizations is suspended after the merge, or one that applies it."""
        own = self._head.kustomizations[kustomization]
        is_old = kustomization in self._base.kustomizations
        spec = self._specs(kustomization)[1] if is_old else mapping(own.body, "spec")
        return bool(spec.get("suspend")) or (own.parent is not None and self.is_suspended(own.parent))

    def root_of(self, ref: Ref) -> Root:
        """The delete whose cascade takes the object."""
        return self.roots[self.cascade.path(ref)[1].ref]

    def trigger_of(self, ref: Ref) -> Trigger:
        """Why the object is deleted, and whether that is certain."""
        is_racing = any(node.ref in self._racing for node in self.cascade.path(ref))
        return Trigger.RACE if is_racing else self.root_of(ref).trigger

    def _node(self, ref: Ref) -> Node:
        node = self._view.get(ref)
        assert node
        return node

    def _specs(self, kustomization: Ref) -> tuple[Json, Json]:
        """The spec before and after the merge. A field that the change leaves alone keeps its live value."""
        old = mapping(self._base.kustomizations[kustomization].body, "spec")
        in_head = self._head.kustomizations.get(kustomization)
        new = mapping(in_head.body, "spec") if in_head else old
        before = mapping(self._live.get(kustomization), "spec") or old
        return before, before | {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}

    def _why_not_pruned(self, removal: Removal) -> Kept | None:
        if not any(spec.get("prune") for spec in self._specs(removal.kustomization)):
            return Kept.NO_PRUNE
        return self._why_skipped(removal)

    def _why_skipped(self, removal: Removal) -> Kept | None:
        owner, node = self._node(removal.kustomization), self._node(removal.object)
        if any(inventory.pruning.skip_flag in node.flags for inventory in owner.inventories):
            return Kept.MARKED
        # The labels of an object that two Kustomizations apply may name either at the next prune.
        is_tracked = self.new_owner(removal) or any(prunes(owner, one, node) for one in owner.inventories)
        return None if is_tracked and node.ref in self._listed[owner.ref] else Kept.UNTRACKED

    def _trigger(self, removal: Removal) -> Trigger:
        before, after = self._specs(removal.kustomization)
        if after.get("suspend"):
            return Trigger.ON_RESUME
        return Trigger.PRUNED if before.get("prune") and after.get("prune") else Trigger.RACE

    def _update_inventories(self) -> None:
        """Take what moves out of the inventories, so that no cascade has it, and mark what is pruned."""
        moving, pruned = defaultdict(set), defaultdict(set)
        for each in self.removals:
            if self.new_owner(each):
                moving[each.kustomization].add(each.object)
            elif each.object in self.roots:
                pruned[each.kustomization].add(each.object)
        for node in self._view.find(moving | pruned):
            inventories = tuple(
                one._replace(
                    refs=tuple(ref for ref in one.refs if ref not in moving[node.ref]),
                    unwanted=frozenset(pruned[node.ref]),
                )
                for one in node.inventories
            )
            self._view.graph.put(replace(node, inventories=inventories))
