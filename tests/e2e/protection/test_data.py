"""Databases, snapshots and Longhorn's Volumes are protected, and what is lost leaves a trace."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.helm.chartparts import RBAC, crd, rule
from lab.scenarios.objects import live, wait_until_gone
from lab.scenarios.protection import (
    bound_claim,
    claim_manifest,
    protect,
    tenant_namespace,
    wait_until_bound,
)
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from tests.support.cli import pruneguard, report

SNAPSHOTS = "snapshot.storage.k8s.io"
DATABASE, VOLUME = "rds.services.k8s.aws/v1/DBInstance", "longhorn.io/v1/Volume"


@pytest.fixture
def definitions(lab):
    """CRDs with the upstream names and no schema. No controller runs for them."""
    found = [
        crd("DBInstance", "rds.services.k8s.aws"),
        crd("Volume", "longhorn.io"),
        crd("Replica", "longhorn.io"),
        marked(crd("VolumeSnapshot", SNAPSHOTS), "annotations", {"api-approved.kubernetes.io": "unapproved"}),
    ]
    for one in found:
        one["spec"]["versions"][0].pop("subresources", None)  # so that an object is created with its status
    lab.install_crds(found)
    yield found
    for one in found:
        lab.api.delete(*address(one))


def backup_tool(lab, namespace):
    """A client with the rights of a program that takes and rotates snapshots."""
    lab.api.create(
        manifest(f"{RBAC}/v1/Role", "tool", namespace, rules=[rule(SNAPSHOTS, "*", "create", "delete")])
    )
    role = {"apiGroup": RBAC, "kind": "Role", "name": "tool"}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}]
    lab.api.create(manifest(f"{RBAC}/v1/RoleBinding", "tool", namespace, roleRef=role, subjects=subjects))
    return lab.api.with_token(lab.token(namespace, "default"))


def entries(lab, namespace, outcome):
    found = report(lab, "status", "-n", namespace)["audit"]["entries"]
    return [one for one in found if one["outcome"] == outcome]


def is_remembered(lab, obj):
    records = lab.api.list("ConfigMap", "pruneguard-system", labels="pruneguard.io/record=audit")
    return any(live(lab, obj)["metadata"]["uid"] in record["data"]["record"] for record in records)


@pytest.mark.usefixtures("definitions")
def test_what_holds_data_is_refused_by_every_path_and_daily_work_goes_on(lab, start_guard, home, tenant):
    create, storage, tool = lab.api.create, lab.namespace("longhorn"), backup_tool(lab, tenant)
    data = bound_claim(lab, "data", tenant)
    serves = {"kubernetesStatus": {"pvName": data["spec"]["volumeName"], "namespace": tenant}}
    volume = create(manifest(VOLUME, "pvc-1", storage, status=serves))
    replica = create(manifest("longhorn.io/v1/Replica", "pvc-1-r", storage, spec={"volumeName": "pvc-1"}))
    database = create(manifest(DATABASE, "orders", tenant))
    retain = {"services.k8s.aws/deletion-policy": "retain"}
    retained = create(marked(manifest(DATABASE, "kept", tenant), "annotations", retain))
    bound = {"boundVolumeSnapshotContentName": "content"}
    snapshot = create(manifest(f"{SNAPSHOTS}/v1/VolumeSnapshot", "nightly", tenant, status=bound))
    guard = start_guard()

    containers = (
        manifest("v1/Namespace", storage),
        *(crd(kind, "longhorn.io") for kind in ("Volume", "Replica")),
    )
    for obj in (database, snapshot, volume, replica, *containers):
        assert "which is protected" in verdicts.wait_for_verdict(lab, obj, "deny").text
    assert verdicts.ask(lab, retained).verdict == "allow"
    scanned = pruneguard(lab, "scan", "-o", "json").stdout
    assert all(f'"{name}"' in scanned for name in ("orders", "nightly", "pvc-1"))

    assert tool.delete(*address(snapshot))
    assert "rotates its snapshots" in verdicts.wait_for_event(lab, snapshot, "LossExempted")["message"]

    listed = volume["metadata"]["uid"].partition("-")[0]
    wait_for(
        lambda: listed in str(lab.api.require("ValidatingWebhookConfiguration", "pruneguard")),
        "the Volume to be listed",
        40,
    )
    guard.stop()
    wait_for(lambda: verdicts.fails_closed(lab, volume), "the Volume to fail closed")
    assert all(verdicts.fails_closed(lab, obj) for obj in (database, *containers))
    assert not any(verdicts.fails_closed(lab, obj) for obj in (retained, replica))
    protect(lab, home, "false")
    guard.close()


def test_a_pruned_claim_and_a_lost_label_show_in_status_and_so_does_an_outage(lab, start_guard):
    guard = start_guard()
    with tenant_namespace(lab, protected=False) as home:
        tenant = home["metadata"]["name"]
        data, other = claim_manifest(lab, "data", tenant), manifest("v1/ConfigMap", "other", tenant)
        root = gitops.deploy(lab, [data, other])
        wait_until_bound(lab, data)
        verdicts.wait_for_verdict(lab, data, "warn")
        assert verdicts.events(lab, data, "LossAdmitted") == []  # those were dry runs

        gitops.commit(lab, root, [other])

        wait_until_gone(lab, data)
        assert "It is not protected" in verdicts.wait_for_event(lab, data, "LossAdmitted")["message"]
        wait_for(lambda: entries(lab, tenant, "lost"), "the loss to be stored")
        wait_for(lambda: is_remembered(lab, home), "the leader to remember the label", 40)

        guard.stop()
        lab.kubectl("label", "namespace", tenant, "pruneguard.io/mode-")
        down = pruneguard(lab, "status", "-n", tenant)
        assert (down.exit_code, "No replica of pruneguard is up" in down.stdout) == (1, True)
        guard.start()

        put_back, _ = verdicts.commands_in(verdicts.wait_for_event(lab, home, "LabelLost")["message"])
        alerting = wait_for(lambda: guard.metric("pruneguard_lost_labels"), "the metric to show it")
        verdicts.paste(lab, put_back)
        assert live(lab, home)["metadata"]["labels"]["pruneguard.io/mode"] == "enforce"
        wait_for(lambda: guard.metric("pruneguard_lost_labels") < alerting, "the alert to end")
        wait_for(lambda: entries(lab, tenant, "label-lost"), "the lost label to be stored")
        up = pruneguard(lab, "status", "-n", tenant)
        assert up.exit_code == 0, up.stdout
        assert f"Lost in the last 30 days:\n  PersistentVolumeClaim {tenant}/data" in up.stdout
