"""Predicts what merging a change would do. Only a change that deletes something is judged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from webhook.diff.predict.confirmations import ConfirmValue, accept, in_messages
from webhook.diff.predict.destroying_edits import destroyed_by_edits
from webhook.diff.predict.releases import with_warnings
from webhook.diff.predict.replacements import Replacement, pruned_in_between, replacements_in
from webhook.diff.predict.report import Report
from webhook.diff.predict.unrendered import unrendered_changes
from webhook.diff.render.change import Change
from webhook.diff.render.model import Comparison, Reason
from webhook.graph.refs import RESOURCE_SET, WORKLOADS
from webhook.graph.syncs import APPLICATION_SET

if TYPE_CHECKING:
    from webhook.diff.predict.live import Live
    from webhook.profiles.catalog import Catalog


def predict(
    change: Change,
    catalog: Callable[[], Catalog],
    confirmations: Sequence[ConfirmValue] = (),
    live: Live | None = None,
) -> Report:
    """The report on a change. Raises `RenderError`.

    `catalog` is called only if it is needed, as the profiles are slow to load.
    """
    catalog = cache(catalog)
    comparison = change.render_changed()
    report = Report(comparison.base.commit or "", comparison.head.commit, unknown=with_warnings(comparison))
    report.add_doubts(unrendered_changes(comparison))
    edits = list(replacements_in(comparison, catalog))
    replacements = [each for each in edits if isinstance(each, Replacement)]
    report.add_doubts(each for each in edits if not isinstance(each, Replacement))
    in_between = pruned_in_between(change, comparison)
    going = [each.object.ref for each in (*comparison.removed, *comparison.maybe_removed, *in_between)]
    going += [each.object for each in replacements]
    if going or live:
        from webhook.diff.predict.effects import Effects
        from webhook.diff.predict.manifests import render_around
        from webhook.policy.mass_prunes.size import MIN_WORKLOADS

        change.include_charts_under(going)
        # The mass-prune limit counts all the workloads below a root, also those that stay.
        if is_large := sum(ref.kind in WORKLOADS for ref in going) >= MIN_WORKLOADS:
            change.include_charts_under(each.root for each in comparison.removed)
        # In a live cluster, a cascade can take objects that Git does not show it to take.
        wider = change.render_all() if live or is_large else render_around(change, going, catalog())
        Effects(change, wider, in_between, replacements, catalog(), live).add_to(report)
    report.loses += destroyed_by_edits(comparison, catalog)
    accept(report, [*confirmations, *in_messages(change.messages())])
    report.no_answer = _why_no_app(comparison)
    return report


def _why_no_app(comparison: Comparison) -> str:
    """Set if the entry was not rendered, or leads only to roots that read other sources."""
    entry = next(iter(comparison.head.roots.values()))
    if entry.objects is None:
        return f"the entry folder could not be rendered: {entry.unknown[0].detail}"
    sides = (comparison.base, comparison.head)
    apps = [each for side in sides for each in side.roots.values() if each.parent]
    # Neither a set nor a chart shows whether this repository has been recognised.
    apps = [
        each for each in apps if each.ref.kind not in (RESOURCE_SET, APPLICATION_SET) and not each.is_chart
    ]
    foreign = [each for each in apps if each.objects is None and each.gaps]
    if not apps or foreign != apps or any(each.gaps[0].reason is not Reason.OTHER_SOURCE for each in apps):
        return ""
    return (
        f"no {apps[0].ref.short_kind} below the entry could be rendered. "
        f"For {apps[0].ref}, {apps[0].gaps[0].detail}. If it is, name it with --source"
    )
