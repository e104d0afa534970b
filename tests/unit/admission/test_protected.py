"""The route that fails closed, and pruneguard's own deletes under protection."""

import asyncio
from types import SimpleNamespace

import pytest

from lab.reviews import review_of
from tests.support.worlds.rig import CONTROLLER, HOME, HOOK, MOUNT, Rig
from tests.support.worlds.storage import claim, confirm, protect
from webhook.graph.records import Confirmation


def run(test):
    """Run a coroutine that takes a started server with a protected claim, `rig.data`."""

    async def with_rig():
        rig = Rig()
        rig.database = rig.world.add("ConfigMap", "home/db")
        rig.data = claim(rig.world, "home/data", owners=[rig.database])
        protect(rig.world, HOME)
        return await test(await rig.restart())

    return asyncio.run(with_rig())


async def delete(rig, route, ref):
    return await rig.review(route, review_of("DELETE", old=rig.api.body(ref)))


def test_it_refuses_a_loss_as_the_other_route_does_but_reports_nothing():
    async def test(rig):
        closed = await delete(rig, "protect", rig.data)
        assert (closed.code, rig.events) == (403, [])
        assert closed.refusal == (await delete(rig, "delete", rig.data)).refusal != ""
        assert [event[2] for event in rig.events] == ["DeleteDenied"]

    run(test)


def test_it_reads_a_label_that_the_watch_has_not_delivered():
    async def test(rig):
        protect(rig.world, HOME, "")
        await rig.catch_up()
        protect(rig.world, HOME)
        assert (await delete(rig, "protect", rig.data)).refusal

    run(test)


FAULTS = {
    "it is not ready": lambda rig: rig.context.cache.synced.clear(),
    "it does not know the kind": lambda rig: rig.context.graph.kinds.pop(rig.data.kind),
    "it has a bug": lambda rig: setattr(rig.context.cache, "catalog", SimpleNamespace()),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("audit_only", [False, True])
def test_with_no_verdict_it_refuses_unless_it_only_audits(fault, audit_only):
    async def test(rig):
        fault(await rig.restart(audit_only=audit_only))
        assert not (await delete(rig, "delete", rig.data)).refusal
        assert ("confirm-delete" in (await delete(rig, "protect", rig.data)).refusal) != audit_only

    run(test)


def test_a_confirmation_that_the_watch_has_not_delivered_counts_and_outlives_its_root_and_a_restart():
    async def test(rig):
        confirm(rig.world, rig.database)
        assert (await delete(rig, "delete", rig.database)).outcome == "confirmed"
        rig.world.remove(rig.database)

        await (await rig.restart()).settle()
        assert (await delete(rig, "delete", rig.data)).outcome == "confirmed"

        rig.world.remove(rig.data)
        await rig.settle()
        assert list(rig.context.graph.records.all(Confirmation)) == []

    run(test)


def test_a_deferred_delete_waits_for_the_confirmation_and_the_sweep_leaves_a_protected_hook():
    async def test(rig):
        protect(rig.world, HOOK)
        assert (await rig.uninstall())[MOUNT] == 404
        protect(rig.world, MOUNT)
        rig.finish_resource()
        await rig.settle()
        assert rig.exists(MOUNT)
        assert "not confirmed" in rig.records("cancellation")[HOOK]["reason"]

        confirm(rig.world, MOUNT)
        await rig.settle()
        assert not any(map(rig.exists, CONTROLLER))
        assert rig.exists(HOOK)

    run(test)
