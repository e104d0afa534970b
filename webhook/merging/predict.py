"""Predicts what merging a change would do. Only a change that deletes something is judged."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from webhook.gitops.change import Change
from webhook.merging.replacements import pruned_in_between, replacements_in, with_chart_sources
from webhook.merging.report import Report

if TYPE_CHECKING:
    from webhook.merging.live import Live
    from webhook.profiles.catalog import Catalog


def predict(change: Change, catalog: Callable[[], Catalog], live: Live | None = None) -> Report:
    """The report on a change. Raises `RenderError`.

    `catalog` is called only if it is needed, as the profiles are slow to load.
    """
    comparison = with_chart_sources(change, change.render_changed())
    report = Report(comparison.base.commit or "", comparison.head.commit, unknown=comparison.unknown)
    in_between = pruned_in_between(change, comparison)
    going = [each.object.ref for each in (*comparison.removed, *in_between)]
    going += [each.object for each in replacements_in(comparison)]
    if going or live:
        from webhook.merging.effects import Effects
        from webhook.merging.manifests import render_around

        profiles = live.view.catalog if live else catalog()
        # In a live cluster, a cascade can take objects that Git does not show it to take.
        wider = change.render_all() if live else render_around(change, going, profiles)
        Effects(change, wider, in_between, profiles, live).add_to(report)
    return report
