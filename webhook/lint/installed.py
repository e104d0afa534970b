"""Simulates the graph that a release's manifests would give once installed, as its uninstall begins."""

from collections.abc import Iterator

from msgspec.structs import replace

from webhook.graph import refs
from webhook.graph.fields import Json, text
from webhook.graph.graph import Graph
from webhook.graph.node import DISPENSABLE, FORCED, MOVED, PAUSED, UNFILLED_CONFIRMATION, Node
from webhook.graph.refs import Ref
from webhook.hooks.release.chart import DELETE_EVENTS, DISPOSABLE, ON_SUCCESS, TEST, Chart
from webhook.lint.applied import Applied
from webhook.profiles.catalog import Catalog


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
        if ref.kind == refs.CRD or _is_exempt_from_prune(node, body):
            node.marks = replace(node.marks, keep=True)
        self.graph.put(node)


def _present_at_uninstall(chart: Chart) -> Iterator[tuple[Ref, Json]]:
    """The regular objects, and the hooks that may hold data and still exist when the uninstall begins."""
    for hook in chart.hooks:
        gone = ON_SUCCESS in hook.policies or hook.events <= {*DELETE_EVENTS, TEST}
        if not gone and hook.ref.kind not in DISPOSABLE:
            yield hook.ref, hook.body
    yield from chart.objects.items()


def _is_exempt_from_prune(node: Node, body: Json) -> bool:
    """Whether a label or annotation tells a GitOps deployer not to prune the object. Helm ignores those."""
    by_helm = text(body, "metadata", "labels", "app.kubernetes.io/managed-by") == "Helm"
    return not by_helm and any(
        tag not in (PAUSED, MOVED, FORCED, DISPENSABLE, UNFILLED_CONFIRMATION) for tag in node.states
    )
