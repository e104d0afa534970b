"""The rendered charts of the public incidents, where they are at hand."""

import json

import pytest
from typer.testing import CliRunner

from tests.support.paths import ROOT
from webhook.cli.main import app

CHARTS = ROOT.parent / "shared" / "data" / "manifests"
pytestmark = pytest.mark.skipif(not CHARTS.is_dir(), reason="../shared/data/manifests is not there")


def findings(*arguments):
    result = CliRunner().invoke(app, ["lint", "-o", "json", *map(str, arguments)], catch_exceptions=False)
    found = json.loads(result.stdout)["findings"]
    assert result.exit_code == bool(found)
    return sorted((one["rule"], one["object"]["name"]) for one in found)


INTERLINK = "virtual-node-node-cleanup"
EXPECTED = {
    "interlink-missing-account": [
        ("hook-delete-policy", INTERLINK),
        ("hook-not-repeatable", INTERLINK),
        ("hook-verbs", INTERLINK),
    ],
    "interlink-missing-verbs": [("hook-verbs", INTERLINK)],
    "interlink-fixed": [],
    "pixie": [
        ("binding-role-missing", "pl-deleter-cluster-binding"),
        ("hook-delete-policy", "vizier-deleter"),
        ("hook-not-repeatable", "vizier-deleter"),
        ("uninstall-order", "olm-operator"),
    ],
    "policy-controller": [],
    "stackstorm": [
        ("hook-delete-policy", "stackstorm-st2tests"),
        ("hook-no-ttl", "stackstorm-job-st2-apikey-load"),
        ("hook-no-ttl", "stackstorm-job-st2-key-load"),
        ("hook-no-ttl", "stackstorm-job-st2-register-content"),
    ],
}


@pytest.mark.parametrize("chart", EXPECTED)
def test_a_chart_has_its_known_defects_and_no_others(chart):
    assert findings(CHARTS / f"{chart}.yaml") == EXPECTED[chart]


def test_crds_in_a_second_file_change_nothing():
    assert findings("-n", "pl", CHARTS / "pixie.yaml", CHARTS / "pixie.crds.yaml") == EXPECTED["pixie"]


def test_the_folder_has_the_defects_of_all_its_charts():
    assert findings(CHARTS) == sorted(finding for found in EXPECTED.values() for finding in found)
