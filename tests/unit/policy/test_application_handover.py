"""Which Applications and sets the delete of a claim waits for, and when that wait ends."""

import pytest
from msgspec.structs import replace

from tests.support.worlds.argocd import (
    ARGO_CD,
    DENIED,
    SET_CONTROLLER,
    URL,
    ago,
    app,
    application_set,
    ended,
    failing,
    refuse,
    statuses,
    synced,
    syncing,
    track,
    uncompared,
)
from tests.support.worlds.storage import claim, confirm, protect
from tests.support.worlds.world import APPLICATION, World
from webhook.diagnosis.holds import hold_causes
from webhook.graph import refs
from webhook.graph.refs import Ref
from webhook.messages.verdicts import explain
from webhook.needs.index import Needs
from webhook.policy.handover.applications import POLL_SECONDS
from webhook.postponed.record import pending_delete_for
from webhook.postponed.reports import waiting_event
from webhook.profiles.argocd_status import own_mark

MISSING = Ref(APPLICATION, "argocd", "missing")
READS_GIT = {"matrix": {"generators": [{"git": {"repoURL": URL}}]}}
ASKED = "pruneguard.io/refresh-requested-at"


@pytest.fixture
def world():
    world = World()
    world.home, world.data = world.namespace("org"), claim(world, "org/data")
    return world


def awaited(world, ref, user=ARGO_CD):
    wait = world.judge(ref, user=user).wait
    return {one.node.ref.name: one.obstacle for one in wait.awaited} if wait else {}


def with_new_path(world, ref):
    world.bodies[ref]["spec"]["source"] = {"repoURL": URL, "path": "moved"}
    world.metadata(ref)["managedFields"] = [{"time": ago(2), "fieldsV1": {"f:spec": {}}}]
    world.sync(ref)


@pytest.mark.parametrize(
    ("peer", "obstacle"),
    [
        pytest.param(lambda w: app(w, "b"), None, id="not for one that has seen the commit"),
        pytest.param(lambda w: app(w, "b", at="old"), "", id="for one that has not"),
        pytest.param(lambda w: app(w, "b", at="old", url="git@git.example.com:fleet"), "", id="also by SSH"),
        pytest.param(
            lambda w: app(w, "b", at="old", url="https://x/y"), None, id="not of another repository"
        ),
        pytest.param(lambda w: app(w, "b", at="later", reconciledAt=ago(-1)), None, id="not if it is ahead"),
        pytest.param(lambda w: uncompared(w, "b"), "", id="for a new one"),
        pytest.param(lambda w: uncompared(w, "b", 3600), None, id="not one that no controller takes"),
        pytest.param(lambda w: with_new_path(w, app(w, "b")), "", id="for one whose source has changed"),
        pytest.param(lambda w: app(w, "b", wants=[w.data]), "", id="for one that lists it"),
        pytest.param(
            lambda w: app(w, "b", wants=[w.data], automated=None),
            "is not synced automatically",
            id="which may have to be synced by hand",
        ),
        pytest.param(
            lambda w: synced(w, app(w, "b", wants=[w.data], automated={})),
            "has synced already, and does not self-heal",
            id="or once more",
        ),
        pytest.param(lambda w: app(w, "b", wants=[MISSING]), "", id="for an app-of-apps with a new child"),
        pytest.param(
            lambda w: app(w, "b", wants=[MISSING], automated=None), None, id="not if nobody is syncing that"
        ),
        pytest.param(
            lambda w: syncing(w, app(w, "b", wants=[MISSING], automated=None)), "", id="but if somebody is"
        ),
        pytest.param(
            lambda w: ended(w, syncing(w, app(w, "b", wants=[MISSING], automated=None)), "Failed"),
            "is not synced automatically",
            id="or has just tried to",
        ),
        pytest.param(
            lambda w: failing(w, app(w, "b", reconciledAt=ago(-1), at="HEAD"), 2),
            "has a ComparisonError",
            id="for one that the commit has broken",
        ),
        pytest.param(
            lambda w: failing(w, app(w, "b", reconciledAt=ago(-1), at="HEAD"), 3600),
            None,
            id="not for one that was broken before",
        ),
        pytest.param(
            lambda w: failing(w, app(w, "b", at="HEAD"), 3600), "", id="unless the commit may have mended it"
        ),
        pytest.param(lambda w: application_set(w, "b", READS_GIT), "", id="for a set that reads Git"),
        pytest.param(
            lambda w: application_set(w, "b", READS_GIT, annotations={ASKED: ago(-1)}),
            None,
            id="until it has been refreshed",
        ),
        pytest.param(lambda w: application_set(w, "b", {"list": {}}), None, id="not for another set"),
    ],
)
def test_what_the_prune_of_a_claim_waits_for(world, peer, obstacle):
    syncing(world, app(world, "a", drops=[world.data]))
    peer(world)

    assert awaited(world, world.data) == ({} if obstacle is None else {"b": obstacle})


def test_nothing_in_another_repository_is_waited_for_unless_the_same_parent_applies_it(world):
    sender = syncing(world, app(world, "a", drops=[world.data]))
    other = uncompared(world, "b", url="https://x/y")
    syncing(world, app(world, "busy", wants=[MISSING, other], url="https://x/y"))
    root = application_set(world, "set", {"list": {}})
    world.metadata(root)["creationTimestamp"] = ago(1)
    world.sync(root)
    assert awaited(world, world.data) == {}

    app(world, "parent", has=[sender, other, root], url="https://x/z")

    assert awaited(world, world.data) == {"b": "", "set": ""}


def test_a_set_whose_own_delete_is_held_answers_a_refresh_by_sending_that_again(world):
    syncing(world, app(world, "a", drops=[world.data]))
    asked = {ASKED: ago(1), "argocd.argoproj.io/application-set-refresh": "true"}
    root = application_set(world, "set", READS_GIT, annotations=asked)
    refuse(world, world.data)
    has_waited(world, 5)
    assert awaited(world, world.data) == {"set": ""}

    old = app(world, "old", has=[protect(world, claim(world, "org/other"))], owners=[root])
    refuse(world, old, SET_CONTROLLER)

    assert awaited(world, world.data) == {}


def test_a_confirmation_ends_the_wait_for_one_that_fails_but_not_for_one_that_is_behind(world):
    syncing(world, app(world, "a", drops=[confirm(world, world.data)]))
    failing(world, app(world, "broken", reconciledAt=ago(-1), at="HEAD"), 2)
    app(world, "behind", at="old")

    assert awaited(world, world.data) == {"behind": ""}


def has_waited(world, seconds):
    [first] = world.graph.records.all_pending()
    world.graph.records.put(replace(first, since=first.since - seconds))


def changed_set(world):
    root = application_set(world, "b", READS_GIT)
    world.metadata(root)["creationTimestamp"] = ago(1)
    world.sync(root)


@pytest.mark.parametrize(
    "peer",
    [
        pytest.param(lambda w: app(w, "b", at="old", reconciledAt=ago(900)), id="is never refreshed"),
        pytest.param(lambda w: uncompared(w, "b"), id="is the latest of many new ones"),
        pytest.param(lambda w: syncing(w, app(w, "b", wants=[MISSING])), id="never creates its child"),
        pytest.param(changed_set, id="is a set that keeps changing"),
    ],
)
def test_after_five_minutes_a_confirmation_ends_the_wait_for_one_that(world, peer):
    syncing(world, app(world, "a", drops=[world.data]))
    peer(world)
    refuse(world, world.data)
    assert awaited(world, world.data) == {"b": ""}

    has_waited(world, POLL_SECONDS + 1)

    said = "\n".join(explain(world.judge(world.data, user=ARGO_CD)))
    assert "has waited over 5 minutes" in said and "confirm the loss" in said
    confirm(world, world.data)
    assert [one.state for one in statuses(world)] == ["due"]


@pytest.mark.parametrize("is_syncing", [True, False], ids=["hangs in its sync", "never begins one"])
def test_after_five_minutes_the_advice_hands_the_object_to_one_that(world, is_syncing):
    settings = world.add(refs.CONFIG_MAP, "org/settings")
    syncing(world, app(world, "a", drops=[settings]))
    adopter = app(world, "b", wants=[settings])
    if is_syncing:
        syncing(world, adopter)
    assert "tracking-id" not in "\n".join(explain(refuse(world, settings)))

    has_waited(world, POLL_SECONDS + 1)

    assert "tracking-id=b:/ConfigMap:org/settings" in waiting_event(world.view(), *statuses(world)).message
    track(world, "b", settings)
    assert [one.state for one in statuses(world)] == ["adopted"]


def test_a_renamed_child_with_nothing_to_lose_goes_after_five_minutes_and_its_objects_wait(world):
    settings = world.add(refs.CONFIG_MAP, "org/settings")
    old = synced(world, app(world, "old", has=[settings]))
    root = syncing(world, app(world, "root", drops=[old], wants=[old._replace(name="new")]))
    world.graph.records.put(
        pending_delete_for(world.judge(old, user=ARGO_CD), world.graph.get(root), "Foreground", 3600)
    )
    syncing(world, app(world, "new", wants=[settings]))
    assert [one.state for one in statuses(world)] == ["waiting"]

    has_waited(world, POLL_SECONDS + 1)

    assert [one.state for one in statuses(world)] == ["due"]
    world.start_deleting(old)
    assert awaited(world, settings) == {"new": ""}


@pytest.mark.parametrize("still_lists", [True, False])
def test_a_prune_that_arrives_just_after_another_has_taken_the_claim_is_refused(world, still_lists):
    sender = syncing(world, app(world, "a", drops=[world.data] * still_lists))
    syncing(world, app(world, "b", has=[world.data]))

    assert refuse(world, world.data).sender.ref == sender
    assert [one.state for one in statuses(world)] == ["adopted"]


def test_a_pending_prune_is_not_taken_for_anothers_once_its_applications_folder_has_gone(world):
    sender = syncing(world, app(world, "a", drops=[world.data]))
    syncing(world, app(world, "b", at="old"))
    refuse(world, world.data)

    failing(world, ended(world, sender), 1)

    assert world.judge(world.data, user=ARGO_CD).sender.ref == sender
    assert "manages it now" not in statuses(world)[0].reason


def test_force_replaces_a_claim_while_another_application_syncs(world):
    world.mark(world.data, "annotations", {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"})
    syncing(world, app(world, "a", has=[world.data]))
    syncing(world, app(world, "b"))

    assert world.outcome(world.data, user=ARGO_CD) == "warn"


@pytest.mark.parametrize("other", [syncing, World.start_deleting], ids=["syncs", "is being deleted"])
def test_a_binding_is_replaced_for_a_new_role_while_another_application(world, other):
    binding = world.add(refs.ROLE_BINDING, "org/reader", roleRef={"kind": "Role", "name": "old"})
    syncing(world, app(world, "a", has=[binding]))
    other(world, app(world, "b"))

    assert world.outcome(binding, user=ARGO_CD) == "allow"


@pytest.mark.parametrize("compared_at", ["new", "old"], ids=["automated", "by hand, ahead of the status"])
def test_a_hook_is_deleted_for_its_next_run_although_argo_cd_marks_it_for_pruning(world, compared_at):
    world.mark(world.data, "annotations", {"argocd.argoproj.io/hook": "PreSync"})
    sender = app(world, "a", drops=[world.data], at=compared_at)
    world.bodies[sender]["status"]["resources"][0]["hook"] = True
    syncing(world, sender)
    syncing(world, app(world, "b", at="older"))

    verdict = world.judge(world.data, user=ARGO_CD)

    assert (verdict.refuses, verdict.sender) == (False, None)


@pytest.mark.parametrize(("automated", "outcome"), [({}, "deny"), (None, "allow")])
def test_any_enforced_object_waits_for_an_application_that_is_about_to_take_it(world, automated, outcome):
    settings = world.add(refs.CONFIG_MAP, "org/settings")
    syncing(world, app(world, "a", drops=[settings]))
    app(world, "b", wants=[settings], automated=automated)

    assert world.outcome(settings, user=ARGO_CD) == outcome


@pytest.mark.parametrize("protected", [False, True])
def test_a_child_is_renamed_although_the_old_one_keeps_taking_its_claim_back(world, protected):
    if protected:
        protect(world, world.home)
    old = synced(world, app(world, "old", has=[world.data]))
    root = syncing(world, app(world, "root", drops=[old], wants=[old._replace(name="new")]))
    assert refuse(world, old).wait.awaited[0].node.ref == root

    ended(world, root, "Failed", {old: DENIED})
    uncompared(world, "new")
    assert "new" in awaited(world, old)
    ended(world, syncing(world, root))
    new = app(world, "new", wants=[world.data])
    assert awaited(world, old) == {"new": ""}

    synced(world, new)
    assert [one.state for one in statuses(world)] == ["due"]
    world.start_deleting(old)
    assert awaited(world, world.data) == {"new": ""}


def test_a_child_that_is_never_in_sync_does_not_keep_its_sibling_from_going(world):
    old = app(world, "old", has=[world.data])
    root = syncing(world, app(world, "root", drops=[old], wants=[app(world, "drifting")]))
    assert awaited(world, old) == {"root": ""}

    world.bodies[root]["operation"]["info"] = [own_mark(ago(5))]
    world.sync(root)
    assert awaited(world, old) == {}

    syncing(world, root)
    world.start_deleting(old)
    assert awaited(world, world.data) == {}


def test_a_set_deletes_its_old_application_once_the_new_one_has_the_claim(world):
    root = application_set(world, "set", READS_GIT)
    old = app(world, "old", has=[world.data], owners=[root])
    uncompared(world, "new")
    assert refuse(world, old, SET_CONTROLLER).sender.ref == root

    synced(world, app(world, "new", has=[world.data], reconciledAt=ago(-1)))

    assert [(one.state, one.action.name) for one in statuses(world)] == [("due", "RESEND")]


def test_the_advice_for_a_stuck_move_writes_the_tracking_annotation(world):
    syncing(world, app(world, "a", drops=[world.data]))
    app(world, "b", wants=[world.data], automated=None)

    said = "\n".join(explain(refuse(world, world.data)))

    assert "Application argocd/b lists it now, but is not synced automatically" in said
    assert "argocd.argoproj.io/tracking-id=b:/PersistentVolumeClaim:org/data" in said
    [cause] = hold_causes(Needs(world.view()), [world.graph.get(world.data)])
    assert "b lists it now" in cause.message and not cause.only_waits
    track(world, "b", world.data)
    assert [one.state for one in statuses(world)] == ["adopted"]


def test_in_audit_mode_the_move_is_only_reported(world):
    world.mark(world.home, "labels", {"pruneguard.io/mode": "audit"})
    syncing(world, app(world, "a", drops=[world.data]))
    app(world, "b", at="old")

    assert world.outcome(world.data, user=ARGO_CD) == "audit deny"
