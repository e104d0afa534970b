"""On a spoke, a rename of something that is needed syncs as it does without pruneguard."""

import copy

from lab import verdicts
from lab.argocd.objects import operation_state
from lab.scenarios.objects import force_delete, live, secret, wait_until_gone
from lab.scenarios.operators.applied_operator import set_mode
from lab.standins.metadata import is_deleting
from lab.wait import wait_for
from tests.e2e.flux.contents import config
from tests.support.dependents import slow_dependent


def test_a_needed_secret_is_renamed_and_then_outlasts_its_dependent(lab, guard, keep, argocd):
    repo = keep(argocd.repository(spoke=lab))
    set_mode(lab, repo.namespace, "enforce")
    (dependent, old), new = slow_dependent(repo.namespace), secret("renamed", repo.namespace)
    repointed = copy.deepcopy(dependent)
    repointed["spec"]["kubeConfig"]["secret"]["name"] = "renamed"
    application = repo.application("app")
    repo.commit({"app": [old, dependent]}, refresh=False)
    lab.api.create(application)
    repo.wait_for_sync(application, "Succeeded")
    verdicts.wait_for_verdict(lab, old, "deny")

    repo.commit({"app": [new, repointed]}, wait=False)

    repo.wait_for_sync(application, "Succeeded")
    wait_until_gone(lab, old)
    verdicts.wait_for_verdict(lab, new, "deny")

    repo.commit({"app": [config(repo)]}, wait=False)

    def has_failed_twice():
        state = operation_state(live(lab, application))
        return state.get("syncResult", {}).get("revision") == repo.revision and state.get("retryCount", 0) > 1

    wait_for(has_failed_twice, "two attempts")
    assert is_deleting(live(lab, dependent)) and not is_deleting(live(lab, new))
    force_delete(lab, dependent)
    repo.commit({"app": [config(repo, "later")]}, wait=False)
    wait_until_gone(lab, new)
