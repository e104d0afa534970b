"""Many renames and moves at once lose nothing under the real Argo CD, whichever Application is first."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.argocd.objects import compared_revision
from lab.scenarios.handover import Tenant
from lab.scenarios.protection import PROTECT, claim_manifest, wait_until_bound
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
    """The kinds that the change loses of a Namespace with a Cluster and a claim."""
    with Tenant(lab, mode) as tenant, argocd.repository() as repo:
        if number % 4 > 1:
            tenant.namespace["metadata"]["labels"][PROTECT] = "true"
        data = claim_manifest(lab, "data", tenant.cluster.namespace)
        before, after, first = change(repo, [*tenant.manifests, data], number)
        repo.commit(before)
        tenant.remember(wait_until_bound(lab, data))

        repo.commit(after, refresh=False)
        repo.refresh(first)
        repo.wait_for_sync(first, "Running", "Succeeded", "Failed")
        if number % 3:
            repo.refresh(*repo.applications())
        else:
            repo.commit(after | {"root": [*after["root"], config(repo)]}, wait=False)

        def is_done():
            # Health is left out: Argo CD judges a Cluster by fields that the stand-in does not set.
            names = {obj["metadata"]["name"].rpartition("-")[2] for obj in repo.applications()}
            is_synced = all(why.startswith("Synced") for why in repo.not_ready().values())
            is_current = all(compared_revision(obj) == repo.revision for obj in repo.applications())
            return (
                is_synced and is_current and names == {"root", "new"} | ({"old"} if change is move else set())
            )

        try:
            wait_for(lambda: tenant.lost() or is_done(), "the commit to be carried out", 120)
        except TimeoutError:
            return [f"nothing, but it is stuck: {repo.not_ready()}"]
        return tenant.lost()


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
