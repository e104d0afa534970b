"""The warning of CRDs that an uninstall would delete."""

import pytest
import yaml

from lab.scenarios.helm.chartparts import annotated, crd, hook
from tests.support.linting import report_on
from webhook.lint.reading import read_manifests

WIDGETS, GADGETS = crd("Widget", "example.com"), crd("Gadget", "example.com")


def findings(source, *bodies):
    rendered = "".join(f"---\n{source}\n{yaml.safe_dump(body)}" for body in bodies)
    return report_on(read_manifests("chart.yaml", rendered.encode())).findings


@pytest.mark.parametrize("path", ["shop/templates/crds/a.yaml", "shop/charts/db/templates/a.yaml"])
def test_templated_crds_without_keep_get_one_warning(path):
    (finding,) = findings(f"# Source: {path}", WIDGETS, GADGETS)

    assert (finding.rule, finding.severity) == ("crd-not-kept", "warning")
    assert finding.message == (
        "The uninstall removes CustomResourceDefinition widgets.example.com and 1 more. "
        "That deletes every instance in the cluster."
    )


@pytest.mark.parametrize(
    ("source", "body"),
    [
        pytest.param(
            "# Source: shop/templates/a.yaml",
            annotated(WIDGETS, {"helm.sh/resource-policy": "keep"}),
            id="kept",
        ),
        pytest.param("# Source: shop/templates/a.yaml", hook(WIDGETS, "pre-install"), id="a hook"),
        pytest.param("# Source: shop/crds/templates/a.yaml", WIDGETS, id="in the crds folder"),
        pytest.param(
            "# Source: shop/charts/templates/crds/a.yaml", WIDGETS, id="in a subchart's crds folder"
        ),
        pytest.param("", WIDGETS, id="not from a chart"),
    ],
)
def test_a_crd_that_helm_leaves_gets_none(source, body):
    assert "crd-not-kept" not in [finding.rule for finding in findings(source, body)]
