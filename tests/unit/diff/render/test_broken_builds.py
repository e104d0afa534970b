"""A build that Flux would fail is one line, and no build reads, fetches or runs what it should not."""

import functools
import http.server
import subprocess
import threading

import pytest
import yaml

from tests.support.repositories import claim, flux, obj, of, paths, reasons, taking, unknown_in
from webhook.diff.render.model import BrokenBuild

GOOD = {"cluster/app.yaml": flux("app", postBuild=taking(A="a: b", EMPTY="")), "app/a.yaml": claim("a")}
LIST = "app/kustomization.yaml"
NESTED = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(8))
BOMB = yaml.safe_dump(claim("a")) + NESTED
CASES = {
    "a manifest has nested aliases": ({"app/a.yaml": BOMB}, "app/a.yaml: line \\d+: its aliases expand to"),
    "an inline patch has them": (
        {"cluster/app.yaml": flux("app", patches=[{"patch": BOMB}])},
        "a patch: line \\d+: its aliases expand to",
    ),
    "the path is gone": ({"app/a.yaml": None}, "its path app does not exist"),
    "a listed file is gone": (
        {LIST: {"resources": ["b.yaml"]}},
        f"{LIST} lists b.yaml, which does not exist",
    ),
    "the list is no YAML": ({LIST: "resources:\n\t- a.yaml"}, f"{LIST}: line 2: not valid YAML"),
    "the list lists itself": ({LIST: {"resources": ["."]}}, f"{LIST} lists ., which leads back to it"),
    "a manifest is no YAML": ({"app/a.yaml": "kind: [\n"}, "MalformedYAMLError: yaml: line 1: .* ./a.yaml"),
    "a file is no manifest": ({"app/values.yaml": "a: b"}, "values.yaml.*missing Resource metadata"),
    "an expression is cut short": (
        {"app/a.yaml": claim("a", spec={"a": "${A"})},
        "app/a.yaml: .* no valid substitution",
    ),
    "a value breaks the YAML": (
        {"app/a.yaml": claim("a", spec={"a": "${A}"})},
        "app/a.yaml: .* not valid YAML after",
    ),
    "an object has no apiVersion": ({"app/a.yaml": "kind: A\nmetadata: {name: a}"}, "A a has no apiVersion"),
    "a name comes out empty": ({"app/a.yaml": claim("${EMPTY}")}, "app/a.yaml: the name of .* is empty"),
}


@pytest.mark.parametrize(("files", "cause"), CASES.values(), ids=CASES)
def test_a_build_that_the_change_breaks_is_one_line(repo, files, cause):
    with pytest.raises(BrokenBuild, match=cause) as caught:
        repo.compare(GOOD, files)
    (line,) = str(caught.value).splitlines()
    assert line.startswith("Kustomization flux-system/app does not build in the working tree: ")
    assert "pruneguard-" not in line


def test_a_build_that_was_broken_before_stops_neither_its_repair_nor_other_changes(repo):
    found = repo.compare(GOOD | {LIST: {"resources": ["b.yaml"]}}, {"cluster/new.yaml": claim("new")})
    assert reasons(found.unknown) == [("broken-build", "app")]
    found = repo.compare({}, {LIST: None})
    assert (found.removed, reasons(found.unknown)) == ([], [("broken-build", "app")])
    assert [each.doubt.reason for each in found.added] == ["broken-build"]


def test_no_path_or_link_leaves_the_repository(repo, tmp_path):
    outside = tmp_path / "outside.yaml"
    outside.write_text(yaml.safe_dump(claim("outside")))
    plugin = obj("ConfigMapGenerator", "x", None, "builtin", files=[str(outside)])
    settings = {
        "relative": {"resources": ["../../outside.yaml"]},
        "absolute": {"RESOURCES": [str(outside)]},
        "generator": {"configMapGenerator": [{"name": "x", "Files": [f"key={outside}"]}]},
        "plugin": {"generators": [yaml.safe_dump(plugin)]},
        "link": {"resources": ["link.yaml"]},
    }
    repo.write({f"{name}/kustomization.yaml": each for name, each in settings.items()})
    (repo.root / "link/link.yaml").symlink_to(outside)
    head = repo.render(
        {"cluster/all.yaml": [*map(flux, settings), flux("above", "../../app")], "app/a.yaml": claim("a")}
    )
    for name in settings:
        unguarded = ["kustomize", "build", "--load-restrictor=LoadRestrictionsNone", repo.root / name]
        assert b"name: outside" in subprocess.run(unguarded, capture_output=True, check=True).stdout
        assert of(head, name).objects is None
        assert ("symbolic link" if name == "link" else "outside the repository") in of(head, name).unknown[
            0
        ].detail
    assert paths(head, "above") == ["a"]


def test_a_folder_that_has_become_a_link_is_not_read(repo, tmp_path):
    repo.commit(GOOD)
    (repo.root / "app").rename(tmp_path / "outside")
    (tmp_path / "outside/a.yaml").write_text(yaml.safe_dump(claim("outside")))
    (repo.root / "app").symlink_to(tmp_path / "outside")
    with pytest.raises(BrokenBuild, match="its path app is behind a symbolic link"):
        repo.change().render_changed()


def test_a_plugin_is_not_run(repo, tmp_path):
    function = {"annotations": {"config.kubernetes.io/function": f"exec: {{path: {tmp_path}/plugin}}"}}
    (tmp_path / "plugin").write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
    (tmp_path / "plugin").chmod(0o755)
    files = {
        LIST: {"generators": ["x.yaml"]},
        "app/x.yaml": obj("X", "x", None, "example.com/v1", metadata=function),
    }
    with pytest.raises(BrokenBuild, match="external plugins disabled"):
        repo.compare(GOOD, files)
    assert not (tmp_path / "ran").exists()
    unguarded = ["kustomize", "build", "--enable-alpha-plugins", "--enable-exec", repo.root / "app"]
    subprocess.run(unguarded, capture_output=True, check=False)
    assert (tmp_path / "ran").exists()


def test_a_url_is_fetched_only_when_asked(repo, tmp_path):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    (tmp_path / "remote.yaml").write_text(yaml.safe_dump(claim("remote")))
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://user:password@127.0.0.1:{server.server_port}/remote.yaml"
        head = repo.render(
            {
                "cluster/all.yaml": [flux("base"), flux("data")],
                "base/kustomization.yaml": {"resources": [url]},
                "data/kustomization.yaml": {"configMapGenerator": [{"name": "x", "files": [url]}]},
            }
        )
        assert (requests, reasons(unknown_in(head))) == (
            [],
            [("remote-base", "base"), ("remote-base", "data")],
        )
        assert "password" not in repr(unknown_in(head))
        head = repo.change(fetch=True).render_all().head
        server.shutdown()
    assert (paths(head, "base"), unknown_in(head)) == (["remote"], [])
