"""When time runs out, a known blocker still refuses. Any other delete follows the failure policy."""

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.scenarios.objects import secret
from lab.standins.metadata import manifest
from lab.traffic import held_secret

# Less than any read from the API takes. A Namespace's delete is allowed only after some reads.
NO_TIME = ("--review-seconds", "0.000001")


@pytest.fixture(scope="module")
def held(lab):
    with held_secret(lab) as held:
        yield held


@pytest.fixture(scope="module")
def empty(lab):
    return manifest("v1/Namespace", lab.namespace("empty", "enforce"))


def test_with_time_enough_both_get_a_verdict(lab, guard, held, empty):
    assert "Cluster" in verdicts.wait_for_verdict(lab, held, "deny").text
    assert verdicts.judged(lab, empty).verdict == "allow"


@pytest.mark.parametrize(
    ("flags", "known"),
    [
        pytest.param([], "deny", id="by default"),
        pytest.param(
            ["--failure-policy", "Fail", "--audit-only"], "warn", id="when only auditing, even under Fail"
        ),
    ],
)
def test_only_what_is_unknown_is_allowed_with_a_warning(lab, start_guard, held, empty, flags, known):
    guard = start_guard(*NO_TIME, *flags)

    unknown, blocked = verdicts.ask(lab, empty), verdicts.ask(lab, held)

    assert unknown.verdict == "warn"
    assert "unchecked" in unknown.text
    assert "in time" in unknown.text
    assert guard.metric("pruneguard_unjudged_reviews_total", cause="timeout") >= 1
    assert (blocked.verdict, "would strand Cluster" in blocked.text) == (known, True)
    assert guard.metric("pruneguard_unconfirmed_refusals_total") == 1


def test_under_fail_it_is_refused_by_pruneguard_itself_and_ordinary_deletes_go_on(lab, start_guard, empty):
    unneeded = lab.api.create(secret("unneeded", empty["metadata"]["name"]))
    guard = start_guard(*NO_TIME, "--failure-policy", "Fail")

    with pytest.raises(ApiError) as refused:
        lab.api.delete(*address(empty), dry_run=True)

    # The API server's own timeout would be a 500.
    assert refused.value.code == 503
    assert "its failure policy is Fail" in refused.value.message
    assert "in time" in " ".join(lab.api.warnings)
    assert guard.metric("pruneguard_unjudged_reviews_total", cause="timeout") >= 1
    assert verdicts.delete(lab, unneeded).verdict == "allow"
