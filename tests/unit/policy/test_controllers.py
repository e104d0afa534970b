"""Controllers and backends are held in a teardown, and only warn otherwise."""

import pytest

from tests.support.worlds.world import APPLICATION, DEPLOYMENT, FINALIZER, WIDGET, World
from webhook.graph import refs
from webhook.graph.records import Controller, Observation
from webhook.messages.verdicts import explain
from webhook.needs.linked_namespaces import linked_namespaces
from webhook.policy.holds import LARGE_CASCADE


@pytest.fixture
def world():
    world = World()
    world.namespace("tenant")
    world.home = world.namespace("ops", None)
    world.parts = world.operator("ops/widgets")
    world.widget = world.add(WIDGET, "tenant/one", finalizers=[FINALIZER])
    return world


@pytest.fixture
def observed(world):
    seen = Controller(world.parts[0], "widgets", "example.com/operator")
    world.graph.records.put(Observation(WIDGET, FINALIZER, (seen,)))
    return world


def test_a_controller_that_is_guessed_from_rbac_only_warns(world):
    world.add(WIDGET, "tenant/one", finalizers=["backup.io/keep"])
    assert world.outcome(world.home) == "warn"


def test_every_part_warns_in_ordinary_work_and_is_held_in_a_teardown(observed):
    world = observed
    assert [world.outcome(part) for part in world.parts] == ["warn"] * 5
    root = world.kustomization("flux-system/ops", *world.parts)
    assert world.outcome(root) == world.outcome(world.home) == "deny"

    world.start_deleting(root)

    assert [world.outcome(part) for part in world.parts] == ["deny"] * 5
    world.remove(world.widget)
    assert [world.outcome(part) for part in world.parts] == ["allow"] * 5


def test_a_namespace_whose_controller_lives_elsewhere_may_go(observed):
    assert observed.outcome(refs.namespace_ref("tenant")) == "allow"


def test_a_crd_is_refused_only_if_an_instance_takes_what_is_still_needed(observed):
    world = observed
    addon = world.add("Addon.example.org", "ops/one")
    world.metadata(world.parts[0])["ownerReferences"] = [world.owner_reference(addon)]
    world.sync(world.parts[0])
    addons, widgets = world.crd(addon.kind), world.crd(WIDGET)

    assert (world.outcome(addons), world.outcome(widgets)) == ("deny", "allow")
    denial = " ".join(explain(world.judge(addons)))
    assert "would strand Widget tenant/one" in denial
    assert "Addon ops/one > Deployment" in denial
    world.remove(world.widget)
    assert world.outcome(addons) == "allow"


def test_a_renamed_controller_meets_the_need_and_is_then_held_itself(observed):
    world = observed
    new_home = world.namespace("platform", None)
    world.operator("platform/renamed", image="example.com/operator:2")
    assert world.outcome(world.home) == "allow"
    world.remove(*world.parts)
    assert world.outcome(new_home) == "deny"


def test_a_copy_that_may_not_update_the_object_does_not_meet_the_need(observed):
    copy = observed.operator("other/copy")
    observed.remove(copy[3])
    observed.bind("other/copy", "copy", copy[1])
    assert observed.outcome(observed.home) == "deny"


def test_a_binding_whose_rights_another_gives_is_not_needed_unless_both_are_going(observed):
    world = observed
    twin = world.bind("twin", "widgets", world.parts[1])
    assert world.outcome(twin) == "allow"
    world.start_deleting(world.kustomization("flux-system/ops", twin, world.parts[3]))
    assert world.outcome(twin) == "deny"


def aggregate(world, label="example.com/aggregate-to-manager"):
    """Makes the operator's role an aggregated one, and returns a function that adds a part to it."""
    role = world.bodies[world.parts[2]]
    role["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": {label: "true"}}]}
    world.sync(world.parts[2])

    def part(name, resource="widgets", value="true"):
        rules = [{"apiGroups": ["example.com"], "resources": [resource], "verbs": ["update"]}]
        return world.add(refs.CLUSTER_ROLE, name, labels={label: value}, rules=rules)

    return part


def test_of_an_aggregated_role_the_last_part_that_lets_it_finalize_is_held(observed):
    world, part = observed, aggregate(observed)
    needed, unrelated, unselected = part("own"), part("gadgets", "gadgets"), part("other", value="false")
    assert world.outcome(needed) == "warn"

    world.start_deleting(world.kustomization("flux-system/ops", needed, unrelated, unselected))

    assert [world.outcome(one) for one in (needed, unrelated, unselected)] == ["deny", "allow", "allow"]
    assert "Widget tenant/one" in explain(world.judge(needed))[0]
    twin = part("twin")
    assert world.outcome(needed) == "allow"
    world.remove(twin)
    world.bind("direct", part("direct", value="false").name, world.parts[1])
    assert world.outcome(needed) == "allow"


def test_what_a_chart_adds_to_the_admin_role_is_not_held(observed):
    part = aggregate(observed, "rbac.authorization.k8s.io/aggregate-to-admin")("for-people")
    observed.start_deleting(observed.kustomization("flux-system/ops", part))
    assert observed.outcome(part) == "allow"


def test_a_stranger_who_binds_the_controller_can_still_delete_their_namespace(observed):
    world = observed
    stranger = world.namespace("stranger")
    world.add(refs.CLUSTER_ROLE, "all", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    world.bind("stranger/gift", "all", world.parts[1])
    assert world.outcome(stranger) == "allow"


def test_in_a_terminating_namespace_the_controller_keeps_its_pods(observed):
    world = observed
    replicas = world.add(refs.REPLICA_SET, "ops/widgets-1", owners=[world.parts[0]])
    pod = world.add(refs.POD, "ops/widgets-1-a", owners=[replicas])
    assert world.outcome(pod) == "allow"
    world.start_deleting(world.home)
    assert world.outcome(pod) == world.outcome(replicas) == "deny"


def test_flux_that_prunes_itself_is_not_held_for_itself():
    world = World()
    world.namespace("flux-system")
    flux = world.operator("flux-system/kustomize-controller", group="*", resource="*")
    root = world.kustomization("flux-system/flux-system", *flux)
    world.start_deleting(root, "finalizers.fluxcd.io")
    assert world.outcome(flux[0]) == "warn"


def test_argo_cd_is_refused_a_provider_in_a_wave_that_it_deletes_first(observed):
    def application(operator_wave):
        resources = [
            {
                "group": "apps",
                "kind": "Deployment",
                "namespace": "ops",
                "name": "widgets",
                "syncWave": operator_wave,
            },
            {"group": "example.com", "kind": "Widget", "namespace": "tenant", "name": "one"},
        ]
        return observed.add(
            APPLICATION,
            "argocd/all",
            finalizers=["resources-finalizer.argocd.argoproj.io"],
            spec={"destination": {"name": "in-cluster"}},
            status={"resources": resources},
        )

    assert observed.outcome(application(-1)) == "allow"
    assert observed.outcome(application(1)) == "deny"


def test_deletes_reach_the_webhook_from_a_controllers_namespace_only_while_it_is_needed(observed):
    assert linked_namespaces(observed.graph, observed.catalog).providers == {"ops"}
    observed.remove(observed.widget)
    assert linked_namespaces(observed.graph, observed.catalog).providers == set()


SERVICE = {"service": {"namespace": "api", "name": "hook"}}
WEBHOOK = {"clientConfig": SERVICE, "rules": [{"operations": ["CREATE"]}]}


@pytest.fixture
def backend():
    world = World()
    world.home = world.namespace("api")
    world.operator("api/hook")
    world.add(refs.SERVICE, "api/hook", spec={"selector": {"app": "hook"}})
    return world


@pytest.mark.parametrize(
    ("kind", "fields", "outcome"),
    [
        pytest.param(refs.API_SERVICE, {"spec": SERVICE}, "deny", id="an APIService"),
        pytest.param(refs.VALIDATING_WEBHOOKS, {"webhooks": [WEBHOOK]}, "deny", id="a fail-closed webhook"),
        pytest.param(
            refs.MUTATING_WEBHOOKS,
            {"webhooks": [WEBHOOK | {"failurePolicy": "Ignore"}]},
            "allow",
            id="but not a fail-open one",
        ),
    ],
)
def test_a_backend_is_needed_by(backend, kind, fields, outcome):
    backend.add(kind, "registration", **fields)
    assert backend.outcome(backend.home) == outcome
    root = backend.kustomization("flux-system/api", refs.Ref(DEPLOYMENT, "api", "hook"))
    assert backend.outcome(root) == outcome


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        pytest.param(refs.API_SERVICE, {"spec": SERVICE}, id="an APIService"),
        pytest.param(refs.VALIDATING_WEBHOOKS, {"webhooks": [WEBHOOK]}, id="a fail-closed webhook"),
    ],
)
@pytest.mark.parametrize(("is_in_chart", "outcome"), [(True, "defer"), (False, "deny")])
def test_the_uninstall_of_a_backend_waits_for_the_charts_own_registration(
    backend, kind, fields, is_in_chart, outcome
):
    parts = [refs.Ref(one, "api", "hook") for one in (refs.SERVICE, DEPLOYMENT)]
    registration = backend.add(kind, "registration", **fields)
    backend.uninstall("api/hook", *parts, *[registration] * is_in_chart)
    assert [backend.outcome(part, user="ana") for part in parts] == [outcome] * 2


def test_a_webhook_that_its_namespace_owns_does_not_keep_that_namespace_terminating(backend):
    backend.add(refs.VALIDATING_WEBHOOKS, "registration", webhooks=[WEBHOOK], owners=[backend.home])
    assert backend.outcome(backend.home) == "allow"
    backend.start_deleting(backend.home)
    assert backend.outcome(refs.Ref(refs.SERVICE, "api", "hook")) == "warn"


def test_a_conversion_webhook_is_needed_as_long_as_instances_exist(backend):
    spec = {
        "group": "example.com",
        "names": {"kind": "Widget", "plural": "widgets"},
        "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": SERVICE}},
    }
    backend.add(refs.CRD, "widgets.example.com", spec=spec)
    assert backend.outcome(backend.home) == "allow"
    backend.add(WIDGET, "anywhere/one")
    assert backend.outcome(backend.home) == "deny"
    assert backend.outcome(backend.release("api/hook", refs.Ref(refs.SERVICE, "api", "hook"))) == "deny"
    backend.namespace("anywhere", "off")
    assert backend.outcome(backend.home) == "allow"


def test_a_cluster_scoped_resource_holds_the_cluster_role_in_the_mode_of_its_controller():
    world = World()
    world.namespace("ops")
    parts = world.operator("ops/widgets")
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(parts[0], "widgets", "x"),)))
    world.add(WIDGET, "global", finalizers=[FINALIZER])
    world.start_deleting(world.kustomization("flux-system/ops", *parts))
    assert [world.outcome(part) for part in parts] == ["deny"] * 5


def test_carrying_a_clusters_label_is_no_reason_to_delete_that_cluster(observed):
    observed.cluster("tenant/prod")
    observed.mark(observed.widget, "labels", {"cluster.x-k8s.io/cluster-name": "prod"})
    assert "    kubectl -n tenant delete widget one" in explain(observed.judge(observed.home))


def test_a_cluster_scoped_object_is_never_collected_for_a_namespaced_owner(backend):
    workload = refs.Ref(DEPLOYMENT, "api", "hook")
    backend.add(refs.VALIDATING_WEBHOOKS, "registration", webhooks=[WEBHOOK], owners=[workload])
    assert backend.outcome(backend.kustomization("flux-system/api", workload)) == "deny"


def test_another_release_of_the_operator_does_not_stand_in_for_the_one_that_goes_with_the_resource(observed):
    world = observed
    world.operator("other/twin")
    assert world.outcome(world.parts[0]) == "allow"
    world.release("tenant/one", *world.parts, world.widget)
    assert world.outcome(world.parts[0]) == "warn"


def test_a_large_cascade_finds_the_same_providers_as_a_small_one(observed):
    world = observed
    service = world.add(refs.SERVICE, "ops/hook", spec={"selector": {"app": "widgets"}})
    client = {"service": {"namespace": "ops", "name": "hook"}}
    world.add(refs.MUTATING_WEBHOOKS, "own", webhooks=[{"clientConfig": client, "failurePolicy": "Ignore"}])
    bulk = [world.add(refs.CONFIG_MAP, f"ops/{number}") for number in range(LARGE_CASCADE)]
    for members in ([*world.parts, service], [*world.parts, service, *bulk]):
        verdict = world.judge(world.kustomization("flux-system/ops", *members))
        assert {hold.provider.ref for hold in verdict.holds} == {*world.parts, service}
