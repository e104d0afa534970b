"""A diagnosis names the root cause, and not what merely waits for it."""

import pytest

from tests.support.worlds.world import CLUSTER, FINALIZER, MACHINE, WIDGET, World, beside
from webhook.diagnosis.diagnose import diagnose, objects_involved
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph import refs
from webhook.graph.records import Controller, Observation
from webhook.graph.refs import ApiKind

POOL = "MachinePool.cluster.x-k8s.io"
OF_PROD = {"cluster.x-k8s.io/cluster-name": "prod"}


@pytest.fixture
def world():
    world = World()
    world.home = world.namespace("tenant")
    world.start_deleting(world.home)
    return world


@pytest.fixture
def operator(world):
    parts = world.operator("ops/widgets")
    world.bind("ops/unrelated", "widgets", refs.Ref(refs.ACCOUNT, "ops", "other"))
    world.add(refs.ROLE, "ops/unrelated")
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(parts[0], "widgets", "program"),)))
    world.start_deleting(world.add(WIDGET, "tenant/one"), FINALIZER)
    return parts


def causes(world, **symptoms):
    view = world.view()
    return diagnose(view, objects_involved(view, world.graph.find([world.home])), Symptoms(**symptoms))


@pytest.mark.parametrize(
    ("lost", "code", "words"),
    [
        pytest.param(0, "controller-missing", "Deployment ops/widgets, is not in", id="its Deployment"),
        pytest.param(1, "provider-missing", "has lost ServiceAccount ops/widgets", id="its account"),
        pytest.param(2, "verb-missing", "neither update nor patch widgets.example.com", id="its role"),
        pytest.param(3, "verb-missing", "neither update nor patch widgets.example.com", id="its binding"),
        pytest.param(4, "provider-missing", "has lost Secret ops/widgets", id="what it mounts"),
    ],
)
def test_a_controller_has_lost(world, operator, lost, code, words):
    assert [cause.code for cause in causes(world)] == ["finalizer-pending"]

    world.remove(operator[lost])

    [cause] = causes(world)
    assert cause.code == code
    assert words in cause.message
    assert [repair.destructive for repair in cause.repairs][-2:] == [False, True]


def test_what_the_user_may_not_list_is_not_called_missing(world, operator):
    world.remove(operator[4])
    world.graph.unread[refs.SECRET] = "forbidden"

    assert [cause.code for cause in causes(world)] == ["finalizer-pending"]


def test_an_unknown_controller_is_named_by_its_field_manager(world):
    widget = world.start_deleting(world.add(WIDGET, "tenant/one"), FINALIZER)
    entry = {
        "manager": "widgetd",
        "fieldsV1": {"f:metadata": {"f:finalizers": {".": {}, f'v:"{FINALIZER}"': {}}}},
    }
    symptoms = Symptoms()
    symptoms.read_stuck(world.view(), widget, {"metadata": {"managedFields": [entry]}})

    [cause] = causes(world, managers=symptoms.managers)

    assert "It was added by widgetd." in cause.message


@pytest.fixture
def draining(world):
    cluster = world.start_deleting(world.cluster("tenant/prod"), "cluster.cluster.x-k8s.io")
    world.start_deleting(beside(cluster, MACHINE, "-0"), "machine.cluster.x-k8s.io")
    return cluster


def test_a_cluster_with_no_certificates_of_its_own_has_lost_nothing(world, draining):
    world.remove(beside(draining, refs.SECRET, "-ca"))

    [cause] = causes(world)

    assert (cause.code, cause.objects) == ("controller-missing", (beside(draining, MACHINE, "-0"),))


def test_the_machines_of_a_deleting_cluster_do_not_miss_its_kubeconfig(world, draining):
    world.remove(beside(draining, refs.SECRET, "-kubeconfig"))

    assert [cause.code for cause in causes(world)] == ["controller-missing"]


@pytest.mark.parametrize(
    ("version", "setting"),
    [("v1beta2", '"nodeDeletionTimeoutSeconds":1'), ("v1beta1", '"nodeDeletionTimeout":"1s"')],
)
def test_a_pool_that_has_lost_the_kubeconfig_is_first_given_a_timeout(world, draining, version, setting):
    world.graph.kinds[POOL] = ApiKind(POOL, version, "machinepools", True)
    world.start_deleting(world.add(POOL, "tenant/pool", labels=OF_PROD), "machinepool.cluster.x-k8s.io")
    world.remove(beside(draining, refs.SECRET, "-kubeconfig"))

    [cause] = causes(world)

    [command], [last_resort] = cause.repairs[0].commands, cause.repairs[-1].commands
    assert setting in command
    assert not cause.repairs[0].destructive
    assert all(one.startswith("kubectl -n tenant patch machinepool pool ") for one in (command, last_resort))


class TestAMachineThatIsStuckUnderALiveCluster:
    PROD = refs.Ref(CLUSTER, "tenant", "prod")

    @pytest.fixture
    def world(self):
        world = World()
        world.namespace("tenant")
        world.cluster("tenant/prod", machines=2, topology={"classRef": {"name": "lost"}})
        world.home = world.start_deleting(beside(self.PROD, MACHINE, "-0"), "machine.cluster.x-k8s.io")
        return world

    def test_is_not_explained_by_what_only_the_cluster_itself_needs(self, world):
        assert [cause.code for cause in causes(world)] == ["controller-missing"]

    def test_has_lost_the_clusters_secrets(self, world):
        world.remove(*(beside(self.PROD, refs.SECRET, suffix) for suffix in ("-ca", "-kubeconfig")))

        [cause] = causes(world)

        assert cause.objects == (self.PROD, world.home)
        assert all(f"Secret tenant/prod-{use}" in cause.message for use in ("kubeconfig", "ca"))

    def test_has_lost_the_clusters_credentials(self, world):
        kind, spec = "HetznerCluster.infrastructure.cluster.x-k8s.io", {"hetznerSecretRef": {"name": "token"}}
        world.add(kind, "tenant/prod", owners=[self.PROD], labels=OF_PROD, spec=spec)

        [cause] = causes(world)

        assert "HetznerCluster tenant/prod has lost Secret tenant/token" in cause.message

    def test_waits_for_the_cluster_to_be_unpaused(self, world):
        world.mark(self.PROD, "annotations", {"cluster.x-k8s.io/paused": ""})

        assert [(cause.code, cause.objects) for cause in causes(world)] == [
            ("paused", (self.PROD, world.home))
        ]


def test_a_cluster_went_before_its_machines(world, draining):
    world.remove(draining)

    [cause] = causes(world)

    assert cause.message.startswith("Cluster tenant/prod went before Machine tenant/prod-0")


def test_a_hold_is_a_cause_only_where_the_webhook_is_registered(world, draining):
    def held(**symptoms):
        return {
            ref.name for cause in causes(world, **symptoms) if cause.code == "held" for ref in cause.objects
        }

    assert held(webhook_registered=True) >= {"prod-kubeconfig", "prod-ca"}
    assert held() == set()


def test_holds_for_one_blocker_are_one_cause_that_comes_after_what_keeps_the_blocker(world, draining):
    found = causes(world, webhook_registered=True)

    assert [cause.code for cause in found] == ["controller-missing", "held"]


def test_a_repair_that_serves_two_causes_is_given_once(world, operator):
    world.graph.records.put(Observation(POOL, FINALIZER, (Controller(operator[0], "widgets", "program"),)))
    world.bodies[operator[2]]["rules"] = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    world.bodies[operator[0]]["spec"]["replicas"] = 0
    world.sync(operator[0])
    world.sync(operator[2])
    world.start_deleting(world.add(POOL, "tenant/pool"), FINALIZER)

    found = causes(world)

    assert [cause.code for cause in found] == ["controller-stopped"] * 2
    assert [repair.action for cause in found for repair in cause.repairs].count("Scale it up.") == 1


def test_a_dead_webhook_is_blamed_only_if_a_condition_names_it(world):
    hook = {"rules": [{}], "clientConfig": {"service": {"namespace": "ops", "name": "policy"}}}
    world.add(refs.VALIDATING_WEBHOOKS, "policy", webhooks=[hook])
    assert causes(world) == []

    [cause] = causes(world, reported={world.home: ['Post "https://policy.ops.svc:443/": not found']})

    assert cause.repairs[1].commands == ("kubectl delete validatingwebhookconfiguration policy",)
