"""A protected object that goes while no replica is up is reported once, by the next leader."""

import pytest

from tests.support.worlds.rig import HOME, Rig, in_loop
from tests.support.worlds.storage import claim, protect
from webhook.audit.log import AuditOutcome
from webhook.controllers.audit.losses import report_unreviewed_losses, store_protected
from webhook.controllers.audit.writer import store_audit_log
from webhook.graph.refs import CLAIM, POD, Ref

DATA = Ref(CLAIM, "home", "data")


async def reported(rig):
    """The objects that a replica reports which has just become the leader."""
    context = (await rig.restart()).context
    report_unreviewed_losses(context, set())
    await store_protected(context)
    return [entry.target for entry in context.audit.take(AuditOutcome.LOST)]


async def protecting_a_claim():
    rig = Rig()
    protect(rig.world, HOME)
    claim(rig.world, DATA.path)
    assert await reported(rig) == []
    return rig


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        pytest.param(lambda world: world.remove(DATA), [DATA], id="deleted"),
        pytest.param(lambda world: world.start_deleting(DATA), [DATA], id="terminating"),
        pytest.param(lambda world: claim(world, DATA.path), [DATA], id="created anew"),
        pytest.param(lambda world: protect(world, DATA, "false"), [], id="exempted, and still there"),
    ],
)
@in_loop
async def test_a_loss_during_an_outage_is_reported_once(change, lost):
    rig = await protecting_a_claim()

    change(rig.world)

    assert (await reported(rig), await reported(rig)) == (lost, [])


@in_loop
async def test_a_loss_that_a_replica_has_reviewed_is_not_reported_again():
    rig = await protecting_a_claim()
    rig.context.audit.note(AuditOutcome.LOST, DATA, "ana", "ana deletes it", rig.now)
    await store_audit_log(rig.context)

    rig.world.remove(DATA)

    assert await reported(rig) == []


@in_loop
async def test_nor_is_one_that_the_new_leader_has_reviewed_and_not_stored_yet():
    rig = await protecting_a_claim()
    rig.context.audit.note(AuditOutcome.EXEMPTED, DATA, "operator", "it replaces a replica", rig.now)
    rig.world.remove(DATA)
    await rig.catch_up()

    report_unreviewed_losses(rig.context, set())

    assert rig.context.audit.take(AuditOutcome.LOST) == []


@in_loop
async def test_a_pods_scratch_claim_is_no_loss():
    rig = await protecting_a_claim()
    scratch = claim(rig.world, "home/scratch", owners=[rig.world.add(POD, "home/build")])
    assert await reported(rig) == []

    rig.world.remove(scratch)

    assert await reported(rig) == []


@in_loop
async def test_an_object_whose_kind_cannot_be_listed_is_reported_only_once_it_can():
    rig = await protecting_a_claim()
    rig.world.remove(DATA)
    context, compared, found = (await rig.restart()).context, set(), []

    for unread in ({CLAIM: "forbidden"}, {}):
        context.graph.unread = unread
        report_unreviewed_losses(context, compared)
        await store_protected(context)
        found.append([entry.target for entry in context.audit.take(AuditOutcome.LOST)])

    assert found == [[], [DATA]]
