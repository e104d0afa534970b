"""What may have changed while a prune was held, and whether Flux is then asked to send it again."""

import pytest

from tests.support.charts import pack, release_json
from tests.support.worlds.flux_rig import APP, FLUX_ACCOUNT, FLUX_FINALIZER, ROOT, FluxRig, needing
from tests.support.worlds.rig import CLAIM, HOME, in_loop
from tests.support.worlds.world import CLUSTER, DEPLOYMENT, FINALIZER, KUSTOMIZATION, MACHINE, WIDGET, World
from webhook.graph import refs
from webhook.graph.names import MODE
from webhook.graph.refs import Ref, namespace_ref

SHOP, OTHER = namespace_ref("shop"), Ref(KUSTOMIZATION, HOME.name, "other")
NEEDED, BLOCKER = Ref(refs.SECRET, SHOP.name, "access"), Ref(APP, SHOP.name, "ingress")
WEB, PROD, DATA = (Ref(kind, SHOP.name, "web") for kind in (DEPLOYMENT, CLUSTER, CLAIM))
THEIRS = Ref(refs.CONFIG_MAP, SHOP.name, "theirs")
VERSIONS = pytest.mark.parametrize("version", ["1.8", "1.9"])


async def held(version, pruned=SHOP, in_other=(), *, settle=True):
    """The prune of a Namespace, or of a Secret in it, that an App has refused. `OTHER` stays in Git."""
    rig = FluxRig(version)
    rig.declare(SHOP.kind, SHOP.name, labels={MODE: "enforce"})
    rig.declare(OTHER.kind, OTHER.path, finalizers=[FLUX_FINALIZER], spec={"prune": True})
    for ref in (NEEDED, DATA, THEIRS):
        rig.declare(ref.kind, ref.path)
    rig.root = {OTHER, SHOP, pruned}
    rig.commit(root=rig.root, other=in_other)
    await (await rig.restart()).run(1)
    if not rig.exists(NEEDED):
        rig.world.add(NEEDED.kind, NEEDED.path)
    rig.world.add(APP, BLOCKER.path, **needing(NEEDED))
    rig.world.add(WEB.kind, WEB.path)
    rig.world.add(PROD.kind, PROD.path)
    rig.root -= {pruned}
    rig.commit(root=rig.root, other=in_other)
    await rig.run() if settle else await rig.run_flux()
    assert rig.records("refusal").keys() == {pruned}
    return rig


def install(rig, *members, listed=True):
    """Install a release that takes these objects over, or that once had them."""
    rig.world.release("home/app", *members)
    manifests = [rig.api.body(ref) for ref in members if listed]
    record = rig.world.bodies[Ref(refs.SECRET, HOME.name, "sh.helm.release.v1.app.v1")]
    record |= {
        "type": "helm.sh/release.v1",
        "data": {"release": pack(release_json(manifests, "app", "home"))},
    }


def dropped(rig):
    return [message for _, _, reason, message in rig.events if reason == "PendingDeleteDropped"]


def a_copy_in_every_namespace(rig):
    for namespace in (SHOP.name, "kube-node-lease"):
        rig.world.add(refs.SECRET, f"{namespace}/registry")


def a_pod_whose_owner_has_gone(rig):
    rig.world.add(refs.POD, "shop/web-1", owners=[WEB])
    rig.world.remove(WEB)


BY_PRODUCTS = {
    "a workload's Pod": lambda rig: rig.world.add(refs.POD, "shop/web-1", owners=[WEB]),
    "a Pod whose owner has gone": a_pod_whose_owner_has_gone,
    "a Cluster's Machine, before it has its owner": lambda rig: rig.world.add(
        MACHINE, "shop/web-1", labels={"cluster.x-k8s.io/cluster-name": PROD.name}
    ),
    "an unknown kind with an owner": lambda rig: rig.world.add(WIDGET, "shop/one", owners=[WEB]),
    "what a controller copies into every namespace": a_copy_in_every_namespace,
    "a change to what was there": lambda rig: rig.world.mark(WEB, "labels", {"changed": "since"}),
}


@pytest.mark.parametrize("change", BY_PRODUCTS.values(), ids=BY_PRODUCTS)
@in_loop
async def test_a_namespace_still_goes_with_what_controllers_have_made_in_it(change):
    rig = await held("1.9")
    change(rig)
    rig.world.remove(BLOCKER)

    await rig.run()

    assert (rig.is_deleting(SHOP), dropped(rig)) == (True, [])


GAINS = {
    "a claim from another Kustomization": (lambda rig: rig.commit(root=rig.root, other=[DATA]), DATA),
    "a claim from its own Kustomization": (lambda rig: rig.commit(root=rig.root | {DATA}), DATA),
    "a claim made by hand": (lambda rig: rig.world.add(DATA.kind, DATA.path), DATA),
    "an unknown kind made by hand": (lambda rig: rig.world.add(WIDGET, "shop/one"), "Widget shop/one"),
    "a workload that a Kustomization has adopted": (lambda rig: rig.adopt(WEB), WEB),
    "a workload that a release has adopted": (lambda rig: install(rig, WEB), "Helm release home/app"),
}


@pytest.mark.parametrize(("change", "gained"), GAINS.values(), ids=GAINS)
@in_loop
async def test_a_namespace_that_has_gained_something_stays(change, gained):
    rig = await held("1.9")
    change(rig)
    rig.world.remove(BLOCKER)

    await rig.run()

    assert (rig.is_live(SHOP), rig.records("refusal")) == (True, {})
    [message] = dropped(rig)
    assert message.endswith(f"it would now take {gained} with it.")


@in_loop
async def test_a_namespace_waits_for_another_root_to_leave_it():
    rig = await held("1.9", in_other=[THEIRS])
    rig.world.remove(BLOCKER)
    await rig.run()
    assert (rig.is_live(SHOP), dropped(rig)) == (True, [])
    assert f"also delete {THEIRS}" in rig.events[-1][3]

    rig.commit(root=rig.root)
    await rig.run()

    assert rig.is_deleting(SHOP)


@pytest.mark.parametrize(("listed", "stays"), [(True, True), (False, False)], ids=["lists it", "once had it"])
@in_loop
async def test_an_object_stays_only_if_a_release_lists_it(listed, stays):
    rig = await held("1.8", NEEDED)
    install(rig, NEEDED, listed=listed)
    rig.world.remove(BLOCKER)

    await rig.run()

    assert (rig.exists(NEEDED), len(dropped(rig)), rig.records("refusal")) == (stays, stays, {})


@VERSIONS
@in_loop
async def test_a_claim_that_comes_after_flux_was_asked_is_not_taken(version):
    rig = await held(version)
    rig.world.remove(BLOCKER)
    await rig.catch_up()
    await rig.lead()
    assert SHOP in rig.inventory(ROOT)

    rig.world.add(DATA.kind, DATA.path)
    await rig.run()

    assert (rig.is_live(SHOP), rig.inventory(ROOT), rig.records("refusal")) == (True, {OTHER}, {})
    assert (rig.ready(ROOT), len(dropped(rig))) == ("ReconciliationSucceeded", 1)


@in_loop
async def test_an_entry_that_flux_has_kept_is_taken_out_before_the_delete_is_dropped():
    rig = await held("1.9", NEEDED, settle=False)
    assert NEEDED in rig.inventory(ROOT)
    install(rig, NEEDED)
    rig.world.remove(BLOCKER)
    await rig.catch_up()
    assert not await rig.delete(NEEDED, FLUX_ACCOUNT)

    await rig.run()

    assert (rig.is_live(NEEDED), rig.inventory(ROOT), rig.records("refusal")) == (True, rig.root, {})
    assert rig.ready(ROOT) == "ReconciliationSucceeded"


@VERSIONS
@in_loop
async def test_a_deleted_kustomization_does_not_get_back_a_prune_that_is_to_be_dropped(version):
    rig = await held(version, NEEDED)
    install(rig, NEEDED)
    rig.world.remove(BLOCKER)
    rig.world.remove(OTHER, PROD)
    await rig.catch_up()

    assert await rig.delete(ROOT)

    assert NEEDED not in rig.inventory(ROOT)


@in_loop
async def test_a_removed_kustomization_waits_while_its_namespace_holds_a_newcomer():
    rig = FluxRig("1.9")
    rig.declare(SHOP.kind, SHOP.name, labels={MODE: "enforce"})
    rig.declare(OTHER.kind, OTHER.path, finalizers=[FLUX_FINALIZER], spec={"prune": True})
    rig.commit(root=[OTHER], other=[SHOP])
    await (await rig.restart()).run(1)
    rig.world.add(APP, BLOCKER.path, **needing(rig.world.add(NEEDED.kind, NEEDED.path)))
    rig.commit(root=[], other=[SHOP])
    await rig.run()

    rig.world.add(DATA.kind, DATA.path)
    rig.world.remove(BLOCKER)
    await rig.run()

    assert rig.is_live(SHOP)
    assert f"is pending: it would now take {DATA} with it" in rig.events[-1][3]
    rig.world.remove(DATA)
    await rig.run()
    assert (rig.exists(OTHER), rig.is_deleting(SHOP)) == (False, True)


@in_loop
async def test_a_binding_that_the_chart_replaces_goes_though_the_chart_adopts_its_account():
    rig, model = FluxRig("1.9"), World()
    parts = model.operator("home/op")
    workload, account, role, binding, _ = parts
    for ref in parts:
        rig.declare(ref.kind, ref.path, **{k: v for k, v in model.bodies[ref].items() if k != "metadata"})
    rig.commit(root=parts)
    widget = rig.world.add(WIDGET, "home/one", finalizers=[FINALIZER])
    await (await rig.restart()).run(1)
    rig.commit(root=[])
    await rig.run()
    assert binding in rig.records("refusal")

    install(rig, workload, account, role, rig.world.bind("renamed", role.name, account))
    await rig.run()
    rig.world.remove(widget)
    await rig.run()

    assert (rig.exists(binding), rig.is_live(workload), rig.records("refusal")) == (False, True, {})
