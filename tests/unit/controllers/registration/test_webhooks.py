"""The webhooks that the server derives from the installed ones."""

import pytest

from webhook.controllers.registration import webhooks
from webhook.controllers.registration.webhooks import ExtraMatches

INSTALLED = webhooks.validating("own", "Fail")


def test_with_nothing_to_link_there_is_no_further_webhook():
    assert webhooks.server_owned(INSTALLED, ExtraMatches()) == []


@pytest.mark.parametrize(
    "links",
    [
        pytest.param(
            ExtraMatches(frozenset("ab"), frozenset("b"), frozenset({"a.io/xs", "/ys"})), id="all three"
        ),
        pytest.param(ExtraMatches(roots=frozenset({"a.io/xs"})), id="only roots"),
        pytest.param(
            ExtraMatches(system=frozenset({"apps/deployments/a", 'r/roles/"é\\'})), id="kube-system"
        ),
        pytest.param(ExtraMatches(), id="none"),
    ],
)
def test_a_replica_that_is_not_ready_can_read_the_links_back(links):
    assert webhooks.extra_matches_in(INSTALLED + webhooks.server_owned(INSTALLED, links)) == links


def test_by_default_the_server_adds_nothing_that_fails_closed_as_a_rollback_would_leave_it():
    installed = webhooks.validating("own", "Ignore")
    added = webhooks.server_owned(installed, ExtraMatches(frozenset("a"), frozenset("a"), frozenset({"/xs"})))
    added += webhooks.for_own_namespace(installed, "own")
    assert {webhook["failurePolicy"] for webhook in added} == {"Ignore"}


def test_a_copy_keeps_the_policy_and_the_exclusions_of_its_original():
    excluded = {"key": "control-plane", "operator": "DoesNotExist"}
    installed = webhooks.validating("own", "Fail")
    installed[1]["namespaceSelector"]["matchExpressions"].append(excluded)
    delete, observe = webhooks.server_owned(installed, ExtraMatches(frozenset("a"), frozenset("a")))
    assert (delete["failurePolicy"], observe["failurePolicy"]) == ("Fail", "Ignore")
    assert excluded in delete["namespaceSelector"]["matchExpressions"]


def test_the_webhook_for_kube_system_fails_open_under_any_policy():
    [webhook] = webhooks.server_owned(INSTALLED, ExtraMatches(system=frozenset({"apps/deployments/a"})))
    assert webhook["failurePolicy"] == "Ignore"
