"""What is read again from the API before a verdict is given."""

from tests.support.worlds.world import CONTROL_PLANE, FLUX, World, beside
from webhook.graph import refs
from webhook.policy.live_reads import live_reads_for


def test_a_denial_reads_the_owners_but_their_crd_only_while_that_is_being_deleted():
    world = World()
    world.namespace("tenant")
    cluster = world.cluster("tenant/prod")
    crd = world.add(refs.CRD, world.graph.kinds[CONTROL_PLANE].crd.name)
    needed = beside(cluster, refs.SECRET, "-ca")

    read = live_reads_for(world.judge(needed)).refs
    assert {cluster, beside(cluster, CONTROL_PLANE)} <= read
    assert crd not in read

    world.start_deleting(crd)
    assert crd in live_reads_for(world.judge(needed)).refs


def test_an_allowed_prune_reads_what_it_lists_but_does_not_seem_to_own_yet():
    world = World()
    world.namespace("tenant")
    needed = beside(world.cluster("tenant/prod"), refs.SECRET, "-ca")
    root = world.kustomization("flux-system/apps", needed)
    assert world.outcome(root) == "deny"

    world.mark(needed, "labels", {f"{FLUX}/name": "another"})

    assert world.outcome(root) == "allow"
    assert needed in live_reads_for(world.judge(root)).refs
