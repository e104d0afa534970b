"""`pruneguard diff` predicts what Argo CD then deletes."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lab.api import address
from lab.argocd.objects import APPLICATION, APPLICATION_SET, FINALIZER
from lab.flux.tree import files_of
from lab.standins.metadata import create_owned
from lab.wait import wait_for
from tests.e2e.argocd.conftest import REAL
from tests.support.random_applications import RandomApplications
from tests.support.repositories import Repo, claim, named, obj

FIRST, LAST = map(int, os.environ.get("PRUNEGUARD_LAB_SEEDS", "0-39").split("-"))
SEEDS = range(FIRST, LAST + 1)


def key(ref):
    return ref["kind"], ref["name"]


def present(lab, repo):
    """The metadata of all that the repository has deployed."""
    labels = f"lab.pruneguard.io/repository={repo.namespace}"
    found = [
        one for kind in (APPLICATION, APPLICATION_SET) for one in lab.api.list(kind, repo.home, labels=labels)
    ]
    found += lab.api.list("ConfigMap", repo.namespace)
    return {(one["kind"], one["metadata"]["name"]): one["metadata"] for one in found}


def merge(lab, repo, trees):
    """The objects that the second commit deletes."""
    repo.commit(trees.before, wait=False)
    repo.settle(150)
    # The root stays out of sync if it has a set, which its controller writes back without its false fields.
    wait_for(lambda: repo.not_ready().keys() <= {"root"}, "the Applications to be synced")
    before = present(lab, repo)
    repo.commit(trees.after, wait=False)
    repo.settle(150)
    wait_for(
        lambda: not any("deletionTimestamp" in one for one in present(lab, repo).values()), "deletions", 90
    )
    after = present(lab, repo)
    return {one for one, metadata in before.items() if after.get(one, {}).get("uid") != metadata["uid"]}


def predict(repo, trees, folder):
    git = Repo(folder)
    git.commit(files_of(trees.before))
    git.git("rm", "-r", ".")
    git.write(files_of(trees.after))
    return git.report("--source", repo.url, entry="root")


def test_the_cluster_shows_the_entrys_application_a_finalizer_and_an_owned_claim(lab, repo, tmp_path):
    old, owner = repo.application("old", finalizer=None), obj("ConfigMap", "a", repo.namespace)
    before = {"root": [old, repo.application("stays")], "old": [owner], "stays": [obj("ConfigMap", "b")]}
    repo.commit(before)
    lab.api.patch(*address(old), {"metadata": {"finalizers": [FINALIZER]}})
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    create_owned(lab.api, claim("data", repo.namespace, spec=spec), lab.api.require(*address(owner)), {})
    git = Repo(tmp_path / "repo")
    git.commit(files_of(before))
    git.write(files_of({"root": before["root"][1:]}))

    found = git.report("--source", repo.url, "--live", "--kubeconfig", lab.kubeconfig, entry="root")

    assert {one["object"]["name"]: one["with"]["name"] for one in found["deletes"]} == {
        f"{repo.namespace}-old": f"{repo.namespace}-root",
        "a": f"{repo.namespace}-old",
        "data": "a",
    }
    assert (found["verdict"], found["unknown"]) == ("allow", [])
    assert named(git.report("--source", repo.url, entry="root")["deletes"]) == [
        f"Application/{repo.namespace}-old"
    ]


@pytest.mark.twin
@pytest.mark.parametrize("real", [REAL])
def test_a_sync_deletes_an_install_hook_that_it_does_not_change(lab, repo, tmp_path):
    marks = {"annotations": {"helm.sh/hook": "pre-install"}}
    hook = obj("Service", "hook", repo.namespace, metadata=marks, spec={"ports": [{"port": 80}]})
    before, after = (
        {"root": [repo.application("app")], "app": [hook, obj("ConfigMap", "a", data={"at": when})]}
        for when in ("first", "second")
    )
    repo.commit(before)
    first = lab.api.require(*address(hook))["metadata"]["uid"]
    repo.commit(after)

    report = predict(repo, SimpleNamespace(before=before, after=after), tmp_path / "repo")

    assert lab.api.require(*address(hook))["metadata"]["uid"] != first
    assert [(one["object"]["name"], one["trigger"]) for one in report["deletes"]] == [("hook", "hook")]


def compare(lab, argocd, seed, folder):
    """How many deletes are certain, and what is wrong. One pair that hangs must not hide the others."""
    with argocd.repository() as repo:
        trees = RandomApplications(repo, seed)
        try:
            gone = merge(lab, repo, trees)
        except TimeoutError as error:
            return 0, (trees.edits, error, repo.not_ready())
    report = predict(repo, trees, folder)
    racing = {key(one["object"]) for one in report["deletes"] if one["trigger"] == "race"}
    certain = {key(one["object"]) for one in report["deletes"]} - racing
    wrong = {"false": certain - gone, "missed": gone - racing - certain, "unknown": report["unknown"]}
    return len(certain), (trees.edits, wrong) if any(wrong.values()) else None


@pytest.mark.twin
@pytest.mark.timeout(30 * len(SEEDS) + 300)
@pytest.mark.parametrize("real", [REAL])
def test_for_random_pairs_of_trees(lab, argocd, tmp_path):
    """The stand-in renders only folders, so this needs the real programs."""
    # A prediction replaces this process's standard output while it runs.
    output = sys.stdout

    def play(seed):
        count, wrong = compare(lab, argocd, seed, tmp_path / str(seed))
        print(f"seed {seed}: {count} certain deletes, {wrong or 'as predicted'}", file=output, flush=True)
        return count, wrong

    with ThreadPoolExecutor(4) as pool:
        results = dict(zip(SEEDS, pool.map(play, SEEDS), strict=True))

    assert {seed: wrong for seed, (_, wrong) in results.items() if wrong} == {}
    assert sum(count for count, _ in results.values()) >= len(SEEDS)
