"""`why` names the cause of each incident after it has gone wrong unguarded, and its repairs work."""

import contextlib
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import any_operator, hook_account, hook_litter, orphaned_finalizer, stale_leases
from lab.scenarios.chartparts import manifest
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import live, wait_until_gone
from lab.standins import olm
from lab.standins.metadata import condition
from lab.wait import wait_for
from tests.cli.running import pruneguard, release_target, report, short, target


@pytest.fixture(scope="module")
def wrecks(lab, shared_guard):
    """The slow incidents, set off together."""

    def uninstalled(set_up):
        release = set_up(lab, 4)
        release.uninstall()
        return release

    shared_guard.close()
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        prune = cluster_prune(lab)
        stack.callback(prune.cluster.abandon)
        prune.cluster.hold()
        lab.api.delete(*address(prune.root))
        scenarios = (orphaned_finalizer, stale_leases, hook_litter)
        releases = map(stack.enter_context, pool.map(uninstalled, [one.set_up for one in scenarios]))
        yield dict(zip(scenarios, releases, strict=True)) | {cluster_prune: prune}


def only_cause(lab, *args):
    found = report(lab, "why", *args)
    assert found["exit"] == 1
    assert len(found["causes"]) == 1, found["causes"]
    return found["causes"][0]


def apply(lab, repair):
    assert repair["commands"]
    for command in repair["commands"]:
        program, *arguments = shlex.split(command)
        lab.helm(4, *arguments) if program == "helm" else verdicts.paste(lab, command)


def test_stale_leases_are_the_leftovers_of_a_release_that_has_gone(lab, wrecks):
    release = wrecks[stale_leases]
    release.wait_until_uninstalled()

    cause = only_cause(lab, *release_target(release))

    assert cause["code"] == "lease-left"
    assert {one["name"] for one in cause["objects"]} == release.holders().keys()
    apply(lab, cause["repairs"][-1])
    assert release.holders() == {}


def test_finished_hooks_are_leftovers_but_their_volumes_are_not(lab, wrecks):
    release = wrecks[hook_litter]
    wait_for(lambda: len(release.pods()) == len(release.jobs) + 1, "the workload's Pods to go")

    cause = only_cause(lab, *release_target(release))

    assert cause["code"] == "hook-left"
    assert {"Job/migrate", "Job/seed", "Pod/smoke-test"} <= set(map(short, cause["objects"]))
    apply(lab, cause["repairs"][0])
    wait_for(lambda: not release.litter(), "the litter to go")
    assert len(release.remaining()) == len(release.data)


def test_an_uninstall_hangs_on_a_hook_that_has_lost_its_account(lab, wrecks):
    with hook_account.set_up(lab, 4) as release:
        release.fail_uninstall()

        cause = only_cause(lab, *release_target(release))

        assert cause["code"] == "provider-missing"
        assert f"has lost ServiceAccount {release.namespace}/{release.account}" in cause["message"]
        assert [repair["destructive"] for repair in cause["repairs"]] == [False, False, True]
        apply(lab, cause["repairs"][0])
        apply(lab, cause["repairs"][1])
        assert release.status() is None


def test_an_uninstall_hangs_on_a_hook_that_lacks_verbs(lab, wrecks):
    with hook_account.set_up(lab, 4, variant="missing-verbs") as release:
        release.hold_node()
        release.start_uninstall()
        wait_for(lambda: release.status() == "uninstalling", "the uninstall to begin")

        cause = only_cause(lab, *release_target(release))

        assert cause["code"] == "verb-missing"
        assert "may not list, watch nodes" in cause["message"]


def test_machines_are_stranded_without_their_kubeconfig(lab, wrecks):
    prune = wrecks[cluster_prune]
    prune.cluster.wait_until_stranded()

    cause = only_cause(lab, *target(prune.namespace))
    text = pruneguard(lab, "why", *target(prune.cluster.pool)).stdout

    assert cause["code"] == "provider-missing"
    assert f"has lost Secret {prune.cluster.namespace}/prod-kubeconfig" in cause["message"]
    assert cause["message"] in text
    assert "cannot be put back" in cause["repairs"][0]["action"]
    assert only_cause(lab, *target(prune.root)) == cause


def test_a_namespace_waits_for_a_controller_that_has_gone(lab, wrecks):
    release = wrecks[orphaned_finalizer]
    wait_for(lambda: release.stuck_on(release.operator_namespace), "the Namespace to stick")

    cause = only_cause(lab, f"ns/{release.operator_namespace}")

    assert cause["code"] == "controller-missing"
    for part in (olm.FINALIZER, "olm-operator", f"Helm release {release.namespace}/{release.name}"):
        assert part in cause["message"]
    assert cause in report(lab, "why", *release_target(release))["causes"]
    assert [repair["destructive"] for repair in cause["repairs"]] == [False, True]
    apply(lab, cause["repairs"][1])
    assert release.versions() == []


def test_a_controller_is_scaled_to_zero(lab, wrecks):
    with any_operator.set_up(lab, 4, resources="beside", count=1) as release:
        [resource] = release.resources()
        assert report(lab, "why", *target(resource))["exit"] == 0
        lab.api.patch(*address(release.part("Deployment")), {"spec": {"replicas": 0}})
        wait_for(lambda: not release.pods(), "the operator to stop")
        lab.api.delete(*address(resource))

        cause = only_cause(lab, *target(resource))

        assert cause["code"] == "controller-stopped"
        apply(lab, cause["repairs"][0])
        wait_until_gone(lab, resource)


def test_a_cluster_is_paused(lab, wrecks):
    cluster = WorkloadCluster(lab, lab.namespace("paused")).create()
    cluster.pause()
    lab.api.delete(*address(cluster.cluster))

    cause = only_cause(lab, *target(cluster.cluster))

    assert cause["code"] == "paused"
    apply(lab, cause["repairs"][0])
    cluster.wait_until_gone()


def test_a_namespace_waits_for_a_dead_api(lab, wrecks):
    group, namespace = f"{unique('metrics')}.example.com", lab.namespace("dead-api")
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"namespace": namespace, "name": "absent"}, "insecureSkipTLSVerify": True}
    api = lab.api.create(manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=spec))
    try:
        wait_for(lambda: condition(live(lab, api), "Available"), "the API to be found dead")
        lab.api.delete("Namespace", namespace)

        cause = only_cause(lab, f"ns/{namespace}")

        assert cause["code"] == "api-unavailable"
        assert f"APIService v1.{group} is unavailable" in cause["message"]
        assert cause["repairs"][1]["commands"] == [f"kubectl delete apiservice v1.{group}"]
    finally:
        lab.api.delete(*address(api))
