"""Several entry folders in one run, and the commits that meet the mass-prune limit."""

import pytest

from tests.support.applications import URL, app
from tests.support.repositories import claim, errors, flux, obj


def test_a_finding_that_clusters_share_is_told_once_and_a_broken_one_hides_none(repo, monkeypatch):
    files = {f"{name}/a.yaml": flux("app") for name in ("cluster", "second")}
    files |= {
        "third/a.yaml": flux("other"),
        "app/a.yaml": claim("data", "shop"),
        "other/a.yaml": claim("own", "shop"),
    }
    repo.commit(files | {"broken/a.yaml": flux("gone"), "gone/a.yaml": obj("Service", "web", "shop")})
    repo.write({"app/a.yaml": "", "other/a.yaml": "", "gone/a.yaml": None})
    monkeypatch.chdir(repo.root)
    others = ("second", "third", "--confirm", "pvc/shop/own")

    found, comment = repo.report(*others), repo.run(*others, "broken", "-o", "markdown")

    assert (errors(found), found["unusedConfirmations"]) == (["loss PersistentVolumeClaim/data"], [])
    assert [one["entries"] for one in found["loses"]] == [[str(repo.root / "cluster"), "second"], ["third"]]
    assert (comment.exit_code, comment.stdout.count("(loss)")) == (1, 2)
    assert "loses 3 for good" in comment.stdout and "for broken" in comment.stdout
    assert repo.run(*others).stdout.count("Confirm-Delete: PersistentVolumeClaim/shop/data") == 1
    assert repo.run(*others, "broken", "--confirm", "pvc/shop/data").exit_code == 2


def workloads(count, prefix="w"):
    return [obj("Deployment", f"{prefix}{number}", "shop", "apps/v1") for number in range(count)]


@pytest.mark.parametrize(
    ("root", "mode", "removed", "below", "expected"),
    [
        (flux, "enforce", 10, 9, [(10, 19)]),
        (app, "enforce", 10, 9, [(10, 19)]),
        (flux, "enforce", 10, 10, []),
        (flux, "enforce", 9, 1, []),
        (flux, "audit", 10, 1, []),
    ],
)
def test_the_mass_prune_limit_counts_what_an_unchanged_child_keeps(
    repo, root, mode, removed, below, expected
):
    space = obj("Namespace", "shop", metadata={"labels": {"pruneguard.io/mode": mode}})
    files = {"cluster/a.yaml": [space, root("apps")], "apps/child.yaml": root("child")}
    files |= {"apps/a.yaml": workloads(removed), "child/a.yaml": workloads(below, "kept")}

    found = repo.diff(files, {"apps/a.yaml": ""}, "--source", URL)

    assert [(one["workloads"], one["of"]) for one in found["massPrunes"]] == expected
    assert [(one["rule"], one["level"]) for one in found["findings"]] == [("mass-prune", "warning")] * len(
        expected
    )
