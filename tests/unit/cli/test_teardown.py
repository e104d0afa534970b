"""A teardown stops when a plan that it makes midway is no longer the one that the user agreed to."""

import pytest

from tests.support.worlds.world import KUSTOMIZATION, World, inventory_entry
from webhook.cli.teardown.drift import drift
from webhook.graph import refs
from webhook.planning.plan import Plan

ROOT, APPS = (refs.Ref(KUSTOMIZATION, "flux", name) for name in ("root", "apps"))


def apply_more(world, owners=()):
    newcomer = world.add(refs.CONFIG_MAP, "org/newcomer", owners=owners)
    world.mark(newcomer, "labels", world.metadata(world.settings)["labels"])
    world.bodies[APPS]["status"]["inventory"]["entries"].append(inventory_entry(newcomer))


def apply_one_with_an_owner(world):
    apply_more(world, [world.add(refs.ACCOUNT, "org/default")])


def suspend(world):
    world.bodies[APPS]["spec"]["suspend"] = True


def make_a_child(world):
    world.add(refs.SECRET, "org/child", owners=[world.settings])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        pytest.param(apply_more, "ConfigMap org/newcomer was not in the plan", id="an inventory grows"),
        pytest.param(
            apply_one_with_an_owner,
            "ConfigMap org/newcomer was not in the plan",
            id="by an object whose owner stays",
        ),
        pytest.param(
            suspend,
            "Kustomization flux/apps would no longer delete what it has deployed, as it did in the plan",
            id="the user suspends what was to prune",
        ),
        pytest.param(make_a_child, "", id="but what a controller owns may come and go"),
    ],
)
def test_it_stops_if(change, reason):
    world = World()
    world.namespace("org", None)
    world.settings = world.add(refs.CONFIG_MAP, "org/settings")
    world.kustomization(ROOT.path, world.kustomization(APPS.path, world.settings))

    def plan():
        return Plan(world.view(enforce_all=True), world.graph.get(ROOT))

    confirmed = plan()
    assert world.settings in confirmed.taken

    change(world)
    world.sync(APPS)

    assert drift(confirmed, plan()) == reason
