"""`diff` judges the result of the merge, and finds an entry folder that has moved."""

import pytest

from tests.support.repositories import claim, errors, flux, obj

SETTINGS = obj("ConfigMap", "settings", "shop")


def branch_off(repo, files, on_main):
    repo.commit(files)
    repo.git("branch", "topic")
    repo.commit(on_main)
    repo.git("checkout", "topic")


@pytest.mark.parametrize("head", [["--head", "topic"], []], ids=["a commit", "the working tree"])
def test_a_claim_that_main_has_gained_goes_with_the_kustomization_that_the_branch_removes(repo, head):
    files = {"cluster/all.yaml": [flux("app"), SETTINGS], "app/a.yaml": obj("Service", "web", "shop")}
    on_main = {
        "app/b.yaml": claim("data", "shop"),
        "cluster/all.yaml": [flux("app"), SETTINGS, claim("b", "shop")],
    }
    branch_off(repo, files, on_main)
    (repo.commit if head else repo.write)({"cluster/all.yaml": SETTINGS})

    def state():
        return {path: path.read_bytes() for path in repo.root.rglob("*") if path.is_file()}

    before = state()
    assert errors(repo.report(*head, base="main")) == ["loss PersistentVolumeClaim/data"]
    assert state() == before


def test_a_conflict_is_named(repo):
    branch_off(repo, {"cluster/a.yaml": claim("a")}, {"cluster/a.yaml": claim("b")})
    repo.commit({"cluster/a.yaml": claim("c")})

    result = repo.run(base="main")

    assert (result.exit_code, result.stdout) == (2, "")
    assert "conflicts with its base in cluster/a.yaml; merge or rebase" in result.stderr


@pytest.mark.parametrize("entry", ["cluster", "clusters/prod"], ids=["by its old name", "by its new name"])
def test_a_commit_that_moves_the_entry_folder_gets_an_answer(repo, entry):
    def folder(path, *claims):
        return {
            f"{path}/sync.yaml": flux("flux-system", path),
            f"{path}/a.yaml": [claim(n, "shop") for n in claims],
        }

    repo.commit(folder("cluster", "kept", "lost") | folder("clusters/other", "other"))
    repo.write(dict.fromkeys(folder("cluster")) | folder("clusters/prod", "kept"))

    assert errors(repo.report(entry=entry)) == ["loss PersistentVolumeClaim/lost"]


@pytest.mark.parametrize(
    "repair",
    [{"app/kustomization.yaml": {"resources": ["b.yaml"]}}, {"cluster/app.yaml": ""}],
    ids=["the list is mended", "the Kustomization is removed"],
)
def test_the_repair_of_a_build_prunes_what_has_left_git_since_it_last_worked(repo, repair):
    files = {"cluster/app.yaml": flux("app"), "cluster/other.yaml": claim("long-gone", "shop")}
    files |= {"app/kustomization.yaml": {"resources": ["a.yaml", "b.yaml"]}, "app/b.yaml": SETTINGS}
    repo.commit(files | {"app/a.yaml": [claim("data", "shop"), claim("pruned-before", "shop")]})
    repo.commit({"app/a.yaml": claim("data", "shop")})
    repo.commit({"app/a.yaml": None, "cluster/other.yaml": None})

    found = repo.diff({"app/b.yaml": SETTINGS | {"data": {"a": "b"}}}, repair)

    assert errors(found) == ["loss PersistentVolumeClaim/data"]
