"""From a change to its report. Only a change that deletes something is rendered in full, and judged."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from webhook.gitops.change import Change
from webhook.merging.replacements import pruned_in_between, replacements_in
from webhook.merging.report import Report

if TYPE_CHECKING:
    from webhook.merging.live import Live
    from webhook.profiles.catalog import Catalog


def predict(change: Change, catalog: Callable[[], Catalog], live: Live | None = None) -> Report:
    """Raises `RenderError`. `catalog` is called only if it is needed, as the profiles are slow to load."""
    comparison = change.render_changed()
    report = Report(comparison.base.commit or "", comparison.head.commit, unknown=comparison.unknown)
    in_between = pruned_in_between(change, comparison)
    if live or comparison.removed or in_between or any(replacements_in(comparison)):
        from webhook.merging.effects import Effects

        # What a delete takes or strands may be in any Kustomization.
        Effects(change, change.render_all(), in_between, catalog(), live).add_to(report)
    return report
