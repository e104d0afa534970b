"""Which volumes are kept, for how long, and what may be done to them meanwhile."""

import re
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from tests.support.worlds.flux_rig import FLUX_ACCOUNT
from tests.support.worlds.installations import HELM_CONTROLLER, begin_uninstall, fail_to_install, new
from tests.support.worlds.rig import in_loop
from tests.support.worlds.rollouts import at
from tests.support.worlds.volumes import DATA, DAY, WEEK, Storage
from webhook.cli.confirm.mass_prunes import show_mass_prune
from webhook.cli.plan.text import show_plan
from webhook.cli.terminal import Terminal
from webhook.cluster.errors import ApiError
from webhook.cluster.events import Events
from webhook.diagnosis.stranded import stranded
from webhook.graph.kept_volumes import KEPT, KEPT_RECORD, POLICY
from webhook.graph.names import ALLOW_DELETE, CONFIRM_DELETE, MODE, PROTECT
from webhook.graph.refs import CLAIM, POD, SECRET, VOLUME, Ref, namespace_ref
from webhook.messages.plans import steps_by_hand
from webhook.needs.view import View
from webhook.planning.plan import Plan
from webhook.policy.confirmations import annotations_confirming
from webhook.policy.mass_prunes.rounds import MassPrune
from webhook.policy.mass_prunes.size import PruneSize
from webhook.postponed.record import all_postponed
from webhook.volumes.choice import SWAP_REASON
from webhook.volumes.words import left_to_free, shown_volumes

SHOP = namespace_ref("shop")


async def with_data(claim=DATA, **settings):
    storage = await Storage().restart(**settings)
    return storage, await storage.write("orders", claim)


def on_volume(**patch):
    return lambda storage, volume: storage.change(Ref(VOLUME, "", volume), **patch)


def on(ref, field, key, value):
    return lambda storage, _: storage.world.mark(ref, field, {key: value})


def forbidden():
    raise ApiError(403, "forbidden")


@in_loop
async def test_a_disk_stays_for_a_week_across_restarts_and_is_then_freed():
    storage, volume = await with_data()

    warnings = (await storage.delete()).warnings

    assert f"pruneguard keeps its volume {volume} (10Gi) until 2027-01-22T08:00:00Z." in warnings
    assert warnings[-1] == "  pruneguard restore pvc/data -n shop"
    await storage.settle(WEEK - 1)
    await storage.restart()
    assert await storage.lead() == 1
    assert storage.disks == {volume: "orders"}
    await storage.settle(1)
    assert storage.disks == {}
    assert [reason for reason, _ in storage.events if "Volume" in reason] == ["VolumeKept", "VolumeFreed"]


@in_loop
async def test_the_week_begins_when_the_last_pod_lets_go():
    storage, volume = await with_data()
    pod = storage.mount()
    await storage.delete()
    await storage.settle(3 * WEEK)

    storage.world.remove(pod)

    await storage.settle(WEEK - 1)
    assert volume in storage.disks
    await storage.settle(1)
    assert volume not in storage.disks


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(on(SHOP, "labels", MODE, "audit"), id="audit mode"),
        pytest.param(on(SHOP, "labels", PROTECT, "false"), id="an exempt namespace"),
        pytest.param(on(DATA, "labels", PROTECT, "false"), id="an exempt claim"),
        pytest.param(on_volume(metadata={"labels": {PROTECT: "false"}}), id="an exempt volume"),
        pytest.param(on(DATA, "annotations", CONFIRM_DELETE, "it has moved"), id="a confirmed loss"),
        pytest.param(on_volume(spec={"csi": None}), id="a volume with no provisioner"),
        pytest.param(on_volume(spec={POLICY: "Retain"}), id="a volume that its owner retains"),
        pytest.param(
            on_volume(metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"}), id="one that is going"
        ),
        pytest.param(
            on_volume(
                metadata={
                    "annotations": {f"meta.helm.sh/release-{one}": "shop" for one in ("name", "namespace")}
                }
            ),
            id="one that a chart defines",
        ),
    ],
)
@in_loop
async def test_a_volume_is_left_as_it_is(change):
    storage, volume = await with_data()
    change(storage, volume)
    await storage.catch_up()
    before, pod = storage.volume(volume), storage.mount()

    answer = await storage.delete()

    await storage.settle()
    assert pod in storage.world.bodies
    assert (answer.refusal, storage.volume(volume)) == ("", before)
    assert "keeps" not in str(answer.warnings)


@pytest.mark.parametrize("settings", [{"audit_only": True}, {"keep_volumes_seconds": 0}], ids=str)
@in_loop
async def test_a_setting_switches_it_off(settings):
    storage, _ = await with_data(**settings)
    pod = storage.mount()  # so that the leader sees the claim terminating
    await storage.delete()
    await storage.settle()
    storage.world.remove(pod)
    await storage.settle()
    assert storage.disks == {}


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [
        pytest.param("data-db-1", True, id="that of a StatefulSet which scales down is kept"),
        pytest.param("db-1-cache", False, id="an ephemeral one is not"),
    ],
)
@in_loop
async def test_of_the_claims_that_a_pod_owns(name, is_kept):
    storage, claim = await Storage().restart(), Ref(CLAIM, "shop", name)
    storage.world.mark(SHOP, "labels", {PROTECT: "true"})
    volume = await storage.write("orders", claim, owners=[storage.world.add(POD, "shop/db-1")])

    assert (await storage.delete(claim)).refusal == ""

    await storage.settle()
    assert (volume in storage.disks) is is_kept


@in_loop
async def test_a_dry_run_says_the_same_and_changes_nothing():
    storage, volume = await with_data()
    answer = await storage.review("DELETE", DATA, dryRun=True)
    assert (storage.kept(volume), storage.events) == (None, [])
    assert answer.warnings == (await storage.delete()).warnings


@in_loop
async def test_a_policy_that_the_watch_has_not_delivered_counts():
    storage, volume = await with_data()
    other = await storage.write("logs", logs := Ref(CLAIM, "shop", "logs"))
    on_volume(spec={POLICY: "Retain"})(storage, other)
    await storage.catch_up()
    on_volume(spec={POLICY: "Retain"})(storage, volume)
    on_volume(spec={POLICY: "Delete"})(storage, other)

    for claim in (DATA, logs):
        await storage.delete(claim)

    assert (bool(storage.kept(volume)), bool(storage.kept(other))) == (False, True)


@in_loop
async def test_a_delete_is_refused_if_the_volume_cannot_be_kept_until_that_is_overridden():
    storage, volume = await with_data()
    storage.api.on_request = forbidden

    assert ALLOW_DELETE in (await storage.delete()).refusal

    storage.world.override(DATA)
    assert (await storage.delete()).refusal == ""
    assert storage.kept(volume) is None


def fail_to_patch(storage):
    async def patch(*_, **__):
        forbidden()

    storage.api.patch = patch


def dropped_by_flux(world):
    world.kustomization("shop/app", DATA)
    return FLUX_ACCOUNT


def dropped_by_an_upgrade(world):
    world.release("shop/db", DATA, status="pending-upgrade")
    return "ana"


def uninstalled_to_remediate(world):
    installer = new(world, "shop/db")
    fail_to_install(world, installer, DATA)
    world.metadata(DATA)["creationTimestamp"] = at(5)  # the failed install has made it, so nothing waits
    world.sync(DATA)
    begin_uninstall(world, installer)
    return HELM_CONTROLLER


@pytest.mark.parametrize(
    ("sender", "code", "is_deferred"),
    [
        (dropped_by_flux, 403, False),
        (dropped_by_an_upgrade, 404, False),
        (uninstalled_to_remediate, 404, True),
    ],
)
@in_loop
async def test_a_deployers_delete_is_remembered_if_the_volume_cannot_be_kept(sender, code, is_deferred):
    storage, _ = await with_data()
    user = sender(storage.world)
    await storage.restart()
    fail_to_patch(storage)

    answer = await storage.review("DELETE", DATA, userInfo={"username": user})

    await storage.context.store.flush()
    assert (answer.code, "cannot be kept" in answer.refusal) == (code, True)
    assert [(one.target, one.is_deferred) for one in all_postponed(storage.context.graph)] == [
        (DATA, is_deferred)
    ]
    assert "LossAdmitted" not in dict(storage.events)


@in_loop
async def test_a_delete_with_no_verdict_keeps_the_volume_too(monkeypatch):
    storage, volume = await with_data()
    monkeypatch.setattr("webhook.admission.router.review_delete", lambda *_: forbidden())
    assert (await storage.delete()).outcome == "unjudged"
    assert storage.kept(volume)


@pytest.mark.parametrize("root", [DATA, SHOP], ids=str)
@pytest.mark.parametrize(
    ("label", "reason", "is_kept"),
    [
        ("", "", True),
        ("", "it has moved", False),
        ("true", "it has moved", False),
        ("true", SWAP_REASON, True),
    ],
)
@in_loop
async def test_only_what_is_destroyed_is_said_to_be(root, label, reason, is_kept, capsys):
    storage, _ = await with_data()
    storage.world.mark(SHOP, "labels", {PROTECT: label})
    storage.world.mark(root, "annotations", {CONFIRM_DELETE: reason})
    await storage.catch_up()
    view = replace(storage.world.view(enforce_all=True), keeps_volumes=True)

    show_plan(Terminal(), Plan(view, view.get(root)), [])
    answer = await storage.review("DELETE", root)

    for said in (capsys.readouterr().out, dict(storage.events)["LossAdmitted"]):
        assert ("destroys" in said, bool(re.search("keeps|is to be kept", said))) == (not is_kept, is_kept)
    assert not (is_kept and "destroys" in str((answer.warnings, storage.events)))


@pytest.mark.parametrize(("label", "words"), [("", "It takes 1 Pers"), ("true", "That destroys 1 Pers")])
@in_loop
async def test_confirming_a_mass_prune_gives_up_only_the_protected_data(label, words, capsys):
    storage, _ = await with_data()
    storage.world.mark(SHOP, "labels", {PROTECT: label})
    root = storage.world.kustomization("shop/app", DATA)
    view = replace(storage.world.view(), keeps_volumes=True)
    prune = MassPrune(view.get(root), PruneSize(10, 10), [view.get(DATA)], None)

    for node, covered in show_mass_prune(Terminal(), view, prune).items():
        storage.world.mark(
            node.ref, "annotations", annotations_confirming("meant", [node, *covered], view.now)
        )
    await storage.catch_up()
    await storage.delete()
    await storage.settle()

    assert (words in capsys.readouterr().out, bool(storage.disks)) == (True, not label)


@in_loop
async def test_the_trace_of_an_overridden_delete_says_that_its_volume_was_not_kept():
    storage, _ = await with_data()
    storage.world.override(DATA)
    fail_to_patch(storage)
    await storage.delete()
    assert "cannot be kept" in dict(storage.events)["LossAdmitted"]


@in_loop
async def test_an_event_about_a_claim_in_a_terminating_namespace_takes_one_request():
    storage, _ = await with_data()
    storage.world.start_deleting(SHOP)
    api, graph = AsyncMock(), storage.world.graph

    await Events(api, "own", graph.kinds, graph.is_terminating).write_now(DATA, "uid", "VolumeKept", "")

    assert [call.args[1]["metadata"]["namespace"] for call in api.mock_calls] == ["own"]


@in_loop
async def test_the_policy_is_put_back_if_another_webhook_refuses_the_delete():
    storage, volume = await with_data()
    before = storage.volume(volume)["spec"]
    await storage.review("DELETE", DATA)

    await storage.settle(59)
    assert storage.kept(volume)
    assert shown_volumes(storage.world.view()) == []
    await storage.settle(1)
    assert (storage.volume(volume)["spec"], storage.volume(volume)["metadata"]["labels"]) == (before, {})


@in_loop
async def test_putting_it_back_does_not_overtake_the_next_delete():
    storage, volume = await with_data()
    await storage.review("DELETE", DATA)
    await storage.settle()
    storage.now += 60

    await storage.review("DELETE", DATA, context=await storage.replica())
    await storage.lead()
    storage.world.start_deleting(DATA)

    await storage.settle()
    assert volume in storage.disks


@in_loop
async def test_a_claim_that_was_deleted_in_an_outage_is_kept_if_a_pod_still_holds_it():
    storage, volume = await with_data()
    pod, storage.context = storage.mount(), None
    await storage.delete()

    await storage.restart()
    await storage.settle()
    storage.world.remove(pod)

    await storage.settle()
    assert volume in storage.disks


@in_loop
async def test_an_install_that_fails_in_a_loop_does_not_push_the_real_data_out():
    storage, volume = await with_data()
    for lifetime in (100 * DAY, 30, 10, 40, 20):
        storage.now += lifetime
        answer = await storage.delete()
        await storage.settle()
        await storage.write(lifetime)

    assert "freed at once" in answer.warnings[-1]
    assert storage.disks[volume] == "orders"
    assert sorted(one.kept.lived for one in shown_volumes(storage.world.view())) == [30, 40, 100 * DAY]


@pytest.mark.parametrize(
    "marks",
    [
        pytest.param(lambda real, uid: real, id="copied from another volume, as from a claim or a backup"),
        pytest.param(
            lambda real, uid: {"labels": {KEPT: uid}, "annotations": {KEPT_RECORD: "{"}}, id="damaged"
        ),
    ],
)
@in_loop
async def test_marks_that_pruneguard_has_not_written_free_nothing(marks):
    storage, volume = await with_data()
    await storage.delete()
    real = {field: storage.volume(volume)["metadata"][field] for field in ("labels", "annotations")}
    retained = await storage.write("ledger", other := Ref(CLAIM, "shop", "ledger"))
    uid = storage.volume(retained)["metadata"]["uid"]
    on_volume(spec={POLICY: "Retain"}, metadata=marks(real, uid))(storage, retained)
    await storage.delete(other)

    await storage.settle(2 * WEEK)

    assert storage.disks == {retained: "ledger"}


@in_loop
async def test_nothing_is_freed_while_pruneguard_is_switched_off_and_the_commands_say_so():
    storage, volume = await with_data()
    await storage.delete()
    await storage.restart(audit_only=True)

    await storage.settle(WEEK + DAY)

    (shown,) = shown_volumes(View(storage.world.graph, storage.world.catalog, storage.now))
    assert (shown.is_overdue, "should have been freed" in shown.summary) == (True, True)
    assert f"patch persistentvolume {volume} " in list(left_to_free(storage.world.graph))[-1]


@in_loop
async def test_a_kept_volume_is_not_deleted_since_its_disk_would_leak():
    storage, volume = await with_data()
    await storage.delete()
    await storage.settle()
    ref = Ref(VOLUME, "", volume)

    assert f"  pruneguard confirm pv/{volume}" in (await storage.review("DELETE", ref)).refusal
    assert storage.world.outcome(ref) == "deny"  # so `plan` says the same
    storage.context.cache.synced.clear()
    assert "would leak its disk" in (await storage.review("DELETE", ref)).refusal
    storage.context.cache.synced.set()

    storage.change(ref, spec={POLICY: "Delete"})
    assert (await storage.review("DELETE", ref)).refusal == ""


async def with_secret(namespace):
    """A volume whose provisioner needs a Secret in order to delete it."""
    storage, volume = await with_data()
    key = "volume.kubernetes.io/provisioner-deletion-secret"
    annotations = {f"{key}-name": "key", f"{key}-namespace": namespace}
    on_volume(metadata={"annotations": annotations})(storage, volume)
    return storage, volume, storage.world.add(SECRET, f"{namespace}/key")


@in_loop
async def test_the_secret_that_frees_it_is_held_even_after_its_namespace_has_gone():
    storage, volume, secret = await with_secret("storage")
    driver = storage.world.namespace("storage", None)
    await storage.delete()
    storage.world.remove(SHOP)
    await storage.settle()
    free = f"pruneguard confirm pv/{volume}"

    assert free in (await storage.review("DELETE", secret)).refusal
    plan = Plan(storage.world.view(enforce_all=True), storage.world.graph.get(driver))
    assert [step.node.ref for step in plan.steps] == [driver]
    assert [repair.commands for repair in steps_by_hand(plan)] == [(free,)]

    await storage.settle(WEEK)
    assert (await storage.review("DELETE", secret)).refusal == ""


@in_loop
async def test_a_terminating_namespace_does_not_wait_for_it_and_the_lost_secret_is_reported():
    storage, volume, secret = await with_secret("shop")
    storage.world.start_deleting(SHOP)
    await storage.delete()
    await storage.settle()

    assert (await storage.review("DELETE", secret)).refusal == ""

    storage.world.remove(secret, SHOP)
    (cause,) = stranded(storage.world.view())
    assert (volume in cause.message, "Secret shop/key" in cause.message) == (True, True)


@in_loop
async def test_whoever_deletes_a_namespace_or_creates_the_claim_again_is_told():
    storage, volume = await with_data()
    assert (await storage.review("DELETE", SHOP)).warnings[-1] == "  pruneguard restore ns/shop"
    await storage.delete()
    await storage.settle()

    warnings = (await storage.review("CREATE", storage.create(), "observe")).warnings

    assert warnings[-1] == "  pruneguard restore pvc/data -n shop"
    assert storage.events[-1] == ("KeptVolumeExists", "\n".join(warnings))
    await storage.settle()
    assert storage.volume_of() != volume


@in_loop
async def test_a_record_of_format_version_1_is_read():
    storage, volume = await with_data()
    record = (
        '{"version":1,"policy":"Delete","at":1800000000.5,"seconds":60,"user":"ann","claimUid":"uid-0",'
        '"claim":{"metadata":{"name":"data","namespace":"shop"},"spec":{}},'
        '"namespace":{"metadata":{"name":"shop"}}}'
    )
    labels = {KEPT: storage.volume(volume)["metadata"]["uid"]}
    on_volume(metadata={"labels": labels, "annotations": {KEPT_RECORD: record}})(storage, volume)

    kept = storage.kept(volume)
    assert (kept.claim, kept.user, kept.policy, kept.until) == (DATA, "ann", "Delete", 1800000060.5)
