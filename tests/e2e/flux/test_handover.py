"""A rename or a move loses nothing, and a protected prune waits for a decision."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from lab import verdicts
from lab.scenarios.handover import Tenant, kustomization, move, rename, wait_until_done
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.scenarios.protection import PROTECT, claim_manifest, wait_until_bound
from lab.standins.metadata import marked
from lab.wait import wait_for
from tests.e2e.flux.commits import pending_event
from tests.e2e.flux.contents import config
from tests.e2e.flux.fluxes import FLUXES, if_real, with_stand_in
from tests.support.cli import report
from tests.support.releases import side_by_side

REPEATS = int(os.environ.get("PRUNEGUARD_HANDOVERS", "20"))
STAND_INS = [one for one in FLUXES if "stand-in" in one.id]


def to_a_new_kustomization(repo, objects):
    before, after = move(repo, objects)
    return before | {"root": before["root"][:1]}, after


def to_one_that_depends_on_the_old(repo, objects):
    return move(repo, objects, dependsOn=[{"name": "old"}])


def to_another_parent(repo, objects):
    before, after = move(repo, [kustomization(repo, "app")])
    return before | {"app": objects}, after | {"app": objects}


def rename_under_another_parent(repo, objects):
    first, second = (kustomization(repo, name, path="./app") for name in ("first", "second"))
    return move(repo, [first])[0] | {"app": objects}, move(repo, [second])[1] | {"app": objects}


def rename_of_an_ordered_one_with_its_folder(repo, objects):
    old = marked(kustomization(repo, "old"), "annotations", {"pruneguard.io/teardown": "ordered"})
    return {"root": [old], "old": objects}, {"root": [kustomization(repo, "new")], "new": objects}


def kustomizations(tree):
    return [obj for objects in tree.values() for obj in objects if obj["kind"] == "Kustomization"]


def lost_in(lab, flux, change, mode="enforce", *, unrelated=0, with_storage=False, protected=False):
    """The kinds that the change loses of a Namespace with a Cluster, and perhaps a claim and a release."""
    with Tenant(lab, mode) as tenant, flux.repository() as repo:
        if protected:
            tenant.namespace["metadata"]["labels"][PROTECT] = "true"
        name, claims, releases = tenant.cluster.namespace, [], []
        if with_storage:
            claims = [claim_manifest(lab, one, name) for one in ("data", "of-release")]
            releases = [repo.helm_release("db", repo.chart("db", claims[1:]), name)]
        # Unguarded, a deleted Namespace would only strand the Cluster, and block the new one for good.
        if mode != "enforce":
            lab.api.create(tenant.manifests.pop(0))
        before, after = change(repo, [*tenant.manifests, *claims[:1], *releases])
        repo.commit(before)
        tenant.remember(*releases, *(wait_until_bound(lab, claim) for claim in claims))

        repo.commit(after, wait=False)
        for number in range(unrelated):
            repo.commit(after | {"root": [*after["root"], config(repo, f"unrelated-{number}")]}, wait=False)

        wait_until_done(
            lab, repo, *(one for one in kustomizations(before) if one not in kustomizations(after))
        )
        return tenant.lost()


@pytest.mark.twin
@pytest.mark.parametrize("flux", STAND_INS[:1], indirect=True)
def test_unguarded_a_rename_and_a_move_lose_the_cluster(lab, flux):
    for lost in side_by_side(*(partial(lost_in, lab, flux, change, "off") for change in (rename, move))):
        assert "Cluster" in lost


@with_stand_in("1.9")
def test_renames_and_moves_lose_nothing(lab, guard, flux):
    run = partial(lost_in, lab, flux)
    cases = {
        "a rename, and unrelated commits": partial(run, rename, unrelated=3, with_storage=True),
        "a move": partial(run, move, with_storage=True),
        "a rename under another parent": partial(
            run, rename_under_another_parent, unrelated=1, protected=True
        ),
        "teardown: ordered": partial(run, rename_of_an_ordered_one_with_its_folder),
    }
    if flux.real:
        cases |= {
            "a new Kustomization": partial(run, to_a_new_kustomization, protected=True),
            "dependsOn": partial(run, to_one_that_depends_on_the_old),
            "another parent": partial(run, to_another_parent),
        }

    assert dict(zip(cases, side_by_side(*cases.values()), strict=True)) == {name: [] for name in cases}


@pytest.mark.parametrize("flux", [one for one in FLUXES if one not in STAND_INS], indirect=True)
@pytest.mark.parametrize("change", [rename, move])
def test_many_of_them_lose_nothing(lab, guard, flux, change):
    def run(number):
        return lost_in(lab, flux, change, unrelated=number % 2 * 2)

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(run, range(REPEATS))) == [[]] * REPEATS


def a_new_owner_that_fails_at_first(lab, repo, tenant):
    before, after = move(repo, tenant.manifests)
    repo.commit(before)
    tenant.remember()
    broken = {path: objects for path, objects in after.items() if path != "new"}

    repo.commit(broken)
    repo.commit(broken | {"old": [config(repo)]})

    assert "repair Kustomization" in pending_event(repo, before["root"][0], "fails with ArtifactFailed")
    repo.commit(after)
    wait_until_done(lab, repo)
    assert tenant.lost() == []


def a_failed_move_whose_old_kustomization_is_removed(lab, repo, tenant):
    before, after = move(repo, tenant.manifests)
    old, new = before["root"]
    repo.commit(before)
    tenant.remember()
    repo.commit({"root": [old, new], "old": []})
    pending_event(repo, old, "fails with ArtifactFailed")

    repo.commit({"root": [new], "old": []})

    pending_event(repo, repo.root, "fails with ArtifactFailed")
    repo.commit({"root": [new], "old": [], "new": after["new"]})
    wait_until_done(lab, repo, old)
    assert tenant.lost() == []


def a_failed_move_whose_old_kustomization_is_deleted_by_hand(lab, repo, tenant):
    before, after = move(repo, tenant.manifests)
    old, new = before["root"]
    repo.commit(before)
    tenant.remember()
    repo.commit({"root": [old, new], "old": []})
    pending_event(repo, old, "fails with ArtifactFailed")

    answer = verdicts.delete(lab, old)

    assert (answer.verdict, "may be meant to take over" in answer.text) == ("deny", True)
    repo.commit(after)
    wait_until_done(lab, repo)
    assert tenant.lost() == []


def a_claim_that_force_replaces_while_another_depends_on_that(lab, repo, tenant):
    lab.api.create(tenant.namespace)
    claims = [claim_manifest(lab, name, tenant.cluster.namespace) for name in ("data", "logs")]
    both = [kustomization(repo, "db", force=True), kustomization(repo, "app", dependsOn=[{"name": "db"}])]
    repo.commit({"root": both, "db": claims, "app": []})
    originals = {wait_until_bound(lab, claim)["metadata"]["uid"] for claim in claims}
    for claim in claims:
        claim["spec"]["accessModes"] = ["ReadWriteMany"]

    repo.commit({"root": both, "db": claims, "app": []}, wait=False)

    wait_until_done(lab, repo)
    assert originals.isdisjoint(live(lab, claim)["metadata"]["uid"] for claim in claims)


def a_removal_beside_one_that_was_failing(lab, repo, tenant):
    before, _ = move(repo, tenant.manifests)
    repo.commit(before)
    tenant.remember()
    del before["new"]
    repo.commit(before)

    repo.commit(before | {"old": []})

    tenant.cluster.wait_until_gone()
    assert tenant.cluster.in_cloud() == []


def deploy_protected(lab, repo, tenant):
    tenant.namespace["metadata"]["labels"][PROTECT] = "true"
    child = kustomization(repo, "child")
    tree = {"root": [child], "child": tenant.manifests}
    repo.commit(tree)
    tenant.remember(child)
    verdicts.wait_for_verdict(lab, tenant.cluster.cluster, "deny")
    return child, tree


def a_slip_that_is_reverted(lab, repo, tenant):
    child, tree = deploy_protected(lab, repo, tenant)
    repo.commit(tree | {"child": []})
    pending_event(repo, child, "would destroy 1 Cluster")
    wait_until_done(lab, repo)

    repo.commit(tree)

    wait_until_done(lab, repo)
    assert tenant.lost() == []


def a_removal_that_is_confirmed(lab, repo, tenant):
    child, _ = deploy_protected(lab, repo, tenant)
    tenant.cluster.hold()
    repo.commit({"root": []})
    pending_event(repo, repo.root, "would destroy 1 Cluster")
    (decision,) = report(lab, "status", "-n", repo.namespace)["awaitingConfirmation"]
    assert tenant.lost() == []

    verdicts.paste(lab, f"{decision['confirm']} --reason 'it has left' --yes")

    tenant.cluster.wait_until_draining()
    assert "deletionTimestamp" not in live(lab, tenant.namespace)["metadata"]
    tenant.cluster.release()
    wait_until_gone(lab, tenant.cluster.cluster, child)
    assert tenant.cluster.in_cloud() == []


def a_claim_that_flux_never_relabels(lab, repo, tenant):
    lab.api.create(tenant.namespace)
    data = claim_manifest(lab, "data", tenant.cluster.namespace)
    before, after = rename(
        repo, [marked(data, "annotations", {"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"})]
    )
    repo.commit(before)
    original = wait_until_bound(lab, data)["metadata"]["uid"]
    repo.commit(after)

    (command,) = verdicts.commands_in(pending_event(repo, repo.root, "IfNotPresent"))
    verdicts.paste(lab, command)

    wait_for(lambda: not exists(lab, before["root"][0]), "the old Kustomization to go")
    assert live(lab, data)["metadata"]["uid"] == original


@with_stand_in("1.8")
def test_a_wait_ends_with_a_repair_a_revert_or_a_confirmation(lab, guard, flux):
    def run(scenario):
        with Tenant(lab, "enforce") as tenant, flux.repository() as repo:
            scenario(lab, repo, tenant)

    scenarios = (
        a_failed_move_whose_old_kustomization_is_deleted_by_hand,
        a_claim_that_force_replaces_while_another_depends_on_that,
        a_slip_that_is_reverted,
        a_removal_that_is_confirmed,
        a_claim_that_flux_never_relabels,
        *if_real(
            flux,
            a_new_owner_that_fails_at_first,
            a_failed_move_whose_old_kustomization_is_removed,
            a_removal_beside_one_that_was_failing,
        ),
    )
    side_by_side(*(partial(run, scenario) for scenario in scenarios))
