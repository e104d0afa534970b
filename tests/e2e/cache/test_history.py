"""The shipped chart when etcd's history is compacted, or is set back to a backup."""

import shutil

import pytest

from lab import verdicts
from lab.crds import cluster_api
from lab.lab import MODE_LABEL, Lab
from lab.scenarios.helm.chartparts import without_descriptions
from lab.scenarios.objects import secret
from lab.shipped.install import Shipped
from lab.standins.everything import CLUSTER_API_VERSION
from lab.standins.metadata import manifest, marked
from lab.traffic import Traffic, bare_cluster, held_secret, release_secret
from lab.wait import wait_for

# The watch cache would answer from its own history, and hide etcd's.
NO_CACHE = "--watch-cache=false"


@pytest.fixture(scope="module")
def lab():
    """Not the shared one, whose controllers would not survive a restore."""
    with Lab(crds=without_descriptions(cluster_api(CLUSTER_API_VERSION)), api_server_flags=[NO_CACHE]) as lab:
        yield lab


@pytest.fixture(scope="module")
def shipped(lab):
    with Shipped(lab, helm=3) as shipped:
        shipped.deploy({"extraArgs": ["--watch-seconds=6"]})
        yield shipped


def wait_until_all_say(lab, shipped, obj, verdict):
    """The API server keeps to one replica, so each is asked by itself too."""
    verdicts.wait_for_verdict(lab, obj, verdict, timeout=60)
    for replica in shipped.replicas:
        wait_for(lambda one=replica: one.verdict(obj) == verdict, f"{replica.name} to {verdict}")


def test_both_replicas_list_again_when_history_is_compacted(lab, shipped):
    replicas, failed_calls = shipped.replicas, shipped.failed_calls()
    with held_secret(lab) as held, held_secret(lab) as released:
        wait_until_all_say(lab, shipped, held, "deny")
        wait_until_all_say(lab, shipped, released, "deny")
        assert not any(line["code"] == 410 for line in shipped.logs("watch-lost"))

        def have_lost_their_clusters():
            lost = ({(line["kind"], line["code"]) for line in one.logs("watch-lost")} for one in replicas)
            return all(("Cluster.cluster.x-k8s.io", 410) in kinds for kinds in lost)

        with Traffic(lab, held) as traffic:
            lab.control_plane.etcd.compact()
            wait_for(have_lost_their_clusters, "each replica's watch to get 410")

            release_secret(lab, released)
            # Until the kinds have been listed again, the answer may carry a warning that they are stale.
            assert verdicts.judged(lab, released).denial == ""
            wait_until_all_say(lab, shipped, released, "allow")
            with held_secret(lab) as unseen:
                wait_until_all_say(lab, shipped, unseen, "deny")

    assert traffic.faults == []
    assert (shipped.replicas, shipped.failed_calls()) == (replicas, failed_calls)


def guarded_secret(lab, name, mode):
    lab.api.apply(marked(manifest("v1/Namespace", name), "labels", {MODE_LABEL: mode}))
    lab.api.apply(bare_cluster("prod", name))
    return lab.api.apply(secret("prod-ca", name))


@pytest.mark.parametrize("bumped", [True, False], ids=["with a bumped revision", "with the backup's"])
def test_a_restore_of_etcd_sets_the_verdicts_back(lab, shipped, bumped, tmp_path):
    plane, suffix = lab.control_plane, str(bumped).lower()
    audited = guarded_secret(lab, f"audited-{suffix}", "audit")
    released = guarded_secret(lab, f"released-{suffix}", "enforce")
    plane.stop_etcd()
    shutil.copytree(plane.etcd.folder, tmp_path / "backup")
    plane.start_etcd()
    if not bumped:  # so far ahead that the backup stays behind
        plane.etcd.bump(plane.etcd.advance() + 1000)
    guarded_secret(lab, f"audited-{suffix}", "enforce")
    release_secret(lab, released)
    wait_until_all_say(lab, shipped, audited, "deny")
    wait_until_all_say(lab, shipped, released, "allow")
    latest = plane.etcd.advance()

    plane.stop_api_server()
    plane.stop_etcd()
    shutil.rmtree(plane.etcd.folder)
    shutil.move(tmp_path / "backup", plane.etcd.folder)
    plane.start_etcd()
    if bumped:
        plane.etcd.bump(latest)
    plane.start_api_server(NO_CACHE)

    wait_until_all_say(lab, shipped, audited, "warn")
    wait_until_all_say(lab, shipped, released, "deny")
