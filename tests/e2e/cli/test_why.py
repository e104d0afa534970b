"""`why` names the cause of each incident after it has gone wrong unguarded, and its repairs work."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.helm import hook_account, hook_litter, stale_leases
from lab.scenarios.helm.chartparts import hook, job, manifest, pod_spec
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import annotate, exists, live, secret, wait_until_gone, wait_until_present
from lab.scenarios.operators import any_operator, orphaned_finalizer
from lab.standins import olm
from lab.standins.kubelet.node import HOLD
from lab.standins.kubelet.podlogs import serve_logs
from lab.standins.metadata import condition, is_deleting
from lab.wait import wait_for
from tests.support.cli import kind_and_name, pruneguard, release_target, report, target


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
    return "".join(verdicts.paste(lab, command) for command in repair["commands"])


def user_of(account):
    return "system:serviceaccount:{namespace}:{name}".format_map(account["metadata"])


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
    assert {"Job/migrate", "Job/seed", "Pod/smoke-test"} <= set(map(kind_and_name, cause["objects"]))
    apply(lab, cause["repairs"][0])
    wait_for(lambda: not release.leftovers(), "the leftovers to go")
    assert len(release.remaining()) == len(release.data)


@pytest.mark.overlap("wrecks")
def test_an_uninstall_hangs_on_a_hook_that_has_lost_its_account(lab, wrecks):
    with hook_account.set_up(lab, 4) as release:
        release.fail_uninstall()

        cause = only_cause(lab, *release_target(release))

        assert cause["code"] == "provider-missing"
        assert f"has lost ServiceAccount {release.namespace}/{release.account}" in cause["message"]
        assert [repair["destructive"] for repair in cause["repairs"]] == [False, False, False, True]
        apply(lab, cause["repairs"][1])
        apply(lab, cause["repairs"][2])
        assert release.status() is None


@pytest.mark.overlap("wrecks")
def test_a_hook_that_has_lost_more_is_repaired_from_the_releases_manifest(lab, wrecks):
    with hook_account.set_up(lab, 4) as release:
        release.fail_uninstall()
        lab.api.delete("ClusterRoleBinding", release.account)
        _, restore, again, _ = only_cause(lab, *release_target(release))["repairs"]

        lab.kubectl("apply", "-f", "-", input=apply(lab, restore))
        apply(lab, again)

        assert release.status() is None


@pytest.mark.overlap("wrecks")
def test_an_uninstall_hangs_on_a_hook_that_lacks_verbs(lab, wrecks):
    with hook_account.set_up(lab, 4, variant="missing-verbs") as release:
        release.hold_node()
        release.start_uninstall()
        wait_for(lambda: release.status() == "uninstalling", "the uninstall to begin")

        cause = only_cause(lab, *release_target(release))

        assert cause["code"] == "verb-missing"
        assert "may not list, watch nodes" in cause["message"]


@pytest.mark.overlap("wrecks")
def test_an_uninstall_has_timed_out_on_a_hook_that_helm_then_deleted(lab, wrecks):
    namespace = lab.namespace("endless")
    endless = job("endless", namespace, pod_spec(script="true"), {HOLD: "true"})
    manifests = [secret("settings", namespace), hook(endless, "pre-delete", policy="hook-failed")]
    with Release(lab, 4, unique("endless"), namespace, manifests) as release:
        release.install()
        uninstall = release.start_uninstall("--timeout=5m")
        wait_until_present(lab, endless)
        look = only_cause(lab, *release_target(release))["repairs"][1]
        assert "Pods Statuses" in apply(lab, look)
        uninstall.kill()
        lab.api.delete(*address(endless))
        release.uninstall("--timeout=1s", check=False)
        wait_until_gone(lab, endless)

        cause = only_cause(lab, *release_target(release))

        assert cause["code"] == "hook-unfinished"
        assert f"Job {namespace}/endless did not finish" in cause["message"]
        apply(lab, cause["repairs"][-1])
        assert (release.status(), release.remaining()) == (None, [])


@pytest.mark.overlap("wrecks")
def test_a_machine_of_a_live_cluster_cannot_be_drained_without_its_secrets(lab, wrecks):
    cluster = WorkloadCluster(lab, lab.namespace("live")).create()
    lost = [cluster.certificates[0], cluster.kubeconfig]
    machine = next(one for one in cluster.machines() if "workers" in one["metadata"]["name"])
    for obj in (*lost, machine):
        lab.api.delete(*address(obj))
    cluster.wait_until_stranded()

    cause = only_cause(lab, *target(cluster.cluster))

    assert all(f"Secret {cluster.namespace}/{obj['metadata']['name']}" in cause["message"] for obj in lost)
    assert only_cause(lab, *target(machine)) == cause
    running = cluster.in_cloud()
    apply(lab, cause["repairs"][1])
    wait_until_gone(lab, machine)
    assert set(running) - set(cluster.in_cloud()) == {f"instance {machine['metadata']['name']}"}


def test_a_pool_is_stranded_without_its_kubeconfig_until_it_is_given_a_timeout(lab, wrecks):
    prune = wrecks[cluster_prune]
    wait_until_gone(lab, prune.cluster.kubeconfig)
    prune.cluster.release()
    prune.cluster.wait_until_stranded()
    wait_for(lambda: not prune.cluster.machines(), "the Machines to go undrained")

    cause = only_cause(lab, *target(prune.namespace))
    text = pruneguard(lab, "why", *target(prune.cluster.pool)).stdout

    assert cause["code"] == "provider-missing"
    assert f"has lost Secret {prune.cluster.namespace}/prod-kubeconfig" in cause["message"]
    assert cause["message"] in text
    assert "cannot be put back" in cause["repairs"][1]["action"]
    assert only_cause(lab, *target(prune.root)) == cause
    apply(lab, cause["repairs"][0])
    wait_until_gone(lab, prune.cluster.pool)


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


@pytest.mark.overlap("wrecks")
def test_a_controller_has_lost_its_account_and_then_a_pod_does_not_stop(lab, wrecks):
    with any_operator.set_up(lab, 4, resources="beside", count=1) as release, serve_logs(lab):
        [resource], [pod], account = release.resources(), release.pods(), release.part("ServiceAccount")
        role = release.part("ClusterRole")
        assert report(lab, "why", *target(resource))["exit"] == 0
        release.kubelet.linger(pod)
        # It may still update its resources, but fails to read them.
        lab.api.patch(*address(role), {"rules": [role["rules"][0] | {"verbs": ["list", "watch", "update"]}]})
        question = ("auth", "can-i", "get", release.kind, "--as", user_of(account))
        wait_for(lambda: lab.kubectl(*question, check=False).returncode, "the right to be lost")
        lab.api.delete(*address(resource))
        read_log = only_cause(lab, *target(resource))["repairs"][0]
        wait_for(lambda: "forbidden" in apply(lab, read_log), "the log to tell")
        lab.api.delete(*address(account))
        cause = only_cause(lab, *target(resource))
        assert cause["code"] == "provider-missing"
        for obj in (account, role):
            lab.api.apply(obj)

        apply(lab, cause["repairs"][0])

        wait_until_gone(lab, resource)
        wait_for(lambda: is_deleting(live(lab, pod)), "the old Pod to be replaced")

        apply(lab, only_cause(lab, *target(pod))["repairs"][1])

        assert not exists(lab, pod)


@pytest.mark.overlap("wrecks")
def test_a_cluster_is_paused(lab, wrecks):
    cluster = WorkloadCluster(lab, lab.namespace("paused")).create()
    cluster.pause()
    annotate(lab, cluster.cluster, "cluster.x-k8s.io/paused", "")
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
        apply(lab, cause["repairs"][1])
        assert not exists(lab, api)
    finally:
        lab.api.delete(*address(api))
