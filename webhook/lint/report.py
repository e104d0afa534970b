"""Runs every lint rule on a release, and finds the file and line of each finding."""

from collections.abc import Container
from typing import NamedTuple

from webhook.deployers.helm.chart import Chart
from webhook.formatting.remarks import Location, Remark
from webhook.graph.fields import Json
from webhook.hooks.preflight import rules
from webhook.hooks.preflight.checks import check_chart
from webhook.lint import crds, uninstall
from webhook.lint.reading import Manifest
from webhook.lint.releases import Release, likely_namespace
from webhook.profiles.catalog import Catalog

RULES = {**rules.RULES, **uninstall.RULES, **crds.RULES}


class LintReport(NamedTuple):
    """The findings on one release, and the namespace that it was checked in."""

    release: Release
    namespace: str
    findings: list[Remark]


def check_release(release: Release, catalog: Catalog, namespace: str, ignored: Container[str]) -> LintReport:
    """Run all rules but the `ignored` ones. An empty `namespace` is inferred from the manifests."""
    namespace = namespace or likely_namespace(release, catalog)
    manifests = {id(manifest.body): manifest for manifest in release.manifests}
    chart = Chart.of((manifest.body for manifest in manifests.values()), namespace, {})
    found = [
        _located(finding, manifests[id(_body_of(chart, finding))])
        for finding in (
            *check_chart(chart),
            *uninstall.check_uninstall(chart, namespace, catalog),
            *crds.check_crds(chart, manifests),
        )
        if finding.rule not in ignored
    ]
    found.sort(key=lambda one: (one.location, one.rule))
    return LintReport(release, namespace, found)


def _located(finding: Remark, manifest: Manifest) -> Remark:
    location = Location(manifest.file, manifest.line_of(finding.field))
    return finding._replace(location=location, template=manifest.template)


def _body_of(chart: Chart, finding: Remark) -> Json:
    """The manifest that a finding is about.

    A chart may define one hook several times, for different events.
    """
    hooks = chart.hooks_at(finding.ref)
    for hook in hooks:
        if finding.event in hook.events:
            return hook.body
    return chart.objects.get(finding.ref) or hooks[0].body
