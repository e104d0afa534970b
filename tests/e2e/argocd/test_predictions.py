"""For random pairs of trees, `pruneguard diff` predicts what the real Argo CD then deletes.

The stand-in renders only folders, so this needs the real programs.
"""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.argocd.objects import APPLICATION, APPLICATION_SET
from lab.flux.tree import files_of
from lab.wait import wait_for
from tests.e2e.argocd.conftest import REAL
from tests.support.random_applications import RandomApplications
from tests.support.repositories import Repo

PAIRS = int(os.environ.get("PRUNEGUARD_RANDOM_TREES", "40"))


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
    repo.wait_until_ready(150)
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


@pytest.mark.twin
@pytest.mark.parametrize("real", [REAL])
def test_the_prediction_is_what_argo_cd_deletes(lab, argocd, tmp_path):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        repos = [stack.enter_context(argocd.repository()) for _ in range(PAIRS)]
        pairs = [(repo, RandomApplications(repo, seed)) for seed, repo in enumerate(repos)]

        def merge_and_pause(repo, trees):
            with repo:
                return merge(lab, repo, trees)

        merges = [pool.submit(merge_and_pause, *pair) for pair in pairs]
        reports = [predict(*pair, tmp_path / str(seed)) for seed, pair in enumerate(pairs)]
        wrong, counts = {}, {"certain": 0, "in a race": 0, "orphaned": 0}
        for seed, ((_, trees), report, merged) in enumerate(zip(pairs, reports, merges, strict=True)):
            racing = {key(one["object"]) for one in report["deletes"] if one["trigger"] == "race"}
            certain, gone = (
                {key(one["object"]) for one in report["deletes"]} - racing,
                merged.result() - racing,
            )
            if certain != gone or report["unknown"]:
                wrong[seed] = (
                    trees.edits,
                    "false:",
                    certain - gone,
                    "missed:",
                    gone - certain,
                    report["unknown"],
                )
            for name, found in zip(counts, (certain, racing, report["orphans"]), strict=True):
                counts[name] += len(found)
    print(f"{PAIRS} pairs: {counts}")
    assert wrong == {}
    assert counts["certain"] >= PAIRS
