"""Which files each side has, and what is said when Git cannot tell."""

import shutil

import pytest

from tests.support.repositories import claim, flux, obj, paths, taking
from webhook.diff.render.change import Change
from webhook.diff.render.model import IncompleteClone, MissingProgram, RenderError, UnknownRevision


def names(differences):
    return sorted(each.object.ref.name for each in differences)


def test_the_working_tree_counts_as_git_add_would_take_it_and_is_left_alone(repo):
    repo.commit({f"cluster/{name}.yaml": claim(name) for name in ("kept", "edited", "deleted", "linked")})
    repo.write({"cluster/staged.yaml": claim("staged"), "cluster/linked.yaml": None})
    repo.git("add", "--all")
    (repo.root / "cluster/linked.yaml").symlink_to("kept.yaml")
    repo.write({f"cluster/{name}.yaml": claim(name) for name in ("kept", "untracked", "ignored")})
    repo.write({"cluster/edited.yaml": claim("new"), "cluster/deleted.yaml": None, ".gitignore": "ignored*"})

    def state():
        return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in repo.root.rglob("*")}

    before = state()
    found = repo.change().render_changed()
    assert names(found.removed) == ["deleted", "edited", "linked"]
    assert names(found.added) == ["new", "staged", "untracked"]
    assert state() == before


def test_a_checkout_with_converted_line_ends_is_no_change(repo):
    generator = {"configMapGenerator": [{"name": "settings", "files": ["app.ini"]}]}
    repo.commit({"cluster/kustomization.yaml": generator, "cluster/app.ini": "a\nb\n"})
    repo.git("config", "core.autocrlf", "true")
    repo.write({"cluster/app.ini": None})
    repo.git("checkout", ".")
    assert (repo.root / "cluster/app.ini").read_bytes() == b"a\r\nb\r\n"
    found = repo.change().render_changed()
    assert (found.removed, found.changed_files) == ([], set())


def test_what_the_base_branch_has_gained_is_not_removed_but_a_rollback_removes_it(repo):
    repo.commit({"cluster/a.yaml": claim("a"), "cluster/b.yaml": claim("b")})
    repo.git("branch", "topic")
    repo.commit({"cluster/later.yaml": claim("later")})
    repo.git("checkout", "topic")
    repo.commit({"cluster/b.yaml": None})
    shutil.rmtree(repo.root / "cluster")
    assert names(repo.change("main", "topic").render_changed().removed) == ["b"]
    assert names(repo.change("main", "main~1").render_changed().removed) == ["later"]


def test_a_new_cluster_has_an_empty_base(repo):
    found = repo.compare({"README": ""}, {"cluster/a.yaml": claim("a")})
    assert (found.base.roots, names(found.added)) == ({}, ["a"])


def test_a_wrong_revision_or_folder_is_named(repo, tmp_path):
    repo.commit({"cluster/a.yaml": claim("a")})
    for name in ("mian", "--all", "^HEAD", "HEAD:cluster", "two\nlines"):
        with pytest.raises(UnknownRevision, match=r"\Aunknown revision '.+'; .+\Z"):
            repo.change(name)
    with pytest.raises(RenderError, match="the entry clutser is not a folder with files in the working tree"):
        Change(repo.root / "clutser", "HEAD")
    with pytest.raises(RenderError, match="not a git repository"):
        Change(tmp_path, "HEAD")


def test_an_incomplete_clone_is_named_and_not_completed(repo, tmp_path):
    repo.commit({"cluster/a.yaml": claim("a")})
    repo.git("branch", "old")
    repo.commit({"cluster/a.yaml": claim("b")})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--depth=1", "--no-single-branch", repo.root.as_uri(), tmp_path / "shallow")
    repo.git("clone", "--filter=blob:none", repo.root.as_uri(), tmp_path / "partial")
    for base in ("HEAD~1", "origin/old"):
        with pytest.raises(IncompleteClone, match=r"shallow clone .* `git fetch --unshallow`"):
            Change(tmp_path / "shallow/cluster", base)
    with pytest.raises(IncompleteClone, match=r"lacks the content of cluster/a\.yaml"):
        Change(tmp_path / "partial/cluster", "HEAD~1").render_changed()
    assert names(Change(tmp_path / "partial/cluster", "HEAD~1", fetch=True).render_changed().removed) == ["a"]


def test_each_missing_program_is_named(repo, tmp_path, monkeypatch):
    app = flux("app", postBuild=taking(NAME="a"))
    repo.commit({"cluster/app.yaml": app, "app/a.yaml": obj("Service", "${NAME}")})
    programs = {name: shutil.which(name) for name in ("git", "kustomize", "flux")}
    monkeypatch.setenv("PATH", str(tmp_path))
    for name, program in programs.items():
        with pytest.raises(MissingProgram, match=f"^{name} is not on the PATH; install it"):
            repo.change().render_all()
        (tmp_path / name).symlink_to(program)
    assert paths(repo.change().render_all().head, "app") == ["a"]
    (tmp_path / "flux").unlink()
    (tmp_path / "flux").symlink_to(programs["kustomize"])
    with pytest.raises(RenderError, match=r"`flux envsubst` does not work; .* unknown command"):
        repo.change().render_all()
