"""What becomes of a postponed delete that waits for another controller's next step."""

from lab.reviews import review_of
from tests.support.worlds import storage
from tests.support.worlds.rig import RELEASE, Rig, in_loop
from tests.support.worlds.world import CLUSTER, DEPLOYMENT, NOW, WIDGET
from webhook.graph import refs
from webhook.graph.records import Deferral
from webhook.graph.refs import ApiKind
from webhook.policy.delays.owners_turn import OWNER_SECONDS


@in_loop
async def test_a_part_stays_left_to_an_owner_that_takes_longer_than_the_hold():
    rig = Rig()
    cluster = rig.world.add(CLUSTER, "home/prod", finalizers=["cluster.cluster.x-k8s.io"])
    network = rig.world.add("AWSCluster.infrastructure.cluster.x-k8s.io", "home/prod", owners=[cluster])
    rig.world.release(RELEASE.path, network)
    rig.world.remove(rig.record)
    rig.world.start_deleting(cluster)
    rig.api.may_delete_itself = False
    await rig.restart()
    deferral = Deferral(network, rig.uid(network), RELEASE, RELEASE, "1", "ana", NOW, (), enforced=True)
    await rig.context.store.save(deferral)

    rig.now += OWNER_SECONDS + 1
    await rig.settle()

    assert rig.records("deferral").keys() == {network}, rig.events
    rig.world.remove(network, cluster)
    await rig.settle()
    assert rig.records("deferral") == {}


@in_loop
async def test_a_dropped_claim_goes_once_an_operator_has_stopped_mounting_it():
    rig = Rig()
    world = rig.world
    world.graph.kinds[refs.VOLUME] = ApiKind(refs.VOLUME, "v1", "persistentvolumes", False)
    claim, pod = (
        storage.claim(world, "home/data"),
        {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]},
    )
    owner = world.add(WIDGET, "home/database")
    made = world.add(DEPLOYMENT, "home/database", owners=[owner], spec={"template": {"spec": pod}})
    world.mark(claim, "annotations", world.metadata(rig.members[0])["annotations"])
    world.mark(claim, "labels", {"app.kubernetes.io/managed-by": "Helm"})
    world.mark(rig.record, "labels", {"status": "pending-upgrade"})
    await rig.restart()
    assert (await rig.review("delete", review_of("DELETE", old=rig.api.body(claim)))).code == 404
    world.mark(rig.record, "labels", {"status": "deployed"})
    await rig.settle()
    assert rig.exists(claim)

    pod["volumes"].clear()
    world.sync(made)
    await rig.settle()

    assert not rig.exists(claim), rig.events
