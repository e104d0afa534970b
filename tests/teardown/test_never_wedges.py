"""Properties of the verdict on random graphs, cycles included."""

import os
import random

from tests.teardown.simulation import Simulation
from tests.world import KUSTOMIZATION
from webhook.teardown.needs import Needs
from webhook.teardown.verdict import is_inert

SEEDS = range(int(os.environ.get("PRUNEGUARD_RANDOM_GRAPHS", "400")))


def test_some_order_of_deletes_always_gets_through():
    refusals = 0
    for seed in SEEDS:
        dice = random.Random(seed)
        cluster = Simulation(dice)
        while cluster.objects:
            choices = cluster.objects
            dice.shuffle(choices)
            admitted = any(cluster.delete(ref, foreground=dice.random() < 0.3) for ref in choices)
            assert admitted, f"seed {seed} is wedged: {cluster.describe()}"
            cluster.settle()
        refusals += cluster.refusals
    assert refusals > len(SEEDS)


def test_a_kustomization_whose_delete_is_admitted_finishes_unattended():
    held_on_the_way = 0
    for seed in SEEDS:
        cluster = Simulation(random.Random(seed))
        roots = [ref for ref in cluster.objects if ref.kind == KUSTOMIZATION]
        verdict = cluster.world.judge(roots[0]) if roots else None
        if verdict and not verdict.cautions and cluster.delete(roots[0]):
            cluster.settle()
            stuck = [ref for ref in cluster.objects if cluster.is_deleting(ref)]
            assert not stuck, f"seed {seed} is stuck: {cluster.describe()}"
            held_on_the_way += cluster.refusals > 0
    assert held_on_the_way > len(SEEDS) / 100


def test_a_provider_never_goes_before_its_dependent_without_a_warning():
    denied = 0
    for seed in SEEDS:
        cluster = Simulation(random.Random(seed))
        for providers in cluster.needs.values():
            for provider in providers:
                verdict = cluster.world.judge(provider)
                assert verdict.holds or verdict.cautions, f"seed {seed}: {provider}"
                denied += verdict.refuses
    assert denied > len(SEEDS)


def test_the_shortcut_and_both_directions_of_a_need_agree_with_the_full_rules():
    for seed in SEEDS[:100]:
        world = Simulation(random.Random(seed)).world
        needs, nodes = Needs(world.view()), list(world.graph.everything())
        forward = {(one.ref, need.provider) for one in nodes for need in needs.of(one)}
        backward = {(need.dependent.ref, one.ref) for one in nodes for need in needs.on(one, transient=True)}
        assert backward == {pair for pair in forward if pair[1] in world.bodies}
        assert {provider for _, provider in backward} <= needs.all_providers()
        for node in nodes:
            if is_inert(world.graph, world.catalog, node.ref, node.uid):
                assert world.outcome(node.ref) == "allow"
