"""What `force` deletes. tests/e2e/cli/test_diff_force.py checks the edits against an API server."""

import pytest

from tests.support.repositories import claim, errors, flux, obj

FLUX = "kustomize.toolkit.fluxcd.io"


def data(size="2Gi", marks=None, **spec):
    spec = {"resources": {"requests": {"storage": size}}} | spec
    return claim("data", "shop", metadata={"annotations": marks or {}}, spec=spec)


def database(policy, service):
    spec = {"serviceName": service, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}}
    return obj("StatefulSet", "db", "shop", "apps/v1", spec=spec | retention)


SKIPPED = {f"{FLUX}/ssa": "IfNotPresent"}
EDITS = {
    "a claim shrinks": (data(), data("1Gi"), True, ["data"]),
    "it shrinks without force": (data(), data("1Gi"), False, []),
    "the live claim has the mark": (data(marks={f"{FLUX}/force": "Enabled"}), data("1Gi"), False, ["data"]),
    "Flux skips the claim": (data(marks=SKIPPED), data("1Gi", SKIPPED), True, []),
    "the size is spelled otherwise": (data(), data("2048Mi"), True, []),
    "it names another volume": (data(volumeName="a"), data(volumeName="b"), True, ["data"]),
    "a StatefulSet that owns its claims": (
        database("Delete", "a"),
        database("Delete", "b"),
        True,
        ["data-db-0"],
    ),
    "one that does not": (database("Retain", "a"), database("Retain", "b"), True, []),
}


@pytest.mark.parametrize(("old", "new", "force", "lost"), EDITS.values(), ids=EDITS)
def test_an_edit_that_is_refused_under_force_loses_the_data(repo, old, new, force, lost):
    found = repo.diff({"cluster/app.yaml": flux("app", force=force), "app/a.yaml": old}, {"app/a.yaml": new})

    assert errors(found) == [f"loss PersistentVolumeClaim/{name}" for name in lost]


def test_a_claim_that_moves_unpruned_is_still_lost_to_its_new_owners_force(repo):
    files = {"cluster/all.yaml": [flux("old", prune=False), flux("new", force=True)], "new/a.yaml": ""}

    found = repo.diff(files | {"old/a.yaml": data()}, {"old/a.yaml": "", "new/a.yaml": data("1Gi")})

    assert errors(found) == ["loss PersistentVolumeClaim/data"]


def test_a_forced_edit_that_only_an_operator_can_judge_is_unknown(repo):
    def files(version):
        spec = {"version": version, "storage": {"size": "1Gi"}}
        return {"app/a.yaml": obj("Database", "db", "shop", "example.com/v1", spec=spec)}

    found = repo.diff(files(1) | {"cluster/app.yaml": flux("app", force=True)}, files(2))

    assert (errors(found), [one["reason"] for one in found["unknown"]]) == ([], ["forced"])
