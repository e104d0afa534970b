"""An uninstall leaves a guessed controller, and what a post-delete hook needs, for a bounded time."""

import pytest

from tests.support.worlds.world import NOW, WIDGET, World
from webhook.graph import refs
from webhook.graph.records import Deferral
from webhook.messages.verdicts import explain
from webhook.policy.delays.last_hooks import HOOK_START_SECONDS
from webhook.policy.judge import judge
from webhook.policy.verdict import Delete
from webhook.policy.warn_only import GUESS_SECONDS


@pytest.fixture
def world():
    """An operator, and a Widget whose finalizer only that one's rights point to."""
    world = World()
    world.namespace("ops")
    world.workload, *world.parts = world.operator("ops/widgets")
    world.widget = world.finalized(WIDGET, "ops/one", "backup.io/keep")
    return world


def defer(world, ref, release, age):
    uid, release_uid = world.graph.get(ref).uid, world.graph.get(release).uid
    world.graph.records.put(Deferral(ref, uid, release, release, release_uid, "ana", NOW - age, ()))


def end_uninstall(world):
    world.remove(refs.Ref(refs.SECRET, "ops", "sh.helm.release.v1.app.v1"))


def leader_waits(world, ref):
    return judge(world.view(enforce_all=True), Delete(world.graph.get(ref), "ana")).refuses


@pytest.mark.parametrize(("may_defer", "outcome"), [(True, "defer"), (False, "warn")])
def test_a_guessed_controller_waits_for_the_releases_resource(world, may_defer, outcome):
    world.uninstall("ops/app", world.workload, *world.parts, world.widget)

    assert world.outcome(world.workload, user="ana", may_defer=may_defer) == outcome


def test_a_guessed_controller_does_not_wait_for_a_resource_that_stays(world):
    world.uninstall("ops/app", world.workload, *world.parts)

    assert world.outcome(world.workload, user="ana") == "warn"


@pytest.mark.parametrize(("age", "waits"), [(GUESS_SECONDS - 1, True), (GUESS_SECONDS, False)])
def test_a_guessed_controller_waits_for_a_bounded_time(world, age, waits):
    defer(world, world.workload, world.uninstall("ops/app", world.workload, world.widget), age)
    end_uninstall(world)
    world.start_deleting(world.widget)

    assert leader_waits(world, world.workload) == waits


@pytest.fixture
def script(world):
    """A ConfigMap that a post-delete hook of a release which is being uninstalled mounts."""
    script, world.other = world.add(refs.CONFIG_MAP, "ops/script"), world.add(refs.CONFIG_MAP, "ops/other")
    world.app, contents = world.uninstall("ops/app", script, world.other), world.graph.release_contents
    contents[world.app] = contents[world.app]._replace(post_delete_needs=frozenset([script]))
    return script


def test_only_what_a_post_delete_hook_needs_is_deferred(world, script):
    assert [world.outcome(ref, user="ana") for ref in (script, world.other)] == ["defer", "allow"]
    assert "which its post-delete hook needs" in " ".join(explain(world.judge(script, user="ana")))


def test_a_post_delete_hook_fails_no_uninstall_and_holds_up_nobody_else(world, script):
    assert world.outcome(script, user="ana", may_defer=False) == "warn"
    assert world.outcome(script, user="bo") == "allow"


@pytest.mark.parametrize(("age", "waits"), [(HOOK_START_SECONDS - 1, True), (HOOK_START_SECONDS, False)])
def test_a_hook_that_is_not_created_is_waited_for_only_briefly(world, script, age, waits):
    defer(world, script, world.app, age)

    assert leader_waits(world, script) == waits


def test_the_wait_for_a_hook_ends_with_the_uninstall(world, script):
    defer(world, script, world.app, 0)
    end_uninstall(world)

    assert not leader_waits(world, script)
