"""Where the hand-over of a release ends: who counts as Flux, whom it holds up, and what a plan counts on."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support.worlds import installations as flux
from tests.support.worlds import rollouts, storage
from tests.support.worlds.installations import HELM_CONTROLLER
from tests.support.worlds.rig import Rig
from tests.support.worlds.rollouts import CONTROLLER
from tests.support.worlds.world import DEPLOYMENT, NOW, World
from webhook.admission.delete.hand_over_reads import may_change_hands, read_hand_over
from webhook.admission.helm.losses import refuse_pre_delete_hook
from webhook.graph import refs
from webhook.graph.records import Deferral
from webhook.messages.verdicts import explain
from webhook.planning.awaited_confirmations import awaited_confirmations
from webhook.planning.plan import Plan
from webhook.policy.judge import judge
from webhook.policy.verdict import Delete

NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"


@pytest.fixture
def world():
    world = World()
    world.home, world.claim = world.namespace("app"), storage.claim(world, "app/data")
    return world


@pytest.mark.parametrize(
    ("change", "user", "is_refused"),
    [
        pytest.param("release name", HELM_CONTROLLER, False, id="under a HelmRelease that stays"),
        pytest.param("rename", HELM_CONTROLLER, False, id="under a renamed one"),
        pytest.param("removal", HELM_CONTROLLER, True, id="under a removed one"),
        pytest.param("none", "ana", True, id="by a person"),
    ],
)
def test_a_pre_delete_hook_runs_if_the_protected_claim_is_kept_for_a_reinstall(change, user, is_refused):
    rig = Rig()
    world = rig.world
    claim = storage.protect(world, storage.claim(world, "home/data"))
    old = flux.installed(world, "home/old", claim)
    if change in ("rename", "removal"):
        world.start_deleting(old)
    if change == "rename":
        flux.new(world, "home/new")
    release = flux.begin_uninstall(world, old)
    request = SimpleNamespace(user_info=SimpleNamespace(username=user), has_effects=False)

    async def review():
        await rig.restart()
        rig.context.graph.release_contents.update(world.graph.release_contents)
        return await refuse_pre_delete_hook(rig.context, request, release)

    assert (asyncio.run(review()) is not None) == is_refused


class TestWhoCountsAsHelmController:
    def test_not_the_garbage_collector_beside_a_helm_release_in_kube_system(self, world):
        replicas = world.add(refs.REPLICA_SET, "app/web")
        flux.installed(world, "app/web", replicas)
        flux.installed(world, "kube-system/cilium")
        collector = "system:serviceaccount:kube-system:generic-garbage-collector"
        assert not may_change_hands(world.graph, world.graph.get(replicas), collector)

    @pytest.mark.parametrize(("account", "outcome"), [("default", "defer"), ("ci", "warn")])
    def test_the_account_that_its_flag_names_even_if_pods_run_as_that(self, world, account, outcome):
        flag = {"args": ["--default-service-account=default"]}
        world.operator("flux-system/helm-controller", image="ghcr.io/fluxcd/helm-controller", container=flag)
        world.add(DEPLOYMENT, "app/web", spec={"template": {"spec": {"containers": []}}})
        flux.begin_uninstall(world, flux.installed(world, "app/old", world.claim))
        assert world.outcome(world.claim, user=f"system:serviceaccount:app:{account}") == outcome


@pytest.mark.parametrize(
    ("user", "outcome"), [(HELM_CONTROLLER, "deny"), (NAMESPACE_CONTROLLER, "warn"), ("ana", "warn")]
)
def test_only_the_deferred_delete_waits_for_a_reinstall_that_fails(world, user, outcome):
    app = flux.installed(world, "flux/app", world.claim, targetNamespace="app", releaseName="old")
    release, uid = flux.begin_uninstall(world, app), world.metadata(world.claim)["uid"]
    world.graph.records.put(Deferral(world.claim, uid, release, release, "1", HELM_CONTROLLER, NOW, (app,)))
    flux.fail_to_install(world, app)
    assert world.outcome(world.claim, user=user) == outcome


def test_a_deferred_claim_stays_if_its_helm_release_is_suspended_before_the_reinstall(world):
    app = flux.installed(world, "app/old", world.claim)
    release, uid = flux.begin_uninstall(world, app), world.metadata(world.claim)["uid"]
    world.graph.records.put(Deferral(world.claim, uid, release, release, "1", HELM_CONTROLLER, NOW, (app,)))
    world.remove(refs.Ref(refs.SECRET, "app", "sh.helm.release.v1.old.v1"))
    flux.change(world, app, suspend=True)
    assert world.judge(world.claim, user=HELM_CONTROLLER).wait.awaited[0].obstacle == "is suspended"
    storage.confirm(world, world.claim)
    assert world.outcome(world.claim, user=HELM_CONTROLLER) == "allow"


@pytest.mark.parametrize("is_watched", [True, False])
def test_all_helm_releases_are_listed_only_for_an_uninstall_that_the_watch_has_not_shown(is_watched):
    rig, listed = Rig(), []
    world, pages = rig.world, rig.api.pages
    config = world.add(refs.CONFIG_MAP, "home/config")
    old = flux.installed(world, "home/old", config)
    flux.install(world, flux.new(world, "home/new"), config)

    async def review():
        graph = (await rig.restart()).context.graph
        release = flux.begin_uninstall(world, world.start_deleting(old))
        if is_watched:
            await rig.catch_up()
        graph.release_contents.update(world.graph.release_contents)
        rig.api.pages = lambda kind, *args, **more: listed.append(kind.kind) or pages(kind, *args, **more)
        await read_hand_over(rig.context.cache, graph.get(config), HELM_CONTROLLER)
        return graph.get(release).deleting

    assert (asyncio.run(review()), refs.HELM_RELEASE in listed) == (True, not is_watched)


def test_the_wait_for_a_revert_says_that_the_other_helm_release_is_being_deleted(world):
    old, new = flux.installed(world, "app/old"), flux.installed(world, "app/new")
    rollouts.begin(world, rollouts.applied(world, "app", new))
    world.start_deleting(old)
    assert "HelmRelease app/old is still being deleted" in explain(world.judge(new, user=CONTROLLER))[0]


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_a_plan_names_the_claim_that_a_successor_may_not_adopt(world, mode):
    world.namespace("app", mode)
    old = flux.installed(world, "app/old", world.claim)
    flux.new(world, "app/new")
    plan = Plan(world.view(enforce_all=True), world.graph.get(old))
    assert ([loss.node.ref for loss in plan.losses], plan.outcome) == ([world.claim], "warn")


def test_a_plan_has_the_webhooks_outcome_where_that_hands_a_protected_claim_over(world):
    storage.protect(world, world.home)
    old = flux.installed(world, "app/old", world.claim)
    assert Plan(world.view(enforce_all=True), world.graph.get(old)).outcome == "deny"
    flux.new(world, "app/new")
    plan = Plan(world.view(enforce_all=True), world.graph.get(old))
    assert (plan.outcome, world.outcome(old), list(plan.unconfirmed)) == ("allow", "allow", [world.claim])


@pytest.mark.parametrize(("suspend", "outcome"), [(False, "allow"), (True, "deny")])
def test_a_namesake_is_no_successor_while_it_is_suspended(world, suspend, outcome):
    storage.protect(world, world.home)
    old = flux.installed(world, "flux/app", world.claim, targetNamespace="app", releaseName="app")
    flux.new(world, "app/app", suspend=suspend)
    assert world.outcome(old) == outcome


def test_a_deleted_kustomization_prunes_its_second_helm_release_at_once(world):
    first, second = flux.installed(world, "app/first"), flux.installed(world, "app/second")
    world.start_deleting(rollouts.applied(world, "app", first, second))
    world.start_deleting(first)
    assert world.outcome(second, user=CONTROLLER) == "allow"


def test_the_work_for_a_root_grows_only_in_step_with_its_helm_releases():
    def work(count):
        world, spent = World(), []
        world.namespace("app")
        workloads = (world.add(DEPLOYMENT, f"app/{number}") for number in range(count))
        root = world.kustomization("flux/all", *(flux.installed(world, one.path, one) for one in workloads))
        judge(world.view(budget=SimpleNamespace(spend=spent.append)), Delete(world.graph.get(root)))
        return sum(spent)

    assert work(100) < 2.2 * work(50)


def test_a_helm_release_that_moves_to_another_kustomization_waits_beside_a_new_one_of_its_chart(world):
    moving = flux.installed(world, "app/moving", world.claim)
    sender = rollouts.begin(world, rollouts.applied(world, "from", moving))
    peer = rollouts.applied(world, "to")
    flux.new(world, "app/unrelated")
    assert world.outcome(moving, user=CONTROLLER) == "deny"

    rollouts.refuse(world, moving, sender)
    rollouts.fail(world, peer)
    assert [one.root.ref for one in awaited_confirmations(world.view())] == [moving]

    rollouts.succeed(world, peer)
    assert world.outcome(moving, user=CONTROLLER) == "allow"
