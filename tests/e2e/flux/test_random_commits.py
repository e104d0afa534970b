"""Seeded commits in quick succession end with nothing stranded and nothing left, or stay reported.

`tests/unit` plays many more on plain data. Here the races are those of the real API server and of Flux.
"""

import functools
import os
import random

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.objects import exists, secret
from lab.wait import wait_for
from tests.e2e.flux.commits import finalized, is_live, pending_event, run_all, wait_until_ready
from tests.e2e.flux.contents import config, tenant
from tests.e2e.flux.fluxes import with_stand_in

SEEDS = range(int(os.environ.get("PRUNEGUARD_LAB_RANDOM_COMMITS", "2")))
SIDE_BY_SIDE = 6


def random_commits(seed, lab, repo):
    dice, folders = random.Random(seed), ("root", "apps")
    account, binding = tenant(repo)
    deployer = finalized(repo.kustomization("tenant", serviceAccountName="tenant"))
    needs = [(deployer, account), (deployer, binding)]
    for name in ("one", "two"):
        needed = secret(name, repo.namespace)
        remote = {"inCluster": False, "secret": needed["metadata"]}
        needs.append((gitops.app(name, repo.namespace, "ingress", remote), needed))
    objects = list({address(obj): obj for pair in needs for obj in pair}.values())
    placed = {address(obj): dice.choice(folders) for obj in objects}
    child, data = finalized(repo.kustomization("apps")), config(repo)

    def commit(in_git, **options):
        tree = {folder: [obj for obj in in_git if placed[address(obj)] == folder] for folder in folders}
        repo.commit(tree | {"root": [child, *tree["root"]], "tenant": [data]}, **options)

    commit([provider for _, provider in needs])
    commit(objects)
    for _, provider in needs[2:]:
        verdicts.wait_for_verdict(lab, provider, "deny")
    in_git = objects
    for _ in range(3):
        in_git = [obj for obj in in_git if dice.random() < 0.7]
        commit(in_git, wait=dice.random() < 0.5)

    held = [provider for dependent, provider in needs if dependent in in_git and provider not in in_git]
    removed = [obj for obj in objects if obj not in in_git + held] + [data] * (deployer not in in_git)
    wait_for(lambda: not any(exists(lab, obj) for obj in removed), f"the removals of seed {seed}")
    wait_until_ready(repo)
    assert is_live(lab, *in_git, *held), seed
    for obj in held:
        root = child if placed[address(obj)] == "apps" else repo.root
        pending_event(repo, root, f"deleting {obj['kind']} {repo.namespace}/{obj['metadata']['name']}")

    repo.commit({"root": [], "apps": [], "tenant": [data]}, wait=False)

    wait_for(
        lambda: not any(exists(lab, obj) for obj in (*objects, child, data)), f"all of seed {seed} to go"
    )
    wait_until_ready(repo)


@with_stand_in("1.9")
def test_random_commits_finish_or_stay_reported(lab, guard, flux):
    for start in SEEDS[::SIDE_BY_SIDE]:
        seeds = SEEDS[start : start + SIDE_BY_SIDE]
        run_all(lab, flux, *(functools.partial(random_commits, seed) for seed in seeds))
