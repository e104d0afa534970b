"""For random pairs of trees, `pruneguard diff` predicts what Flux then deletes."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

from lab.flux.objects import KUSTOMIZATION
from tests.e2e.flux.fluxes import with_stand_in
from tests.support.random_trees import FLUX, KINDS, RandomTrees
from tests.support.repositories import Repo, errors

PAIRS = int(os.environ.get("PRUNEGUARD_RANDOM_TREES", "6"))


def key(ref):
    return ref["kind"], ref.get("namespace", ""), ref["name"]


def present(lab, repo, trees):
    """What Flux has applied and nothing is deleting. A terminating Namespace is sure to empty."""
    space = lab.api.get("Namespace", trees.space)
    is_there = space and "deletionTimestamp" not in space["metadata"]
    found = [space] if is_there else []
    for namespace in (repo.namespace, trees.space) if is_there else (repo.namespace,):
        for kind in (*KINDS, KUSTOMIZATION):
            found += lab.api.list(kind, namespace, labels=f"{FLUX}/name")
    return {key(obj["metadata"] | {"kind": obj["kind"]}): obj["metadata"] for obj in found}


def in_a_race(report, before):
    """What the report says may go either way, with all that those objects prune in turn."""
    found = {key(one["object"]) for one in report["moves"] if one["pruned"]}
    found |= {key(one["object"]) for one in report["deletes"] if one["trigger"] == "race"}
    owners = {
        one: ("Kustomization", metadata["labels"][f"{FLUX}/namespace"], metadata["labels"][f"{FLUX}/name"])
        for one, metadata in before.items()
    }
    while below := {one for one, owner in owners.items() if owner in found} - found:
        found |= below
    return found


def predict(repo, trees, folder):
    git = Repo(folder)
    git.commit(repo.files(trees.before))
    git.git("rm", "-r", ".")
    git.write(repo.files(trees.after))
    report = git.report("--source", f"{repo.namespace}/{repo.namespace}", entry="root")
    assert set(errors(report)) <= {f"unchecked Namespace/{trees.space}"}
    return report


def merge(lab, repo, trees):
    """What is there before the second commit, and after it."""
    repo.commit(trees.before)
    assert repo.not_ready() == {}
    before = present(lab, repo, trees)
    repo.commit(trees.after)
    return before, present(lab, repo, trees)


@with_stand_in("1.9")
def test_the_prediction_is_what_flux_deletes(lab, flux, tmp_path):
    # The two versions get different pairs.
    seeds = [f"{flux.version}/{number}" for number in range(PAIRS)]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        repos = [stack.enter_context(flux.repository()) for _ in seeds]
        pairs = [(repo, RandomTrees(repo, seed)) for repo, seed in zip(repos, seeds, strict=True)]
        merges = [pool.submit(merge, lab, *pair) for pair in pairs]
        reports = [predict(*pair, tmp_path / str(number)) for number, pair in enumerate(pairs)]

        for seed, (_, trees), report, merged in zip(seeds, pairs, reports, merges, strict=True):
            (before, after), case = merged.result(), (seed, trees.edits)
            gone = {
                one for one, metadata in before.items() if after.get(one, {}).get("uid") != metadata["uid"]
            }
            racing = in_a_race(report, before)
            assert {key(one["object"]) for one in report["deletes"]} - racing == gone - racing, case
            assert {key(one["object"]) for one in report["orphans"]} - racing <= after.keys(), case
    assert sum(len(report["deletes"]) for report in reports) >= PAIRS
