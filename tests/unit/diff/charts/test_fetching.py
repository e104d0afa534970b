"""Where charts come from, what is cached, and what happens if one cannot be had."""

import base64
import json
import os
import socket
from pathlib import Path

import pytest

from lab.charts import ChartServer
from lab.flux.tree import archive
from tests.support.helm_releases import SETTINGS, WITH_CLAIM, WITHOUT_CLAIM, chart_at, own, published, source
from tests.support.paths import ROOT
from tests.support.repositories import Repo, claim, errors, flux, named, release
from webhook.diff.render.charts import files, programs
from webhook.diff.render.charts.files import NoChart
from webhook.diff.render.charts.store import InGit, Published, Store, cache_folder


def test_an_upgrade_that_drops_a_claim_is_a_loss_from_every_kind_of_source(repo, server, tmp_path):
    other = Repo(tmp_path / "other")
    other.commit(chart_at("db"))
    other.git("tag", "v1.0.0")
    other.commit({"db/templates/claim.yaml": None})
    other.git("tag", "v2.0.0")
    first = other.git("rev-parse", "HEAD~").decode().strip()
    digest = server.publish("pinned", "1.0.0", WITH_CLAIM)
    server.publish("pinned", "2.0.0", WITHOUT_CLAIM)

    def tree(version, tags, oci, git):
        def using(name, kind):
            chart = {"chart": "db", "version": version, "sourceRef": {"kind": kind, "name": name}}
            return release(name, chart={"spec": chart})

        return {
            "sources/all.yaml": [
                source("HelmRepository", "index", url=server.url),
                source("HelmRepository", "registry", url=server.registry, type="oci", insecure=True),
                source("OCIRepository", "oci", url=f"{server.registry}/pinned", ref=oci, insecure=True),
                source("GitRepository", "git", url=f"{server.url}/git/other", ref=git),
                source("GitRepository", "tags", url=f"{server.url}/git/other", ref={"semver": tags}),
            ],
            "apps/all.yaml": [using("index", "HelmRepository"), using("registry", "HelmRepository")],
            # Only their sources change.
            "still/all.yaml": [
                release("oci", chartRef={"kind": "OCIRepository", "name": "oci"}),
                *(
                    release(
                        name,
                        chart={"spec": {"chart": "db", "sourceRef": {"kind": "GitRepository", "name": name}}},
                    )
                    for name in ("git", "tags")
                ),
            ],
            "cluster/all.yaml": [flux("sources"), flux("apps"), flux("still")],
        }

    before = tree("1.x", "1.x", {"digest": digest}, {"commit": first})
    found = repo.diff(before, tree("2.0.0", ">=1", {"semver": ">=2"}, {"branch": "main"}), "--fetch")

    assert found["unknown"] == []
    assert {one["object"]["name"]: one["file"] for one in found["loses"]} == {
        **dict.fromkeys(("index-data", "registry-data"), "apps/all.yaml"),
        **dict.fromkeys(("oci-data", "git-data", "tags-data"), "sources/all.yaml"),
    }


def test_a_chart_that_cannot_be_had_is_an_error_only_if_its_release_is_deleted(repo, server):
    index = source("HelmRepository", url=server.url.replace("//", "//user:hunter2@"))
    before = [index, published("gone", "1.0.0"), published("bumped", "1.0.0"), published("still", "1.1.0")]
    after = [index, published("bumped", "9.0.0"), published("still", "1.1.0", interval="5m")]

    def findings(report):
        assert "hunter2" not in json.dumps(report)
        return [(one["level"], one["rule"], one["object"]["name"]) for one in report["findings"]]

    offline = repo.diff({"cluster/all.yaml": before}, {"cluster/all.yaml": after})
    assert findings(offline) == [("error", "unchecked", "gone"), ("warning", "chart", "bumped")]
    assert server.requests == []

    online = repo.report("--fetch")
    assert findings(online) == [("error", "loss", "gone-data"), ("warning", "chart", "bumped")]
    assert [path for path in server.requests if path.endswith(".tgz")] == ["/db-1.0.0.tgz"]


def test_a_remote_base_that_cannot_be_had_is_unknown_but_a_broken_build_is_not(repo, server):
    url = f"{server.url}/absent.yaml"
    files = {
        "cluster/kustomization.yaml": {"resources": [url, "a.yaml"]},
        "cluster/a.yaml": claim("a", "shop"),
    }

    found = repo.diff(files, {"cluster/a.yaml": ""}, "--fetch")

    assert (errors(found), "/absent.yaml" in server.requests) == (["loss PersistentVolumeClaim/a"], True)
    assert [one["detail"] for one in found["unknown"]] == [f"{url} was not fetched"]
    repo.write({"cluster/a.yaml": [claim("a", "shop")] * 2})
    assert "does not build" in repo.run("--fetch").stderr


@pytest.mark.parametrize(("files_of_60_kb", "is_fetched"), [(1, True), (3, False)])
def test_a_remote_base_is_bounded_in_size(repo, server, tmp_path, monkeypatch, files_of_60_kb, is_fetched):
    noise = {f"noise-{one}": base64.b64encode(os.urandom(45_000)).decode() for one in range(files_of_60_kb)}
    base = {"db/kustomization.yaml": {"resources": ["b.yaml"]}, "db/b.yaml": claim("b", "shop")}
    Repo(tmp_path / "other").commit(base | noise)
    monkeypatch.setattr(programs, "MAX_BYTES", 100_000)
    url = f"{server.url}/git/other//db?ref=main"
    before = {"cluster/kustomization.yaml": {"resources": [url, "a.yaml"]}, "cluster/a.yaml": claim("a", "x")}

    found = repo.diff(before, {"cluster/a.yaml": ""}, "--fetch")

    assert errors(found) == ["loss PersistentVolumeClaim/a"]
    assert [one["reason"] for one in found["unknown"]] == ([] if is_fetched else ["remote-base"])


def test_the_readme_shows_what_diff_prints(repo, server):
    for version, name in (("3.7.3", "wiki-data"), ("4.0.1", "wiki")):
        template = json.dumps(claim(name, spec={"resources": {"requests": {"storage": "20Gi"}}}), indent=1)
        server.publish("app-template", version, {"templates/claim.yaml": template})

    def chart(version):
        settings = {"url": f"{server.registry}/app-template", "ref": {"tag": version}, "insecure": True}
        return {"apps/wiki/chart.yaml": source("OCIRepository", **settings)}

    wiki = release("wiki", chartRef={"kind": "OCIRepository", "name": "charts"})
    repo.commit({"clusters/prod/apps.yaml": flux("apps"), "apps/wiki/release.yaml": wiki} | chart("3.7.3"))
    repo.write(chart("4.0.1"))

    printed = repo.run("--fetch", entry="clusters/prod").stdout

    command = "$ pruneguard diff clusters/prod --base origin/main --fetch"
    assert f"{command}\n{printed}```" in (ROOT / "README.md").read_text()


def test_an_exact_version_is_cached_by_its_digest_and_a_range_is_asked_for_again(server):
    exact, wide = Published(server.url, "db", "1.0.0"), Published(server.url, "db", "1.x")
    fetched = Store(fetch=True).files(exact)
    Store(fetch=True).files(wide)
    server.requests.clear()

    assert Store(fetch=False).files(exact) == Store(fetch=True).files(exact) == fetched
    assert server.requests == []
    with pytest.raises(NoChart, match="only with --fetch"):
        Store(fetch=False).files(wide)

    (cached,) = cache_folder().glob("*.tgz")
    cached.write_bytes(archive({"db/Chart.yaml": "name: other"}))
    assert Store(fetch=True).files(exact) == fetched


def test_dependencies_are_fetched_at_their_locked_versions_or_read_from_the_repository(repo, server):
    listed = [
        {"name": "db", "version": "*", "repository": server.url},
        {"name": "part", "version": "1.0.0", "repository": "file://../part"},
    ]
    lock = json.dumps({"dependencies": [listed[0] | {"version": "1.0.0"}, listed[1]]})
    before = {
        "cluster/all.yaml": own("app", "charts/app"),
        **chart_at("charts/app", {"Chart.lock": lock}, dependencies=listed),
        **chart_at("charts/part", {"templates/all.yaml": SETTINGS.replace("settings", "part")}),
    }

    found = repo.diff(
        before, {"charts/app/Chart.lock": None, "charts/part/templates/all.yaml": ""}, "--fetch"
    )

    assert named(found["deletes"]) == ["ConfigMap/app-part", "PersistentVolumeClaim/app-data"]
    assert errors(found) == ["loss PersistentVolumeClaim/app-data"]


def test_a_private_registry_or_repository_takes_the_login_that_helm_has():
    with ChartServer(login="reader:hunter2") as server:
        server.publish("db", "1.0.0", WITH_CLAIM)
        chart = Published(server.registry, "db", "1.0.0", plain_http=True)
        with pytest.raises(NoChart, match="could not be fetched"):
            Store(fetch=True).files(chart)

        logins = Path(os.environ["XDG_CONFIG_HOME"], "helm/registry/config.json")
        logins.parent.mkdir(parents=True, exist_ok=True)
        logins.write_text(
            json.dumps({"auths": {server.host: {"auth": base64.b64encode(b"reader:hunter2").decode()}}})
        )
        assert "templates/claim.yaml" in Store(fetch=True).files(chart)

        added = {"name": "private", "url": server.url, "username": "reader", "password": "hunter2"}
        (logins.parents[1] / "repositories.yaml").write_text(json.dumps({"repositories": [added]}))
        assert "templates/claim.yaml" in Store(fetch=True).files(Published(server.url, "db", "1.0.0"))


def test_a_fetch_is_bounded_in_time_and_in_size(server, monkeypatch):
    server.publish("noise", "1.0.0", {"noise": base64.b64encode(os.urandom(200_000)).decode()})
    server.publish("zeros", "1.0.0", {"zeros": "0" * 200_000})
    for module in (files, programs):
        monkeypatch.setattr(module, "MAX_BYTES", 100_000)
    with pytest.raises(NoChart, match="file too large"):
        Store(fetch=True).files(Published(server.url, "noise", "1.0.0"))
    with pytest.raises(NoChart, match="unpacks to more than"):
        Store(fetch=True).files(Published(server.url, "zeros", "1.0.0"))

    monkeypatch.setattr(programs, "TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(NoChart, match="did not finish"):
        Store(fetch=True).files(Published(f"http://127.0.0.1:{silent.getsockname()[1]}", "db", "1.0.0"))


def test_a_chart_reads_no_file_outside_its_repository(repo, tmp_path):
    outside = Repo(tmp_path / "outside")
    outside.commit(chart_at("db"))
    with pytest.raises(NoChart, match="transport 'file' not allowed"):
        Store(fetch=True).files(InGit(str(outside.root), "main", "db"))

    beyond = [{"name": "db", "version": "1.0.0", "repository": "file://../../../outside/db"}]
    before = {"cluster/all.yaml": own("app", "charts/app"), **chart_at("charts/app", {}, dependencies=beyond)}
    found = repo.diff(before, {"cluster/all.yaml": ""}, "--fetch")
    assert "the repository has no chart at ../outside/db" in found["unchecked"][0]["detail"]
