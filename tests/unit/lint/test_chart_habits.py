"""What public charts do that looks like a defect, beside the real defect that it resembles."""

import pytest

from lab.scenarios.chartparts import account, hook, job, pod_spec, rule
from tests.support.linting import findings_on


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
