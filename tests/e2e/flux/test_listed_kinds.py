"""When one object of a Kustomization is refused, the CRD of another waits too."""

import pytest

from lab import verdicts
from lab.api import address
from lab.flux.objects import DELETION_FAILED
from lab.lab import unique
from lab.scenarios.helm.chartparts import crd
from lab.scenarios.objects import exists, force_delete, live, secret, wait_until_gone
from lab.standins.metadata import is_deleting, manifest
from lab.wait import wait_for
from tests.e2e.flux.commits import finalized, run_all
from tests.e2e.flux.contents import RBAC, tenant
from tests.e2e.flux.fluxes import with_stand_in
from tests.support.dependents import slow_dependent


def deploy(repo, *objects):
    """A Kustomization of these objects, a CRD and an instance. It impersonates, so it caches no kind."""
    group, (account, binding) = f"{unique('kinds')}.example.com", tenant(repo)
    binding = manifest(
        f"{RBAC}/v1/ClusterRoleBinding",
        repo.namespace,
        roleRef=binding["roleRef"],
        subjects=binding["subjects"],
    )
    child = finalized(repo.kustomization("child", serviceAccountName="tenant"))
    definition = crd("Gadget", group)
    gadget = manifest(f"{group}/v1/Gadget", "one", repo.namespace)
    repo.commit({"root": [account, binding, child], "child": [definition, gadget, *objects]})
    return child, definition


def failures(repo, child):
    return sum(event.get("count", 1) for event in repo.events(child) if DELETION_FAILED in event["message"])


@with_stand_in("1.9")
def test_the_crd_stays_until_the_refused_object_has_gone(lab, guard, flux):
    run_all(lab, flux, a_deletion_with_a_refused_object)


def a_deletion_with_a_refused_object(lab, repo):
    dependent, needed = slow_dependent(repo.namespace)
    child, definition = deploy(repo, dependent, needed)
    verdicts.wait_for_verdict(lab, needed, "deny")

    lab.api.delete(*address(child))

    event = verdicts.wait_for_event(lab, definition, "DeleteDenied")
    assert f"would strand Kustomization {repo.namespace}/child" in event["message"]
    assert not is_deleting(live(lab, definition))
    force_delete(lab, dependent)
    wait_until_gone(lab, child, needed, definition)


@pytest.mark.twin
def test_without_that_a_refusal_leaves_the_kustomization_stuck_on_the_unknown_kind(lab, repo, referee):
    refused = referee.watched(secret("refused", repo.namespace))
    child, definition = deploy(repo, refused)
    referee.refuse(refused)
    lab.api.delete(*address(child))
    wait_until_gone(lab, definition)
    wait_for(lambda: not lab.api.discovery.serves(f"Gadget.{definition['spec']['group']}"), "the kind to go")

    referee.allow(refused)

    wait_until_gone(lab, refused)
    before = failures(repo, child)
    wait_for(lambda: failures(repo, child) > before + 1, "further attempts to fail")
    assert exists(lab, child)
