"""How Argo CD syncs, and how it takes a refused prune. Each test holds for the real one and the stand-in."""

import pytest

from lab.api import address
from lab.argocd.objects import HOOK, SYNC_OPTIONS, TRACKING, WAVE, annotation, operation_state
from lab.scenarios.helm.chartparts import annotated, crd, job, pod_spec
from lab.scenarios.objects import annotate, exists, live, wait_until_gone, wait_until_present
from lab.standins.metadata import is_deleting, manifest, timestamp
from lab.wait import wait_for
from tests.e2e.flux.contents import config, lingering, uid
from tests.support.referee import REFUSAL

pytestmark = pytest.mark.twin
TWO_RETRIES = {"limit": 2, "backoff": {"duration": "100ms"}}


def deployed(repo, objects, **settings):
    """An Application of these objects that retries twice, and a function that commits others."""
    app = repo.application("app", **settings)
    app["spec"]["syncPolicy"]["retry"] = TWO_RETRIES

    def commit(others, **options):
        repo.commit({"root": [app], "app": others}, **options)

    commit(objects)
    return app, commit


def results(state):
    return {one["name"]: one["status"] for one in state["syncResult"]["resources"]}


def test_what_is_applied_is_tracked_and_listed_but_a_crd_is_never_pruned(lab, repo):
    data, definition = config(repo), crd("Widget", f"{repo.namespace}.example.com")
    app, commit = deployed(repo, [data, definition])
    # Not for its health: Argo CD does not notice that a CRD, which it does not track, has been established.
    wait_for(lambda: repo.status(app)["sync"]["status"] == "Synced", "the Application to be in sync")

    assert annotation(live(lab, data), TRACKING) == f"{address(app)[1]}:/ConfigMap:{repo.namespace}/data"
    assert annotation(live(lab, definition), TRACKING) == ""
    [writer] = live(lab, data)["metadata"]["managedFields"]
    assert (writer["manager"], writer["operation"]) == ("argocd-controller", "Update")
    entry = {"version": "v1", "kind": "ConfigMap", "namespace": repo.namespace, "name": "data"}
    assert repo.resources(app)["ConfigMap/data"] == entry | {"status": "Synced"}
    assert [one["revision"] for one in repo.status(app)["history"]] == [repo.revision]

    commit([])

    wait_until_gone(lab, data)
    repo.wait_until_ready()
    assert (exists(lab, definition), repo.resources(app)) == (True, {})


def test_one_refused_prune_skips_the_applies_until_the_next_commit(lab, argocd, repo, referee):
    held, other, new = referee.watched(config(repo, "held")), config(repo, "other"), config(repo, "new")
    app, commit = deployed(repo, [held, other])
    referee.refuse(held)
    seen = []
    referee.during_delete(held, lambda: seen.append(live(lab, app)))

    commit([new])

    state = repo.wait_for_sync(app)
    assert (state["phase"], state["retryCount"], REFUSAL in state["message"]) == ("Failed", 2, True)
    assert results(state) == {"held": "SyncFailed"}
    wait_until_gone(lab, other)
    assert not exists(lab, new)
    first, _, _ = referee.deletes(held)
    assert first["options"]["propagationPolicy"] == "Foreground"
    assert first["userInfo"]["username"].endswith(f":{argocd.home}:argocd-application-controller")
    assert seen[0]["operation"]["sync"]["revision"] == repo.revision
    assert seen[0]["operation"]["initiatedBy"] == {"automated": True}
    assert repo.resources(app)["ConfigMap/held"]["requiresPruning"]

    referee.allow(held)
    repo.refresh(app)
    repo.settle()

    assert len(referee.deletes(held)) == 3
    assert [one["type"] for one in repo.status(app)["conditions"]] == ["SyncError"]
    commit([new])
    wait_until_gone(lab, held)
    assert exists(lab, new)


def test_with_prune_last_the_applies_come_first(lab, repo, referee):
    held, new = referee.watched(config(repo, "held")), config(repo, "new")
    app, commit = deployed(repo, [held], options=("PruneLast=true",))
    referee.refuse(held)

    commit([new])

    assert results(repo.wait_for_sync(app, "Failed")) == {"new": "Synced", "held": "SyncFailed"}
    assert exists(lab, new)


def test_prunes_go_by_falling_waves_and_each_waits_for_the_last(lab, repo):
    early, late = config(repo, "early"), lingering(annotated(config(repo, "late"), {WAVE: "1"}))
    app, commit = deployed(repo, [early, late])

    commit([], wait=False)

    wait_for(lambda: "waiting for deletion" in operation_state(live(lab, app)).get("message", ""), "the wait")
    assert (is_deleting(live(lab, late)), is_deleting(live(lab, early))) == (True, False)
    lab.api.patch(*address(late), {"metadata": {"finalizers": None}})
    wait_until_gone(lab, early)


def test_a_sync_by_hand_is_tried_once_and_can_leave_out_or_choose_prunes(lab, repo, referee):
    held, other, new = referee.watched(config(repo, "held")), config(repo, "other"), config(repo, "new")
    app, commit = deployed(repo, [held, other], automated=None)
    assert not exists(lab, held)
    repo.sync(app)
    referee.refuse(held)
    commit([new])

    only_held = [{"kind": "ConfigMap", "name": "held", "namespace": repo.namespace}]
    chosen = repo.sync(app, prune=True, resources=only_held)
    unpruned = repo.sync(app)

    assert (chosen["phase"], results(chosen), len(referee.deletes(held))) == (
        "Failed",
        {"held": "SyncFailed"},
        1,
    )
    assert results(unpruned) == {"held": "PruneSkipped", "other": "PruneSkipped", "new": "Synced"}
    assert unpruned["phase"] == "Succeeded"


def test_prune_false_keeps_an_object_and_prune_confirm_waits_for_approval(lab, repo):
    kept, asked = (
        annotated(config(repo, one), {SYNC_OPTIONS: f"Prune={one}"}) for one in ("false", "confirm")
    )
    app, commit = deployed(repo, [kept, asked])

    commit([], wait=False)

    wait_for(lambda: "pruning confirmation" in operation_state(live(lab, app)).get("message", ""), "the wait")
    assert exists(lab, asked)
    annotate(lab, app, "argocd.argoproj.io/deletion-approved", timestamp())
    repo.refresh(app)
    wait_until_gone(lab, asked)
    assert exists(lab, kept)


def test_without_allow_empty_nothing_prunes_everything(lab, repo):
    _, commit = deployed(repo, [config(repo)], automated={"prune": True})

    commit([])

    assert "wipe out all resources" in repo.not_ready()["app"]
    assert exists(lab, config(repo))


def test_healing_puts_back_what_was_deleted_by_a_partial_sync(lab, repo):
    app, _ = deployed(repo, [config(repo), config(repo, "other")])

    lab.api.delete(*address(config(repo)))

    wait_until_present(lab, config(repo))
    assert [one["name"] for one in repo.wait_for_sync(app)["operation"]["sync"]["resources"]] == ["data"]


@pytest.mark.parametrize("first", ["old", "new"])
def test_a_move_loses_the_object_only_if_the_old_application_is_first(lab, repo, first):
    apps = {
        name: repo.application(name, automated={"prune": True, "allowEmpty": True}) for name in ("old", "new")
    }
    tree = {"root": [*apps.values()], "old": [config(repo)], "new": []}
    repo.commit(tree)
    before = uid(lab, config(repo))

    repo.commit(tree | {"old": [], "new": [config(repo)]}, refresh=False)
    repo.refresh(apps[first])
    repo.wait_for_sync(apps[first])
    if first == "old":
        wait_until_gone(lab, config(repo))
    else:
        wait_for(lambda: repo.status(apps["old"])["sync"]["status"] == "OutOfSync", "the old one to notice")
    repo.refresh(*repo.applications())

    repo.wait_until_ready()
    assert (uid(lab, config(repo)) == before) == (first == "new")


def test_replace_with_force_deletes_and_creates(lab, repo):
    forced = annotated(config(repo, immutable=True), {SYNC_OPTIONS: "Replace=true,Force=true"})
    _, commit = deployed(repo, [forced | {"data": {"edition": "1"}}])
    before = uid(lab, forced)

    commit([forced | {"data": {"edition": "2"}}])

    assert (uid(lab, forced) != before, live(lab, forced)["data"]) == (True, {"edition": "2"})


def test_a_hook_job_outlasts_a_ttl_of_zero_and_comes_before_the_applies(lab, repo):
    hook = annotated(job("hook", repo.namespace, pod_spec("default", script="true")), {HOOK: "PreSync"})
    hook["spec"]["ttlSecondsAfterFinished"] = 0

    app, _ = deployed(repo, [config(repo), hook])

    state = repo.wait_for_sync(app)
    order = [(one["name"], one["syncPhase"]) for one in state["syncResult"]["resources"]]
    assert (state["phase"], order) == ("Succeeded", [("hook", "PreSync"), ("data", "Sync")])
    wait_until_gone(lab, hook)


def test_an_unknown_kind_or_a_missing_folder_stops_the_prunes_too(lab, repo):
    app, commit = deployed(repo, [config(repo)])

    commit([manifest("unknown.example.com/v1/Thing", "thing", repo.namespace)])
    assert "not valid" in repo.wait_for_sync(app, "Failed")["message"]
    repo.commit({"root": [app]})

    assert "app path does not exist" in repo.not_ready()["app"]
    assert exists(lab, config(repo))


def test_a_spoke_is_reached_under_its_own_account(lab, argocd, referee):
    with argocd.repository(spoke=lab) as repo:
        data = referee.watched(config(repo))
        _, commit = deployed(repo, [data])

        commit([])

    assert (
        referee.deletes(data)[0]["userInfo"]["username"] == "system:serviceaccount:kube-system:argocd-manager"
    )
