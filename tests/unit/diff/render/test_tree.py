"""Following Kustomizations from the entry, and telling this repository from other sources."""

import pytest

from tests.support.repositories import (
    causes,
    claim,
    flux,
    git_source,
    obj,
    of,
    paths,
    reasons,
    taking,
    unknown_in,
)
from webhook.diff.render import change
from webhook.diff.render.model import GIT_REPOSITORY, RenderError
from webhook.graph.refs import Ref


def test_kustomizations_are_followed_to_any_depth_and_a_loop_ends(repo):
    head = repo.render(
        {
            "cluster/a.yaml": flux("a", postBuild=taking(NEXT="c")),
            "a/b.yaml": flux("b", postBuild=taking(FOLDER="${NEXT}")),
            "b/c.yaml": flux("c", "./${FOLDER}"),
            "c/all.yaml": [claim("deep"), flux("a", "./elsewhere")],
        }
    )
    parents = {ref.name: each.parent and each.parent.name for ref, each in head.roots.items()}
    assert parents == {"flux-system": None, "a": "flux-system", "b": "a", "c": "b"}
    assert paths(head, "c") == ["deep", "flux-system/a"]
    assert reasons(unknown_in(head)) == [("defined-twice", "a")]
    assert of(head, "flux-system").definition is None


def test_a_tree_without_end_is_an_error(repo, monkeypatch):
    monkeypatch.setattr(change, "_MAX_ROUNDS", 4)
    files = {
        "cluster/a.yaml": flux("a", postBuild=taking(NAME="b")),
        "a/next.yaml": flux("${NAME}", "./a", postBuild=taking(NAME="${NAME}b")),
    }
    with pytest.raises(RenderError, match="have no end"):
        repo.render(files)


def test_the_entry_is_built_with_its_own_spec_and_its_source_is_this_repository(repo):
    sources = [
        git_source("fleet"),
        git_source("alias", "https://example.com/fleet"),
        git_source("pinned", ref={"tag": "v1"}),
        git_source("flux-system", "https://example.com/other.git"),
    ]
    names = ("fleet", "alias", "pinned", "flux-system", "named")
    head = repo.render(
        {
            "cluster/sync.yaml": [
                flux("root", "./cluster/", "fleet", postBuild=taking(NAME="own")),
                *sources,
            ],
            "cluster/all.yaml": [claim("${NAME}"), *(flux(f"from-{name}", "./app", name) for name in names)],
            "app/a.yaml": claim("a"),
        },
        sources=[Ref(GIT_REPOSITORY, "flux-system", "named")],
    )
    assert of(head, "root").parent is None
    assert "own" in paths(head, "root")
    assert reasons(unknown_in(head)) == [
        ("other-source", "from-flux-system"),
        ("other-source", "from-pinned"),
    ]
    assert [paths(head, f"from-{name}") for name in ("fleet", "alias", "named")] == [["a"]] * 3


def test_a_source_stays_this_repository_when_an_operator_takes_over_its_definition(repo):
    sync = [flux("root", "./cluster", "fleet"), git_source("fleet")]
    found = repo.compare(
        {
            "cluster/sync.yaml": sync,
            "cluster/app.yaml": flux("app", source="fleet"),
            "app/a.yaml": claim("a"),
        },
        {"cluster/sync.yaml": None},
    )
    assert (found.maybe_removed, found.unknown, of(found.head, "app").changed) == ([], [], False)


def test_the_kustomizations_of_another_cluster_are_not_followed(repo):
    remote = flux("remote", kubeConfig={"secretRef": {"name": "other"}})
    head = repo.render(
        {"cluster/a.yaml": remote, "remote/all.yaml": [claim("a"), flux("theirs", "./remote")]}
    )
    assert [ref.name for ref in head.roots] == ["flux-system", "remote"]
    assert reasons(unknown_in(head)) == [("other-cluster", "theirs")]


def test_ignore_rules_remove_objects(repo):
    source = git_source("flux-system")
    files = {f"app/{name}.yaml": claim(name) for name in ("a", "b", "c")} | {"app/.sops.yaml": "keys: []"}
    found = repo.compare(
        files | {"cluster/all.yaml": flux("app"), "cluster/source.yaml": source},
        {"app/.sourceignore": "*.yaml\r\n!\n[z-a]\nmalformed\\\n!/c.yaml\r\n!/b.yaml\n"},
    )
    assert causes(found.removed) == {"a": "app/.sourceignore"}
    found = repo.compare({}, {"cluster/source.yaml": git_source("flux-system", ignore="/app/b.yaml")})
    assert causes(found.removed) == {"b": "cluster/source.yaml:1"}


def test_an_artifact_that_is_copied_from_this_repository_is_rendered(repo):
    def artifact(name, **more):
        return {"name": name, "copy": [{"from": "@repo/apps/**", "to": "@artifact/moved/", **more}]}

    spec = {
        "sources": [{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}],
        "artifacts": [artifact("whole"), artifact("partial", exclude=["*.md"])],
    }
    generator = obj(
        "ArtifactGenerator", "split", "flux-system", "source.extensions.fluxcd.io/v1beta1", spec=spec
    )
    users = [
        flux(n, "./moved", sourceRef={"kind": "ExternalArtifact", "name": n}) for n in ("whole", "partial")
    ]
    found = repo.compare(
        {
            "cluster/all.yaml": [*users, flux("split")],
            "split/generator.yaml": generator,
            "apps/a.yaml": claim("a"),
            "apps/b.yaml": claim("b"),
        },
        {"apps/a.yaml": None},
    )
    assert causes(found.removed) == {"a": "apps/a.yaml"}
    assert reasons(found.unknown) == [("other-source", "partial")]


def test_folders_from_other_repositories_are_unknown(repo):
    source = git_source("flux-system", include=[{"repository": {"name": "shared"}, "toPath": "app/shared"}])
    repo.commit(
        {"cluster/all.yaml": [flux("app"), flux("sub", "./app/sub/x"), source], "app/a.yaml": claim("a")}
    )
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},app/sub")
    repo.git("commit", "--message=submodule")
    head = repo.change("HEAD", "HEAD").render_all().head
    assert (paths(head, "app"), of(head, "sub").objects) == (["a"], None)
    assert sorted(each.detail for each in of(head, "app").unknown) == [
        "app/shared is from GitRepository shared",
        "app/sub is a submodule at 1111111111",
    ]
