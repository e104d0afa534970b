"""What becomes of a refused prune as its Kustomization, its object and pruneguard's settings change."""

import pytest

from tests.support.worlds.flux_rig import APP, FLUX_FINALIZER, REQUESTED_AT, ROOT, FluxRig, needing
from tests.support.worlds.rig import HOME, in_loop
from tests.support.worlds.world import FLUX, KUSTOMIZATION
from webhook.graph import refs
from webhook.graph.refs import Ref
from webhook.postponed.requests import REMINDER_PAUSES

NEEDED, BLOCKER = Ref(refs.SECRET, HOME.name, "access"), Ref(APP, HOME.name, "ingress")
CHILD = Ref(KUSTOMIZATION, HOME.name, "child")
pytestmark = pytest.mark.parametrize("version", ["1.8", "1.9"])


async def deployed(version, folder="root"):
    """A Secret from Git, and an App that needs it."""
    rig = FluxRig(version)
    rig.declare(NEEDED.kind, NEEDED.path)
    rig.declare(CHILD.kind, CHILD.path, finalizers=[FLUX_FINALIZER], spec={"prune": True})
    rig.world.add(APP, BLOCKER.path, **needing(NEEDED))
    rig.commit(**{"root": [CHILD]} | {folder: [NEEDED]})
    await rig.restart()
    await rig.run(1)
    return rig


async def refused(version):
    rig = await deployed(version)
    rig.commit(root=[])
    await rig.run()
    assert (rig.records("refusal").keys(), rig.inventory(ROOT)) == ({NEEDED}, set())
    assert rig.ready(ROOT) == "ReconciliationSucceeded"
    return rig


def last_message(rig, reason):
    return [message for _, _, said, message in rig.events if said == reason][-1]


def set_spec(rig, **spec):
    rig.world.bodies[ROOT]["spec"] |= spec
    rig.world.sync(ROOT)


@pytest.mark.parametrize(
    ("stop", "resume", "reason"),
    [
        pytest.param(
            lambda rig: rig.set_mode(HOME, "off"),
            lambda rig: rig.set_mode(HOME, "enforce"),
            "its mode is off",
            id="the namespace is switched off",
        ),
        pytest.param(
            lambda rig: rig.set_mode(HOME, None),
            lambda rig: rig.set_mode(HOME, "enforce"),
            "it is no longer opted in",
            id="the namespace loses its label",
        ),
        pytest.param(
            lambda rig: set_spec(rig, suspend=True),
            lambda rig: set_spec(rig, suspend=False),
            "Kustomization home/root is suspended",
            id="the Kustomization is suspended",
        ),
        pytest.param(
            lambda rig: setattr(rig.api, "may_patch", False),
            lambda rig: setattr(rig.api, "may_patch", True),
            "patch is forbidden",
            id="pruneguard may not patch",
        ),
    ],
)
@in_loop
async def test_it_waits_and_says_why(version, stop, resume, reason):
    rig = await refused(version)
    stop(rig)
    rig.world.remove(BLOCKER)

    await rig.run()

    assert (rig.is_live(NEEDED), rig.inventory(ROOT)) == (True, set())
    assert reason in last_message(rig, "DeletePending")
    resume(rig)
    await rig.run(10)
    assert (rig.exists(NEEDED), rig.records("refusal")) == (False, {})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        pytest.param(
            lambda rig: rig.world.mark(NEEDED, "annotations", {f"{FLUX}/prune": "disabled"}),
            "Flux is told not to prune it",
            id="the object is marked",
        ),
        pytest.param(
            lambda rig: set_spec(rig, prune=False), "no longer prunes", id="pruning is switched off"
        ),
        pytest.param(
            lambda rig: rig.commit(root=[CHILD], child=[NEEDED]),
            "manages it now",
            id="another Kustomization takes it",
        ),
        pytest.param(lambda rig: rig.commit(root=[NEEDED]), "applies it again", id="the commit is reverted"),
    ],
)
@in_loop
async def test_it_ends_and_the_object_stays(version, change, reason):
    rig = await refused(version)
    uid = rig.uid(NEEDED)
    change(rig)
    rig.world.remove(BLOCKER)

    await rig.run()

    assert (rig.is_live(NEEDED), rig.uid(NEEDED), rig.records("refusal")) == (True, uid, {})
    assert reason in last_message(rig, "PendingDeleteDropped")


@in_loop
async def test_under_audit_only_the_kustomization_is_not_touched(version):
    rig = await refused(version)
    await rig.restart(audit_only=True)
    rig.world.remove(BLOCKER)
    before = rig.api.body(ROOT)

    await rig.run()

    assert rig.api.body(ROOT) == before
    assert "--audit-only" in last_message(rig, "DeletePending")


@in_loop
async def test_while_it_is_blocked_flux_is_asked_only_once(version):
    rig = await refused(version)
    request = rig.world.metadata(ROOT)["annotations"][REQUESTED_AT]

    await rig.run(30)

    assert (rig.world.metadata(ROOT)["annotations"][REQUESTED_AT], rig.denials) == (request, [NEEDED])


@in_loop
async def test_a_persons_refused_delete_is_never_sent_again(version):
    rig = await deployed(version)
    assert not await rig.delete(NEEDED)
    rig.world.remove(BLOCKER)

    await rig.run()

    assert rig.is_live(NEEDED)
    assert REQUESTED_AT not in rig.world.metadata(ROOT)["annotations"]


@in_loop
async def test_if_its_kustomization_has_gone_without_pruning_it_is_left_to_the_user(version):
    rig = await refused(version)
    rig.world.remove(ROOT, BLOCKER)

    await rig.run()

    assert rig.is_live(NEEDED)
    assert last_message(rig, "DeletePending").endswith("kubectl -n home delete secret access")


@in_loop
async def test_a_kustomization_that_has_read_the_commit_which_removes_it_forgets_nothing(version):
    rig, other = FluxRig(version), Ref(refs.CONFIG_MAP, HOME.name, "settings")
    spec = {"prune": True, "sourceRef": {"kind": "GitRepository", "name": "fleet"}}
    set_spec(rig, **spec)
    rig.overlooks_deletion = True
    for ref in (NEEDED, other):
        rig.declare(ref.kind, ref.path)
    rig.declare(CHILD.kind, CHILD.path, finalizers=[FLUX_FINALIZER], spec=spec)
    rig.world.add(APP, BLOCKER.path, **needing(NEEDED))
    await rig.restart()
    for child in ([NEEDED, other], [other]):
        rig.commit(root=[CHILD], child=child)
        await rig.run()
    rig.commit(root=[], child=[])
    await rig.advance(
        CHILD
    )  # it has read its inventory, which lacks the pending delete, and says nothing yet
    rig.world.remove(BLOCKER)
    while ROOT in rig.busy():
        await rig.catch_up()
        await rig.advance(ROOT)

    await rig.run()

    assert (rig.exists(CHILD), rig.exists(NEEDED), rig.records("refusal")) == (False, False, {})


@in_loop
async def test_no_entry_is_taken_out_of_a_kustomization_whose_deletion_the_watch_has_yet_to_show(version):
    rig = await deployed(version, "child")
    rig.commit(root=[CHILD], child=[])
    await rig.run_flux()
    await rig.catch_up()
    rig.world.start_deleting(CHILD)

    await rig.lead()

    assert rig.inventory(CHILD) == {NEEDED}


@in_loop
async def test_a_kustomization_that_is_removed_in_the_middle_of_a_prune_forgets_nothing(version):
    rig = await deployed(version, "child")
    rig.world.start_deleting(BLOCKER)
    rig.commit(root=[], child=[])
    for _ in range(2):
        await rig.advance(CHILD)
    assert rig.ready(CHILD) == "Progressing"
    await rig.catch_up()
    while ROOT in rig.busy():
        await rig.advance(ROOT)
    assert rig.denials == [CHILD]

    await rig.run()
    rig.world.remove(BLOCKER)
    await rig.run()

    assert (rig.exists(CHILD), rig.exists(NEEDED), rig.records("refusal")) == (False, False, {})


async def deleted_and_held(version):
    """The Kustomization `CHILD` is being deleted, and its prune of the Secret has been refused."""
    rig = await deployed(version, "child")
    rig.world.start_deleting(CHILD)
    await rig.run()
    assert rig.is_deleting(CHILD) and rig.records("refusal").keys() == {NEEDED}
    return rig


@pytest.mark.parametrize("what_fails", ["the request", "Flux's prune"])
@in_loop
async def test_a_deleted_kustomization_is_asked_again_if_its_held_object_has_gone(version, what_fails):
    rig = await deleted_and_held(version)
    rig.world.remove(NEEDED)
    rig.api.may_patch = what_fails != "the request"
    await rig.settle()
    rig.api.may_patch = True
    if what_fails == "Flux's prune":
        rig.fail_run(CHILD)
    await rig.run(2)
    assert rig.exists(CHILD) and rig.records("refusal") == {}

    await rig.run(10)

    assert not rig.exists(CHILD)


@in_loop
async def test_a_deleted_kustomization_that_stays_for_another_reason_is_not_asked_for_ever(version):
    rig, requests = await deleted_and_held(version), set()
    rig.world.remove(NEEDED)

    for _ in range(40):
        await rig.settle()
        requests.add(rig.world.metadata(CHILD)["annotations"][REQUESTED_AT])
        rig.now += 5

    assert len(requests) == 1 + len(REMINDER_PAUSES)
