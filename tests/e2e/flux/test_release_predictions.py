"""For random pairs of trees, `pruneguard diff` predicts what the real helm-controller then deletes."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lab.charts import ChartServer
from lab.flux.objects import HELM_RELEASE
from lab.flux.tree import archive
from lab.scenarios.database import stateful_database
from lab.standins import everything
from lab.wait import wait_for
from tests.e2e.flux.fluxes import NEEDS_PROGRAMS
from tests.support.helm_releases import SOURCES
from tests.support.random_releases import KINDS, LABEL, RandomReleases
from tests.support.repositories import Repo, named, obj, programs

PAIRS = int(os.environ.get("PRUNEGUARD_RANDOM_TREES", "6"))

pytestmark = [pytest.mark.twin, *NEEDS_PROGRAMS]


def present(lab, repo, pair):
    """The UIDs of the charts' objects that nothing is deleting."""
    places = [(kind, namespace) for kind in KINDS for namespace in (repo.namespace, pair.space)]
    found = (one for place in places for one in lab.api.list(*place, labels=LABEL))
    return {
        (one["kind"], one["metadata"]["namespace"], one["metadata"]["name"]): one["metadata"]["uid"]
        for one in found
        if "deletionTimestamp" not in one["metadata"]
    }


def merge(lab, repo, pair):
    """What is there before the second commit, and after it."""
    repo.commit(pair.before)
    assert repo.not_ready() == {}
    before = present(lab, repo, pair)
    repo.commit(pair.after)
    # New values in a ConfigMap would wait for the interval.
    for release in lab.api.list(HELM_RELEASE, repo.namespace):
        repo.reconcile(release, wait=False)
    repo.settle()
    assert repo.not_ready() == {}, pair.edits
    return before, present(lab, repo, pair)


def predict(repo, pair, catalog, server, folder):
    for one in (one for tree in (pair.before, pair.after) for one in tree["root"] if "spec" in one):
        name, version = (one["spec"]["chart"]["spec"][field] for field in ("chart", "version"))
        server.publish_package(name, version, archive(catalog.files(name, version, {})))
    git = Repo(folder)
    index = obj("HelmRepository", "charts", repo.namespace, SOURCES, spec={"url": server.url})
    git.commit({"root/index.yaml": index, **repo.files(pair.before)})
    git.write(repo.files(pair.after))
    return git.report("--fetch", entry="root", env=programs() | {"XDG_CACHE_HOME": f"{folder}-cache"})


def objects_in(entries):
    refs = (one["object"] for one in entries if f"v1/{one['object']['kind']}" in KINDS)
    return {(one["kind"], one["namespace"], one["name"]) for one in refs}


@pytest.mark.timeout(600)
def test_the_prediction_is_what_helm_controller_deletes(lab, tmp_path):
    installation = everything.of(lab).flux
    flux = installation.shared("1.9", real=True)
    with contextlib.ExitStack() as stack, ChartServer() as server, ThreadPoolExecutor(8) as pool:
        repos = [stack.enter_context(flux.repository()) for _ in range(PAIRS)]
        pairs = [
            (repo, RandomReleases(repo, lab.namespace("target"), seed)) for seed, repo in enumerate(repos)
        ]
        merges = [pool.submit(merge, lab, *pair) for pair in pairs]
        reports = [
            predict(*pair, installation.catalog, server, tmp_path / pair[0].namespace) for pair in pairs
        ]

        wrong = {}
        for seed, ((_, pair), report, merged) in enumerate(zip(pairs, reports, merges, strict=True)):
            before, after = merged.result()
            gone = {one for one, uid in before.items() if after.get(one) != uid}
            assert report["unchecked"] == report["unknown"] == [], (seed, pair.edits)
            print(f"seed {seed}: {len(gone)} deleted")
            if differing := (objects_in(report["deletes"]) ^ gone) | (
                objects_in(report["orphans"]) - after.keys()
            ):
                wrong[seed] = (pair.edits, differing)
    assert not wrong, "\n".join(map(str, wrong.items()))
    assert sum(len(objects_in(report["deletes"])) for report in reports) >= PAIRS


@pytest.mark.parametrize(("propagation", "is_lost"), [("orphan", False), ("background", True)])
def test_an_uninstall_that_orphans_leaves_the_claims_of_a_stateful_set(lab, tmp_path, propagation, is_lost):
    installation = everything.of(lab).flux
    with installation.shared("1.9", real=True).repository() as repo, ChartServer() as server:

        def metadata():
            return (lab.api.get(KINDS[2], "data-db-0", repo.namespace) or {}).get("metadata", {})

        policy = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
        chart = repo.chart("db", [stateful_database(lab, repo.namespace, **policy)])
        release = repo.helm_release(
            "db", chart, install={"disableWait": True}, uninstall={"deletionPropagation": propagation}
        )
        pair = SimpleNamespace(before={"root": [release]}, after={"root": []})
        repo.commit(pair.before)
        wait_for(lambda: metadata().get("ownerReferences"), "the StatefulSet to own its claim")
        repo.commit(pair.after)
        wait_for(lambda: not metadata().get("ownerReferences"), "the claim to go, or to lose its owner")

        report = predict(repo, pair, installation.catalog, server, tmp_path / "repo")

        assert ("PersistentVolumeClaim/data-db-0" in named(report["deletes"])) == is_lost
        assert (not metadata() or "deletionTimestamp" in metadata()) == is_lost
