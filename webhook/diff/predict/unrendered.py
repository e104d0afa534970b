"""What a change takes out of a root that stays, in a part of it that cannot be rendered."""

from collections.abc import Iterator

from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.report import Consent, Unchecked
from webhook.diff.render.argocd.sources import folder_of, sources_of
from webhook.diff.render.model import Comparison, Reason, Root
from webhook.formatting.remarks import Location
from webhook.formatting.text import listing
from webhook.graph.fields import mapping, text
from webhook.graph.refs import HELM_RELEASE, RESOURCE_SET
from webhook.graph.syncs import APPLICATION, APPLICATION_SET


def unrendered_changes(comparison: Comparison) -> Iterator[Unchecked]:
    for ref, after in comparison.head.roots.items():
        before = comparison.base.roots.get(ref)
        if before and after.changed and ref.kind != HELM_RELEASE and (detail := _unseen_prune(before, after)):
            gap = before.gaps[0]._replace(detail=f"{ref} {detail}", object=ref)
            yield Unchecked(gap, (), Consent((ref,)), Location(gap.file), before.cluster)


def _unseen_prune(before: Root, after: Root) -> str:
    """Why a root prunes objects that the base does not show, or "". A new version prunes none."""
    gaps = [each for each in before.gaps if each.reason is not Reason.BROKEN_BUILD]
    pruner = PRUNERS[after.ref.kind]
    if not gaps or not any(pruner.settings(mapping(each.body, "spec")).prunes for each in (before, after)):
        return ""
    gone = [one for one in gaps if one.detail not in {each.detail for each in after.gaps}]
    if after.ref.kind in (RESOURCE_SET, APPLICATION_SET):
        if before.objects is None:
            return f"changes, and may prune what it has made: {gaps[0].detail}"
        if gone:
            return f"loses or changes inputs, and may prune what they have made: {gone[0].detail}"
        return ""
    if after.objects is not None and len(after.gaps) < len(gaps):
        return f"loses a part that was not rendered, and may prune its objects: {(gone or gaps)[0].detail}"
    if after.ref.kind == APPLICATION:
        old, new = _placements(before), _placements(after)
        changed = [name for name in old if old[name] - new[name]]
    else:
        specs = [mapping(each.body, "spec") for each in (before, after)]
        changed = [key for key in pruner.naming_fields if specs[0].get(key) != specs[1].get(key)]
    if changed and (before.objects is None or changed != ["path"]):
        return f"gets another {listing(changed)}, and may prune what was not rendered: {gaps[0].detail}"
    return ""


def _placements(application: Root) -> dict[str, set[str]]:
    """The values that decide which objects its sources give."""
    spec = mapping(application.body, "spec")
    return {
        "path": {folder_of(one) for one in sources_of(spec) if one.get("path")},
        "chart or release name": set(application.chart.split()),
        "namespace": {text(spec, "destination", "namespace")},
    }
