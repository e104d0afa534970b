"""`diff --live` adds what only the cluster knows, and the webhook's verdict."""

import json
import shlex
from types import SimpleNamespace

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios.objects import live
from lab.scenarios.protection import wait_until_bound
from lab.standins import everything
from lab.standins.metadata import create_owned, manifest, marked
from tests.support.cli import invoke
from tests.support.repositories import Repo, named

CLAIM = "v1/PersistentVolumeClaim"


def claim(name, namespace):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest(CLAIM, name, namespace, spec=spec | {"storageClassName": ""})


def bind(lab, obj, size, policy):
    """Kubernetes binds a volume that is reserved for the claim."""
    _, name, namespace = address(obj)
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "claimRef": {"namespace": namespace, "name": name},
        "hostPath": {"path": "/nowhere"},
        "persistentVolumeReclaimPolicy": policy,
    }
    lab.api.create(manifest("v1/PersistentVolume", f"{namespace}-{name}", spec=spec))


@pytest.fixture(scope="module")
def shop(lab, tmp_path_factory):
    """Git has an app with a release. Its working tree removes the app, and a ConfigMap of the root's."""
    space = lab.namespace("shop", "enforce")
    lab.api.patch("Namespace", space, None, {"metadata": {"labels": {"pruneguard.io/protect": "true"}}})
    charted, retained, operated = (claim(name, space) for name in ("charted", "retained", "operated"))
    for obj, size, policy in (
        (charted, "7Gi", "Delete"),
        (retained, "1Gi", "Retain"),
        (operated, "9Gi", "Delete"),
    ):
        bind(lab, obj, size, policy)
    owner, by_hand = manifest("v1/ConfigMap", "owner", space), manifest("v1/ConfigMap", "by-hand", space)
    with everything.of(lab).flux.shared("1.8").repository() as repo:
        release = repo.helm_release("db", repo.chart("db", [charted]), space, install={"disableWait": True})
        tree = {"root": [repo.kustomization("app"), by_hand], "app": [release, retained, owner]}
        repo.commit(tree)
        create_owned(lab.api, operated, live(lab, owner), {})
        lab.api.update(
            marked(live(lab, by_hand), "annotations", {"kustomize.toolkit.fluxcd.io/prune": "disabled"})
        )
        for one in (charted, retained, operated):
            wait_until_bound(lab, one)
        git = Repo(tmp_path_factory.mktemp("live") / "repo")
        git.commit(repo.files(tree))
        git.write(repo.files({"root": []}))
        # Other tests' repositories have the same entry folder.
        source = ["--source", f"{repo.namespace}/{repo.namespace}"]
        yield SimpleNamespace(git=git, app=tree["root"][0], source=source)


def test_it_shows_what_releases_and_operators_created_and_the_verdict(lab, guard, shop):
    def diff(*arguments):
        result = shop.git.run("-o", "json", *shop.source, *arguments, entry="root")
        assert result.exit_code == 1, result.output
        return json.loads(result.stdout)

    refusal = verdicts.wait_for_verdict(lab, shop.app, "deny")
    offline, found = diff(), diff("--live", "--kubeconfig", lab.kubeconfig)

    assert (named(offline["loses"]), offline["verdict"]) == (["PersistentVolumeClaim/retained"], None)
    assert (named(offline["unchecked"]), found["unchecked"]) == (["HelmRelease/db"], [])
    assert {one["object"]["name"]: one["bytes"] >> 30 for one in found["loses"]} == {
        "charted": 7,
        "operated": 9,
    }
    assert (named(found["orphans"]), found["unknown"]) == (["ConfigMap/by-hand"], [])
    assert (found["verdict"], found["webhookRegistered"]) == ("deny", True)
    assert found["reviews"][0]["message"].split("\n")[0] in refusal.denial


def test_the_command_that_it_says_the_cluster_asks_for_ends_the_refusal(lab, guard, shop):
    verdicts.wait_for_verdict(lab, shop.app, "deny")
    accepted = "Kustomization/{namespace}/{name}".format(**shop.app["metadata"])

    found = shop.git.report(
        *shop.source, "--confirm", accepted, "--live", "--kubeconfig", lab.kubeconfig, entry="root"
    )
    for finding in found["findings"]:
        if finding["command"]:
            done = invoke(
                *shlex.split(finding["command"])[1:],
                "--reason=retired",
                "--yes",
                "--kubeconfig",
                lab.kubeconfig,
            )
            assert done.exit_code == 0, done.output

    assert (found["exit"], found["verdict"]) == (0, "deny")
    verdicts.wait_for_verdict(lab, shop.app, "allow")


def test_another_cluster_is_not_taken_for_one_where_nothing_is_deleted(lab, tmp_path):
    git = Repo(tmp_path / "repo")
    git.commit({"elsewhere/all.yaml": claim("data", "shop")})
    git.write({"elsewhere/all.yaml": ""})

    result = git.run("--live", "--kubeconfig", lab.kubeconfig, entry="elsewhere")

    assert (result.exit_code, result.stdout) == (2, "")
    assert "has none of the Kustomizations that elsewhere leads to" in result.stderr
