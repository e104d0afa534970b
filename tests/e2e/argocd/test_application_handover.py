"""A claim keeps its UID when it moves between Applications, and when its Application is renamed."""

import pytest

from lab import verdicts
from lab.api import address
from lab.argocd import installation
from lab.argocd.objects import TRACKING, annotation
from lab.scenarios.objects import live, wait_until_gone, wait_until_present
from lab.scenarios.operators.applied_operator import set_mode
from lab.scenarios.protection import claim_manifest, protect, wait_until_bound
from lab.standins.metadata import is_deleting, manifest
from lab.wait import wait_for
from tests.e2e.argocd.conftest import ONLY_REAL
from tests.e2e.flux.contents import config, uid
from tests.support.cli import pruneguard, target


def move(repo, objects):
    """Each change returns the trees before and after, and who hears of the commit. The others poll later."""
    old, new = repo.application("old"), repo.application("new")
    tree = {"root": [old, new], "old": [config(repo, "old")], "new": [config(repo, "new")]}
    return tree | {"old": [*tree["old"], *objects]}, tree | {"new": [*tree["new"], *objects]}, [old]


def move_that_the_new_one_sees_first(repo, objects):
    before, after, _ = move(repo, objects)
    return before, after, after["root"][::-1]


def move_to_a_new_child(repo, objects):
    before, after, told = move(repo, objects)
    return before | {"root": before["root"][:1]}, after, told


def rename_of_a_child(repo, objects):
    before, after = ({"root": [repo.application(name, "app")], "app": objects} for name in ("old", "new"))
    return before, after, [repo.root]


def rename_in_a_sets_template(repo, objects):
    def tree(name):
        template = repo.application(name + "{{suffix}}", "app")
        generator = {"list": {"elements": [{"suffix": ""}]}}
        return {"root": [repo.application_set("set", generator, template)], "app": objects}

    return tree("old"), tree("new"), [repo.root]


def move_to_a_folder_that_a_set_finds(repo, objects):
    template = repo.application("{{path.basename}}", "{{path}}")
    root = [repo.application_set("set", repo.directories("apps/*"), template)]
    before = {"root": root, "apps/old": [config(repo, "old"), *objects]}
    return (
        before,
        before | {"apps/old": [config(repo, "old")], "apps/new": objects},
        [repo.application("old")],
    )


def played(lab, real, keep, change, *, protected=False):
    """Commit the change. Returns the repository, the claim and its UID before."""
    repo = keep(installation.shared(lab, real=real).repository())
    set_mode(lab, repo.namespace, "enforce")
    claim = claim_manifest(lab, "data", repo.namespace)
    before, after, told = change(repo, [claim])
    repo.commit(before, wait=False)
    wait_until_present(lab, claim)
    first = wait_until_bound(lab, claim)["metadata"]["uid"]
    repo.wait_until_ready()
    if protected:
        protect(lab, manifest("v1/Namespace", repo.namespace))
    repo.commit(after, refresh=False)
    repo.refresh(*told)
    return repo, claim, first


def wait_until_taken_over(lab, repo, claim):
    def is_taken():
        found = lab.api.get(*address(claim))
        return found and annotation(found, TRACKING).startswith(f"{repo.namespace}-new:")

    wait_for(is_taken, "the new Application to have the claim")


def assert_claim_is_kept(lab, real, keep, change, *, protected=False):
    repo, claim, first = played(lab, real, keep, change, protected=protected)

    wait_until_taken_over(lab, repo, claim)
    if change in (rename_of_a_child, rename_in_a_sets_template):
        wait_until_gone(lab, repo.application("old"))
    repo.refresh(*repo.applications())
    repo.wait_until_ready()

    assert (uid(lab, claim), is_deleting(live(lab, claim))) == (first, False)


@pytest.mark.overlap
@pytest.mark.parametrize(
    ("change", "protected"),
    [
        (move, True),
        (move_to_a_folder_that_a_set_finds, False),
        (rename_of_a_child, True),
        (rename_in_a_sets_template, False),
    ],
)
def test_the_claim_is_kept(lab, guard, keep, real, change, protected):
    assert_claim_is_kept(lab, real, keep, change, protected=protected)


@pytest.mark.overlap
@ONLY_REAL
@pytest.mark.parametrize(
    "change", [move, move_that_the_new_one_sees_first, move_to_a_new_child, rename_of_a_child]
)
def test_the_claim_is_kept_in_these_changes_too(lab, guard, keep, real, change):
    assert_claim_is_kept(lab, real, keep, change)


@pytest.mark.overlap
def test_a_claim_that_nobody_takes_over_goes_with_no_poll(lab, guard, keep, real):
    def removal(repo, objects):
        before, _, told = move(repo, objects)
        return before, before | {"old": before["old"][:1]}, told

    _, claim, _ = played(lab, real, keep, removal)

    wait_until_gone(lab, claim)


@pytest.mark.overlap
def test_a_move_to_one_that_is_synced_by_hand_waits_and_the_advice_works(lab, guard, keep, real):
    def to_manual(repo, objects):
        before, after, told = move(repo, objects)
        return (
            before | {"root": told},
            after | {"root": [*told, repo.application("new", automated=None)]},
            told,
        )

    repo, claim, first = played(lab, real, keep, to_manual)

    def advice():
        said = (one["message"] for one in verdicts.events(lab, repo.application("old"), "DeletePending"))
        return next((verdicts.commands_in(one) for one in said if "not synced automatically" in one), None)

    [command] = wait_for(advice, "the Event that names the Application")
    assert not repo.status(repo.application("new")).get("operationState")
    assert command in pruneguard(lab, "why", *target(repo.application("old"))).stdout
    verdicts.paste(lab, command)
    verdicts.wait_for_event(lab, repo.application("old"), "PendingDeleteDropped")
    wait_for(lambda: "old" not in repo.not_ready(), "the old Application to be in sync")
    assert uid(lab, claim) == first


@pytest.mark.twin
@pytest.mark.parametrize("change", [move, rename_of_a_child])
def test_unguarded_the_claim_is_lost(lab, no_guard, keep, real, change):
    _, claim, first = played(lab, real, keep, change)

    def is_lost():
        found = lab.api.get(*address(claim))
        return found is None or found["metadata"]["uid"] != first

    wait_for(is_lost, "the claim to be deleted")
