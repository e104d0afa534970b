"""What follows a prune that Argo CD was refused: which sync is started, and when the pending delete ends."""

import pytest

from tests.support.worlds.argocd import (
    ARGO_CD,
    DENIED,
    ON_SPOKE,
    SET_CONTROLLER,
    SKIPPED,
    ago,
    app,
    application_set,
    ended,
    entry,
    failing,
    refuse,
    statuses,
    syncing,
    track,
)
from tests.support.worlds.flux_rig import PatchingApi
from tests.support.worlds.rig import Rig, in_loop
from tests.support.worlds.storage import claim
from tests.support.worlds.world import FINALIZER, NOW, WIDGET, World, may
from webhook.cluster.errors import ApiError
from webhook.deployers.argocd.requests import ApplicationResender
from webhook.graph import refs
from webhook.graph.records import Cancellation, Controller, Observation
from webhook.messages.verdicts import explain
from webhook.postponed.loop import RETRY_SECONDS
from webhook.postponed.reports import waiting_event
from webhook.postponed.syncs import STALLED_SECONDS, Syncs

TIMED_OUT = "Operation terminated, triggered by controller sync timeout"


@pytest.fixture
def world():
    """An operator with a Widget, and an unrelated Secret."""
    world = World()
    world.home = world.namespace("org")
    world.operator_ = world.operator("org/widgets")[0]
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(world.operator_, "widgets", "x"),)))
    world.widget = world.add(WIDGET, "org/one", finalizers=[FINALIZER])
    world.other, world.syncs = world.add(refs.SECRET, "org/other"), Syncs()
    return world


@pytest.fixture
def refused(world):
    """The sync of a commit that drops both has been refused the operator, and pauses before its retry."""
    world.app = syncing(world, app(world, "a", drops=[world.operator_, world.other]))
    refuse(world, world.operator_)
    ended(world, world.app, "Running", {world.operator_: DENIED})
    return world


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    both = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


def step(world, now=NOW):
    """Carry out the leader's next step, and return the sync that it has started, if any."""
    root = world.graph.get(world.app)
    world.step = world.syncs.next_step(world.graph, root, root.sync, statuses(world), now)
    if not world.step.resend.sync:
        return None
    [patch] = ApplicationResender().patches(world.graph, world.bodies[world.app], world.step.resend)
    world.bodies[world.app] = merged(world.bodies[world.app], patch.changes)
    world.syncs.carried_out(root, world.step, now)
    return world.bodies[world.sync(world.app)]["operation"]["sync"]


def applied(world, *skipped):
    assert step(world)["prune"] is False
    ended(world, world.app, results=dict.fromkeys([world.operator_, *skipped], SKIPPED))


def compared(world, revision, resources=None):
    status = world.bodies[world.app]["status"]
    status["sync"]["revision"], status["reconciledAt"] = revision, ago(0)
    status["resources"] = status["resources"] if resources is None else resources
    world.sync(world.app)


def test_the_sync_runs_again_without_pruning_and_the_prune_follows_alone_once_it_is_due(refused):
    world, source = refused, refused.bodies[refused.app]["spec"]["source"]

    assert step(world) == {"revision": "new", "source": source, "prune": False}
    assert step(world) is None
    ended(world, world.app, results={world.operator_: SKIPPED})
    assert step(world) is None

    world.remove(world.widget)
    assert step(world) == {
        "revision": "new",
        "source": source,
        "prune": True,
        "resources": [entry(world.operator_)],
    }
    assert "retry" not in world.bodies[world.app]["operation"]


def test_a_prune_never_uses_a_revision_or_a_source_that_nobody_has_synced(refused):
    applied(refused)
    source = refused.bodies[refused.app]["spec"]["source"]
    refused.bodies[refused.app]["spec"]["source"] = source | {"path": "elsewhere"}
    compared(refused, "later")
    refused.remove(refused.widget)

    sync = step(refused)

    assert (sync["revision"], sync["source"]) == ("new", source)
    assert refused.judge(refused.operator_, user=ARGO_CD).sender.ref == refused.app


def test_the_prunes_of_later_waves_are_sent_although_the_held_one_has_ended(refused):
    assert step(refused)["prune"] is False
    ended(refused, refused.app, results=dict.fromkeys([refused.operator_, refused.other], SKIPPED))
    refused.remove(refused.operator_)

    assert step(refused)["resources"] == [entry(refused.other)]
    assert refused.step.lingering

    ended(refused, refused.app)
    assert (step(refused), refused.step.lingering) == (None, [])


def test_a_prune_of_a_later_wave_is_not_forgotten_if_the_held_one_is_due_during_its_pause(refused):
    applied(refused, refused.other)
    assert step(refused)["resources"] == [entry(refused.other)]
    ended(refused, refused.app, "Failed", {refused.other: DENIED})  # its record is stored late
    assert step(refused)["prune"] is False
    ended(refused, refused.app, results={refused.other: SKIPPED})
    refused.remove(refused.widget)

    assert step(refused)["resources"] == [entry(refused.operator_), entry(refused.other)]


@pytest.mark.parametrize(
    ("message", "repeats"),
    [("ComparisonError: the repo-server is down", True), ("Operation terminated", False)],
)
def test_the_prunes_of_later_waves_are_sent_again_if_their_sync_fails(refused, message, repeats):
    """That sync has no retries, and Argo CD does not heal after a failure."""
    applied(refused, refused.other)
    refused.remove(refused.operator_)
    step(refused)
    ended(refused, refused.app, "Failed", message=message)

    assert (step(refused), bool(refused.step.lingering)) == (None, repeats)
    assert (step(refused, NOW + 2) or {}).get("resources") == ([entry(refused.other)] if repeats else None)


def test_what_a_users_own_sync_has_not_pruned_is_left(refused):
    applied(refused)
    inherited = refused.bodies[refused.app]["status"]["operationState"]["operation"]["info"]
    syncing(refused, refused.app, prune=False)
    refused.bodies[refused.app]["operation"]["info"] = inherited
    ended(refused, refused.app, results={refused.other: SKIPPED})

    assert step(refused) is None


@pytest.mark.parametrize(
    ("phase", "message", "repeats"),
    [
        pytest.param("Failed", "one or more objects failed to apply", True, id="a sync with no retries"),
        pytest.param("Failed", "Operation terminated", False, id="not one that a person has terminated"),
    ],
)
def test_which_ended_sync_is_repeated(refused, phase, message, repeats):
    ended(refused, refused.app, phase, {refused.operator_: DENIED}, message)
    assert bool(step(refused)) is repeats


def test_a_sync_that_failed_for_another_reason_is_not_repeated(refused):
    ended(refused, refused.app, "Failed", {refused.other: ("SyncFailed", "another webhook says no")})
    assert step(refused) is None


@pytest.mark.parametrize("stalls", [False, True], ids=["fails", "waits for health"])
def test_if_the_applies_need_the_prune_the_whole_sync_runs_again_with_it(refused, stalls):
    step(refused)
    refused.remove(refused.widget)
    if stalls:
        result = {"revision": "new", "source": refused.bodies[refused.app]["spec"]["source"]}
        state = refused.bodies[refused.app]["status"]["operationState"]
        state |= {"message": "waiting for healthy state of apps/Deployment/new", "syncResult": result}
        refused.sync(refused.app)
        assert step(refused) is None
        state["phase"] = "Terminating"
        refused.sync(refused.app)
        assert step(refused, NOW + STALLED_SECONDS + 1) is None
        state["phase"] = "Running"
        refused.sync(refused.app)
    else:
        ended(refused, refused.app, "Running")

    sync = step(refused, NOW + STALLED_SECONDS + 1)

    assert (sync["prune"], "resources" in sync) == (True, False)


def test_the_whole_sync_does_not_run_again_if_it_would_prune_what_a_revert_has_brought_back(refused):
    refused.bodies[refused.app]["spec"]["syncPolicy"] = {}
    step(refused)
    ended(refused, refused.app, "Failed", dict.fromkeys([refused.operator_, refused.other], SKIPPED))
    compared(refused, "revert", [entry(refused.operator_, requiresPruning=True), entry(refused.other)])
    refused.remove(refused.widget)

    assert step(refused).get("resources") == [entry(refused.operator_)]


@pytest.mark.parametrize("message", ["a PreSync hook has failed", "Operation terminated"])
@pytest.mark.parametrize("heals", [True, False])
def test_no_prune_lets_self_healing_apply_a_commit_whose_sync_has_failed(refused, message, heals):
    """Argo CD heals any revision whose last sync has succeeded, and it runs no hooks for that."""
    applied(refused)
    refused.bodies[refused.app]["spec"]["syncPolicy"]["automated"] = {"prune": True, "selfHeal": heals}
    compared(refused, "broken")
    ended(refused, syncing(refused, refused.app, "broken"), "Failed", message=message)
    refused.remove(refused.widget)

    assert (step(refused) is None) is heals
    if heals:
        assert "self-healing" in statuses(refused)[0].reason
        ended(refused, syncing(refused, refused.app, "broken", prune=False))
        assert step(refused)["resources"] == [entry(refused.operator_)]


def test_a_sync_of_the_prunes_alone_that_has_failed_is_tried_again(refused):
    applied(refused)
    refused.remove(refused.widget)
    step(refused)
    ended(refused, refused.app, "Failed", {refused.operator_: ("SyncFailed", "another webhook says no")})

    assert step(refused, NOW + 2)["resources"] == [entry(refused.operator_)]


def test_nothing_follows_a_continued_sync_that_a_person_has_terminated(refused):
    refused.bodies[refused.app]["spec"]["syncPolicy"] = {}
    step(refused)
    skipped = dict.fromkeys([refused.operator_, refused.other], SKIPPED)
    ended(refused, refused.app, "Failed", skipped, "Operation terminated")
    assert step(refused) is None

    refused.remove(refused.widget)
    assert step(refused) is None
    assert "Sync it again" in statuses(refused)[0].reason

    ended(refused, syncing(refused, refused.app, prune=False))
    assert step(refused)["resources"] == [entry(refused.operator_)]


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        pytest.param({"automated": None}, "no longer prunes", id="the automated policy is removed"),
        pytest.param({"automated": {"enabled": False}}, "no longer prunes", id="or switched off"),
        pytest.param({"automated": {"prune": False}}, "no longer prunes", id="or its pruning is"),
        pytest.param({"syncOptions": ["Prune=false"]}, "has Prune=false now", id="Prune=false"),
        pytest.param({"syncOptions": ["Prune=confirm"]}, "has Prune=confirm now", id="Prune=confirm"),
    ],
)
def test_no_sync_is_started_once_the_application_is_set_against_pruning(refused, phase, policy, reason):
    refused.bodies[refused.app]["operation"]["initiatedBy"] = {"automated": True}
    step(refused)
    ended(refused, refused.app, phase, dict.fromkeys([refused.operator_, refused.other], SKIPPED))
    spec = refused.bodies[refused.app]["spec"]
    before, spec["syncPolicy"] = spec["syncPolicy"], merged(spec["syncPolicy"], policy)
    refused.remove(refused.widget)
    refused.sync(refused.app)

    assert step(refused) is None
    assert reason in statuses(refused)[0].reason

    spec["syncPolicy"] = before
    refused.sync(refused.app)
    assert step(refused)["prune"] is True


def test_a_sync_option_that_the_last_sync_had_too_stops_nothing(refused):
    body = refused.bodies[refused.app]
    body["spec"]["syncPolicy"]["syncOptions"] = body["operation"]["sync"]["syncOptions"] = ["Prune=confirm"]
    applied(refused)
    refused.remove(refused.widget)

    assert step(refused)["syncOptions"] == ["Prune=confirm"]


@pytest.mark.parametrize("refresh", [False, True])
def test_a_sync_by_hand_that_runs_again_later_gets_no_retry_at_the_latest_revision(refused, refresh):
    refused.bodies[refused.app]["operation"]["retry"]["refresh"] = refresh
    step(refused)
    ended(refused, refused.app, "Failed")
    refused.remove(refused.widget)

    assert "resources" not in step(refused)
    assert ("retry" in refused.bodies[refused.app]["operation"]) is not refresh


@pytest.mark.parametrize(("age", "is_sent"), [(-1, False), (60, True)], ids=["since the sync", "before it"])
def test_a_cancelled_prune_is_not_taken_for_one_of_a_later_wave(refused, age, is_sent):
    applied(refused, refused.other)
    uid = refused.graph.get(refused.other).uid
    refused.graph.records.put(Cancellation(refused.other, uid, refused.app, "cancelled", "", NOW - age))

    assert bool(step(refused)) is is_sent


def test_an_approved_sync_that_has_timed_out_starts_afresh(refused):
    """With its old `startedAt`, the controller would terminate it at once, every time."""
    refused.mark(refused.app, "annotations", {"argocd.argoproj.io/deletion-approved": ago(4)})
    applied(refused)
    refused.remove(refused.widget)
    step(refused)
    ended(refused, refused.app, "Failed", message=TIMED_OUT)

    assert step(refused, NOW + 2)["prune"] is True
    assert refused.bodies[refused.app]["status"]["operationState"]["startedAt"] == ago(-2)


def test_an_approval_of_the_prunes_still_counts(refused):
    refused.mark(refused.app, "annotations", {"argocd.argoproj.io/deletion-approved": ago(4)})
    step(refused)
    assert refused.bodies[refused.app]["status"]["operationState"]["startedAt"] == ago(5)


def test_nothing_is_started_while_the_namespace_only_audits(refused):
    refused.mark(refused.home, "labels", {"pruneguard.io/mode": "audit"})
    assert step(refused) is None


def marked_to_stay(world):
    syncing(world, world.app)
    ended(world, world.app, results={world.operator_: ("PruneSkipped", "ignored (no prune)")})


def rolled_back(world):
    syncing(world, world.app, "old")
    ended(world, world.app, results={world.operator_: ("Synced", "configured")})
    compared(world, "new")


@pytest.mark.parametrize(
    ("change", "state"),
    [
        pytest.param(lambda w: None, "due", id="nothing"),
        pytest.param(lambda w: compared(w, "revert", [entry(w.operator_)]), "adopted", id="a revert"),
        pytest.param(rolled_back, "adopted", id="a rollback"),
        pytest.param(marked_to_stay, "kept", id="Prune=false"),
        pytest.param(lambda w: app(w, "b", has=[w.operator_]), "adopted", id="another tracks it"),
        pytest.param(lambda w: app(w, "b", wants=[w.operator_]), "waiting", id="another lists it"),
        pytest.param(lambda w: failing(w, w.app, 1), "waiting", id="Git cannot be rendered"),
        pytest.param(lambda w: w.remove(w.app), "left", id="the Application has gone"),
    ],
)
def test_what_has_happened_by_the_time_that_the_blocker_goes(refused, change, state):
    applied(refused)
    change(refused)
    refused.remove(refused.widget)

    assert [one.state for one in statuses(refused)] == [state]


def test_a_namespace_that_has_gained_a_claim_stays_refused_since_argo_cd_cannot_forget_the_prune():
    world = World()
    home, cluster = world.namespace("org"), world.cluster("org/prod")
    syncing(world, app(world, "a", drops=[home]))
    refuse(world, home)
    world.remove(*(ref for ref in list(world.bodies) if ref.namespace == cluster.namespace))
    claim(world, "org/data")

    [status] = statuses(world)
    message = waiting_event(world.view(), status).message

    assert (status.state, status.reason) == (
        "waiting",
        "it would now take PersistentVolumeClaim org/data with it",
    )
    assert "Prune=false" in message and "allow-delete" in message and "cancel" not in message
    world.override(home)
    assert statuses(world)[0].state == "due"


@pytest.mark.parametrize(
    ("compared_at", "sync", "user", "outcome"),
    [
        pytest.param("old", {}, ARGO_CD, "deny", id="a sync by hand, ahead of the status, prunes"),
        pytest.param("old", {"prune": False}, ARGO_CD, "warn", id="unless it does not prune"),
        pytest.param("old", {"syncStrategy": {"hook": {"force": True}}}, ARGO_CD, "warn", id="or forces"),
        pytest.param("new", {}, ARGO_CD, "warn", id="what Git still has is being replaced"),
        pytest.param("old", {}, "system:serviceaccount:argocd:argocd-server", "warn", id="a person's click"),
    ],
)
def test_whether_the_delete_of_a_listed_operator_is_a_prune(world, compared_at, sync, user, outcome):
    syncing(world, app(world, "a", has=[world.operator_], at=compared_at), **sync)
    assert world.outcome(world.operator_, user=user) == outcome


@pytest.mark.parametrize(
    ("history", "state"),
    [
        pytest.param(["synced", "newest"], "due", id="a rollback prunes what the newest revision has"),
        pytest.param(["newest"], "adopted", id="a branch that was reset wants it back"),
    ],
)
def test_a_sync_by_hand_of_another_revision_than_the_newest(world, history, state):
    world.app = app(world, "a", has=[world.operator_], at="newest", automated=None, reconciledAt=ago(0))
    syncing(world, world.app, "synced")
    refuse(world, world.operator_)
    ended(world, world.app, "Failed", {world.operator_: DENIED})
    applied(world)
    world.bodies[world.app]["status"]["history"] = [{"revision": one} for one in (*history, "synced")]
    world.sync(world.app)
    world.remove(world.widget)

    assert [one.state for one in statuses(world)] == [state]


def test_an_application_that_cannot_be_rendered_has_dropped_nothing(world):
    failing(world, app(world, "a", drops=[world.operator_]), 1)
    assert world.outcome(world.operator_, user="ana") == "warn"


def test_a_held_prune_still_names_its_blocker_once_the_application_cannot_be_rendered(world):
    parts = [
        world.operator_,
        refs.Ref(refs.ACCOUNT, "org", "widgets"),
        refs.Ref(refs.CLUSTER_ROLE, "", "widgets"),
    ]
    sender = syncing(world, app(world, "a", drops=parts))
    for part in parts:
        refuse(world, part)

    failing(world, ended(world, sender), 1)

    assert [(one.reason, one.blockers) for one in statuses(world)] == [
        ("it waits for Widget org/one", (world.widget,))
    ] * len(parts)
    world.remove(world.widget)
    assert {one.reason for one in statuses(world)} == {"Application argocd/a has a ComparisonError"}


def test_on_a_spoke_an_operator_is_held_only_while_its_resource_is_being_deleted(world):
    staying = world.add(WIDGET, "org/two", finalizers=[FINALIZER])
    track(world, "remote", world.operator_, world.widget, staying)
    assert world.outcome(world.operator_, user=ON_SPOKE) == "warn"

    world.start_deleting(world.widget)
    assert "PruneLast=true" in "\n".join(explain(refuse(world, world.operator_, ON_SPOKE)))

    world.remove(world.widget)
    assert world.outcome(world.operator_, user=ON_SPOKE) == "warn"  # or a rename would never be applied
    [status] = statuses(world)
    assert "delete deployment widgets" in waiting_event(world.view(), status).message
    track(world, "another", world.operator_)
    assert statuses(world)[0].state == "adopted"


@pytest.mark.parametrize("on_spoke", [False, True])
def test_a_denial_promises_the_rest_of_the_sync_only_where_pruneguard_can_continue_it(world, on_spoke):
    if on_spoke:
        track(world, "remote", world.operator_, world.start_deleting(world.widget))
    else:
        syncing(world, app(world, "a", drops=[world.operator_]))

    said = "\n".join(explain(refuse(world, world.operator_, ON_SPOKE if on_spoke else ARGO_CD)))

    assert ("goes on" in said) is ("If pruneguard may patch Applications" in said) is not on_spoke


@pytest.mark.parametrize("automated", [None, {"prune": True}], ids=["by hand", "automated"])
def test_after_a_dry_run_of_an_older_revision_the_prune_waits_for_a_real_sync(refused, automated):
    """A sync of the prune alone would have the dry run's revision, and so apply the object."""
    applied(refused)
    refused.bodies[refused.app]["spec"]["syncPolicy"]["automated"] = automated
    syncing(refused, refused.app, "old", dryRun=True)
    ended(refused, refused.app, results={refused.operator_: ("Synced", "configured (dry run)")})
    refused.bodies[refused.app]["status"]["history"] = [{"revision": "old"}, {"revision": "new"}]
    compared(refused, "new")
    refused.remove(refused.widget)

    assert [one.state for one in statuses(refused)] == ["waiting"]
    assert step(refused) is None

    ended(refused, syncing(refused, refused.app, prune=False))
    assert step(refused)["resources"] == [entry(refused.operator_)]


@pytest.mark.parametrize("initiator", [{"automated": True}, {"username": "ana"}], ids=["automated", "manual"])
def test_sync_windows_treat_pruneguards_syncs_like_the_last_one(refused, initiator):
    """Argo CD checks a window against the state's `initiatedBy`, and its overrun against `startedAt`."""
    refused.bodies[refused.app]["operation"]["initiatedBy"] = initiator

    def seen_by_windows():
        state = refused.bodies[refused.app]["status"]["operationState"]
        return state["operation"]["initiatedBy"], state["startedAt"]

    applied(refused)
    assert seen_by_windows() == (initiator, ago(0))

    refused.remove(refused.widget)
    assert step(refused, NOW + 3600)["prune"] is True
    assert seen_by_windows() == (initiator, ago(-3600))

    state = refused.bodies[refused.app]["status"]["operationState"]
    state["message"] = "Sync operation blocked by sync window"
    refused.sync(refused.app)
    assert step(refused, NOW + 7200) is None


@pytest.mark.parametrize(
    ("account", "is_argo_cd"),
    [
        pytest.param("argocd:cd-argo-cd-application-controller", True, id="another release name"),
        pytest.param("gitops:argocd-application-controller", True, id="Applications in other namespaces"),
        pytest.param("kube-system:argocd-manager", True, id="a spoke's"),
        pytest.param("remote:argocd-manager", True, id="a spoke's elsewhere, which reads the whole cluster"),
        pytest.param("org:argocd-manager", False, id="a tenant's"),
        pytest.param("org:my-application-controller", False, id="a tenant's with the controller's name"),
    ],
)
def test_whose_refused_delete_becomes_a_prune_that_pruneguard_has_sent_again(world, account, is_argo_cd):
    app(world, "a", drops=[world.operator_], automated=None)
    app(world, "b", controllerNamespace="gitops")
    world.add(refs.CLUSTER_ROLE, "everything", rules=[may("*", "*") | {"verbs": ["*"]}])
    world.bind("everything", "everything", refs.Ref(refs.ACCOUNT, "remote", "argocd-manager"))
    world.bind("org/everything", "everything", refs.Ref(refs.ACCOUNT, "org", "argocd-manager"))

    verdict = world.judge(world.operator_, user=f"system:serviceaccount:{account}")

    assert verdict.refuses and bool(verdict.sender) is is_argo_cd


def test_a_tenants_account_does_not_pass_for_the_set_controller(world):
    child = app(world, "a", has=[world.home], owners=[application_set(world, "set")])

    assert world.judge(child, user=SET_CONTROLLER).sender
    assert not world.judge(child, user="system:serviceaccount:org:my-applicationset-controller").sender


def test_a_sync_that_a_retry_has_overwritten_is_started_again(refused):
    body = refused.bodies[refused.app]
    retried = body["status"]["operationState"]
    assert step(refused)["prune"] is False

    # Argo CD had read the Application before that, and stores its retry by a merge patch.
    refused.bodies[refused.app] = merged(refused.bodies[refused.app], {"status": {"operationState": retried}})
    refused.sync(refused.app)

    assert step(refused, NOW + 1)["prune"] is False
    assert refused.bodies[refused.app]["status"]["operationState"]["operation"]["sync"]["prune"] is False


@pytest.mark.parametrize(("code", "goes_on"), [(500, True), (403, False)])
@in_loop
async def test_a_sync_that_was_refused_a_moved_claim_goes_on_although_the_first_request_fails(code, goes_on):
    """A sync by hand has no retries, and only the ended delete's record keeps its Application in view."""
    rig = Rig()
    world, rig.api = rig.world, PatchingApi(rig.world)
    data = claim(world, "home/data")
    sender = syncing(world, app(world, "a", drops=[data], automated=None))
    app(world, "b", has=[data])
    refuse(world, data)
    ended(world, sender, "Failed", {data: DENIED})
    await (await rig.restart()).context.store.save(*world.graph.records.all_pending())

    async def fail(*_):
        raise ApiError(code, "no")

    rig.api.patch = fail
    await rig.settle()
    del rig.api.patch
    rig.now += RETRY_SECONDS
    await rig.settle()

    assert ("operation" in world.bodies[sender]) is goes_on
    if goes_on:
        ended(world, sender)
        await rig.settle()
    assert rig.records("refusal") == {}
