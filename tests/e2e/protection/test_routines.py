"""Everyday work passes in a protected namespace, and what protection stops goes on once it is confirmed."""

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm import chartparts
from lab.scenarios.objects import annotate, exists, wait_until_gone
from lab.scenarios.protection import CONFIRM, bound_claim, is_intact, tenant_namespace
from lab.standins.metadata import manifest
from lab.wait import wait_for
from tests.support.cli import pruneguard, target


@pytest.mark.overlap("tenant")
def test_a_cluster_goes_to_the_very_end_in_the_foreground_once_that_is_confirmed(lab, guard, tenant):
    cluster = WorkloadCluster(lab, tenant).create()
    assert (
        "3 Machines, 1 MachinePool" in verdicts.delete(lab, cluster.cluster, propagation="Foreground").denial
    )

    annotate(lab, cluster.cluster, CONFIRM, "it is empty")

    assert verdicts.delete(lab, cluster.cluster, propagation="Foreground").verdict == "allow"
    cluster.wait_until_gone()
    assert cluster.in_cloud() == []


@pytest.mark.overlap
def test_a_namespace_with_volumes_goes_once_that_is_confirmed(lab, guard, keep):
    home = keep(tenant_namespace(lab))
    data = bound_claim(lab, "data", home["metadata"]["name"])
    assert verdicts.delete(lab, home).verdict == "deny"

    assert pruneguard(lab, "confirm", *target(home), "--reason", "it has left", "--yes").exit_code == 0

    assert verdicts.delete(lab, home).verdict == "allow"
    wait_until_gone(lab, data)


@pytest.mark.overlap("tenant")
def test_a_stateful_set_scales_down_but_is_not_deleted_with_its_volumes(lab, guard, tenant):
    first, second = (bound_claim(lab, f"data-db-{number}", tenant) for number in range(2))
    stateful_set = chartparts.deployment("db", tenant, chartparts.pod_spec()) | {"kind": "StatefulSet"}
    stateful_set["spec"] |= {
        "replicas": 2,
        "podManagementPolicy": "Parallel",
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete", "whenDeleted": "Delete"},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": first["spec"]}],
    }
    lab.api.create(stateful_set)
    wait_for(lambda: "2 PersistentVolumeClaims" in verdicts.ask(lab, stateful_set).denial, "its claims")

    lab.kubectl("-n", tenant, "scale", "statefulset/db", "--replicas=1")

    wait_until_gone(lab, second)
    assert is_intact(lab, first)
    assert verdicts.ask(lab, stateful_set).verdict == "deny"


def test_an_operator_replaces_a_replicas_volume_and_nobody_else_may(lab, guard, tenant):
    database = lab.api.create(manifest("early.example.com/v1/Earlybird", "db", tenant))
    data = bound_claim(lab, "db-2", tenant, owner=database)
    rules = chartparts.rule("early.example.com", "*", "*"), chartparts.rule("", "persistentvolumeclaims", "*")
    workload = chartparts.deployment("operator", tenant, chartparts.pod_spec("operator"))
    for obj in (
        *chartparts.account("operator", tenant, *rules),
        *chartparts.account("ci", tenant, *rules),
        *chartparts.account("dashboard", tenant, chartparts.rule("*", "*", "*")),
        chartparts.deployment("dashboard", tenant, chartparts.pod_spec("dashboard")),
        workload,
    ):
        lab.api.create(obj)
    operator, *others = (
        lab.api.with_token(lab.token(tenant, name)) for name in ("operator", "ci", "dashboard")
    )

    def denial(api):
        try:
            api.delete(*address(data))
        except ApiError as error:
            return error.message
        return ""

    wait_for(lambda: all("protected" in denial(api) for api in others), "the others to be refused")
    assert verdicts.delete(lab, data).verdict == "deny"
    wait_for(lambda: not denial(operator), "the operator's delete to be admitted")
    wait_until_gone(lab, data)


@pytest.mark.parametrize("kind", ["Pod", "Job"])
def test_scratch_space_goes_with_its_owner(lab, guard, tenant, kind):
    spec = chartparts.pod_spec()
    owner = chartparts.job("x", tenant, spec) if kind == "Job" else manifest("v1/Pod", "x", tenant, spec=spec)
    scratch = bound_claim(lab, "scratch", tenant, owner=lab.api.create(owner))

    assert verdicts.delete(lab, owner).verdict == "allow"

    wait_for(lambda: not exists(lab, scratch), "the scratch space to go")
