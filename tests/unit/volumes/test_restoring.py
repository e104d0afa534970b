"""`restore` gives the data back. Interrupted anywhere, it loses nothing, and a second run finishes."""

from itertools import count

import pytest

from tests.support.worlds.rig import in_loop
from tests.support.worlds.volumes import DATA, DAY, Storage
from webhook.cli.exits import Refused
from webhook.cluster.errors import Unreachable
from webhook.graph.kept_volumes import POLICY
from webhook.graph.names import MODE, PROTECT
from webhook.graph.refs import VOLUME, Ref, namespace_ref

SHOP = namespace_ref("shop")


async def lost(**options):
    storage = await Storage().restart()
    volume = await storage.write("orders", **options)
    storage.now += DAY
    await storage.delete()
    return storage, volume


async def gone(storage):
    await storage.settle()


async def gone_with_its_namespace(storage):
    await storage.settle()
    storage.world.remove(SHOP)


async def still_terminating(storage):
    storage.mount()


async def pending_again(storage):
    await storage.settle()
    storage.create()


async def running_on_a_new_disk(storage):
    await storage.settle()
    await storage.write("newer")
    storage.mount()


async def protected_on_a_new_disk(storage):
    await running_on_a_new_disk(storage)
    storage.world.mark(SHOP, "labels", {PROTECT: "true"})
    await storage.catch_up()


async def on_a_new_disk_with_no_server(storage):
    await running_on_a_new_disk(storage)
    storage.context = None


def failing_after(writes):
    numbers = count(1)

    def on_write():
        if next(numbers) == writes:
            raise Unreachable("interrupted")

    return on_write


@pytest.mark.parametrize(
    "state",
    [
        gone,
        gone_with_its_namespace,
        still_terminating,
        pending_again,
        running_on_a_new_disk,
        protected_on_a_new_disk,
        on_a_new_disk_with_no_server,
    ],
)
@pytest.mark.parametrize("pause", [0, DAY], ids=["at once", "a day later"])
@in_loop
async def test_after_any_of_its_writes_a_restore_can_be_run_again(state, pause):
    for writes in count(1):
        storage, volume = await lost()
        await state(storage)
        with_data = {name: data for name, data in storage.disks.items() if data}
        storage.user_api.on_write = failing_after(writes)
        try:
            await storage.restore()
        except Unreachable:
            await storage.settle(pause)
            await storage.restore()
        else:
            break
        finally:
            await storage.settle()
            assert storage.volume_of() == volume
            assert with_data.items() <= storage.disks.items()
            assert (storage.volume(volume)["spec"][POLICY], storage.kept(volume)) == ("Delete", None)
    assert writes > 2


@in_loop
async def test_the_claim_and_its_namespace_come_back_as_they_were_but_for_what_bound_them():
    marks = {"team": "shop", "pv.kubernetes.io/bind-completed": "yes", "huge": "x" * 200_000}
    storage, _ = await lost(labels={"app": "db"}, annotations=marks)
    await gone_with_its_namespace(storage)

    await storage.restore(SHOP)

    claim = storage.world.metadata(DATA)
    assert (claim["labels"], claim["annotations"]) == ({"app": "db"}, {"team": "shop"})
    assert storage.world.metadata(SHOP)["labels"] == {MODE: "enforce"}


@in_loop
async def test_the_longest_lived_is_restored_and_a_volumes_name_chooses_another():
    storage, volume = await lost()
    await storage.settle()
    empty = await storage.write("")
    await storage.delete()
    await storage.settle()

    assert [await storage.restore(), await storage.restore()] == [[volume], []]
    assert await storage.restore(Ref(VOLUME, "", empty)) == [empty]
    assert storage.kept(volume)


@in_loop
async def test_a_claim_that_now_asks_for_more_gets_the_smaller_volume():
    storage, volume = await lost()
    await storage.settle()
    await storage.write("newer", size="20Gi")

    assert await storage.restore() == [volume]
    assert storage.world.bodies[DATA]["spec"]["resources"]["requests"] == {"storage": "20Gi"}


@in_loop
async def test_it_gives_up_if_a_controller_keeps_creating_a_claim_that_the_volume_is_too_small_for():
    storage, volume = await lost()
    await storage.settle()
    newer = await storage.write("newer", size="20Gi")

    def recreate():
        if DATA not in storage.world.bodies:
            storage.create(size="20Gi")
            storage.run_controllers()

    with pytest.raises(Refused, match="keeps coming back"):
        await storage.restore(between=recreate)
    assert {volume, newer} <= storage.disks.keys()


@in_loop
async def test_a_claim_of_another_volume_mode_is_refused_before_anything_changes():
    storage, _ = await lost()
    await running_on_a_new_disk(storage)
    storage.change(DATA, spec={"volumeMode": "Block"})
    before = storage.world.changes

    with pytest.raises(Refused, match="volumeMode"):
        await storage.restore()
    assert storage.world.changes == before
