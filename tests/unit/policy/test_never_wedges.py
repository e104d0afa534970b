"""Properties of the verdict on random graphs, cycles included."""

import os
import random

from tests.support.worlds.simulation import PROFILE, Simulation
from tests.support.worlds.storage import protect
from tests.support.worlds.world import CLUSTER, KUSTOMIZATION, WIDGET, World
from webhook.graph.refs import SECRET
from webhook.needs.index import Needs
from webhook.planning.order import safe_order
from webhook.policy.judge import is_plainly_allowed

SEEDS = range(int(os.environ.get("PRUNEGUARD_RANDOM_GRAPHS", "150")))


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


def test_the_safe_order_gets_through():
    """As `teardown` does it: one round, and then a new plan."""
    early_steps, refused = 0, {}
    for seed in SEEDS:
        dice = random.Random(seed)
        cluster = Simulation(dice)
        world, root = cluster.world, dice.choice(cluster.objects)
        for one in world.graph.of_kind(CLUSTER):  # or no plan would delete one that the root leaves
            protect(world, one.ref, "false")
        while root in world.bodies and seed not in refused:
            rounds = safe_order(world.view(), world.graph.get(root)).rounds
            if not sum(cluster.delete(step.node.ref) for step in rounds[0]):
                refused[seed] = (root, cluster.describe())
            cluster.settle()
            early_steps += len(rounds) > 1
    # None of the default graphs may fail. In a longer run, a rare one does: a tangle of needs and owners
    # leads back to the root, which a plan always puts last.
    assert len(refused) <= len(SEEDS) // 500, refused
    assert early_steps > len(SEEDS) / 4


def test_the_safe_order_puts_a_dependent_first_unless_the_two_are_in_a_cycle():
    cycles = 0
    for seed in SEEDS:
        dice, world = random.Random(seed), World(PROFILE)
        home, secret = world.namespace("n"), world.add(SECRET, "n/key")
        widgets = [world.add(WIDGET, f"n/w{number}") for number in range(dice.randint(3, 8))]
        needs = {ref: set(dice.sample(widgets, dice.randint(0, 2))) - {ref} for ref in widgets}
        for ref in widgets:
            world.bodies[ref]["spec"] = {"needs": [one._asdict() for one in (*needs[ref], secret)]}
            world.sync(ref)
        reaches = {ref: set(direct) for ref, direct in needs.items()}
        for _ in widgets:
            reaches = {ref: found.union(*(needs[one] for one in found)) for ref, found in reaches.items()}

        rounds = safe_order(world.view(), world.graph.get(home)).rounds

        turn = {step.node.ref: number for number, steps in enumerate(rounds) for step in steps}
        for dependent, provider in ((ref, one) for ref in widgets for one in needs[ref]):
            in_cycle = dependent in reaches[provider]
            cycles += in_cycle
            assert turn[dependent] == turn[provider] if in_cycle else turn[dependent] < turn[provider], seed
    assert cycles > len(SEEDS)


def test_a_kustomization_whose_delete_is_admitted_finishes_unattended():
    held_on_the_way = 0
    for seed in SEEDS:
        cluster = Simulation(random.Random(seed))
        roots = [ref for ref in cluster.objects if ref.kind == KUSTOMIZATION]
        verdict = cluster.world.judge(roots[0]) if roots else None
        if verdict and not verdict.warnings and cluster.delete(roots[0]):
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
                assert verdict.holds or verdict.warnings, f"seed {seed}: {provider}"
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
            if is_plainly_allowed(world.graph, world.catalog, node.ref, node.uid):
                assert world.outcome(node.ref) == "allow"
