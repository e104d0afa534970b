"""The mass-prune limit under Argo CD, while a watch or an Application's status is behind."""

import pytest

from lab.reviews import review_of
from tests.support.worlds import argocd
from tests.support.worlds.rig import Rig, in_loop
from tests.support.worlds.world import DEPLOYMENT
from webhook.controllers.mass_prunes import ROUND_SECONDS, report_and_tidy
from webhook.graph import refs
from webhook.graph.records import PruneTally
from webhook.policy.mass_prunes.rounds import mass_prunes
from webhook.runtime.judging import with_view


class Shop(Rig):
    """A synced Application with twelve workloads and a Service. Call `restart` first."""

    def install(self):
        world = self.world
        world.namespace("shop")
        self.workloads = [world.add(DEPLOYMENT, f"shop/app-{number}") for number in range(12)]
        self.service = world.add(refs.SERVICE, "shop/front")
        self.app = argocd.synced(world, argocd.app(world, "shop", has=[*self.workloads, self.service]))

    def compare(self, *kept):
        """Argo CD finds that Git has only these."""
        dropped = [one for one in (*self.workloads, self.service) if one not in kept]
        status = self.world.bodies[self.app]["status"]
        status["resources"] = [
            *map(argocd.entry, kept),
            *(argocd.entry(one, requiresPruning=True) for one in dropped),
        ]
        status["conditions"], status["sync"]["status"] = [], "OutOfSync"
        self.world.sync(self.app)

    async def is_refused(self, ref, user=argocd.ARGO_CD):
        review = review_of("DELETE", old=self.api.body(ref), userInfo={"username": user})
        return bool((await self.review("delete", review)).refusal)

    async def tidy_later(self):
        self.now += 2 * ROUND_SECONDS
        await self.catch_up()
        await report_and_tidy(self.context, set())


@in_loop
async def test_what_nothing_needs_is_held_too_although_the_watch_has_not_shown_the_sync():
    shop = await Shop().restart()
    shop.compare()
    argocd.syncing(shop.world, shop.app)

    assert await shop.is_refused(shop.service)


@pytest.mark.parametrize(("part", "field"), [("source", "path"), ("destination", "namespace")])
@in_loop
async def test_a_sync_of_a_new_spec_at_the_same_revision_is_refused_until_that_has_been_compared(part, field):
    """Argo CD starts a sync before it stores the comparison, and a sync by hand waits for none."""
    shop = await Shop().restart()
    body = shop.world.bodies[shop.app]
    body["spec"][part] = body["spec"][part] | {field: "wrong"}
    argocd.syncing(shop.world, shop.app)
    await shop.catch_up()

    assert await shop.is_refused(shop.workloads[0])
    argocd.ended(shop.world, shop.app, "Failed", {shop.workloads[0]: argocd.DENIED})
    shop.world.graph.records = shop.context.graph.records
    assert [one.state for one in argocd.statuses(shop.world)] == ["waiting"]

    body["status"]["sync"]["comparedTo"][part] = body["spec"][part]
    shop.compare(*shop.workloads[1:])
    assert not await shop.is_refused(shop.workloads[0])


@pytest.mark.parametrize("others", [0, 13], ids=["an empty commit", "a wrong branch, which is applied"])
@in_loop
async def test_a_held_round_outlasts_a_time_in_which_argo_cd_cannot_read_the_repository(others):
    shop = Shop()
    world = shop.world
    shop.compare()
    argocd.syncing(world, shop.app)
    await shop.restart()
    assert all([await shop.is_refused(one) for one in shop.workloads])
    applied = [world.add(DEPLOYMENT, f"shop/other-{number}") for number in range(others)]
    argocd.failing(world, argocd.ended(world, shop.app), 1)

    await shop.tidy_later()
    shop.compare(*applied)
    await shop.tidy_later()

    held = await with_view(shop.context, lambda view: list(mass_prunes(view)))
    assert [one.size for one in held] == [(12, 12)]
    assert await shop.is_refused(shop.workloads[0])

    shop.compare(*shop.workloads, shop.service)
    await shop.tidy_later()
    assert list(shop.context.graph.records.all(PruneTally)) == []


@in_loop
async def test_a_sets_retry_is_refused_by_a_replica_whose_watch_has_shown_only_the_first_refusals():
    shop = Shop()
    world = shop.world
    world.remove(shop.app)
    owner = argocd.application_set(world, "set")
    apps = [argocd.app(world, one.name, has=[one], owners=[owner]) for one in shop.workloads]
    behind = (await shop.restart()).context
    await shop.restart()
    for number, one in enumerate(apps):
        assert await shop.is_refused(one, argocd.SET_CONTROLLER) is (number >= 2)
        if number == 3:
            await behind.store.refresh()

    shop.context, shop.now = behind, shop.now + 1

    assert await shop.is_refused(apps[2], argocd.SET_CONTROLLER)
