"""Deletes that follow from an edit, although the object stays in Git."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.gitops.change import Change
from webhook.gitops.model import HELM_RELEASE, Comparison, Difference, Kustomization, Object
from webhook.graph.fields import Json, items, mapping, text
from webhook.graph.refs import CLAIM, Ref
from webhook.merging.report import Trigger

_FORCE = "kustomize.toolkit.fluxcd.io/force"
# The API server refuses any other change to a bound claim's spec.
_MUTABLE_IN_CLAIM = ("resources", "volumeAttributesClassName", "volumeName")


class Replacement(NamedTuple):
    """A claim that Flux deletes and creates again, or a HelmRelease whose release it uninstalls."""

    kustomization: Ref
    object: Object  # in the head
    trigger: Trigger


def replacements_in(comparison: Comparison) -> Iterator[Replacement]:
    for ref, after in comparison.head.kustomizations.items():
        before = comparison.base.kustomizations.get(ref)
        if not (after.changed and after.objects and before and before.objects):
            continue
        for new in after.objects.values():
            old = before.objects.get(new.ref)
            if old is None or old.body == new.body:
                continue
            if new.ref.kind == HELM_RELEASE and _is_other_release(old, new):
                yield Replacement(ref, new, Trigger.REINSTALLED)
            elif new.ref.kind == CLAIM and _is_forced(new, after.body) and _cannot_update(old, new):
                yield Replacement(ref, new, Trigger.FORCED)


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


def _is_other_release(old: Object, new: Object) -> bool:
    """Whether helm-controller uninstalls the old release: its name, a namespace or its chart changes."""
    charts = {_chart_name(old), _chart_name(new)}
    return _release(old) != _release(new) or (len(charts) > 1 and "" not in charts)


def _release(helm_release: Object) -> tuple[str, str, str]:
    spec, (_, namespace, name) = mapping(helm_release.body, "spec"), helm_release.ref
    target = text(spec, "targetNamespace")
    return (
        text(spec, "releaseName") or (f"{target}-{name}" if target else name),
        target or namespace,
        text(spec, "storageNamespace") or namespace,
    )


def _chart_name(helm_release: Object) -> str:
    """The name of a HelmRepository's chart. Empty for other sources, where `chart` is only a path."""
    chart = mapping(helm_release.body, "spec", "chart", "spec")
    return (
        text(chart, "chart").rpartition("/")[2]
        if text(chart, "sourceRef", "kind") == "HelmRepository"
        else ""
    )


def _is_forced(claim: Object, kustomization: Json) -> bool:
    marks = (text(claim.body, "metadata", place, _FORCE).lower() for place in ("labels", "annotations"))
    return mapping(kustomization, "spec").get("force") is True or "enabled" in marks


def _cannot_update(old: Object, new: Object) -> bool:
    """Whether an immutable field of a claim changes.

    A field that only one side has is left out: the other may get the same value by default.
    """
    before, after = mapping(old.body, "spec"), mapping(new.body, "spec")
    return any(before[key] != after[key] for key in before.keys() & after.keys() - set(_MUTABLE_IN_CLAIM))
