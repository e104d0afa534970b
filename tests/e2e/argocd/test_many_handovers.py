"""Many renames and moves at once lose nothing under the real Argo CD, whichever Application is first."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.argocd.objects import compared_revision
from lab.argocd.progress import trouble
from lab.scenarios.handover import Tenant
from lab.scenarios.objects import live
from lab.scenarios.protection import PROTECT, claim_manifest, is_intact, wait_until_bound
from lab.wait import wait_for
from tests.e2e.argocd.conftest import REAL
from tests.e2e.flux.contents import config

REPEATS = int(os.environ.get("PRUNEGUARD_HANDOVERS", "20"))
AT_ONCE = 10


def rename(repo, objects, number):
    """The trees before and after, and who sees the commit first. Every other one is of a set's template."""

    def tree(name):
        deployer = repo.application(name, "app")
        if number % 2:
            deployer = repo.application_set("set", {"list": {"elements": [{"unused": ""}]}}, deployer)
        return {"root": [deployer], "app": objects}

    return tree("old"), tree("new"), repo.root


def move(repo, objects, number):
    both = [repo.application("old"), repo.application("new")]
    before = {"root": both, "old": objects, "new": []}
    return before, before | {"old": [], "new": objects}, both[number % 2]


def lost_in(lab, argocd, change, number, mode):
    """The kinds that the change loses of a Namespace with a claim and, in every fifth case, a Cluster."""
    with Tenant(lab, mode) as tenant, argocd.repository() as repo:
        if number % 4 > 1:
            tenant.namespace["metadata"]["labels"][PROTECT] = "true"
        data = claim_manifest(lab, "data", tenant.cluster.namespace)
        objects = [tenant.namespace, data] if number % 5 else [*tenant.manifests, data]
        before, after, first = change(repo, objects, number)
        repo.commit(before)
        wait_until_bound(lab, data)
        if tenant.cluster.cluster in objects:
            tenant.cluster.wait_until_running()
        originals = [*(live(lab, obj) for obj in objects), *tenant.cluster.machines()]

        def lost():
            return sorted({obj["kind"] for obj in originals if not is_intact(lab, obj)})

        repo.commit(after, refresh=False)
        repo.refresh(first)
        repo.wait_for_sync(first, "Running", "Succeeded", "Failed")
        if number % 3:
            repo.refresh(*repo.applications())
        else:
            repo.commit(after | {"root": [*after["root"], config(repo)]}, wait=False)

        def is_done():
            # Health is left out: Argo CD judges a Cluster by fields that the stand-in does not set.
            live_ones = repo.applications()
            names = {obj["metadata"]["name"].rpartition("-")[2] for obj in live_ones}
            is_synced = all(
                trouble(obj, repo.revision).partition(",")[0] in ("", "Synced") for obj in live_ones
            )
            is_current = all(compared_revision(obj) == repo.revision for obj in live_ones)
            return (
                is_synced and is_current and names == {"root", "new"} | ({"old"} if change is move else set())
            )

        try:
            wait_for(
                lambda: is_done() or not is_intact(lab, originals[0]), "the commit to be carried out", 120
            )
        except TimeoutError:
            return [f"nothing, but it is stuck: {repo.not_ready()}"]
        return lost()


@pytest.mark.parametrize("real", [REAL])
@pytest.mark.parametrize("change", [rename, move])
def test_many_of_them_lose_nothing(lab, guard, argocd, change):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        lost = list(pool.map(lambda number: lost_in(lab, argocd, change, number, "enforce"), range(REPEATS)))

    assert lost == [[]] * REPEATS


@pytest.mark.twin
@pytest.mark.parametrize("change", [rename, move])
def test_unguarded_they_lose_the_namespace(lab, argocd, change):
    assert "Namespace" in lost_in(lab, argocd, change, 0, "off")
