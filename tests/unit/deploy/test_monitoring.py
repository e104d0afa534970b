"""The alert rules and the dashboard."""

import json
import re
import shutil
import subprocess

import pytest
import yaml
from prometheus_client import REGISTRY

import webhook.telemetry.metrics  # noqa: F401 (it fills the registry)
from tests.support.paths import ROOT
from tests.support.rendering import CHART, render

ALERTS = CHART / "monitoring" / "alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
DASHBOARD = json.loads((CHART / "monitoring" / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]

# Two hours of a sound installation, and for each alert what differs when it is to fire.
HEALTHY = {
    'ready{pod="a"}': "1x120",
    'ready{pod="b"}': "0x120",
    'leader{pod="a"}': "1x120",
    'leader{pod="b"}': "0x120",
    'registered{pod="a"}': "1x120",
    'registered{pod="b"}': "0x120",
    'unjudged_reviews_total{cause="x"}': "3x120",
    'review_seconds_bucket{le="1"}': "0+100x120",
    'review_seconds_bucket{le="3"}': "0+100x120",
    'review_seconds_bucket{le="+Inf"}': "0+100x120",
    'deferred_deletes{state="waiting"}': "2x120",
    'deferred_deletes{state="overdue"}': "0x120",
    'stranded_objects{state="terminating"}': "0x120",
    "unreadable_records": "0x120",
    "forgotten_prunes": "0x120",
    "awaited_confirmations": "0x120",
    "lost_labels": "1x2 0x118",
    'pending_deletes{state="waiting"}': "1x30 0x90",
    "kept_volume_bytes": "5x2 0x118",
    'kept_volumes{state="overdue"}': "0x120",
    "unread_kinds": "0x120",
    'stale_kinds{essential="true"}': "0x120",
    'stale_kinds{essential="false"}': "30x120",
    "bad_profiles": "0x120",
    'loop_failures_total{loop="x"}': "3x120",
    "certificate_expiry_timestamp_seconds": "2600000x120",
}
FAULTS = {
    "PruneguardDown": {'ready{pod="a"}': "1x5 stale"},
    "PruneguardNoLeader": {'leader{pod="a"}': "0x120"},
    "PruneguardNotRegistered": {'registered{pod="a"}': "0x120"},
    "PruneguardUnjudgedReviews": {'unjudged_reviews_total{cause="x"}': "0+1x120"},
    "PruneguardSlowReviews": {'review_seconds_bucket{le="1"}': "0+90x120"},
    "PruneguardDeferredDeleteOverdue": {'deferred_deletes{state="overdue"}': "1x120"},
    "PruneguardStranded": {'stranded_objects{state="terminating"}': "1x120"},
    "PruneguardUnreadableRecord": {"unreadable_records": "1x120"},
    "PruneguardDeletePending": {'pending_deletes{state="waiting"}': "1x120"},
    "PruneguardForgottenPrune": {"forgotten_prunes": "1x120"},
    "PruneguardConfirmationAwaited": {"awaited_confirmations": "1x120"},
    "PruneguardMassPrune": {"mass_prunes": "1x120"},
    "PruneguardLabelLost": {"lost_labels": "1x120"},
    "PruneguardVolumeKept": {"kept_volume_bytes": "0x30 1000x90"},
    "PruneguardVolumeOverdue": {'kept_volumes{state="overdue"}': "1x120"},
    "PruneguardUnreadKinds": {"unread_kinds": "1x120"},
    "PruneguardStaleKinds": {'stale_kinds{essential="true"}': "1x120"},
    "PruneguardBadProfile": {"bad_profiles": "1x120"},
    "PruneguardLoopFailing": {'loop_failures_total{loop="x"}': "0+1x120"},
    "PruneguardCertificateExpiring": {"certificate_expiry_timestamp_seconds": "500000x120"},
}

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH")


def promtool(tmp_path, document, *command):
    (tmp_path / "input.yaml").write_text(json.dumps(document))
    result = subprocess.run(["promtool", *command, tmp_path / "input.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@needs_promtool
@pytest.mark.parametrize(
    ("alert", "fault"),
    [
        (None, {}),
        *((alert, FAULTS[alert]) for alert in RULES),
        ("PruneguardUnjudgedReviews", {'unjudged_reviews_total{cause="uncounted"}': "0x60 6x60"}),
    ],
)
def test_each_fault_fires_its_own_alert_and_no_other(tmp_path, alert, fault):
    series = HEALTHY | fault
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "90m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    inputs = [{"series": f"pruneguard_{name}", "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    promtool(tmp_path, {"rule_files": [str(ALERTS)], "tests": [test]}, "test", "rules")


@needs_promtool
def test_the_rendered_rules_and_the_dashboards_queries_are_valid(tmp_path):
    objects = render(values={"monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True}})
    assert json.loads(objects["ConfigMap/pruneguard-dashboard"]["data"]["pruneguard.json"]) == DASHBOARD
    groups = objects["PrometheusRule/pruneguard"]["spec"]["groups"]
    assert groups[0]["rules"] == list(RULES.values())
    queries = [query.replace("$__rate_interval", "1m") for query in QUERIES]
    panels = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    promtool(tmp_path, {"groups": [*groups, {"name": "dashboard", "rules": panels}]}, "check", "rules")


def test_they_use_only_metrics_that_the_server_has():
    suffixes = {"counter": "_total", "histogram": "_bucket", "gauge": ""}
    exported = {family.name + suffixes.get(family.type, "") for family in REGISTRY.collect()}
    used = set(re.findall(r"pruneguard_\w+", " ".join([*QUERIES, *(r["expr"] for r in RULES.values())])))
    assert used
    assert used - exported == set()


def test_the_dashboard_shows_each_metric_that_an_alert_rests_on():
    alerting = set(re.findall(r"pruneguard_\w+", " ".join(rule["expr"] for rule in RULES.values())))
    assert alerting - set(re.findall(r"pruneguard_\w+", " ".join(QUERIES))) == set()


def test_the_docs_say_what_to_do_about_each_alert():
    assert (
        set(re.findall(r"`(Pruneguard\w+)`", (ROOT / "docs" / "operations.md").read_text())) == RULES.keys()
    )
