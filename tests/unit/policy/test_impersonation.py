"""When an account that Flux impersonates is held, with its bindings and its Namespace."""

import pytest

from tests.support.worlds.flux_rig import FLUX_ACCOUNT
from tests.support.worlds.installations import change, installed
from tests.support.worlds.world import World
from webhook.graph import refs
from webhook.graph.refs import namespace_ref


def role(world, name, *resources):
    rule = {"apiGroups": [""], "resources": list(resources), "verbs": ["get", "delete"]}
    return world.add(refs.CLUSTER_ROLE, name, rules=[rule]).name


@pytest.fixture
def world():
    world = World()
    world.namespace("org")
    world.account = world.add(refs.ACCOUNT, "org/tenant")
    world.binding = world.bind("org/tenant", role(world, "wide", "*"), world.account)
    settings = world.add(refs.CONFIG_MAP, "org/settings")
    world.tenant = world.kustomization("org/tenant", settings, serviceAccountName="tenant")
    world.kustomization("flux-system/root", world.account, world.binding, world.tenant)
    return world


def test_a_prune_of_the_binding_is_refused_and_a_persons_delete_only_warns(world):
    assert world.outcome(world.binding, user=FLUX_ACCOUNT) == "deny"
    assert world.outcome(world.binding, user="alice") == "warn"


def test_once_the_kustomization_is_being_deleted_nobody_may_take_the_binding(world):
    world.start_deleting(world.tenant, "finalizers.fluxcd.io")

    assert world.outcome(world.binding, user="alice") == "deny"


@pytest.mark.parametrize(
    ("resource", "outcome"),
    [
        pytest.param("configmaps", "allow", id="to what the inventory needs"),
        pytest.param("secrets", "deny", id="to less than that"),
    ],
)
def test_a_commit_narrows_the_rights(world, resource, outcome):
    world.bind("org/narrow", role(world, "narrow", resource), world.account)

    assert world.outcome(world.binding, user=FLUX_ACCOUNT) == outcome


def test_a_binding_where_the_kustomization_has_nothing_is_not_held(world):
    world.namespace("other")
    elsewhere = world.bind("other/tenant", "wide", world.account)
    world.kustomization("flux-system/other", elsewhere)

    assert world.outcome(elsewhere, user=FLUX_ACCOUNT) == "allow"


def test_a_kustomization_that_orphans_needs_neither(world):
    world.bodies[world.tenant]["spec"]["deletionPolicy"] = "Orphan"
    world.sync(world.tenant)

    assert [world.outcome(one, user=FLUX_ACCOUNT) for one in (world.account, world.binding)] == ["allow"] * 2


def helm_release(world, *members, **spec):
    world.release("org/app", *members)
    status = {"storageNamespace": "org"}
    kind = "HelmRelease.helm.toolkit.fluxcd.io"
    return world.add(kind, "org/app", finalizers=["finalizers.fluxcd.io"], spec=spec, status=status)


def run_flux(world, name, *args, **container):
    world.operator(f"flux-system/{name}", container={"args": ["--log-level=info", *args], **container})


@pytest.mark.parametrize(("installs_in", "outcome"), [("org", "allow"), ("other", "deny")])
@pytest.mark.parametrize("account", ["tenant", "default"])
def test_a_namespace_stays_for_a_helm_release_that_installs_elsewhere(world, account, installs_in, outcome):
    world.add(refs.ACCOUNT, "org/default")
    helm_release(world, world.add(refs.CONFIG_MAP, f"{installs_in}/app"), serviceAccountName=account)

    assert world.outcome(namespace_ref("org")) == outcome


class TestAHelmReleaseWithAnotherTargetNamespace:
    @pytest.fixture
    def app(self, world):
        world.namespace("other")
        world.add(refs.ACCOUNT, "org/default")
        world.remove(world.tenant)
        world.record = refs.Ref(refs.SECRET, "org", "sh.helm.release.v1.app.v1")
        spec = {"targetNamespace": "other", "releaseName": "app", "serviceAccountName": "tenant"}
        return installed(world, "org/app", world.add(refs.CONFIG_MAP, "other/app"), **spec)

    def test_its_namespace_may_go_and_what_the_uninstall_needs_is_held_in_it(self, world, app):
        needed = (world.account, world.binding, world.record)
        assert world.outcome(namespace_ref("org")) == "allow"
        world.start_deleting(namespace_ref("org"))
        assert [world.outcome(one) for one in needed] == ["deny"] * 3
        world.remove(app)
        assert [world.outcome(one) for one in needed] == ["allow"] * 3

    def test_the_default_account_cannot_be_held_so_its_namespace_is_refused(self, world, app):
        change(world, app, serviceAccountName="default")
        assert world.outcome(namespace_ref("org")) == "deny"

    def test_the_record_is_not_held_once_the_target_goes_too(self, world, app):
        for name in ("org", "other"):
            world.start_deleting(namespace_ref(name))
        assert world.outcome(world.record) == "allow"


@pytest.mark.parametrize(
    ("args", "outcome"),
    [
        (["--default-service-account=tenant"], "deny"),
        (["--default-service-account", "tenant"], "deny"),
        (["--default-service-account=$(ACCOUNT)"], "deny"),
        (["--default-service-account=tenant", "--default-service-account=other"], "allow"),
        (["--default-service-account="], "allow"),
        (["--default-kubeconfig-service-account=tenant"], "allow"),
        ([], "allow"),
    ],
)
def test_the_default_account_is_read_from_the_controllers_arguments(world, args, outcome):
    del world.bodies[world.tenant]["spec"]["serviceAccountName"]
    world.sync(world.tenant)
    run_flux(world, "kustomize-controller", *args, env=[{"name": "ACCOUNT", "value": "tenant"}])

    assert [world.outcome(one, user=FLUX_ACCOUNT) for one in (world.account, world.binding)] == [outcome] * 2


def test_a_named_account_comes_before_the_default_and_each_controller_has_its_own(world):
    fallback = world.add(refs.ACCOUNT, "org/fallback")
    run_flux(world, "kustomize-controller", "--default-service-account=fallback")
    helm_release(world, world.add(refs.CONFIG_MAP, "org/app"))
    assert world.outcome(fallback) == "allow"

    run_flux(world, "helm-controller", "--default-service-account=fallback")

    assert world.outcome(fallback) == "deny"
