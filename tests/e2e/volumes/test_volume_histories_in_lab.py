"""Seeded histories of deletes, re-creations, restores, expiries and crashes, on a real control plane."""

import json
import os
import random

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios.database import disk_claim, fill, policy_and_phase, volume_named, wait_until_destroyed
from lab.scenarios.objects import annotate, live, wait_until_gone
from lab.standins.provisioner import Provisioner
from lab.wait import wait_for
from tests.support.cli import pruneguard, start

HISTORIES = int(os.environ.get("PRUNEGUARD_LAB_VOLUME_HISTORIES", "1"))
RECORD = "pruneguard.io/kept-record"


class History:
    """One claim's name. It knows which disks must exist, and which of them the claim must have."""

    def __init__(self, lab, guard, seed):
        self.lab, self.guard, self.random = lab, guard, random.Random(seed)
        self.claim = disk_claim(lab, "data", lab.namespace("history", "enforce"))
        self.data, self.ever, self.in_use = {}, set(), None

    @property
    def kept(self):
        return [volume for volume in self.data if volume != self.in_use]

    def delete(self):
        if self.in_use:
            verdicts.wait_for_verdict(self.lab, self.claim, "warn")
            verdicts.delete(self.lab, self.claim)
            wait_until_gone(self.lab, self.claim)
            self.in_use = None

    def create(self):
        self.delete()
        if len(self.kept) == 3:  # which of four gives way is tested on plain data
            self.expire()
        self.lab.api.create(self.claim)
        self.in_use, data = fill(self.lab, self.claim)
        assert self.in_use not in self.ever, "handed over unasked"
        self.data[self.in_use] = data
        self.ever.add(self.in_use)

    def restore(self):
        """The first run is killed once it has begun to change the volume."""
        if self.kept:
            volume = self.random.choice(self.kept)
            command, before = ("restore", f"pv/{volume}", "--yes"), self.reference(volume)
            first = start(self.lab, *command)
            wait_for(lambda: self.reference(volume) != before, "the restore to begin")
            first.kill()
            result = pruneguard(self.lab, *command)
            assert policy_and_phase(self.lab, volume) == ("Delete", "Bound"), result.output
            self.in_use = volume

    def reference(self, volume):
        return live(self.lab, volume_named(volume))["spec"]["claimRef"].get("uid")

    def expire(self, meanwhile=lambda: None):
        """In place of waiting a week, this shortens the time in a volume's record."""
        if self.kept:
            volume = volume_named(name := self.random.choice(self.kept))
            record = json.loads(live(self.lab, volume)["metadata"]["annotations"][RECORD])
            annotate(self.lab, volume, RECORD, json.dumps(record | {"seconds": 1}))
            meanwhile()
            wait_until_destroyed(self.lab, name)
            del self.data[name]

    def crash(self):
        """A volume's time is up while no replica runs."""
        self.guard.kill()
        self.expire(self.guard.start) if self.kept else self.guard.start()

    def check(self):
        disks = Provisioner.of(self.lab).disks
        assert {volume: disks[volume] for volume in self.ever if volume in disks} == self.data
        assert (self.lab.api.get(*address(self.claim)) or {}).get("spec", {}).get("volumeName") == self.in_use


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_no_disk_is_destroyed_early_leaked_or_handed_over_unasked(lab, start_guard, seed):
    history = History(lab, start_guard("--lease-seconds=2"), seed)
    steps = [history.create, history.create, history.delete, history.restore, history.expire, history.crash]
    history.random.shuffle(steps)

    for step in (history.create, history.create, history.create, *steps, history.delete):
        step()
        history.check()

    while history.kept:
        history.expire()
    history.check()
