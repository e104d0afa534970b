"""When pruneguard ends an uninstall that it has failed, and what a deferred claim waits for afterwards."""

import pytest
from msgspec.structs import replace

from tests.support.worlds import installations as flux
from tests.support.worlds import rollouts, storage
from tests.support.worlds.installations import HELM_CONTROLLER
from tests.support.worlds.world import NOW, World
from webhook.graph import refs
from webhook.needs.view import View
from webhook.policy.handover.uninstalls import Ending, due_ending
from webhook.postponed.record import deferral_for


@pytest.fixture
def world():
    """A HelmRelease has got another release name, and its uninstall has left the claim."""
    world = World()
    world.namespace("app")
    world.claim, world.config = storage.claim(world, "app/data"), world.add(refs.CONFIG_MAP, "app/config")
    world.app = flux.installed(world, "app/old", world.claim, world.config)
    world.applier, world.peer = rollouts.applied(world, "apps", world.app), rollouts.applied(world, "other")
    world.old = flux.begin_uninstall(world, flux.change(world, world.app, releaseName="new"))
    verdict = world.judge(world.claim, user=HELM_CONTROLLER)
    world.graph.records.put(deferral_for(verdict, HELM_CONTROLLER, "Background", 3600))
    flux.report(world, world.app, "False", "UninstallFailed")
    return world


def ending(world):
    return due_ending(View(world.graph, world.catalog, NOW), world.old)


def is_due(world):
    return ending(world) is Ending.PURGE


def add_hooks(world, **hooks):
    contents = world.graph.release_contents
    contents[world.old] = contents[world.old]._replace(**hooks)


def purge(world):
    world.remove(refs.Ref(refs.SECRET, "app", world.graph.get(world.old).details.secret))


def test_the_purge_waits_for_each_other_object_to_go(world):
    assert not is_due(world)
    world.start_deleting(world.config, "example.com/slow", at=NOW - 10)
    assert not is_due(world)
    world.remove(world.config)
    assert is_due(world)


@pytest.mark.parametrize(
    "settle",
    [
        pytest.param(lambda w: w.start_deleting(w.config, "example.com/slow", at=NOW - 600), id="is stuck"),
        pytest.param(lambda w: rollouts.applied(w, "new", w.config), id="is adopted"),
        pytest.param(lambda w: (w.remove(w.config), w.add(*w.config[:1], w.config.path)), id="is made again"),
    ],
)
def test_but_not_for_one_that(world, settle):
    settle(world)
    assert is_due(world)


@pytest.mark.parametrize(
    ("option", "expected"), [("keepHistory", Ending.SKIP_WAIT), ("disableWait", None)], ids=str
)
def test_there_is_no_purge_if_the_uninstall_keeps_its_records_or_does_not_wait(world, option, expected):
    world.remove(world.config)
    flux.change(world, world.app, uninstall={option: True})
    assert ending(world) is expected


def remediate(world, **status):
    world.bodies[world.app]["status"] |= status
    world.sync(world.app)


RUNNING = {"type": "Reconciling", "status": "True", "message": "Running 'uninstall' action"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param(lambda w: None, Ending.SKIP_WAIT, id="Flux repeats the uninstall, with no wait"),
        pytest.param(lambda w: add_hooks(w, has_pre_delete_hook=True), None, id="not a pre-delete hook"),
        pytest.param(lambda w: remediate(w, lastAttemptedGeneration=2), None, id="not a remediation"),
        pytest.param(lambda w: remediate(w, conditions=[RUNNING]), None, id="nor one of an earlier spec"),
        pytest.param(lambda w: flux.give_up(w, w.app), Ending.PURGE, id="after a revert, a purge is left"),
    ],
)
def test_a_post_delete_hook_is_left_to_helm(world, change, expected):
    add_hooks(world, has_post_delete_hook=True)
    change(world)
    assert ending(world) is None
    world.remove(world.config)
    assert ending(world) is expected


@pytest.mark.parametrize("is_own", [True, False], ids=["of the uninstall", "of a Kustomization"])
def test_a_refused_delete_keeps_the_purge_back_only_if_it_is_the_uninstalls_own(world, is_own):
    world.remove(world.config)
    refusal = rollouts.refuse(world, world.claim, world.applier)
    world.graph.records.put(replace(refusal, source=world.old) if is_own else refusal)
    assert is_due(world) is not is_own


def test_a_refused_delete_that_a_later_attempt_has_had_deferred_does_not_keep_the_purge_back(world):
    world.remove(world.config)
    refusal = rollouts.refuse(world, world.claim, world.applier)
    world.graph.records.put(replace(refusal, source=world.old, at=NOW - 1))
    assert is_due(world)


def test_a_refused_delete_of_the_uninstall_keeps_the_purge_back_only_until_its_object_is_adopted(world):
    world.graph.records.put(replace(rollouts.refuse(world, world.config, world.applier), source=world.old))
    assert not is_due(world)
    rollouts.applied(world, "new", world.config)
    assert is_due(world)


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_repeated_prune_passes_unconfirmed_unless_that_would_uninstall_a_shared_release(is_shared):
    world = World()
    world.namespace("app")
    app = flux.installed(world, "app/old", world.add(refs.CONFIG_MAP, "app/config"))
    rollouts.refuse(world, app, rollouts.applied(world, "apps", app))
    flux.new(world, "app/new", chart="other", releaseName="old" if is_shared else "new")

    verdict = world.judge(app, user=rollouts.CONTROLLER)

    assert (verdict.refuses, verdict.if_unconfirmed is not None) == (False, is_shared)


@pytest.mark.parametrize("has_hook", [False, True])
def test_a_release_with_no_objects_is_purged_unless_a_pre_delete_hook_may_have_failed(world, has_hook):
    world.remove(world.config, world.claim)
    add_hooks(world, has_pre_delete_hook=has_hook)
    assert is_due(world) is not has_hook


def test_an_uninstall_that_is_repeated_during_the_purge_takes_nothing_that_stays(world):
    rollouts.applied(world, "new", world.config)
    purge(world)
    assert {world.outcome(one, user=HELM_CONTROLLER) for one in (world.claim, world.config)} == {"deny"}
    flux.install(world, world.app)
    assert world.outcome(world.config, user=HELM_CONTROLLER) == "allow"


def test_nor_does_it_take_a_deferred_claim_that_has_been_adopted_a_moment_ago(world):
    purge(world)
    flux.installed(world, "app/other", world.claim)
    world.start_deleting(world.app)
    rollouts.succeed(world, world.applier)
    rollouts.succeed(world, world.peer)
    assert world.outcome(world.claim, user=HELM_CONTROLLER) == "deny"


class TestALaterCommitRemovesTheHelmRelease:
    @pytest.fixture(autouse=True)
    def removed(self, world):
        purge(world)
        world.remove(world.app)
        rollouts.succeed(world, world.applier)

    def awaited(self, world):
        wait = world.judge(world.claim, user=HELM_CONTROLLER).wait
        return [(one.node.ref, one.obstacle) for one in wait.awaited] if wait else []

    def test_the_claim_waits_until_the_other_kustomizations_have_applied_it(self, world):
        assert self.awaited(world) == [(world.peer, "")]
        rollouts.succeed(world, world.peer)
        assert self.awaited(world) == []

    def test_it_waits_for_the_inventory_of_the_one_that_has_labelled_it(self, world):
        rollouts.succeed(world, world.peer, "3")
        rollouts.relabel(world, rollouts.begin(world, world.applier, "3"), world.claim)
        rollouts.report(world, world.applier, "True", "ReconciliationSucceeded")
        assert self.awaited(world) == [(world.applier, "")]

    def test_it_waits_for_one_that_fails_until_the_loss_is_confirmed(self, world):
        rollouts.fail(world, world.peer)
        assert self.awaited(world) == [(world.peer, "fails with BuildFailed")]
        storage.confirm(world, world.claim)
        assert self.awaited(world) == []

    def test_it_does_not_wait_for_one_that_was_failing_before_the_uninstall(self, world):
        rollouts.fail(world, rollouts.succeed(world, world.peer, "0", seconds_ago=3600))
        assert self.awaited(world) == []
