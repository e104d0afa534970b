"""Neither `kubectl delete -f` nor a commit takes a protected Cluster apart."""

import json

import pytest

from lab import verdicts
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import live, wait_until_gone
from lab.scenarios.protection import is_intact, wait_until_listed
from lab.standins import everything
from lab.wait import wait_for
from tests.support.cli import pruneguard, report, target


def delete_file(lab, cluster):
    """The workers come first in the file, so no earlier refusal can tell that the Cluster follows."""
    items = sorted(cluster.manifests, key=lambda obj: not obj["kind"].startswith("Machine"))
    document = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    return lab.kubectl("delete", "--wait=false", "-f", "-", input=document, check=False)


@pytest.mark.twin
def test_unguarded_it_deletes_every_piece(lab, no_guard, tenant):
    cluster = WorkloadCluster(lab, tenant).create()

    assert delete_file(lab, cluster).returncode == 0

    wait_until_gone(lab, *cluster.manifests)


def test_the_cluster_stays_whole_up_or_down_and_goes_once_that_is_confirmed(lab, guard, tenant):
    cluster, other = (WorkloadCluster(lab, tenant, name).create() for name in ("prod", "other"))
    objects = [*(live(lab, obj) for obj in cluster.manifests), *cluster.machines()]
    wait_until_listed(lab, *objects[:4])

    said = delete_file(lab, cluster).stderr

    assert f"Cluster {tenant}/prod cannot live without it" in said
    assert said.count("no deployer has removed it") == 2
    assert all(is_intact(lab, obj) for obj in objects)
    assert verdicts.delete(lab, other.machines()[0]).verdict == "allow"
    assert pruneguard(lab, "confirm", *target(other.pool), "--reason", "it is idle", "--yes").exit_code == 0
    assert verdicts.delete(lab, other.pool).verdict == "allow"

    guard.kill()
    wait_for(lambda: verdicts.fails_closed(lab, cluster.pool), "the API server to have the list")

    assert delete_file(lab, cluster).stderr.count("failed calling webhook") == len(cluster.manifests)
    assert all(is_intact(lab, obj) for obj in objects)

    assert (
        pruneguard(lab, "confirm", *target(cluster.cluster), "--reason", "it is empty", "--yes").exit_code
        == 0
    )
    assert verdicts.delete(lab, cluster.cluster).verdict == "allow"
    cluster.wait_until_gone()
    assert cluster.in_cloud() == []


def test_a_commit_prunes_a_pool_unasked_and_its_infrastructure_only_once_that_is_confirmed(
    lab, guard, tenant
):
    cluster = WorkloadCluster(lab, tenant)
    cluster.create_prerequisites()
    with everything.of(lab).flux.shared("1.9", real=False).repository() as repo:
        network, rest = repo.kustomization("network"), repo.kustomization("rest")
        tree = {"root": [network, rest], "network": cluster.manifests[:1], "rest": cluster.manifests[1:]}
        repo.commit(tree)
        cluster.wait_until_running()
        infrastructure = live(lab, cluster.infrastructure)

        tree["rest"] = [obj for obj in tree["rest"] if obj is not cluster.pool]
        repo.commit(tree)
        wait_until_gone(lab, cluster.pool)
        repo.commit(tree | {"network": []})

        (decision,) = wait_for(
            lambda: report(lab, "status", "-n", tenant)["awaitingConfirmation"], "the wait"
        )
        assert is_intact(lab, infrastructure)
        verdicts.paste(lab, f"{decision['confirm']} --reason 'it is replaced' --yes")
        wait_for(lambda: not is_intact(lab, infrastructure), "Flux to prune it")


def test_a_helm_upgrade_removes_a_pool_unasked(lab, guard, tenant):
    cluster = WorkloadCluster(lab, tenant)
    cluster.create_prerequisites()
    (release := Release(lab, 3, "prod", tenant, cluster.manifests)).install()
    cluster.wait_until_running()
    verdicts.wait_for_verdict(lab, cluster.pool, "deny")

    release.upgrade([obj for obj in cluster.manifests if obj is not cluster.pool])

    wait_until_gone(lab, cluster.pool)
