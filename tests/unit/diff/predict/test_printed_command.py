"""The `pruneguard confirm` that `diff` prints for a HelmRelease, run on a cluster of plain data."""

import contextlib
import shlex
from types import SimpleNamespace

import pytest

from tests.support.charts import pack, release_json
from tests.support.cli import invoke
from tests.support.repositories import obj, release
from tests.support.worlds import installations
from tests.support.worlds.flux_rig import PatchingApi
from tests.support.worlds.storage import claim, protect
from tests.support.worlds.world import NOW, World
from webhook.cluster.api import Api
from webhook.graph import refs


@pytest.mark.parametrize("after", [None, release("db", releaseName="new")], ids=["removed", "reinstalled"])
def test_it_lets_the_charts_claim_go_and_no_other(repo, monkeypatch, after):
    world = World()
    home = protect(world, world.namespace("shop"))
    charted, other = claim(world, "shop/charted"), claim(world, "shop/other")
    installer = installations.installed(world, "shop/db", charted)
    api = PatchingApi(world)
    api.credentials = SimpleNamespace(host="the cluster", namespace="default")
    data = {"release": pack(release_json([api.body(charted)], "db", "shop"))}
    world.bodies[refs.Ref(refs.SECRET, "shop", "sh.helm.release.v1.db.v1")] |= {"data": data}
    monkeypatch.setattr(Api, "connect", lambda *_: contextlib.nullcontext(api))
    monkeypatch.setattr("webhook.cli.confirm.run.time", SimpleNamespace(time=lambda: NOW))
    files = {
        "cluster/shop.yaml": obj("Namespace", "shop", metadata={"labels": world.metadata(home)["labels"]}),
        "cluster/db.yaml": release("db"),
    }
    (finding,) = repo.diff(files, {"cluster/db.yaml": after})["findings"]
    assert [world.outcome(ref) for ref in (installer, charted, other)] == ["deny"] * 3

    done = invoke(*shlex.split(finding["command"])[1:], "--reason=retired", "--yes")

    assert done.exit_code == 0, done.output
    assert "PersistentVolumeClaim shop/charted" in done.stdout
    assert [bool(world.judge(ref).losses) for ref in (installer, charted, other)] == [False, False, True]
