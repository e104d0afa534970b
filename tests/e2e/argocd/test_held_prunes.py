"""A prune that is held blocks nothing else, and finishes by itself."""

import pytest

from lab import verdicts
from lab.api import address
from lab.argocd import installation
from lab.argocd.objects import HOOK, SYNC_OPTIONS, WAVE, operation_state
from lab.scenarios.helm.chartparts import annotated, hook, job, pod_spec
from lab.scenarios.objects import (
    annotate,
    exists,
    force_delete,
    live,
    wait_until_gone,
    wait_until_present,
)
from lab.scenarios.operators.applied_operator import applied_operator, set_mode, slow_down
from lab.shipped.install import Shipped
from lab.standins.metadata import is_deleting
from lab.wait import wait_for
from tests.e2e.argocd.conftest import ONLY_REAL
from tests.e2e.flux.contents import config, uid
from tests.support.cli import pruneguard, report, target
from tests.support.dependents import slow_dependent

NO_HEALING = {"prune": True}


def repository(lab, real, keep, spoke=None):
    repo = keep(installation.shared(lab, real=real).repository(spoke))
    set_mode(lab, repo.namespace, "enforce")
    return repo


def deployed(lab, repo, objects, **options):
    """An Application that has synced these objects. It has no parent, which could put its spec back."""
    application = repo.application("app", **options)
    repo.commit({"app": objects}, refresh=False)
    lab.api.create(application)
    if "automated" not in application["spec"]["syncPolicy"]:
        repo.sync(application)
    repo.wait_for_sync(application, "Succeeded")
    return application


def with_held_secret(lab, repo, others, **options):
    """An Application with a Secret that an object outside Git needs. Returns those three."""
    dependent, needed = slow_dependent(repo.namespace)
    application = deployed(lab, repo, [needed, *others], **options)
    lab.api.create(dependent)
    verdicts.wait_for_verdict(lab, needed, "deny")
    return application, needed, dependent


def pending(lab, repo):
    return report(lab, "status", "-n", repo.namespace)["pending"]


def wait_until_none_pending(lab, guard, repo):
    def has_ended():
        ends = (one for one in guard.logs() if one.get("event") == "pending-delete-ended")
        return any(repo.namespace in one["root"] for one in ends) and not pending(lab, repo)

    wait_for(has_ended, "the pending deletes to end")


@pytest.mark.overlap
def test_an_operator_with_its_account_and_rights_is_renamed(lab, guard, keep, real):
    repo, acme = repository(lab, real, keep), keep(applied_operator(lab))
    old, new = acme.controller(repo.namespace), acme.controller(repo.namespace)
    application = deployed(lab, repo, old)
    widget = acme.finalized(repo.namespace)
    verdicts.wait_for_verdict(lab, old[-1], "warn")

    repo.commit({"app": new}, wait=False)

    wait_until_gone(lab, *old)
    repo.wait_until_ready()
    assert verdicts.events(lab, old[-1], "DeleteDenied")
    assert operation_state(live(lab, application))["phase"] == "Succeeded"
    lab.api.delete(*address(widget))
    wait_until_gone(lab, widget)


@pytest.mark.overlap
@ONLY_REAL
def test_that_rename_is_synced_by_hand_and_rolled_back(lab, guard, keep, real):
    repo, acme = repository(lab, real, keep), keep(applied_operator(lab))
    old, new = acme.controller(repo.namespace), acme.controller(repo.namespace)
    application, first = deployed(lab, repo, old, automated=None), repo.revision
    acme.finalized(repo.namespace)
    verdicts.wait_for_verdict(lab, old[-1], "warn")
    repo.commit({"app": new}, refresh=False)
    repo.sync(application, prune=True, wait=False)
    wait_until_gone(lab, *old)

    repo.sync(application, prune=True, revision=first, wait=False)

    wait_until_gone(lab, *new)
    assert all(exists(lab, part) for part in old)


@pytest.mark.overlap
def test_an_app_of_apps_renames_a_project(lab, guard, keep, real):
    argocd = keep(installation.ArgoCd(lab, real=real, mode="enforce"))
    repo = keep(argocd.repository())

    def tree(name):
        project = repo.project(name)
        child = repo.application("app", project=project["metadata"]["name"])
        return {"root": [project, child], "app": [config(repo)]}

    repo.commit(tree("old"))
    verdicts.wait_for_verdict(lab, repo.project("old"), "deny")

    repo.commit(tree("new"), wait=False)

    wait_until_gone(lab, repo.project("old"))
    repo.wait_until_ready()


@pytest.mark.overlap
def test_the_rest_of_the_commit_with_its_hook_and_later_commits_are_applied(lab, guard, keep, real):
    repo = repository(lab, real, keep)
    # Prunes go from the highest wave down, so Argo CD does not get to this one.
    earlier = annotated(config(repo, "earlier"), {WAVE: "-1"})
    application, needed, dependent = with_held_secret(lab, repo, [earlier], automated=NO_HEALING)
    first, second = config(repo, "first"), config(repo, "second")
    done = annotated(config(repo, "done"), {HOOK: "PostSync"})

    repo.commit({"app": [first, done]}, wait=False)
    wait_until_present(lab, first, done)
    wait_until_gone(lab, earlier)
    repo.commit({"app": [first, second]}, wait=False)
    wait_until_present(lab, second)

    assert exists(lab, needed)
    said = verdicts.wait_for_event(lab, application, "DeletePending")["message"]
    assert "Argo CD prunes this once nothing blocks it" in said and "Prune=confirm" in said
    assert dependent["metadata"]["name"] in pruneguard(lab, "why", *target(application)).stdout
    force_delete(lab, dependent)
    wait_until_gone(lab, needed)
    repo.wait_until_ready()


@pytest.mark.overlap
@ONLY_REAL
def test_a_revert_cancels_the_prune(lab, guard, keep, real):
    repo = repository(lab, real, keep)
    application, needed, dependent = with_held_secret(lab, repo, [config(repo)])
    before = uid(lab, needed)
    repo.commit({"app": [config(repo)]}, wait=False)
    verdicts.wait_for_event(lab, application, "DeletePending")

    repo.commit({"app": [needed, config(repo)]}, wait=False)

    verdicts.wait_for_event(lab, application, "PendingDeleteDropped")
    force_delete(lab, dependent)
    repo.wait_until_ready()
    assert (uid(lab, needed), pending(lab, repo)) == (before, [])


@pytest.mark.overlap
def test_a_namespace_that_has_gained_something_stays_and_the_advice_keeps_it(lab, guard, keep, real):
    repo = repository(lab, real, keep)
    name = f"{repo.namespace}-tenant"
    tenant = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    application = deployed(lab, repo, [tenant, config(repo)])
    set_mode(lab, name, "enforce")
    dependent, needed = slow_dependent(name)
    for obj in (needed, dependent):
        lab.api.create(obj)
    verdicts.wait_for_verdict(lab, tenant, "deny")
    repo.commit({"app": [config(repo)]}, wait=False)
    verdicts.wait_for_event(lab, application, "DeletePending")

    lab.api.create(config(repo) | {"metadata": {"name": "new", "namespace": name}})
    force_delete(lab, dependent)

    def advice():
        said = (one["message"] for one in verdicts.events(lab, application, "DeletePending"))
        return next((verdicts.commands_in(one) for one in said if "would now take" in one), None)

    keeps, _ = wait_for(advice, "the Event on what it has gained")
    assert f"to keep it: {keeps}" in pruneguard(lab, "status", "-n", name).stdout
    repo.commit({"app": [config(repo, "later")]}, wait=False)
    wait_until_present(lab, config(repo, "later"))
    verdicts.paste(lab, keeps)
    repo.commit({"app": [config(repo, "last")]}, wait=False)
    assert "Prune=false" in verdicts.wait_for_event(lab, application, "PendingDeleteDropped")["message"]
    assert not is_deleting(live(lab, tenant))


@pytest.mark.overlap
@ONLY_REAL
def test_one_approval_serves_a_sync_that_asks_before_it_prunes(lab, guard, keep, real):
    repo = repository(lab, real, keep)
    asking = annotated(config(repo, "asking"), {SYNC_OPTIONS: "Prune=confirm"})
    application, needed, dependent = with_held_secret(lab, repo, [asking], automated=NO_HEALING)
    annotate(lab, needed, SYNC_OPTIONS, "Prune=confirm")
    repo.commit({"app": [config(repo)]}, wait=False)
    started_at = repo.wait_for_sync(application, "Running")["startedAt"]

    annotate(lab, application, "argocd.argoproj.io/deletion-approved", started_at)

    wait_until_present(lab, config(repo))
    force_delete(lab, dependent)
    wait_until_gone(lab, needed, asking)


@pytest.mark.overlap
def test_on_a_spoke_an_operator_is_renamed_and_then_goes_after_its_resource(lab, guard, keep, real):
    repo, acme = repository(lab, real, keep, spoke=lab), keep(applied_operator(lab))
    old, new = acme.controller(repo.namespace), acme.controller(repo.namespace)
    widget = acme.widget(repo.namespace)
    deployed(lab, repo, [*old, widget])
    wait_for(lambda: live(lab, widget)["metadata"].get("finalizers"), "the finalizer")
    verdicts.wait_for_verdict(lab, old[-1], "warn")
    repo.commit({"app": [*new, widget]}, wait=False)
    wait_until_gone(lab, *old)
    repo.wait_until_ready()
    assert verdicts.events(lab, old[-1], "DeleteDenied") == []
    slow_down(lab, widget, True)

    repo.commit({"app": [config(repo)]}, wait=False)

    for part in new:
        verdicts.wait_for_event(lab, part, "DeleteDenied")
    assert is_deleting(live(lab, widget)) and not any(is_deleting(live(lab, part)) for part in new)
    slow_down(lab, widget, False)
    wait_until_gone(lab, widget)
    repo.commit({"app": [config(repo, "later")]}, wait=False)
    wait_until_gone(lab, *new)


@pytest.mark.overlap
def test_a_charts_hooks_stay_long_enough_for_argo_cd_to_see_them(lab, guard, keep, real):
    repo = repository(lab, real, keep)
    lab.api.patch(
        "Namespace",
        repo.namespace,
        None,
        {"metadata": {"annotations": {"pruneguard.io/hook-ttl-seconds": "1"}}},
    )
    before, after = (
        hook(job(event, repo.namespace, pod_spec(script="true")), event)
        for event in ("pre-install", "post-delete")
    )
    before["spec"]["ttlSecondsAfterFinished"] = 0
    # Argo CD removes a post-delete hook at once.
    after["metadata"]["finalizers"] = ["lab.example/test"]

    application = deployed(lab, repo, [before, config(repo), after])
    assert live(lab, before)["spec"]["ttlSecondsAfterFinished"] == 3600

    lab.api.delete(*address(application))
    wait_until_present(lab, after)
    assert live(lab, after)["spec"]["ttlSecondsAfterFinished"] == 3600
    force_delete(lab, after)


@pytest.mark.overlap
@ONLY_REAL
def test_with_several_sources_and_argo_cds_own_retries(lab, guard, keep, real):
    repo = repository(lab, real, keep)
    dependent, needed = slow_dependent(repo.namespace)
    application = repo.application("app")
    source = application["spec"].pop("source")
    application["spec"]["sources"] = [source | {"path": path} for path in ("one", "two")]
    del application["spec"]["syncPolicy"]["retry"]
    repo.commit({"one": [needed], "two": [config(repo)]}, refresh=False)
    lab.api.create(application)
    wait_until_present(lab, needed)
    lab.api.create(dependent)
    verdicts.wait_for_verdict(lab, needed, "deny")

    repo.commit({"one": [], "two": [config(repo, "later")]}, wait=False)

    wait_until_present(lab, config(repo, "later"))
    assert exists(lab, needed)
    force_delete(lab, dependent)
    wait_until_gone(lab, needed)


def test_a_sync_by_hand_is_seen_through_across_a_restart_and_no_later_commit_is_applied(
    lab, guard, keep, real
):
    """No retry of Argo CD's is left by then, as when a blocker takes longer than they last."""
    repo = repository(lab, real, keep)
    application, needed, dependent = with_held_secret(lab, repo, [], automated=None)
    synced, unsynced = config(repo, "synced"), config(repo, "unsynced")
    repo.commit({"app": [synced]}, refresh=False)
    repo.sync(application, prune=True, wait=False)
    wait_until_present(lab, synced)
    repo.wait_for_sync(application, "Succeeded")

    guard.stop()
    repo.commit({"app": [synced, unsynced]})
    force_delete(lab, dependent)
    guard.start()

    wait_until_gone(lab, needed)
    wait_until_none_pending(lab, guard, repo)
    assert not exists(lab, unsynced)


@ONLY_REAL
def test_the_charts_rights_are_enough_for_what_the_real_controller_writes(lab, no_guard, keep, real):
    keep(Shipped(lab, helm=4)).deploy({"replicas": 1, "shutdownSeconds": 0})
    repo = repository(lab, real, keep)
    _, needed, dependent = with_held_secret(lab, repo, [])

    repo.commit({"app": [config(repo)]}, wait=False)

    wait_until_present(lab, config(repo))
    force_delete(lab, dependent)
    wait_until_gone(lab, needed)


@pytest.mark.twin
def test_unguarded_a_renamed_operator_syncs_and_a_needed_secret_goes(lab, no_guard, keep, real):
    repo, acme = repository(lab, real, keep), keep(applied_operator(lab))
    old, new = acme.controller(repo.namespace), acme.controller(repo.namespace)
    dependent, needed = slow_dependent(repo.namespace)
    deployed(lab, repo, [*old, needed])
    acme.create(dependent)

    repo.commit({"app": new})

    wait_until_gone(lab, *old, needed)
    repo.wait_until_ready()
