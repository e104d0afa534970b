"""How long a Namespace with many claims takes to go, with their volumes kept and with no pruneguard."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from lab.api import address
from lab.bench.report import TIMES, InvalidRun, Row, progress, ratio
from lab.bench.scale import Scale
from lab.bench.usage import wait_until_quiet
from lab.guard import Guard
from lab.lab import Lab
from lab.scenarios.database import disk_claim, volume_named, wait_for_disk, wait_until_destroyed
from lab.standins.provisioner import Provisioner
from lab.wait import wait_for

CLAIMS = 200
ROUNDS = 3


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    count, times = scale.of(CLAIMS, 2), defaultdict(list)
    for is_guarded in scale.turns(ROUNDS, (True, False)):
        with Guard(lab) if is_guarded else contextlib.nullcontext() as guard:
            times[is_guarded].append(_delete_namespace(lab, guard, count))
    ours, bare = median(times[True]), median(times[False])
    yield Row(
        f"deleting a Namespace with {count} claims, whose volumes are kept",
        f"at most 1.5 {TIMES} the unguarded time",
        f"{ours:.1f} s: {ratio(ours, bare)} unguarded ({bare:.1f} s)",
        ours <= 1.5 * bare,
    )


def _delete_namespace(lab: Lab, guard: Guard | None, count: int) -> float:
    """Returns the seconds until the Namespace has gone, and leaves no volume for the next round."""
    namespace = lab.namespace("claims", "enforce")
    claims = [lab.api.create(disk_claim(lab, f"data-{number}", namespace)) for number in range(count)]
    volumes = [wait_for_disk(lab, claim) for claim in claims]
    if guard:
        wait_until_quiet(guard)
    started = time.perf_counter()
    lab.api.delete("Namespace", namespace)
    wait_for(lambda: not lab.api.get("Namespace", namespace), "the Namespace to go", 600)
    seconds = time.perf_counter() - started
    progress(f"volumes: {seconds:.1f} s {'guarded' if guard else 'unguarded'}")
    for name in volumes if guard else ():
        volume = lab.api.get("PersistentVolume", name) or volume_named(name)
        if name not in Provisioner.of(lab).disks or "pruneguard.io/kept" not in volume["metadata"].get(
            "labels", {}
        ):
            raise InvalidRun(f"volume {name} was not kept")
        lab.api.patch(*address(volume), {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    for name in volumes:
        wait_until_destroyed(lab, name)
    return seconds
