"""Deletes that follow from an edit, although the object stays in Git."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from webhook.diff.predict.force import is_refused
from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.report import Trigger
from webhook.diff.predict.stateful_sets import STATEFUL_SET, scaled_away
from webhook.diff.render.change import Change
from webhook.diff.render.model import (
    HELM_CHART,
    OCI_REPOSITORY,
    Comparison,
    Difference,
    Object,
    Reason,
    Root,
    Side,
    Unknown,
    is_custom,
)
from webhook.diff.render.sources import source_ref
from webhook.formatting.remarks import Location
from webhook.graph.fields import mapping, text
from webhook.graph.refs import CLAIM, HELM_RELEASE, VOLUME, Ref

if TYPE_CHECKING:
    from webhook.profiles.catalog import Catalog


class Edit(NamedTuple):
    """An object that both revisions have in one cluster, with the root that applies it in each."""

    before: Root
    after: Root
    old: Object
    new: Object


class Replacement(NamedTuple):
    """What an edit deletes: an object under `force`, a StatefulSet's claim, or a HelmRelease's release."""

    root: Ref
    sender: Ref
    object: Ref  # for a release, its HelmRelease
    trigger: Trigger
    cause: Location


def with_chart_sources(change: Change, comparison: Comparison) -> Comparison:
    """The comparison, with both the HelmRelease and its source rendered wherever a chart may be swapped."""
    sources = set()
    for _, _, old, new in edits_in(comparison):
        if new.ref.kind == HELM_RELEASE and _chart_source(old) != _chart_source(new):
            sources |= {_chart_source(old), _chart_source(new)}
        elif new.ref.kind in (OCI_REPOSITORY, HELM_CHART) and _chart_in(old) != _chart_in(new):
            sources.add(new.ref)
    return change.render_mentions(filter(None, sources), ()) if sources else comparison


def replacements_in(
    comparison: Comparison, catalog: Callable[[], Catalog]
) -> Iterator[Replacement | Unknown]:
    old_charts, new_charts = _chart_sources(comparison.base), _chart_sources(comparison.head)
    for edit in _kept(comparison):
        before, after, old, new = edit
        if old.body != new.body and PRUNERS[after.ref.kind].is_forced(after, old, new):
            yield from _under_force(edit, catalog)
        for claim in scaled_away(old, new):
            yield Replacement(before.ref, new.ref, claim, Trigger.SCALED_DOWN, new.location)
        if new.ref.kind == HELM_RELEASE:
            cluster, source = after.cluster, _chart_source(new)
            was = old_charts.get((cluster, _chart_source(old)), old)
            now = new_charts.get((cluster, source), new)
            if is_other_release(old, new):
                yield Replacement(before.ref, new.ref, new.ref, Trigger.REINSTALLED, new.location)
            elif _is_other_chart(was, now) and not _updates_in_place(new):
                edited = now if source == _chart_source(old) else new
                yield Replacement(before.ref, new.ref, new.ref, Trigger.REINSTALLED, edited.location)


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
            detail = f"{new.ref} is edited under force, so Flux deletes it if the API server refuses the edit"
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
    return new.ref.kind == HELM_RELEASE and _release(old) != _release(new)


def _release(helm_release: Object) -> tuple[str, str, str]:
    spec, (_, namespace, name) = mapping(helm_release.body, "spec"), helm_release.ref
    target = text(spec, "targetNamespace")
    return (
        text(spec, "releaseName") or (f"{target}-{name}" if target else name),
        target or namespace,
        text(spec, "storageNamespace") or namespace,
    )


def _chart_source(helm_release: Object) -> Ref | None:
    """What its `chartRef` names. None if it names the chart itself."""
    reference = mapping(helm_release.body, "spec", "chartRef")
    return source_ref(reference, helm_release.ref.namespace) if reference else None


def _chart_sources(side: Side) -> dict[tuple[str, Ref | None], Object]:
    """The rendered objects that a `chartRef` can name, by cluster."""
    return {
        (each.cluster, ref): found
        for each in side.roots.values()
        for ref, found in (each.objects or {}).items()
        if ref.kind in (OCI_REPOSITORY, HELM_CHART)
    }


def _chart_in(found: Object) -> str:
    """The name of the chart that a HelmRelease or a source names. Empty if Git does not show it."""
    spec = mapping(found.body, "spec")
    chart = mapping(spec, "chart", "spec") or spec
    # `helm push` ends the URL with the chart's name. Outside a HelmRepository, `chart` is only a path.
    written = text(chart, "chart") if text(chart, "sourceRef", "kind") == "HelmRepository" else ""
    name = (text(spec, "url") or written).rstrip("/").rpartition("/")[2]
    return "" if "${" in name else name


def _is_other_chart(old: Object, new: Object) -> bool:
    charts = {_chart_in(old), _chart_in(new)}
    return len(charts) > 1 and "" not in charts


def _updates_in_place(helm_release: Object) -> bool:
    return text(helm_release.body, "spec", "upgrade", "chartNameChangeStrategy") == "InPlaceUpdate"
