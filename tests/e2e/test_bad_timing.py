"""A delete that cannot be judged in the review's time follows the failure policy, and says so."""

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import secret

# Less than any read from the API takes, and a denial needs some.
NO_TIME = ("--review-seconds", "0.000001")


@pytest.fixture(scope="module")
def cluster(lab):
    return WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create()


def test_with_time_enough_it_is_denied(lab, guard, cluster):
    assert "Cluster" in verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny").text


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param([], id="by default"),
        pytest.param(["--failure-policy", "Fail", "--audit-only"], id="when only auditing, even under Fail"),
    ],
)
def test_it_is_allowed_with_a_warning(lab, start_guard, cluster, flags):
    guard = start_guard(*NO_TIME, *flags)

    answer = verdicts.ask(lab, cluster.certificates[0])

    assert answer.verdict == "warn"
    assert "unchecked" in answer.text
    assert "in time" in answer.text
    assert guard.metric("pruneguard_unjudged_reviews_total", cause="timeout") >= 1


def test_under_fail_it_is_refused_by_pruneguard_itself_and_ordinary_deletes_go_on(lab, start_guard, cluster):
    unneeded = lab.api.create(secret("unneeded", cluster.namespace))
    guard = start_guard(*NO_TIME, "--failure-policy", "Fail")

    with pytest.raises(ApiError) as refused:
        lab.api.delete(*address(cluster.certificates[0]), dry_run=True)

    # The API server's own timeout would be a 500.
    assert refused.value.code == 503
    assert "its failure policy is Fail" in refused.value.message
    assert "in time" in " ".join(lab.api.warnings)
    assert guard.metric("pruneguard_unjudged_reviews_total", cause="timeout") >= 1
    assert verdicts.delete(lab, unneeded).verdict == "allow"
