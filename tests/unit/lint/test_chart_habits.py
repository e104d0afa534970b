"""What public charts do that looks like a defect, beside the real defect that it resembles."""

import pytest

from lab.scenarios.helm.chartparts import account, hook, job, manifest, pod_spec, rule
from tests.support.linting import findings_on, report_on
from tests.support.rendering import NAMESPACE, helm_template
from webhook.lint.reading import read_manifests


@pytest.mark.parametrize(
    ("command", "verbs", "expected"),
    [
        pytest.param("delete pod a", "get delete", ["error"], id="waiting without list hangs"),
        pytest.param("delete pod a", "get watch delete", ["error"], id="watch does not make up for list"),
        pytest.param("delete pod -l a=b", "get list delete", ["warning"], id="without watch, delete polls"),
        pytest.param("wait pod/a --for=delete", "get list", ["warning"], id="without watch, wait polls"),
        pytest.param("delete pod a", "delete", [], id="without get, delete does not wait"),
        pytest.param("delete deployment a", "get delete", ["warning"], id="a Deployment seldom lingers"),
        pytest.param(
            "delete deployment a", "get list watch", ["error"], id="but it takes the right to delete"
        ),
    ],
)
def test_a_hook_may_lack_some_verbs_and_still_finish(command, verbs, expected):
    rbac = account("clean", "shop", rule("*", "*", *verbs.split()))
    runner = hook(job("clean", "shop", pod_spec("clean", script=f"kubectl {command}")), "post-install")
    assert [one.severity for one in findings_on(runner, *rbac) if one.rule == "hook-verbs"] == expected


@pytest.mark.parametrize(
    ("kind", "name", "spec", "event", "is_reported"),
    [
        pytest.param("Postgres", "db", {}, "post-install", False, id="a database's credentials"),
        pytest.param(
            "Certificate", "tls", {"secretName": "db-app"}, "post-install", False, id="a named Secret"
        ),
        pytest.param("Postgres", "db", {}, "pre-install", True, id="the database comes after the hook"),
        pytest.param("Postgres", "d", {}, "post-install", True, id="another database"),
        pytest.param("ServiceMonitor", "db", {}, "post-install", True, id="a monitor creates no Secret"),
    ],
)
def test_a_hooks_secret_may_come_from_an_operator(kind, name, spec, event, is_reported):
    pod = pod_spec("default") | {"volumes": [{"name": "login", "secret": {"secretName": "db-app"}}]}
    resource = manifest("example.com/v1", kind, name, "shop", spec=spec)

    rules = [one.rule for one in findings_on(hook(job("migrate", "shop", pod), event), resource)]

    assert ("hook-need-missing" in rules) == is_reported


@pytest.mark.parametrize("values", [{}, {"rbac": {"readOnly": True}}], ids=["by default", "read-only"])
def test_pruneguards_own_chart_is_clean(values):
    rendered = read_manifests("chart.yaml", helm_template(values=values).stdout.encode())

    assert "Job" in [one.body["kind"] for one in rendered.manifests]
    assert report_on(rendered, NAMESPACE).findings == []
