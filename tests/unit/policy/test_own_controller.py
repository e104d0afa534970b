"""A root that deletes its own controller has no safe order."""

import pytest

from tests.support.worlds.deployers import (
    ARGO_FINALIZER,
    FLUX_INSTANCE,
    OPERATOR,
    RESOURCE_SET,
    application,
    kustomize_controller,
    operator_root,
    reconciled,
)
from tests.support.worlds.world import World
from webhook.graph import refs
from webhook.messages.plans import steps_by_hand
from webhook.messages.verdicts import explain
from webhook.planning.plan import Plan

ORDERED = {"pruneguard.io/teardown": "ordered"}


def flux_world(mode="enforce"):
    world = World()
    world.system = world.namespace("flux-system", mode)
    world.workload, world.account, _, _, world.mounted = kustomize_controller(world)
    return world


def bootstrap(world, *members, **spec):
    return reconciled(world, world.kustomization("flux-system/root", *members, **spec))


def words(world, ref):
    return " ".join(" ".join(explain(world.judge(ref))).split())


@pytest.mark.parametrize("part", ["workload", "account", "system"])
def test_it_is_refused_also_when_ordered_and_the_plan_has_no_steps(part):
    world = flux_world()
    root = world.mark(bootstrap(world, getattr(world, part)), "annotations", ORDERED)

    plan = Plan(world.view(), world.graph.get(root))

    assert "No safe order exists: Kustomization flux-system/root" in words(world, root)
    assert "teardown=ordered" not in words(world, root)
    assert plan.rounds == []
    assert steps_by_hand(plan)[-1].commands == ("flux uninstall --namespace=flux-system",)


def test_so_is_whatever_takes_that_root():
    world = flux_world()
    parent = world.kustomization("elsewhere/parent", bootstrap(world, world.workload))

    assert "No safe order exists" in words(world, parent)
    assert "No safe order exists" in words(world, world.system)


def test_a_namespace_with_the_controller_and_a_root_that_leaves_it_has_a_safe_order():
    world = flux_world()
    root = bootstrap(world, world.add(refs.CONFIG_MAP, "flux-system/settings"))

    rounds = Plan(world.view(), world.graph.get(world.system)).rounds

    assert [[step.node.ref for step in steps] for steps in rounds] == [[root], [world.system]]


@pytest.mark.parametrize(
    "set_up",
    [
        pytest.param(lambda w: bootstrap(w, w.workload, prune=False), id="it prunes nothing"),
        pytest.param(lambda w: bootstrap(w, w.mounted), id="it takes only what the running Pod has read"),
        pytest.param(lambda w: w.override(bootstrap(w, w.workload)), id="it is overridden"),
        pytest.param(lambda w: w.start_deleting(bootstrap(w, w.workload)), id="it is too late"),
        pytest.param(
            lambda w: bootstrap(w, w.operator("flux-system/other")[0]), id="it is another controller"
        ),
    ],
)
def test_it_is_allowed_if(set_up):
    world = flux_world()
    assert world.outcome(set_up(world)) == "allow"


def test_it_is_allowed_if_a_second_controller_would_finish_the_work():
    world = flux_world()
    world.namespace("org")  # in the namespace of one controller, only that one would count
    root = reconciled(world, world.kustomization("org/root", world.workload))
    assert world.outcome(root) == "deny"

    world.add(refs.ACCOUNT, "spare/kustomize-controller")
    world.bind("spare", "kustomize-controller", refs.Ref(refs.ACCOUNT, "spare", "kustomize-controller"))
    world.add(world.workload.kind, "spare/kustomize-controller", spec=world.bodies[world.workload]["spec"])

    assert world.outcome(root) == "allow"


@pytest.mark.parametrize(
    ("own", "tenant", "outcome"),
    [
        (None, None, "allow"),
        (None, "audit", "audit deny"),
        (None, "enforce", "deny"),
        ("off", "enforce", "allow"),
    ],
)
def test_a_root_with_no_mode_has_that_of_what_it_would_leave_half_deleted(own, tenant, outcome):
    world = flux_world(own)
    assert world.outcome(bootstrap(world, world.workload, world.namespace("org", tenant))) == outcome


def test_a_flux_instance_is_the_way_to_uninstall_what_it_has_installed():
    world = flux_world()
    instance = operator_root(world, FLUX_INSTANCE, "flux-system/flux", world.workload)
    root = bootstrap(world, instance)
    # As usual, the instance has made the Kustomization that applies it.
    labels = world.metadata(instance)["labels"]
    world.mark(
        operator_root(world, FLUX_INSTANCE, "flux-system/flux", world.workload, root), "labels", labels
    )

    assert "kubectl -n flux-system delete fluxinstance flux" in words(world, root)
    assert world.outcome(instance) == "allow"


def test_a_resource_set_that_installs_the_operator_is_told_how_to_leave_it():
    world = flux_world()
    world.release(
        "flux-system/operator", world.operator("flux-system/flux-operator", group=OPERATOR, resource="*")[0]
    )
    root = operator_root(
        world,
        RESOURCE_SET,
        "flux-system/a",
        world.add("HelmRelease.helm.toolkit.fluxcd.io", "flux-system/operator"),
    )

    assert f"annotate resourceset a {OPERATOR}/reconcile=disabled" in words(world, root)


def test_the_advice_is_for_the_application_nearest_to_argo_cd_and_keeps_other_finalizers():
    world = World()
    world.namespace("argocd")
    workload = world.operator("argocd/argocd-application-controller", group="argoproj.io", resource="*")[0]
    child = application(
        world, "argocd/child", workload, finalizers=[f"{ARGO_FINALIZER}/background", "a.example/b"]
    )

    advice = words(world, application(world, "argocd/root", child))

    assert (
        """patch application child --type=merge -p '{"metadata":{"finalizers":["a.example/b"]}}'""" in advice
    )
