"""Of two HelmReleases on one release, one goes with no uninstall only if the other would still uninstall."""

import pytest

from lab.reviews import review_of
from tests.support.worlds import installations as flux
from tests.support.worlds.rig import Rig, in_loop
from webhook.graph.refs import HELM_RELEASE, ApiKind, Ref


async def two_on_one_release():
    rig = Rig()
    world = rig.world
    world.graph.kinds[HELM_RELEASE] = ApiKind(HELM_RELEASE, "v1", "helmreleases", True)
    rig.one, rig.other = (flux.installed(world, f"home/{name}", releaseName="shared") for name in "ab")

    async def patch(kind, namespace, name, changes, _subresource):
        ref = Ref(kind.kind, namespace, name)
        world.bodies[ref]["status"].update(changes["status"])
        world.sync(ref)

    rig.api.patch = patch
    return await rig.restart()


async def review(rig, ref):
    """One review of the delete, which is admitted. Returns whether the HelmRelease would then uninstall."""
    assert not (await rig.review("delete", review_of("DELETE", old=rig.api.body(ref)))).refusal
    return bool(rig.world.bodies[ref]["status"]["storageNamespace"])


@in_loop
async def test_the_second_to_be_deleted_uninstalls_before_any_watch_shows_the_first():
    rig = await two_on_one_release()

    assert [await review(rig, ref) for ref in (rig.one, rig.one, rig.other)] == [False, False, True]


@pytest.mark.parametrize("has_gone", [False, True])
@in_loop
async def test_if_both_were_spared_in_the_same_instant_the_repeated_review_takes_that_back(has_gone):
    rig = await two_on_one_release()
    for ref in (rig.one, rig.other):
        rig.world.bodies[ref]["status"]["storageNamespace"] = None
        rig.world.sync(ref)
    if has_gone:
        rig.world.remove(rig.other)

    assert await review(rig, rig.one)
