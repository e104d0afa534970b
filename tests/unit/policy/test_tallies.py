"""What a new tally of a root's prunes costs, and who learns that it cannot be stored."""

import pytest
from prometheus_client import REGISTRY

from tests.support.worlds.flux_rig import ROOT
from tests.support.worlds.rig import in_loop
from tests.support.worlds.world import World
from tests.unit.policy.test_mass_prunes import Fleet, workloads
from webhook.cluster.errors import ApiError
from webhook.graph import refs
from webhook.needs.index import Needs
from webhook.policy.mass_prunes import size
from webhook.policy.mass_prunes.rounds import Round


@pytest.mark.parametrize(("count", "mode"), [(9, "enforce"), (12, "enforce"), (12, "audit")])
def test_a_new_tally_takes_one_walk_through_the_roots_cascade(monkeypatch, count, mode):
    world, walks = World(), []
    root = world.kustomization("flux/apps", *workloads(world, count, mode=mode))
    monkeypatch.setattr(size, "without_handed_over", lambda _, one: walks.append(one) or one)

    tally = Round(Needs(world.view()), world.graph.get(root)).tally()

    assert (tally and (tally.own, tally.mode), len(walks)) == ((12, mode) if count == 12 else None, 1)


def uncounted():
    return REGISTRY.get_sample_value("pruneguard_unjudged_reviews_total", {"cause": "uncounted"})


@pytest.mark.parametrize(
    ("code", "told", "passed"),
    [
        pytest.param(403, {ROOT}, 6, id="under a quota the limit is off"),
        pytest.param(500, set(), 0, id="after an error that may pass the deletes are refused and counted"),
    ],
)
@in_loop
async def test_prunes_that_pass_with_no_tally_show_in_the_metric_and_on_their_root(code, told, passed):
    rig = await Fleet("1.9").deploy(12, refs.CLAIM)
    create, before = rig.api.create, uncounted()

    async def failing(kind, body):
        if body.get("metadata", {}).get("name", "").startswith("pruneguard-tally-"):
            raise ApiError(code, "not stored")
        return await create(kind, body)

    rig.api.create = failing
    rig.keep(rig.apps[3:])
    await rig.run(5)

    assert {about for about, _, reason, _ in rig.events if reason == "MassPruneLimitOff"} == told
    assert uncounted() - before == passed
