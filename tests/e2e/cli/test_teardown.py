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
from lab.scenarios.operators import any_operator, orphaned_finalizer
from lab.standins.metadata import condition
from lab.wait import wait_for
from tests.support.cli import kind_and_name, pruneguard, release_target, report, start, target
from webhook.planning.suspension import SUSPENDED, deletion_patch


def tear_down(lab, *args, timeout="90s", **options):
    return pruneguard(lab, "teardown", *args, "--yes", "--timeout", timeout, **options)


def assert_nothing_is_left(lab, scenario):
    objects = [
        *scenario.kustomizations,
        scenario.organization,
        scenario.namespace,
        *scenario.cluster.manifests,
    ]
    assert [address(obj) for obj in objects if exists(lab, obj)] == []
    assert scenario.cluster.in_cloud() == []


def assert_release_is_gone(lab, release):
    assert (release.status(), release.versions()) == (None, [])
    assert not lab.api.get("Namespace", release.olm_namespace)
    assert not lab.api.get("Namespace", release.operator_namespace)


def test_a_guarded_release_and_a_guarded_cluster_go_in_order(lab, guard):
    with orphaned_finalizer.set_up(lab, 3, "enforce") as release:
        meanwhile = start(lab, "teardown", *release_target(release), "--yes", helm=3)
        scenario = cluster_prune(lab, "enforce", made_by="App")
        verdicts.wait_for_verdict(lab, scenario.root, "deny")

        result, uninstall = tear_down(lab, *target(scenario.root)), meanwhile.wait(120)

        assert (result.exit_code, uninstall.returncode) == (0, 0), result.output + uninstall.stderr
        assert_nothing_is_left(lab, scenario)
        assert_release_is_gone(lab, release)


def test_an_operator_that_is_only_guessed_outlasts_its_resources(lab, no_guard):
    with any_operator.set_up(lab, 4) as release:
        result = tear_down(lab, *release_target(release))

        assert result.exit_code == 0, result.output
        assert result.stdout.count(f"Deleting {release.kind.partition('.')[0]} ") == 2
        assert (release.resources(), release.remaining()) == ([], [])


@pytest.fixture
def unguarded_release(lab, no_guard):
    set_up = orphaned_finalizer.set_up_upstream if RENDERED.is_dir() else orphaned_finalizer.set_up
    with set_up(lab, 4) as release:
        yield release


def test_unguarded_a_release_goes_in_one_run_and_a_cluster_over_a_timeout_and_a_second(
    lab, unguarded_release
):
    meanwhile = start(lab, "teardown", *release_target(unguarded_release), "--yes")
    scenario = cluster_prune(lab, nesting=1, interval="1s")
    scenario.cluster.hold()

    first = tear_down(lab, *target(scenario.root), timeout="2s")

    assert first.exit_code == 1
    assert f"timed out waiting for Cluster {scenario.cluster.namespace}/prod (finalizer " in first.stderr
    assert [live(lab, one)["spec"]["suspend"] for one in scenario.kustomizations] == [True, True]
    assert exists(lab, scenario.cluster.kubeconfig)
    leftovers = report(lab, "status", "-n", "flux-system")["leftovers"]
    [undo] = [one for one in leftovers if one["object"]["name"] == scenario.root["metadata"]["name"]]
    assert undo["command"] in first.stderr
    verdicts.paste(lab, undo["command"])
    assert "suspend" not in live(lab, scenario.root)["spec"]
    assert SUSPENDED not in live(lab, scenario.root)["metadata"].get("annotations", {})

    scenario.cluster.release()
    second = tear_down(lab, *target(scenario.root))

    assert second.exit_code == 0, second.output
    assert_nothing_is_left(lab, scenario)
    uninstall = meanwhile.wait(120)
    assert uninstall.returncode == 0, uninstall.stderr
    assert_release_is_gone(lab, unguarded_release)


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
    assert "deletionTimestamp" not in live(lab, newcomer.cluster)["metadata"]
    assert "deletionTimestamp" not in live(lab, application)["metadata"]


class TestARunThatWaitsForACluster:
    @pytest.fixture
    def cluster(self, lab, no_guard):
        cluster = WorkloadCluster(lab, lab.namespace("waiting"), provider="hetzner")
        cluster.hold()
        yield cluster
        cluster.release()
        lab.api.delete("Namespace", cluster.namespace)

    def deploy(self, lab, cluster, *others):
        """The cluster needs the credentials, so it goes in a step of its own."""
        manifests = [*cluster.credentials, *cluster.manifests, *others]
        root = gitops.deploy(lab, manifests, cluster.namespace)
        cluster.wait_until_running()
        return root

    def start_waiting(self, lab, root):
        run = start(lab, "teardown", *target(root), "--yes")
        wait_for(lambda: "Waiting for" in run.stdout or run.returncode is not None, "the teardown to wait")
        assert run.returncode is None, run.stderr
        return run

    def test_ends_on_sigterm_with_the_way_back_and_leaves_the_users_own_suspension(self, lab, cluster):
        paused = gitops.kustomization(lab, "paused", cluster.namespace)
        spared = manifest("v1", "ConfigMap", "spared", cluster.namespace)
        root = self.deploy(lab, cluster, paused)
        gitops.commit(lab, paused, [spared])
        lab.api.patch(*address(paused), {"spec": {"suspend": True}})
        before = [live(lab, one)["spec"] for one in (root, paused)]
        run = self.start_waiting(lab, root)
        assert live(lab, root)["spec"]["suspend"]

        assert run.stop() == 130, run.stderr

        assert f"{root['metadata']['name']} stays suspended" in run.stderr
        [undo] = (line for line in run.stderr.splitlines() if "kubectl" in line)
        undone = json.loads(verdicts.paste(lab, f"{undo} --dry-run=server -o json"))
        assert [undone["spec"], live(lab, paused)["spec"]] == before

        cluster.release()
        again = start(lab, "teardown", *target(root), "--yes").wait(60)

        assert again.returncode == 0, again.stderr
        assert [exists(lab, one) for one in (root, paused, spared)] == [False, False, True]
        assert cluster.in_cloud() == []

    @pytest.mark.parametrize("owned", [False, True], ids=["plain", "with an owner that stays"])
    def test_stops_if_an_inventory_has_grown(self, lab, cluster, owned):
        apps = gitops.kustomization(lab, "apps", cluster.namespace)
        newcomer = manifest("v1", "ConfigMap", "newcomer", cluster.namespace)
        if owned:
            uid = lab.api.require("ServiceAccount", "default", cluster.namespace)["metadata"]["uid"]
            owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": uid}
            newcomer["metadata"]["ownerReferences"] = [owner]
        root = self.deploy(lab, cluster, apps)
        run = self.start_waiting(lab, root)

        gitops.commit(lab, apps, [newcomer])
        cluster.release()
        result = run.wait(60)

        assert (result.returncode, exists(lab, newcomer)) == (1, True), result.stdout
        assert f"ConfigMap {cluster.namespace}/newcomer was not in the plan" in result.stderr
        assert "stays suspended" in result.stderr

    def test_stops_if_the_user_suspends_what_was_to_prune(self, lab, cluster):
        apps = gitops.kustomization(lab, "apps", cluster.namespace)
        settings = manifest("v1", "ConfigMap", "settings", cluster.namespace)
        root = self.deploy(lab, cluster, apps)
        gitops.commit(lab, apps, [settings])
        run = self.start_waiting(lab, root)

        lab.api.patch(*address(apps), {"spec": {"suspend": True}})
        cluster.release()
        result = run.wait(60)

        assert result.returncode == 1
        assert f"Kustomization {cluster.namespace}/apps would no longer delete" in result.stderr
        assert live(lab, apps)["spec"]["suspend"]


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
