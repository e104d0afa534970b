"""Deletes that follow from an edit, although the object stays in Git."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.gitops.change import Change
from webhook.gitops.model import (
    HELM_CHART,
    HELM_RELEASE,
    OCI_REPOSITORY,
    Comparison,
    Difference,
    Kustomization,
    Location,
    Object,
    Side,
)
from webhook.gitops.sources import source_ref
from webhook.graph.fields import Json, items, mapping, text
from webhook.graph.refs import CLAIM, Ref
from webhook.merging.clusters import cluster_of
from webhook.merging.report import Trigger

_FORCE = "kustomize.toolkit.fluxcd.io/force"
# The API server refuses any other change to a bound claim's spec.
_MUTABLE_IN_CLAIM = ("resources", "volumeAttributesClassName", "volumeName")


class Replacement(NamedTuple):
    """A claim that Flux deletes and creates again, or a HelmRelease whose release it uninstalls."""

    kustomization: Ref
    object: Ref
    trigger: Trigger
    cause: Location


def with_chart_sources(change: Change, comparison: Comparison) -> Comparison:
    """The comparison, with both the HelmRelease and its source rendered wherever a chart may be swapped."""
    sources = set()
    for after, old, new in _kept(comparison):
        if after.changed and new.ref.kind == HELM_RELEASE and _chart_source(old) != _chart_source(new):
            sources |= {_chart_source(old), _chart_source(new)}
        elif new.ref.kind in (OCI_REPOSITORY, HELM_CHART) and _chart_in(old) != _chart_in(new):
            sources.add(new.ref)
    return change.render_mentions(filter(None, sources), ()) if sources else comparison


def replacements_in(comparison: Comparison) -> Iterator[Replacement]:
    old_charts, new_charts = _chart_sources(comparison.base), _chart_sources(comparison.head)
    for after, old, new in _kept(comparison):
        if new.ref.kind == CLAIM and _is_forced(new, after.body) and _cannot_update(old, new):
            yield Replacement(after.ref, new.ref, Trigger.FORCED, new.location)
        elif new.ref.kind == HELM_RELEASE:
            cluster, source = cluster_of(after), _chart_source(new)
            was = old_charts.get((cluster, _chart_source(old)), old)
            now = new_charts.get((cluster, source), new)
            if _release(old) != _release(new):
                yield Replacement(after.ref, new.ref, Trigger.REINSTALLED, new.location)
            elif _is_other_chart(was, now) and not _updates_in_place(new):
                edited = now if source == _chart_source(old) else new
                yield Replacement(after.ref, new.ref, Trigger.REINSTALLED, edited.location)


def _kept(comparison: Comparison) -> Iterator[tuple[Kustomization, Object, Object]]:
    """Each object that a Kustomization has in both revisions: the head's Kustomization, and both versions."""
    for ref, after in comparison.head.kustomizations.items():
        before = comparison.base.kustomizations.get(ref)
        for new in (after.objects or {}).values():
            if old := before and before.objects and before.objects.get(new.ref):
                yield after, old, new


def pruned_in_between(change: Change, comparison: Comparison) -> list[Difference]:
    """The objects that a Kustomization has before and after, but not with its old spec and the new files.

    It may prune those: a new revision starts it at the same time as the parent that has to update its spec.
    """
    head = comparison.head.kustomizations
    racing = {
        ref for ref, old in comparison.base.kustomizations.items() if ref in head and _races(old, head[ref])
    }
    removed = change.removed_under_old_specs(racing)
    return [each for each in removed if each.object.ref in (head[each.kustomization].objects or ())]


def _races(before: Kustomization, after: Kustomization) -> bool:
    """Whether the Kustomization may prune under its old spec before its parent has applied the new one."""
    spec, (kind, namespace, _) = mapping(before.body, "spec"), before.ref
    awaited = (
        Ref(kind, text(one, "namespace") or namespace, text(one, "name")) for one in items(spec, "dependsOn")
    )
    prunes = bool(spec.get("prune")) and not spec.get("suspend")
    return prunes and spec != after.body.get("spec") and before.parent not in (None, *awaited)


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
        (cluster_of(each), ref): found
        for each in side.kustomizations.values()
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


def _is_forced(claim: Object, kustomization: Json) -> bool:
    marks = (text(claim.body, "metadata", place, _FORCE).lower() for place in ("labels", "annotations"))
    return mapping(kustomization, "spec").get("force") is True or "enabled" in marks


def _cannot_update(old: Object, new: Object) -> bool:
    """Whether an immutable field of a claim changes.

    A field that only one side has is left out: the other may get the same value by default.
    """
    before, after = mapping(old.body, "spec"), mapping(new.body, "spec")
    return any(before[key] != after[key] for key in before.keys() & after.keys() - set(_MUTABLE_IN_CLAIM))
