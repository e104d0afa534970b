"""`teardown` takes a setup to nothing, with the webhook and without."""

import json

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.helm.chart import RENDERED
from lab.scenarios.helm.chartparts import RBAC, manifest, rule
from lab.scenarios.objects import exists, live
from lab.scenarios.operators import orphaned_finalizer
from lab.standins.metadata import condition
from lab.wait import wait_for
from tests.support.cli import kind_and_name, pruneguard, release_target, report, start, target
from webhook.planning.suspension import SUSPENDED, deletion_patch


def tear_down(lab, *args, **options):
    return pruneguard(lab, "teardown", *args, "--yes", "--timeout=90s", **options)


def test_a_guarded_cluster_goes_in_order(lab, guard):
    scenario = cluster_prune(lab, "enforce", made_by="App", nesting=1)
    verdicts.wait_for_verdict(lab, scenario.root, "deny")

    result = tear_down(lab, *target(scenario.root))

    assert (result.exit_code, result.stdout.count("Suspending Kustomization")) == (0, 2), result.output
    objects = [
        *scenario.kustomizations,
        scenario.organization,
        scenario.namespace,
        *scenario.cluster.manifests,
    ]
    assert [address(obj) for obj in objects if exists(lab, obj)] == []
    assert scenario.cluster.in_cloud() == []


@pytest.mark.overlap("no_guard")
def test_with_no_webhook_a_release_of_olm_goes_in_one_run(lab, no_guard):
    set_up = orphaned_finalizer.set_up_upstream if RENDERED.is_dir() else orphaned_finalizer.set_up
    with set_up(lab, 4) as release:
        result = start(lab, "teardown", *release_target(release), "--yes").wait(120)

        assert result.returncode == 0, result.stderr
        assert (release.status(), release.versions()) == (None, [])
        assert not lab.api.get("Namespace", release.olm_namespace)
        assert not lab.api.get("Namespace", release.operator_namespace)


@pytest.mark.overlap("no_guard")
def test_a_timeout_and_sigterm_give_the_way_back_and_leave_the_users_own_suspension(lab, no_guard):
    cluster = WorkloadCluster(lab, lab.namespace("waiting"), provider="hetzner")
    home = cluster.namespace
    paused, spared = gitops.kustomization(lab, "paused", home), manifest("v1", "ConfigMap", "spared", home)
    # The cluster needs the credentials, so it goes in a step of its own. Flux would soon put it back.
    root = gitops.deploy(lab, [*cluster.credentials, *cluster.manifests, paused], home, interval="1s")
    cluster.wait_until_running()
    cluster.hold()
    gitops.commit(lab, paused, [spared])
    lab.api.patch(*address(paused), {"spec": {"suspend": True}})
    before = [live(lab, one)["spec"] for one in (root, paused)]

    run = start(lab, "teardown", *target(root), "--yes")
    wait_for(lambda: "Waiting for" in run.stdout or run.returncode is not None, "the teardown to wait")
    assert live(lab, root)["spec"]["suspend"]

    assert run.stop() == 130, run.stderr
    assert f"{root['metadata']['name']} stays suspended" in run.stderr
    [undo] = report(lab, "status", "-n", home)["leftovers"]
    assert undo["command"] in run.stderr
    verdicts.paste(lab, undo["command"])
    assert [live(lab, one)["spec"] for one in (root, paused)] == before
    assert SUSPENDED not in live(lab, root)["metadata"].get("annotations", {})

    timed_out = start(lab, "teardown", *target(root), "--yes", "--timeout=1s").wait(60)

    assert (timed_out.returncode, undo["command"] in timed_out.stderr) == (1, True)
    assert f"timed out waiting for Cluster {home}/prod (finalizer " in timed_out.stderr
    assert exists(lab, cluster.kubeconfig)

    cluster.release()
    last = start(lab, "teardown", *target(root), "--yes").wait(60)

    assert last.returncode == 0, last.stderr
    assert [exists(lab, one) for one in (root, paused, spared)] == [False, False, True]
    assert cluster.in_cloud() == []


def test_a_kustomization_that_is_resumed_for_its_deletion_applies_nothing_but_still_prunes(lab):
    namespace = lab.namespace("resumed")
    kept, removed = (manifest("v1", "ConfigMap", name, namespace) for name in ("kept", "removed"))
    reader = gitops.deploy(lab, [kept, removed])
    lab.api.patch(*address(reader), {"spec": {"suspend": True}})
    lab.api.delete(*address(removed))
    lab.api.patch(*address(reader), {"spec": {"suspend": False}})
    wait_for(lambda: exists(lab, removed), "a plain resume to put it back")

    lab.api.patch(*address(reader), deletion_patch("Kustomization.kustomize.toolkit.fluxcd.io"))

    def tries():
        return condition(live(lab, reader), "Ready").get("reason") == "DependencyNotReady"

    wait_for(tries, "Flux to stop at the dependency")
    lab.api.delete(*address(removed))
    lab.api.patch_status(*address(reader), {"conditions": None})
    wait_for(tries, "Flux to try again")
    assert not exists(lab, removed)
    lab.api.delete(*address(reader))
    wait_for(lambda: not exists(lab, kept), "the prune")


@pytest.mark.overlap("no_guard")
def test_an_application_stops_healing_and_a_cluster_that_came_meanwhile_stops_the_run(lab, no_guard):
    namespace = lab.namespace("argo")
    cluster, newcomer = (WorkloadCluster(lab, namespace, name, provider="hetzner") for name in ("a", "b"))
    cluster.create_prerequisites()
    contents = [manifest("v1", "Namespace", namespace), *cluster.manifests]
    application, _ = gitops.application(lab, lab.namespace("argocd"), contents)
    healing = {"automated": {"selfHeal": True}}
    lab.api.patch(*address(application), {"spec": {"syncPolicy": healing}})
    cluster.wait_until_running()
    cluster.hold()
    run = start(lab, "teardown", *target(application), "--yes")
    cluster.wait_until_draining()
    suspended = live(lab, application)
    newcomer.create()
    cluster.release()

    result = run.wait(60)

    assert "automated" not in suspended["spec"]["syncPolicy"]
    assert json.loads(suspended["metadata"]["annotations"][SUSPENDED])["spec"] == {"syncPolicy": healing}
    assert result.returncode == 1
    assert f"Cluster {namespace}/b was not in the plan" in result.stderr
    assert "stays suspended" in result.stderr
    assert "deletionTimestamp" not in live(lab, newcomer.cluster)["metadata"]
    assert "deletionTimestamp" not in live(lab, application)["metadata"]


class TestNothingIsDeleted:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, lab):
        scenario = cluster_prune(lab)
        yield scenario
        assert "deletionTimestamp" not in live(lab, scenario.cluster.cluster)["metadata"]
        assert "suspend" not in live(lab, scenario.root)["spec"]

    def test_with_no_terminal_and_no_yes(self, lab, scenario):
        result = pruneguard(lab, "teardown", *target(scenario.root))

        assert result.exit_code == 2
        assert "Safe order" in result.stdout
        assert "pass --yes" in result.stderr

    def test_if_git_outside_the_plan_would_put_it_back(self, lab, scenario):
        result = tear_down(lab, *target(scenario.namespace))

        assert result.exit_code == 1
        assert (
            f"would put Cluster {scenario.cluster.namespace}/prod back. Remove it from Git" in result.stderr
        )
        recreated = report(lab, "plan", *target(scenario.namespace))["recreated"]
        assert "Cluster/prod" in [kind_and_name(one["object"]) for one in recreated]

    def test_if_the_user_may_not_carry_out_the_last_step(self, lab, scenario, request):
        name = lab.namespace("junior")
        rules = [rule("*", "*", "get", "list", "watch", "patch"), rule("cluster.x-k8s.io", "*", "delete")]
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": name}]
        lab.api.create(manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules))
        lab.api.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=subjects))
        # Later tests would take an idle account with these rights for a Cluster API controller that has gone.
        request.addfinalizer(lambda: lab.api.delete("ClusterRoleBinding", name))
        kubeconfig = lab.kubeconfig_for(lab.token(name, "default"))
        question = ("auth", "can-i", "list", "secrets", "--kubeconfig", kubeconfig)
        wait_for(lambda: lab.kubectl(*question, check=False).returncode == 0, "the binding to count")

        result = tear_down(lab, *target(scenario.root), kubeconfig=kubeconfig)

        assert result.exit_code == 2
        assert "you may not delete Kustomization flux-system/" in result.stderr
