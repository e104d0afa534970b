"""What counts as stranded, for `status` and the metric."""

import pytest

from tests.support.worlds.world import FINALIZER, KUSTOMIZATION, NOW, WIDGET, World, beside, may
from webhook.diagnosis.stranded import OVERDUE_SECONDS, stranded
from webhook.graph import refs
from webhook.graph.names import MODE

POOL = "MachinePool.cluster.x-k8s.io"


@pytest.fixture
def world():
    world = World()
    world.home = world.namespace("tenant", "audit")
    world.widget = world.finalized(WIDGET, "tenant/one")
    world.definition = world.crd(WIDGET)
    world.parts = world.operator("ops/widgets")
    world.add(refs.ROLE, "ops/unrelated")
    world.bind("ops/unrelated", "view", refs.Ref(refs.ACCOUNT, "ops", "other"))
    return world


def found(world):
    return [(cause.code, *cause.objects) for cause in stranded(world.view())]


def test_a_deletion_that_is_only_slow_is_not_stranded(world):
    world.start_deleting(world.widget, at=NOW - 10 * OVERDUE_SECONDS)
    assert found(world) == []


@pytest.mark.parametrize("is_terminating", [False, True], ids=["live", "terminating"])
@pytest.mark.parametrize(
    ("lost", "code"),
    [
        pytest.param(0, "controller-missing", id="its Deployment"),
        pytest.param(1, "provider-missing", id="its account"),
        pytest.param(4, "provider-missing", id="what it mounts"),
    ],
)
def test_the_controller_has_lost(world, lost, code, is_terminating):
    if is_terminating:
        world.start_deleting(world.widget)
    world.remove(world.parts[lost])

    assert found(world) == [(code, world.widget)]

    world.mark(world.home, "labels", {MODE: "off"})
    assert found(world) == []


def test_a_controller_that_has_left_no_trace_may_run_elsewhere_until_a_deletion_waits_for_it(world):
    world.remove(*world.parts)
    world.add(refs.SECRET, "ops/any")
    assert found(world) == []

    world.start_deleting(world.widget)
    assert found(world) == [("controller-missing", world.widget)]


def test_the_release_that_installed_the_crd_has_gone(world):
    world.release("ops/widgets", world.definition, *world.parts)
    world.remove(*world.parts, refs.Ref(refs.SECRET, "ops", "sh.helm.release.v1.widgets.v1"))

    [cause] = stranded(world.view())

    assert cause.message.startswith(f"Deleting Widget tenant/one would hang on the finalizer {FINALIZER}.")


def test_a_cloud_gets_time_to_finalize_an_ingress(world):
    ingress = world.finalized("Ingress.networking.k8s.io", "tenant/web", "some-cloud.io/balancer")
    world.start_deleting(ingress, at=NOW - 60)
    assert found(world) == []

    world.start_deleting(ingress, at=NOW - OVERDUE_SECONDS - 1)
    assert found(world) == [("controller-missing", ingress)]


def test_a_cluster_without_secrets_may_be_new_until_it_is_deleted(world):
    cluster = world.cluster("tenant/prod")
    pool = world.add(POOL, "tenant/pool", labels={"cluster.x-k8s.io/cluster-name": "prod"})
    world.metadata(cluster)["finalizers"] = ["kubernetes.io/any"]
    world.remove(beside(world.sync(cluster), refs.SECRET, "-kubeconfig"))
    assert found(world) == []

    for ref in (world.home, cluster, pool):
        world.start_deleting(ref)
    [cause] = stranded(world.view())

    assert cause.message.startswith("Namespace tenant is stuck. Cluster tenant/prod")
    assert cause.repairs[0].commands == ("pruneguard why namespace/tenant",)


def test_objects_that_have_lost_the_same_provider_share_one_entry(world):
    for name in "ab":
        root = world.kustomization(f"tenant/{name}", world.widget, serviceAccountName="deployer")
        world.metadata(root)["finalizers"] = ["kubernetes.io/any"]
        world.sync(root)

    [cause] = stranded(world.view())

    assert [ref.kind for ref in cause.objects] == [KUSTOMIZATION] * 2
    assert "would hang without ServiceAccount tenant/deployer" in cause.message


def test_a_namespace_is_stranded_while_an_api_is_unavailable(world):
    status = {"conditions": [{"type": "Available", "status": "False", "message": "no endpoints"}]}
    world.add(refs.API_SERVICE, "v1.metrics.example.com", status=status)
    assert found(world) == []

    world.start_deleting(world.home)
    assert found(world) == [("api-unavailable", world.home)]


def test_what_cannot_be_read_is_not_taken_for_lost(world):
    world.start_deleting(world.widget)
    world.remove(world.parts[0])
    world.graph.unread["Deployment.apps"] = "forbidden"
    assert found(world) == []


@pytest.mark.parametrize("role", ["edit", "support"])
def test_the_account_of_a_person_or_a_pipeline_is_no_trace_of_a_controller(world, role):
    world.remove(*world.parts)
    reads = {"apiGroups": ["example.com"], "resources": ["*"], "verbs": ["get"]}
    rules = [may("example.com", "widgets")] if role == "edit" else [may("*", "*"), reads]
    world.add(refs.CLUSTER_ROLE, role, rules=rules)
    world.bind("tenant/ci", role, world.add(refs.ACCOUNT, "tenant/ci"))

    assert found(world) == []
