"""Simulates the graph that a release's manifests would give once installed, as its uninstall begins."""

from collections.abc import Iterator

from msgspec.structs import replace

from webhook.deployers.helm.chart import DELETE_EVENTS, DISPOSABLE, ON_SUCCESS, TEST, Chart
from webhook.graph import refs
from webhook.graph.fields import Json, mapping
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.lint.applied import Applied
from webhook.profiles.catalog import Catalog
from webhook.profiles.expressions import matches


class Installed(Applied):
    """The simulated graph: the chart's objects, and what controllers would add according to the profiles."""

    def __init__(self, chart: Chart, namespace: str, catalog: Catalog) -> None:
        super().__init__(Graph(chart.kinds.values()), catalog)
        self.release = Node(Ref(refs.RELEASE, namespace, "release"), "release", deleted_at=1)
        self.graph.put(self.release)
        for ref, body in dict(_present_at_uninstall(chart)).items():
            self._add(ref, body)
        self.guess_finalizers()
        self.add_implied()

    def _add(self, ref: Ref, body: Json) -> None:
        node = self.node(ref, body)
        node.release = self.release.ref
        # Every CRD counts as kept. Helm never deletes those in a chart's `crds` folder, and rendered output
        # does not show which those are.
        if ref.kind == refs.CRD or _is_exempt_from_prune(body, self._catalog):
            node.marks = replace(node.marks, keep=True)
        self.graph.put(node)


def _present_at_uninstall(chart: Chart) -> Iterator[tuple[Ref, Json]]:
    """The regular objects, and the hooks that may hold data and still exist when the uninstall begins."""
    for hook in chart.hooks:
        gone = ON_SUCCESS in hook.policies or hook.events <= {*DELETE_EVENTS, TEST}
        if not gone and hook.ref.kind not in DISPOSABLE:
            yield hook.ref, hook.body
    yield from chart.objects.items()


def _is_exempt_from_prune(body: Json, catalog: Catalog) -> bool:
    """Whether a label or annotation tells a GitOps deployer not to prune the object. Helm ignores those."""
    labels, annotations = (mapping(body, "metadata", place) for place in ("labels", "annotations"))
    return labels.get("app.kubernetes.io/managed-by") != "Helm" and any(
        key in marks and matches(marks[key], expected)
        for profile in catalog.profiles
        for cascade in profile.cascades
        for key, expected in cascade.skip.marks.items()
        for marks in (labels, annotations)
    )
