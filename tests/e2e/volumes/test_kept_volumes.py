"""A deleted claim's data comes back with one command, and its disk goes in the end."""

import re
from datetime import datetime

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.database import (
    database_on,
    disk_claim,
    fill,
    policy_and_phase,
    running_pods,
    stateful_database,
    volume_named,
    wait_for_disk,
    wait_until_destroyed,
    wait_until_kept,
)
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import live, secret, wait_until_gone
from lab.scenarios.protection import tenant_namespace
from lab.standins.metadata import manifest, marked, owner_reference
from lab.standins.provisioner import DRIVER, Provisioner
from lab.wait import wait_for
from tests.support.cli import pruneguard, report
from tests.support.crds import DOOMED_DEFINITION


@pytest.mark.overlap
def test_a_pruned_claim_is_found_swapped_in_under_its_app_and_the_newer_disk_is_freed(lab, guard):
    shop, disks = lab.namespace("shop", "enforce"), Provisioner.of(lab)
    claim, other = disk_claim(lab, "data", shop), manifest("v1/ConfigMap", "other", shop)
    app = [other, claim, database_on(claim)]
    root = gitops.deploy(lab, app)
    volume, data = fill(lab, claim)
    verdicts.wait_for_verdict(lab, claim, "warn")
    assert policy_and_phase(lab, volume) == ("Delete", "Bound")  # that was a dry run

    gitops.commit(lab, root, [other])
    wait_until_kept(lab, volume)
    gitops.commit(lab, root, app)
    newer, newer_data = fill(lab, claim)
    pods = running_pods(lab, shop)

    told = [verdicts.wait_for_event(lab, claim, one)["message"] for one in ("VolumeKept", "KeptVolumeExists")]
    told += [pruneguard(lab, *one, "-n", shop).stdout for one in (["status"], ["scan"], ["why", "pvc/data"])]
    command = f"pruneguard restore pvc/data -n {shop}"
    for said in (" ".join(one.split()) for one in told):
        assert re.search(rf"{volume} \(10Gi\) (is kept )?until 2.*{command}", said), said
    (listed,) = report(lab, "status", "-n", shop)["keptVolumes"]
    deleted, until = (datetime.fromisoformat(listed[field]) for field in ("deleted", "until"))
    assert (listed["restore"], (until - deleted).days) == (command, 7)
    wait_for(lambda: guard.metric("pruneguard_kept_volume_bytes") >= 10 * 2**30, "the metric to show it")
    assert pruneguard(lab, "restore", "pvc/data", "-n", shop).exit_code == 2  # nobody has agreed

    assert "is restarted" in verdicts.paste(lab, command, typed="y\n")

    assert (disks.read(claim), disks.disks[newer]) == (data, newer_data)
    assert running_pods(lab, shop) != pods
    assert policy_and_phase(lab, volume) == ("Delete", "Bound")
    restored = live(lab, claim)
    assert lab.api.apply(claim, dry_run=True, manager="kustomize-controller")["spec"] == restored["spec"]
    gitops.commit(lab, root, app[1:])
    assert live(lab, claim)["metadata"]["uid"] == restored["metadata"]["uid"]
    assert "restored already" in pruneguard(lab, "restore", "pvc/data", "-n", shop, "--yes").stdout

    wait_until_kept(lab, newer)
    (free,) = verdicts.delete(lab, volume_named(newer)).commands
    assert pruneguard(lab, *free.split()[1:], "--reason", "it is empty", "--yes").exit_code == 0
    wait_until_destroyed(lab, newer)


@pytest.mark.overlap
def test_a_protected_stateful_set_scales_down_comes_back_empty_and_is_restored(lab, guard, keep):
    shop, disks = keep(tenant_namespace(lab))["metadata"]["name"], Provisioner.of(lab)
    retention = {"whenScaled": "Delete", "whenDeleted": "Delete"}
    database = lab.api.create(stateful_database(lab, shop, persistentVolumeClaimRetentionPolicy=retention))
    claim = disk_claim(lab, "data-db-0", shop)
    volume, data = fill(lab, claim)
    running_pods(lab, shop)
    verdicts.wait_for_verdict(lab, claim, "deny")

    lab.api.patch(*address(database), {"spec": {"replicas": 0}})
    wait_until_kept(lab, volume)
    lab.api.patch(*address(database), {"spec": {"replicas": 1}})
    newer = wait_for_disk(lab, claim)
    running_pods(lab, shop)
    assert disks.read(claim) == b""

    verdicts.paste(lab, f"pruneguard restore pvc/data-db-0 -n {shop} --yes")

    assert disks.read(claim) == data
    running_pods(lab, shop)
    wait_until_kept(lab, newer)
    verdicts.wait_for_verdict(lab, claim, "deny")


@pytest.mark.overlap
def test_a_namespace_comes_back_helm_goes_on_and_a_late_delete_and_a_crd_keep_its_disks_again(
    lab, guard, keep
):
    shop, disks = lab.namespace("shop", "enforce"), Provisioner.of(lab)
    claims, home = (
        [disk_claim(lab, name, shop) for name in ("orders", "logs")],
        manifest("v1/Namespace", shop),
    )
    release = keep(Release(lab, 4, "db", shop, [marked(one, "labels", {"version": "1"}) for one in claims]))
    release.install()
    volumes, data = map(list, zip(*(fill(lab, one) for one in claims), strict=True))
    wait_for(lambda: "keeps 2 volumes" in verdicts.ask(lab, home).text, "pruneguard to see both claims")

    (command,) = verdicts.commands_in("\n".join(verdicts.delete(lab, home).warnings))
    wait_until_gone(lab, *claims)
    verdicts.paste(lab, f"{command} --yes")

    release.upgrade([marked(one, "labels", {"version": "2"}) for one in claims], "--install")
    assert [disks.read(one) for one in claims] == data
    assert live(lab, claims[0])["metadata"]["labels"]["version"] == "2"
    assert live(lab, home)["metadata"]["labels"]["pruneguard.io/mode"] == "enforce"

    # Helm is told "not found" of a claim that is still mounted, and pruneguard itself deletes it later.
    # The Deployment has an owner, as an operator's does. One made by hand would adopt the claim.
    reader, parent = database_on(claims[1]), lab.api.create(manifest("v1/ConfigMap", "parent", shop))
    reader["metadata"]["ownerReferences"] = [owner_reference(parent)]
    lab.api.create(reader)
    release.upgrade(release.manifests[:1])
    waiting = f"{shop}/logs, which that workload still mounts"
    wait_for(lambda: any(waiting in line.get("reason", "") for line in guard.logs()), "the delete to wait")
    assert policy_and_phase(lab, volumes[1]) == ("Delete", "Bound")
    lab.api.delete(*address(reader))
    # No review precedes the delete of a CRD's instances.
    owner = lab.api.create(manifest("early.example.com/v1/Mayfly", "db", shop))
    lab.api.patch(*address(claims[0]), {"metadata": {"ownerReferences": [owner_reference(owner)]}})
    lab.api.delete(*address(DOOMED_DEFINITION))

    for volume in volumes:
        wait_until_kept(lab, volume)
    assert [disks.disks[volume] for volume in volumes] == data


@pytest.mark.overlap
def test_a_teardown_does_not_wait_a_week_for_a_volume_whose_secret_it_deletes(lab, guard):
    shop = lab.namespace("shop", "enforce")
    key, claim = lab.api.create(secret("key", shop)), disk_claim(lab, "data", shop)
    parameters = {
        f"csi.storage.k8s.io/provisioner-secret-{part}": key["metadata"][part]
        for part in ("name", "namespace")
    }
    lab.api.create(
        manifest("storage.k8s.io/v1/StorageClass", shop, provisioner=DRIVER, parameters=parameters)
    )
    claim["spec"]["storageClassName"] = shop
    volume, _ = fill(lab, lab.api.create(claim))

    verdicts.paste(lab, f"pruneguard teardown ns/{shop} --yes")

    wait_until_destroyed(lab, volume)


def test_the_next_leader_keeps_the_volume_of_a_mounted_claim_that_was_deleted_in_an_outage(lab, guard):
    shop = lab.namespace("shop", "enforce")
    claim = lab.api.create(disk_claim(lab, "data", shop))
    database, (volume, data) = lab.api.create(database_on(claim)), fill(lab, claim)
    running_pods(lab, shop)

    guard.stop()
    lab.api.delete(*address(claim))
    guard.start()

    wait_for(lambda: policy_and_phase(lab, volume) == ("Retain", "Bound"), "the volume to be retained")
    lab.api.delete(*address(database))
    wait_until_kept(lab, volume)
    assert Provisioner.of(lab).disks[volume] == data


@pytest.mark.twin
def test_unguarded_the_disk_goes_with_its_claim(lab, no_guard):
    claim = lab.api.create(disk_claim(lab, "data", lab.namespace("shop")))
    volume, _ = fill(lab, claim)

    lab.api.delete(*address(claim))

    wait_until_destroyed(lab, volume)
