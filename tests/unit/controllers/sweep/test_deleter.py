"""Each check that pruneguard makes before it deletes, against changes that its watches have not seen."""

import pytest

from lab.reviews import review_of
from tests.support.worlds.rig import (
    ACCOUNT,
    BINDING,
    CLAIM,
    CONTROLLER,
    HOME,
    HOOK,
    MOUNT,
    OPERATOR,
    OPS,
    RELEASE,
    RESOURCE,
    ROLE,
    Rig,
    in_loop,
)
from tests.support.worlds.world import NOW
from webhook.graph import refs
from webhook.graph.records import CascadeOverride, Deferral, Refusal
from webhook.graph.refs import Ref
from webhook.needs.view import View
from webhook.postponed.given_up import given_up_deletes
from webhook.runtime.context import REGISTRATION

DAY = 86400


async def slow_uninstall(propagation="Background"):
    rig = await Rig().restart()
    assert await rig.uninstall(propagation) == dict.fromkeys(CONTROLLER, 404) | {RESOURCE: 200}
    await rig.settle()
    assert rig.deleted.keys() == {HOOK}
    rig.deleted.clear()
    return rig


async def finish_unseen(rig, change):
    """The server sees the blocker go, but not the change."""
    rig.finish_resource()
    await rig.catch_up()
    change(rig)
    for _ in range(4):
        await rig.lead()


def outcomes(rig):
    """Of the deletes that were given up, each of which has to have its Event too."""
    cancellations = rig.records("cancellation")
    for ref, record in cancellations.items():
        assert any(str(ref) in event[3] and record["reason"] in event[3] for event in rig.events)
    return {ref: record["outcome"] for ref, record in cancellations.items()}


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
@in_loop
async def test_it_deletes_as_the_user_asked_and_the_workload_first(propagation):
    rig = await slow_uninstall(propagation)

    await finish_unseen(rig, lambda _: None)

    assert rig.deleted[OPERATOR] == propagation
    assert set(rig.deleted.values()) == {propagation}
    assert next(iter(rig.deleted)) == OPERATOR
    assert not any(map(rig.exists, CONTROLLER))
    assert (rig.records("deferral"), outcomes(rig)) == ({}, {})


PAUSES = {
    "the mode is off": lambda rig: rig.set_mode(HOME, "off"),
    "the mode is audit": lambda rig: rig.set_mode(HOME, "audit"),
    "the label is removed": lambda rig: rig.set_mode(HOME, None),
    "the webhook is unregistered": lambda rig: rig.world.remove(REGISTRATION),
}


@pytest.mark.parametrize("pause", PAUSES.values(), ids=PAUSES)
@in_loop
async def test_it_deletes_nothing_while_switched_off_and_goes_on_afterwards(pause):
    rig = await slow_uninstall()

    await finish_unseen(rig, pause)

    assert (rig.deleted, rig.records("deferral").keys()) == ({}, set(CONTROLLER))
    rig.set_mode(HOME, "enforce")
    rig.world.add(REGISTRATION.kind, REGISTRATION.name)
    await rig.settle()
    assert not any(map(rig.exists, CONTROLLER))


@in_loop
async def test_audit_only_deletes_nothing_and_the_deletes_expire_with_a_report():
    rig = await slow_uninstall()
    rig.finish_resource()
    await rig.restart(audit_only=True)
    await rig.settle()

    rig.now += DAY + 1
    await rig.settle()

    assert (rig.deleted, outcomes(rig)) == ({}, dict.fromkeys(CONTROLLER, "abandoned"))


@in_loop
async def test_audit_only_admits_a_delete_that_would_be_denied():
    rig = await Rig().restart()
    rig.world.start_deleting(RESOURCE)
    deleting = review_of("DELETE", old=rig.api.body(OPERATOR))
    assert (await rig.review("delete", deleting)).refusal

    answer = await (await rig.restart(audit_only=True)).review("delete", deleting)

    assert not answer.refusal
    assert "would strand Widget home/one" in " ".join(answer.warnings)


@in_loop
async def test_switching_the_dependent_off_does_not_free_its_operator():
    rig = await Rig().restart()
    rig.world.namespace("tenant")
    tenants = rig.world.add(
        RESOURCE.kind, "tenant/two", finalizers=rig.world.metadata(RESOURCE)["finalizers"]
    )
    rig.world.start_deleting(tenants)
    await rig.uninstall()
    rig.finish_resource()

    rig.set_mode(Ref(refs.NAMESPACE, "", "tenant"), "off")
    await rig.settle()

    assert rig.deleted.keys() == {HOOK}


@in_loop
async def test_a_delete_that_could_never_be_carried_out_is_denied_and_not_deferred():
    rig = await Rig().restart()
    rig.set_mode(OPS, "off")

    assert (await rig.uninstall())[OPERATOR] == 403


def own(rig):
    owner = rig.world.add(refs.CONFIG_MAP, "ops/owner")
    rig.world.metadata(OPERATOR)["ownerReferences"] = [rig.world.owner_reference(owner)]
    rig.world.sync(OPERATOR)


ADOPTIONS = {
    "a Kustomization lists it": lambda rig: rig.adopt(OPERATOR),
    "a Kustomization has only labelled it so far": lambda rig: rig.adopt(OPERATOR, inventory=False),
    "it has an owner": own,
    "another release has it": lambda rig: rig.world.release("home/other", OPERATOR),
}


@pytest.mark.parametrize("adopt", ADOPTIONS.values(), ids=ADOPTIONS)
@in_loop
async def test_an_adopted_workload_stays_with_all_that_it_uses_and_its_namespace(adopt):
    rig = await slow_uninstall()

    await finish_unseen(rig, adopt)

    assert rig.deleted == {}
    assert outcomes(rig) == dict.fromkeys((OPERATOR, ACCOUNT, MOUNT, ROLE, BINDING), "adopted") | {
        OPS: "occupied"
    }


@in_loop
async def test_a_namespace_stays_for_what_came_later():
    rig = await slow_uninstall()

    await finish_unseen(rig, lambda rig: rig.world.add(CLAIM, "ops/data"))

    assert outcomes(rig) == {OPS: "occupied"}
    assert "PersistentVolumeClaim ops/data" in rig.records("cancellation")[OPS]["reason"]


@in_loop
async def test_a_namespace_stays_once_another_release_is_installed_in_it():
    rig = await slow_uninstall()

    await finish_unseen(
        rig, lambda rig: rig.world.release("ops/new", rig.world.add(refs.CONFIG_MAP, "ops/a"))
    )

    assert outcomes(rig) == {OPS: "occupied"}
    assert "Helm release ops/new" in rig.records("cancellation")[OPS]["reason"]
    assert rig.deleted.keys() == set(CONTROLLER) - {OPS}


@in_loop
async def test_a_namespace_stays_for_what_a_new_kustomization_has_adopted_in_it():
    rig = await Rig().restart()
    claim = rig.world.add(CLAIM, "ops/data")
    await rig.uninstall()

    await finish_unseen(rig, lambda rig: rig.adopt(claim))

    assert outcomes(rig) == {OPS: "occupied"}


@in_loop
async def test_a_namespace_goes_with_what_was_in_it_and_what_that_has_made_since():
    rig = await Rig().restart()
    claim = rig.world.add(CLAIM, "ops/data")
    await rig.uninstall()
    rig.world.mark(claim, "labels", {"changed": "since"})
    rig.world.add(refs.CONFIG_MAP, "ops/child", owners=[claim])

    await finish_unseen(rig, lambda _: None)

    assert not rig.exists(claim)


@in_loop
async def test_a_system_namespace_is_never_deleted():
    rig = await Rig().restart()
    system = rig.world.namespace("kube-node-lease")
    await rig.context.store.save(Deferral(system, rig.uid(system), RELEASE, RELEASE, "1", "ana", NOW, ()))

    await rig.settle()

    assert (rig.deleted, outcomes(rig)) == ({}, {system: "kept"})


@in_loop
async def test_a_namespace_waits_while_a_kind_in_it_cannot_be_listed():
    rig = await slow_uninstall()
    rig.finish_resource()
    rig.api.unlistable.add(CLAIM)

    await rig.settle()

    assert rig.records("deferral").keys() == {OPS}


@pytest.mark.parametrize(
    ("unlistable", "stay"),
    [
        pytest.param(refs.POD, True, id="a stopping Pod is the blocker"),
        pytest.param(refs.ROLE_BINDING, True, id="a hook needs its role only by way of a binding"),
        pytest.param(refs.SERVICE, False, id="no need leads through a Service"),
    ],
)
@in_loop
async def test_it_waits_while_its_blocker_or_a_link_to_that_cannot_be_listed(unlistable, stay):
    rig = Rig()
    world = rig.world
    world.remove(RESOURCE, OPERATOR, BINDING)
    world.add(refs.SERVICE, "home/web")
    pod = world.start_deleting(world.add(refs.POD, "ops/op-1", spec={"serviceAccountName": ACCOUNT.name}))
    world.bind("home/migrate", ROLE.name, world.add(refs.ACCOUNT, "home/migrate"))
    template = {"template": {"spec": {"serviceAccountName": "migrate"}}}
    job = world.add(refs.JOB, "home/migrate", annotations={"helm.sh/hook": "post-install"}, spec=template)
    rig.members = [ACCOUNT, ROLE]
    await rig.restart()
    assert await rig.uninstall() == {ACCOUNT: 404, ROLE: 404}
    if not stay:
        world.remove(pod, job)

    rig.api.unlistable.add(unlistable)
    await (await rig.restart()).settle()

    assert [rig.exists(ref) for ref in rig.members] == [stay, stay]
    assert rig.records("deferral").keys() == (set(rig.members) if stay else set())


@in_loop
async def test_an_override_on_the_blocker_lets_it_go_ahead():
    rig = await slow_uninstall()

    rig.world.override(RESOURCE)
    await rig.settle()

    assert (rig.exists(RESOURCE), any(map(rig.exists, CONTROLLER))) == (True, False)


async def commands(rig):
    """What `status` offers for each delete that was given up and is left to the user."""
    await rig.catch_up()
    await rig.read_release()
    view = View(rig.context.graph, rig.world.catalog, rig.now)
    return {one.cancellation.target: one.command for one in given_up_deletes(view) if one.is_left_to_user}


@in_loop
async def test_what_a_reinstall_no_longer_lists_is_reported_with_its_command():
    rig = await slow_uninstall("Orphan")

    await finish_unseen(rig, lambda rig: rig.install(without=[OPERATOR]))

    assert rig.deleted == {}
    assert outcomes(rig) == dict.fromkeys(CONTROLLER, "adopted") | {OPERATOR: "unlisted"}
    rig.finish_resource()
    command = "kubectl -n ops delete deployment op --cascade=orphan"
    assert any(event[3].endswith(command) for event in rig.events)
    assert await commands(rig) == {OPERATOR: command}


@pytest.mark.parametrize(
    ("unlisted", "outcome"), [(MOUNT, "adopted"), (ACCOUNT, "adopted"), (OPS, "occupied")]
)
@in_loop
async def test_what_a_reinstall_uses_without_listing_it_is_not_offered_for_deletion(unlisted, outcome):
    rig = await slow_uninstall()

    await finish_unseen(rig, lambda rig: rig.install(without=[unlisted]))

    assert (outcomes(rig)[unlisted], await commands(rig)) == (outcome, {})


@in_loop
async def test_expired_deletes_are_offered_in_a_safe_order_until_a_reinstall_takes_them_back():
    rig = await slow_uninstall()
    rig.now += DAY + 1
    await rig.settle()
    assert await commands(rig) == dict.fromkeys(CONTROLLER)

    rig.finish_resource()
    offered = {OPERATOR: "kubectl -n ops delete deployment op", OPS: "pruneguard teardown namespace/ops"}
    assert await commands(rig) == dict.fromkeys(CONTROLLER) | offered

    rig.install()
    assert await commands(rig) == {}


@in_loop
async def test_what_a_newcomers_workload_uses_stays():
    rig = await slow_uninstall()

    def start_workload(rig):
        rig.world.add(OPERATOR.kind, "ops/newcomer", spec=rig.api.body(OPERATOR)["spec"])

    await finish_unseen(rig, start_workload)

    assert rig.deleted.keys() == {OPERATOR}


@in_loop
async def test_a_hook_that_the_sweep_leaves_does_not_keep_the_namespace_that_it_was_in():
    rig = await Rig().restart()
    marks = {"helm.sh/hook": "post-upgrade"} | HELMS_MARKS
    hook = rig.world.add(refs.ROLE, "ops/older", annotations=marks)
    await rig.uninstall()
    await rig.settle()
    assert outcomes(rig) == {hook: "kept"}

    await finish_unseen(rig, lambda _: None)

    assert not rig.exists(OPS)


@in_loop
async def test_it_goes_on_when_only_a_helm_release_that_has_gone_led_to_its_mode():
    """With `targetNamespace`, the objects name another namespace than that of the release record."""
    rig = await Rig().restart()
    owner = RELEASE._replace(namespace="target")
    role = rig.world.add(refs.CLUSTER_ROLE, "targeted")
    rig.world.mark(role, "annotations", HELMS_MARKS | {"meta.helm.sh/release-namespace": owner.namespace})
    rig.world.remove(rig.record)
    await rig.context.store.save(
        Deferral(role, rig.uid(role), owner, RELEASE, "1", "flux", NOW, (), enforced=True)
    )

    await rig.settle()

    assert rig.deleted.keys() == {role}


@in_loop
async def test_a_record_that_was_dropped_is_not_carried_out_and_is_reported():
    rig = await slow_uninstall()

    def drop_records(rig):
        rig.world.remove(*(ref for ref in rig.world.bodies if ref.name.startswith("pruneguard-deferral")))

    await finish_unseen(rig, drop_records)

    assert (rig.deleted, outcomes(rig)) == ({}, dict.fromkeys(CONTROLLER, "abandoned"))


@in_loop
async def test_a_copy_of_a_record_neither_stands_in_for_it_nor_takes_it_along():
    rig = await slow_uninstall()
    originals = [ref for ref in rig.world.bodies if ref.name.startswith("pruneguard-deferral")]
    copies = [
        rig.world.add(
            ref.kind,
            f"{ref.path}-copy",
            labels=rig.world.metadata(ref)["labels"],
            data=rig.api.body(ref)["data"],
        )
        for ref in originals
    ]
    await rig.settle()
    assert rig.context.graph.records.unreadable.keys() == {ref.name for ref in copies}

    rig.world.remove(*copies)
    rig.finish_resource()
    await rig.settle()

    assert not any(map(rig.exists, CONTROLLER))
    assert rig.context.graph.records.unreadable == {}


HELMS_MARKS = {"meta.helm.sh/release-name": RELEASE.name, "meta.helm.sh/release-namespace": HOME.name}
STAMP = {"pruneguard.io/release": RELEASE.path}


@pytest.mark.parametrize(
    ("mode", "marks", "may_delete", "reason"),
    [
        pytest.param(None, HELMS_MARKS, True, "nothing on it ties it", id="Helm's annotations, not opted in"),
        pytest.param(
            "enforce", HELMS_MARKS, True, "nothing on it ties it", id="Helm's annotations, enforced"
        ),
        pytest.param(None, STAMP, True, "it is not opted in", id="a stamp, not opted in"),
        pytest.param("enforce", STAMP, False, "may not delete it", id="a stamp, and no right to delete"),
    ],
)
@in_loop
async def test_marks_on_anothers_object_do_not_get_it_swept(mode, marks, may_delete, reason):
    rig = await Rig().restart()
    rig.world.namespace("victim", mode)
    binding = rig.world.mark(rig.world.bind("victim/admins", "admin", ACCOUNT), "annotations", marks)
    rig.world.mark(binding, "annotations", {"helm.sh/hook": "pre-install"})
    rig.api.may_delete = may_delete

    await rig.uninstall()
    await rig.settle()

    assert outcomes(rig)[binding] == "kept"
    assert reason in rig.records("cancellation")[binding]["reason"]
    assert rig.exists(HOOK) is not may_delete


@in_loop
async def test_a_review_that_the_api_server_did_not_send_stores_nothing():
    rig = await Rig().restart()
    old = rig.api.body(rig.record)
    rig.world.mark(rig.record, "labels", {"status": "uninstalling"})
    saving = review_of("UPDATE", old=old, new=rig.api.body(rig.record))
    before = set(rig.world.bodies)

    await rig.review("hooks", saving, from_api_server=False)
    assert set(rig.world.bodies) == before

    await rig.review("hooks", saving)
    await rig.catch_up()
    before, deleting = set(rig.world.bodies), review_of("DELETE", old=rig.api.body(OPERATOR))
    assert (await rig.review("delete", deleting, from_api_server=False)).code == 403
    assert (set(rig.world.bodies), rig.events) == (before, [])
    assert (await rig.review("delete", deleting)).code == 404


@in_loop
async def test_records_outlast_a_time_in_which_their_kind_cannot_be_listed():
    rig = await Rig().restart()
    claim = rig.world.add(CLAIM, "home/data")
    source = rig.world.kustomization("home/apps", claim)
    await rig.catch_up()
    records = (
        Refusal(claim, rig.uid(claim), source, 0, NOW),
        CascadeOverride(Ref(refs.NAMESPACE, "", "gone"), "1", "ana", "dead", {rig.uid(claim): claim}, NOW),
    )
    for record in records:
        await rig.context.store.save(record)

    def stored():
        return tuple(rig.context.graph.records.get(type(one), one.key) for one in records)

    rig.api.unlistable.add(CLAIM)
    await (await rig.restart()).settle()
    assert stored() == records

    rig.api.unlistable.clear()
    rig.world.remove(claim)
    await (await rig.restart()).settle()
    assert stored() == (None, None)
