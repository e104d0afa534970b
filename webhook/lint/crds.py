"""Finds the CRDs that an uninstall would delete, with every instance in the cluster."""

import re
from collections.abc import Iterator, Mapping

from webhook.deployers.helm.chart import Chart, is_kept
from webhook.formatting.remarks import Remark
from webhook.graph.refs import CRD
from webhook.lint.reading import Manifest

NOT_KEPT = "crd-not-kept"
# The ids are public: people ignore rules by them.
RULES = {NOT_KEPT: "A chart's templates hold a CRD without `keep`, so the uninstall deletes every instance."}

# Helm names a template `<chart>/templates/...`, or `<chart>/charts/<subchart>/templates/...`. It never
# deletes what is in a `crds` folder beside those.
_TEMPLATE = re.compile(r"[^/]+(/charts/[^/]+)*/templates/")


def check_crds(chart: Chart, manifests: Mapping[int, Manifest]) -> Iterator[Remark]:
    """One finding for all such CRDs of a release. `manifests` are by the `id` of their bodies."""
    exposed = [
        ref
        for ref, body in chart.objects.items()
        if ref.kind == CRD and not is_kept(body) and _TEMPLATE.match(manifests[id(body)].template)
    ]
    if exposed:
        first, more = exposed[0], f" and {len(exposed) - 1} more" if exposed[1:] else ""
        yield Remark(
            NOT_KEPT,
            "warning",
            first,
            f"The uninstall removes {first}{more}. That deletes every instance in the cluster.",
            f"Annotate {'each' if more else 'the'} CRD with helm.sh/resource-policy: keep.",
            ("metadata", "annotations"),
        )
