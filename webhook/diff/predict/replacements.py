"""Deletes that follow from an edit, although the object stays in Git."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from webhook.diff.predict.applications import replaced_in_sync
from webhook.diff.predict.force import is_refused
from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.releases import is_reinstalled, replaced_in
from webhook.diff.predict.report import Trigger
from webhook.diff.predict.stateful_sets import STATEFUL_SET, scaled_away
from webhook.diff.render.change import Change
from webhook.diff.render.model import (
    Comparison,
    Difference,
    Object,
    Reason,
    Root,
    Unknown,
    is_custom,
)
from webhook.diff.render.release_inputs import ChartRequest, release_of
from webhook.formatting.remarks import Location
from webhook.graph.refs import CLAIM, HELM_RELEASE, VOLUME, Ref
from webhook.graph.syncs import APPLICATION

if TYPE_CHECKING:
    from webhook.profiles.catalog import Catalog


class Edit(NamedTuple):
    """An object that both revisions have in one cluster, with the root that applies it in each."""

    before: Root
    after: Root
    old: Object
    new: Object


class Replacement(NamedTuple):
    """What an edit deletes: an object under `force`, a StatefulSet's claim, or what is in a release."""

    root: Ref
    sender: Ref
    object: Ref  # for a whole release, its HelmRelease
    trigger: Trigger
    cause: Location


def replacements_in(
    comparison: Comparison, catalog: Callable[[], Catalog]
) -> Iterator[Replacement | Unknown]:
    for edit in _kept(comparison):
        before, after, old, new = edit
        if old.body != new.body and PRUNERS[after.ref.kind].is_forced(after, old, new):
            yield from _under_force(edit, catalog)
        for claim in scaled_away(old, new):
            yield Replacement(before.ref, new.ref, claim, Trigger.SCALED_DOWN, new.location)
        if new.ref.kind == HELM_RELEASE:
            yield from _in_release(edit, comparison)
    for ref, after in comparison.head.roots.items():
        if ref.kind == APPLICATION and after.changed and ref in comparison.base.roots:
            for new, trigger in replaced_in_sync(comparison.base.roots[ref], after):
                yield Replacement(ref, ref, new.ref, trigger, new.location)


def _in_release(edit: Edit, comparison: Comparison) -> Iterator[Replacement]:
    """An uninstall that cannot be told object by object is told for the release as a whole."""
    ref = edit.new.ref
    before, after = comparison.base.roots.get(ref), comparison.head.roots.get(ref)
    if not (before and after):  # It runs in another cluster.
        if is_other_release(edit.old, edit.new):
            yield Replacement(edit.before.ref, ref, ref, Trigger.REINSTALLED, edit.new.location)
    elif after.changed and before.gaps and is_reinstalled(before, after):
        yield Replacement(edit.before.ref, ref, ref, Trigger.REINSTALLED, _cause(edit, comparison))
    elif after.changed and (replaced := list(replaced_in(before, after))):
        cause = _cause(edit, comparison)
        moving = {each.object.ref for each in comparison.added if each.root != ref}
        yield from (
            Replacement(ref, ref, one, trigger, cause) for one, trigger in replaced if one not in moving
        )


def _cause(release: Edit, comparison: Comparison) -> Location:
    """The HelmRelease, or else the source of its chart if only that is edited."""
    edited = {edit.new.ref: edit.new for edit in edits_in(comparison)}
    suspects = (release.new.ref, *ChartRequest.of(release.new.ref, release.new.body, edited).sources)
    return next((edited[ref] for ref in suspects if ref in edited), release.new).location


def _under_force(edit: Edit, catalog: Callable[[], Catalog]) -> Iterator[Replacement | Unknown]:
    """An operator's webhook may refuse any edit. That none lets its storage shrink is taken for granted."""
    before, after, old, new = edit
    kind, is_respecified = new.ref.kind, old.body.get("spec") != new.body.get("spec")
    replacement = Replacement(before.ref, after.ref, new.ref, Trigger.FORCED, new.location)
    if is_refused(kind, old.body, new.body):
        yield replacement
    elif is_respecified and (is_custom(kind) or kind in (CLAIM, VOLUME, STATEFUL_SET)):
        from webhook.diff.predict.unseen import lone_node, may_hold_data

        was, now = (lone_node(each.ref, each.body, catalog()).protection for each in (old, new))
        if kind != VOLUME and was and now and 0 < now.size < was.size:
            yield replacement
        elif kind != CLAIM and may_hold_data(old.ref, old.body, catalog()):
            detail = f"{new.ref} is edited under force, so it is deleted if the API server refuses the edit"
            yield Unknown(after.ref, Reason.FORCED, detail, new.file, new.ref)


def edits_in(comparison: Comparison) -> Iterator[Edit]:
    return (edit for edit in _kept(comparison) if edit.old.body != edit.new.body)


def _kept(comparison: Comparison) -> Iterator[Edit]:
    """Every object that stays, also if it moves to another root."""
    earlier = comparison.base.roots
    moved = {(earlier[each.root].cluster, each.object.identity): each for each in comparison.removed}
    for ref, after in comparison.head.roots.items():
        before, cluster = earlier.get(ref), after.cluster
        for new in (after.objects or {}).values():
            if before and before.objects and (old := before.objects.get(new.ref)):
                yield Edit(before, after, old, new)
            elif source := moved.get((cluster, new.identity)):
                yield Edit(earlier[source.root], after, source.object, new)


def pruned_in_between(change: Change, comparison: Comparison) -> list[Difference]:
    """The objects that a root has before and after, but not with its old spec and the new files.

    It may prune those, if it reads the files before its parent has updated its spec.
    """
    head = comparison.head.roots
    racing = {
        ref
        for ref, old in comparison.base.roots.items()
        if ref in head and PRUNERS[ref.kind].races(old, head[ref])
    }
    removed = change.removed_under_old_specs(racing)
    return [each for each in removed if each.object.ref in (head[each.root].objects or ())]


def is_other_release(old: Object, new: Object) -> bool:
    return new.ref.kind == HELM_RELEASE and release_of(old.ref, old.body) != release_of(new.ref, new.body)
