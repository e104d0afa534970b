"""Random histories of a release, checked against a model that shares no code with the deleter."""

import asyncio
import os
import random
from collections import Counter

from tests.support.worlds.rig import CLAIM, CONTROLLER, HOME, HOOK, MOUNT, OPERATOR, OPS, RESOURCE, Rig

SEEDS = range(int(os.environ.get("PRUNEGUARD_RANDOM_HISTORIES", "30")))
STEPS = 24


class History:
    """Acts on the rig, and keeps its own account of what people have asked for."""

    def __init__(self, seed):
        self.dice, self.rig, self.steps = random.Random(seed), Rig(), [f"seed {seed}"]
        self.mode = "enforce"
        self.to_delete = {}  # by UID: the propagation of a delete that was sent, and that nobody has undone
        self.promised = {}  # by UID: each object that Helm was told is deleted
        self.borrowed = {}  # as `to_delete`, but a reinstall uses it without listing it, until that goes too
        self.deletes = 0
        self.rig.api.before_delete = self.check_delete

    def check_delete(self, ref, propagation):
        rig, context = self.rig, f"{ref} after {self.steps}"
        self.deletes += 1
        assert self.mode == "enforce", context
        assert self.to_delete.get(rig.uid(ref)) == propagation, context
        assert ref == HOOK or not rig.exists(RESOURCE), context

    def check_reports(self):
        rig = self.rig
        assert rig.records("deferral") == {}, self.steps
        for uid, ref in self.promised.items():
            if rig.exists(ref) and rig.uid(ref) == uid:
                assert rig.records("cancellation")[ref]["uid"] == uid, self.steps
                assert any(event[1] == uid and event[2].startswith("Deferral") for event in rig.events)

    def want(self, *wanted):
        """What a workload uses is wanted with it, and so is the Namespace of anything that is wanted."""
        for ref in (*wanted, *(CONTROLLER if OPERATOR in wanted else ())):
            for one in filter(self.rig.exists, (ref, OPS) if ref.namespace == OPS.name else (ref,)):
                self.to_delete.pop(self.rig.uid(one), None)
                self.borrowed.pop(self.rig.uid(one), None)

    async def uninstall(self):
        rig, propagation = self.rig, self.dice.choice(["Background", "Foreground", "Orphan"])
        if rig.record is None:
            return
        await rig.catch_up()
        for ref, code in (await rig.uninstall(propagation)).items():
            if code == 404 and rig.exists(ref):
                self.to_delete[rig.uid(ref)], self.promised[rig.uid(ref)] = propagation, ref
        if rig.record is None:
            self.to_delete |= self.borrowed
        if rig.record is None and rig.exists(HOOK):
            self.to_delete[rig.uid(HOOK)] = "Background"

    async def reinstall(self):
        rig, unlisted = self.rig, self.dice.choice([[], [], [MOUNT]])
        if rig.record and rig.world.metadata(rig.record)["labels"]["status"] == "deployed":
            return
        asked = self.to_delete | self.borrowed
        rig.install(without=unlisted)
        self.want(*rig.members)
        uids = map(rig.uid, filter(rig.exists, unlisted))
        self.borrowed = {uid: asked[uid] for uid in uids if uid in asked}

    async def adopt(self):
        ref = self.dice.choice([*CONTROLLER, HOOK])
        if self.rig.exists(ref):
            self.rig.adopt(ref, inventory=self.dice.random() < 0.5)
            self.want(ref)

    async def move_in(self):
        if self.rig.exists(OPS):
            self.want(self.rig.world.add(CLAIM, f"{OPS.name}/claim-{len(self.steps)}"))

    async def change_mode(self):
        self.mode = self.dice.choice(["enforce", "enforce", "enforce", "audit", "off", None])
        self.rig.set_mode(HOME, self.mode)

    async def finish_resource(self):
        if self.rig.exists(RESOURCE) and "deletionTimestamp" in self.rig.world.metadata(RESOURCE):
            self.rig.finish_resource()

    async def lead_beside_adoption(self):
        """A Kustomization takes the very object that the leader is about to delete, after its last read."""
        api, original = self.rig.api, self.rig.api.delete

        async def delete(kind, namespace, name, **options):
            for ref in (one for one in CONTROLLER if one == (kind.kind, namespace, name)):
                self.rig.adopt(ref)
                self.want(ref)
            return await original(kind, namespace, name, **options)

        api.delete = delete
        await self.rig.lead()
        api.delete = original

    async def run(self):
        rig = await self.rig.restart()
        weights = {
            self.uninstall: 4,
            self.reinstall: 1,
            self.adopt: 1,
            self.move_in: 1,
            self.change_mode: 1,
            self.finish_resource: 4,
            self.lead_beside_adoption: 1,
            rig.restart: 1,
            rig.catch_up: 4,
            rig.lead: 6,
        }
        for step in self.dice.choices(list(weights), list(weights.values()), k=STEPS):
            self.steps.append(step.__name__)
            await step()
            rig.now += 1
        await rig.settle()
        rig.now += 2 * 86400
        await rig.settle()
        self.check_reports()


def test_it_deletes_nothing_that_is_wanted_and_drops_nothing_without_a_report():
    deletes, outcomes = 0, Counter()
    for seed in SEEDS:
        history = History(seed)
        asyncio.run(history.run())
        deletes += history.deletes
        outcomes.update(record["outcome"] for record in history.rig.records("cancellation").values())
    assert deletes > len(SEEDS)
    assert outcomes.keys() >= {"adopted", "occupied", "abandoned"}
