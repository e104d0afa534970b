"""Seeded histories of deletes, re-creations, restores, expiries and crashes, on plain data.

Kubernetes and the provisioner may act between any two requests, two replicas work from watches that lag, and
any write may be the last that its sender hears of. The referee reads none of pruneguard's marks.
"""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from tests.support.worlds.rig import in_loop
from tests.support.worlds.volumes import DAY, WEEK, Storage
from webhook.cli.exits import Refused
from webhook.cluster.errors import ClusterError, Unreachable
from webhook.controllers.volumes.loop import KeptVolumes
from webhook.graph.fields import timestamp
from webhook.graph.kept_volumes import KEPT, POLICY
from webhook.graph.refs import CLAIM, POD, VOLUME, Ref, namespace_ref

HISTORIES = int(os.environ.get("PRUNEGUARD_VOLUME_HISTORIES", "40"))
STEPS = 150
NAMES = [Ref(CLAIM, "shop", name) for name in ("data", "logs")]


class History:
    def __init__(self, seed):
        self.random, self.storage, self.seen = random.Random(seed), Storage(), Counter()
        self.created, self.claim_of = {}, {}  # of each volume that has held data
        self.deleted = {}  # when each volume's claim was last deleted
        self.released = {}  # when that claim went
        self.unguarded = set()  # the volumes whose claims were deleted with no replica up
        self.asked = set()  # the volumes that a user has agreed to restore
        self.restores, self.replicas, self.is_restoring = [], [], False
        storage = self.storage
        storage.on_bind, storage.on_delete, storage.on_destroy = self.bound, self.deleting, self.destroying
        for api in (storage.api, storage.user_api):
            api.on_request, api.on_write = self.kubernetes, self.perhaps_fail

    def bound(self, volume, claim):
        assert volume in self.asked and claim == self.claim_of.get(volume, claim), "handed over unasked"

    def deleting(self, claim):
        volume = self.storage.volume_of(claim)
        if "deletionTimestamp" not in self.storage.world.metadata(claim):
            self.deleted[volume] = self.storage.now
            if not self.restores:
                self.asked.discard(volume)
            is_guarded = self.storage.context or self.is_restoring
            (self.unguarded.discard if is_guarded else self.unguarded.add)(volume)

    def destroying(self, volume):
        if volume not in self.created or volume in self.unguarded:
            return
        assert self.storage.volume_of(self.claim_of[volume]) != volume, "destroyed in use"
        if self.storage.now >= self.released[volume] + WEEK:
            self.seen["expired"] += 1
            return
        rivals = [one for one in self.storage.disks if self.claim_of.get(one) == self.claim_of[volume]]
        longer = [one for one in rivals if one != volume and self.lived(one) >= self.lived(volume)]
        assert len(longer) >= 3, "destroyed early"
        self.seen["gave way"] += 1

    def lived(self, volume):
        return self.deleted.get(volume, 0) - self.created[volume]

    def note_use(self):
        """A volume holds data from the moment that its claim is bound, and until that has gone."""
        for claim in self.storage.refs(CLAIM):
            if self.storage.world.bodies[claim]["status"]["phase"] == "Bound":
                volume = self.storage.volume_of(claim)
                self.created.setdefault(volume, self.born(volume))
                self.claim_of[volume], self.released[volume] = claim, self.storage.now

    def born(self, volume):
        return timestamp(self.storage.volume(volume), "metadata", "creationTimestamp")

    def kubernetes(self):
        for _ in range(self.random.choice((0, 0, 1, 4, 12))):
            if objects := self.storage.refs(CLAIM) + self.storage.refs(VOLUME):
                self.storage.sync(self.random.choice(objects))
                self.note_use()

    def perhaps_fail(self):
        if self.random.random() < 0.1:
            raise Unreachable("the answer is lost")

    async def create(self, claim):
        if claim not in self.storage.world.bodies:
            self.storage.create(claim)

    async def delete(self, claim):
        if claim in self.storage.world.bodies:
            await self.storage.delete(claim, self.random.choice(self.replicas)[0] if self.replicas else None)

    async def delete_that_another_webhook_refuses(self, claim):
        if claim in self.storage.world.bodies and self.replicas:
            await self.storage.review("DELETE", claim)

    async def start_or_stop_pod(self, claim):
        if (pod := claim._replace(kind=POD)) in self.storage.world.bodies:
            self.storage.world.remove(pod)
        elif self.storage.volume_of(claim):
            self.storage.mount(claim)

    async def wait(self, _):
        self.storage.now += self.random.choice((1, 61, 3600, 3600, DAY, 4 * DAY))
        self.note_use()

    async def watch(self, _):
        if self.replicas:
            await self.random.choice(self.replicas)[0].cache.load()

    async def lead(self, _):
        """Either replica may think that it leads."""
        if self.replicas:
            await self.random.choice(self.replicas)[1].run_once()

    async def crash_or_start(self, _):
        contexts = (
            []
            if self.replicas and self.random.random() < 0.3
            else [await self.storage.replica() for _ in "ab"]
        )
        self.replicas = [(context, KeptVolumes(context)) for context in contexts]
        self.storage.context = next(iter(contexts), None)

    async def begin_restore(self, claim):
        """This ends the run before it, wherever that has got to."""
        volumes = [ref for ref in self.storage.refs(VOLUME) if self.claim_of.get(ref.name) == claim]
        target, self.restores = self.random.choice([claim, namespace_ref("shop"), *volumes[:1]]), []
        restorations = await self.storage.restorations(target)
        self.asked |= {kept.name for kept in restorations}
        self.restores = list(restorations.items())

    async def go_on_restoring(self, _):
        for kept, restoration in self.restores[:]:
            self.is_restoring = True
            try:
                if not await restoration.step():
                    self.restores.remove((kept, restoration))
                    self.seen["restored"] += 1
            finally:
                self.is_restoring = False

    async def play(self):
        storage = self.storage
        await self.crash_or_start(None)
        actions = {self.create: 5, self.delete: 3, self.delete_that_another_webhook_refuses: 1, self.wait: 2}
        actions |= {self.start_or_stop_pod: 0.5, self.watch: 2, self.lead: 3, self.crash_or_start: 0.4}
        actions |= {self.begin_restore: 0.6, self.go_on_restoring: 5}
        for action in self.random.choices(list(actions), list(actions.values()), k=STEPS):
            with suppress(ClusterError, Refused):
                await action(self.random.choices(NAMES, (3, 1))[0])
            self.kubernetes()

        storage.api.on_write = storage.user_api.on_write = lambda: None
        storage.world.remove(*storage.refs(POD))
        await storage.restart()
        self.is_restoring = True
        for volume in storage.refs(VOLUME):  # whoever began a restore runs it again
            if (
                volume in storage.world.bodies
                and "uid" not in storage.volume(volume.name)["spec"]["claimRef"]
            ):
                await storage.restore(volume, between=self.note_use)
                assert volume.name in map(storage.volume_of, NAMES)
        await storage.settle(WEEK)
        in_use = set(map(storage.volume_of, storage.refs(CLAIM)))
        assert storage.disks.keys() == in_use, "leaked"
        for volume in map(storage.volume, in_use):
            assert (volume["spec"][POLICY], KEPT in volume["metadata"]["labels"]) == ("Delete", False)
        return self.seen


@pytest.mark.parametrize("first", range(0, HISTORIES, 20))
@in_loop
async def test_no_disk_is_destroyed_early_leaked_or_handed_over_unasked(first):
    seen = Counter()
    for seed in range(first, first + 20):
        try:
            seen += await History(seed).play()
        except (AssertionError, Refused) as error:
            error.add_note(f"seed {seed}")
            raise
    assert seen.keys() == {"expired", "gave way", "restored"}
