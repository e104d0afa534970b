"""However Flux's requests, the watches and the leader interleave, a hand-over loses nothing and ends."""

import os
import random

import pytest

from tests.support.worlds.flux_rig import FLUX_ACCOUNT, FLUX_FINALIZER, ROOT, FluxRig
from tests.support.worlds.rig import HOME, in_loop
from tests.support.worlds.world import CLUSTER, CONTROL_PLANE, KUSTOMIZATION
from webhook.cluster.errors import ApiError

HISTORIES = int(os.environ.get("PRUNEGUARD_RANDOM_HISTORIES", "30"))
SPEC = {"prune": True, "sourceRef": {"kind": "GitRepository", "name": "fleet"}}


class RacingRig(FluxRig):
    """Others may act between Flux's look at an object's labels and its delete. It notes what is deleted."""

    def __init__(self, version, seed):
        super().__init__(version)
        self.random, self.deleted, self._interrupted = random.Random(seed), set(), set()
        self._speeds = {name: self.random.choice((1, 20)) for name in ("root", "a", "b", "c")}
        self.world.bodies[ROOT]["spec"] = SPEC
        self.world.sync(ROOT)

    async def advance(self, root):
        self._interrupted.add(root)
        await super().advance(root)
        self._interrupted.discard(root)

    async def delete(self, ref, user=FLUX_ACCOUNT):
        for _ in range(self.random.choice((0, 0, 3, 8))):
            await self.step()
        is_admitted = await super().delete(ref, user)
        self.deleted |= {ref} if is_admitted else set()
        return is_admitted

    async def step(self):
        """One request of Flux's, or else the watches or the leader get their turn."""
        busy, turn = sorted(set(self.busy()) - self._interrupted), self.random.random()
        if turn < 0.7 and busy:
            await self.advance(self.random.choices(busy, [self._speeds[ref.name] for ref in busy])[0])
        elif turn < 0.85:
            await self.catch_up()
        else:
            self.now += 1
            await self.lead()


def a_move(a, b, c, cluster):
    return {"root": [a, b], "a": cluster}, {"root": [a, b], "b": cluster}


def a_move_to_a_new_one(a, b, c, cluster):
    return {"root": [a], "a": cluster}, {"root": [a, b], "b": cluster}


def a_rename(a, b, c, cluster):
    return {"root": [a], "a": cluster}, {"root": [b], "a": cluster, "b": cluster}


def another_parent(a, b, c, cluster):
    return {"root": [a, b], "a": [c], "c": cluster}, {"root": [a, b], "b": [c], "c": cluster}


def a_rename_of_the_parent(a, b, c, cluster):
    return {"root": [a], "a": [c], "c": cluster}, {"root": [b], "a": [c], "b": [c], "c": cluster}


CHANGES = (a_move, a_move_to_a_new_one, a_rename, another_parent, a_rename_of_the_parent)


async def play(seed, *, guarded=True):
    """Returns the rig after the change and unrelated commits, the Cluster's objects, and the new tree."""
    rig = RacingRig(("1.8", "1.9")[seed % 2], seed)
    children = [
        rig.declare(KUSTOMIZATION, f"{HOME.name}/{name}", finalizers=[FLUX_FINALIZER], spec=SPEC)
        for name in "abc"
    ]
    cluster = [
        rig.declare(kind, f"{HOME.name}/prod", finalizers=["example.com/cloud"])
        for kind in (CLUSTER, CONTROL_PLANE)
    ]
    before, after = CHANGES[seed % len(CHANGES)](*children, cluster)
    rig.commit(**before)
    await (await rig.restart(audit_only=not guarded)).run(1)
    rig.world.metadata(cluster[1])["ownerReferences"] = [rig.world.owner_reference(cluster[0])]
    rig.world.sync(cluster[1])
    await rig.catch_up()
    for _ in range(rig.random.randint(1, 4)):
        rig.commit(**after)
        for _ in range(rig.random.randrange(40)):
            await rig.step()
    await rig.run(20)
    return rig, cluster, after


# With this seed, Flux prunes the control plane again just after its entry has left the inventory.
RARE_SEED = 1231


@pytest.mark.parametrize("seed", sorted({*range(HISTORIES), RARE_SEED}))
@in_loop
async def test_nothing_is_lost_all_get_ready_and_a_real_removal_still_works(seed):
    rig, cluster, after = await play(seed)

    assert rig.deleted.isdisjoint(cluster)
    in_git = {ROOT, *(ref for refs in after.values() for ref in refs if ref.kind == KUSTOMIZATION)}
    ready = {ref: rig.ready(ref) for ref in rig.world.bodies if ref.kind == KUSTOMIZATION}
    assert (ready, rig.records("refusal")) == (dict.fromkeys(in_git, "ReconciliationSucceeded"), {})

    rig.commit(**{folder: set(refs) - set(cluster) for folder, refs in after.items()})
    await rig.run(20)
    assert rig.is_deleting(cluster[0])
    rig.world.remove(cluster[0])  # its parts wait for it
    await rig.run(20)
    assert all(map(rig.is_deleting, cluster[1:]))


@in_loop
async def test_unguarded_each_of_these_changes_can_lose_the_cluster():
    losing = set()
    for seed in range(60):
        if (change := CHANGES[seed % len(CHANGES)]) not in losing:
            rig, cluster, _ = await play(seed, guarded=False)
            losing |= {change} if cluster[0] in rig.deleted else set()

    assert losing == set(CHANGES)


@in_loop
async def test_a_prune_whose_commit_pruneguard_cannot_see_is_refused_and_sent_again():
    rig = FluxRig("1.8")
    rig.world.bodies[ROOT]["spec"] = SPEC
    cluster = rig.declare(CLUSTER, f"{HOME.name}/prod", finalizers=["example.com/cloud"])
    rig.commit(root=[cluster])
    await (await rig.restart()).run(1)
    refresh = rig.context.cache.refresh

    async def fail_to_list(refs=(), scopes=()):
        if (KUSTOMIZATION, "") in scopes:
            raise ApiError(500, "etcd is slow")
        await refresh(refs, scopes)

    rig.context.cache.refresh = fail_to_list
    rig.commit(root=[])
    await rig.run()

    assert any("could not see in time" in message for *_, message in rig.events)
    assert (rig.denials, rig.is_deleting(cluster)) == ([cluster], True)


@pytest.mark.parametrize("version", ["1.8", "1.9"])
@in_loop
async def test_a_move_that_fails_outlasts_the_removal_of_the_old_kustomization(version):
    rig = FluxRig(version)
    rig.world.bodies[ROOT]["spec"] = SPEC
    old, new = (
        rig.declare(KUSTOMIZATION, f"{HOME.name}/{name}", finalizers=[FLUX_FINALIZER], spec=SPEC)
        for name in ("old", "new")
    )
    cluster = rig.declare(CLUSTER, f"{HOME.name}/prod", finalizers=["example.com/cloud"])
    broken = rig.declare("ConfigMap", "missing/settings")
    rig.commit(root=[old, new], old=[cluster])
    await (await rig.restart()).run(1)
    uid = rig.uid(cluster)

    for children in ([old, new], [new]):
        rig.commit(root=children, new=[cluster, broken])
        await rig.run()
        assert (rig.is_live(cluster), rig.is_live(old)) == (True, True)

    rig.commit(root=[new], new=[cluster])
    await rig.run(10)
    assert (rig.is_live(cluster), rig.uid(cluster)) == (True, uid)
    assert (rig.exists(old), rig.records("refusal")) == (False, {})
