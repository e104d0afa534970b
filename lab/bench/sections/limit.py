"""What the mass-prune limit costs a commit that it does not hold: a small one, and a confirmed one."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from lab.api import address
from lab.bench.report import TIMES, Row, progress, ratio
from lab.bench.scale import Scale
from lab.bench.sections.prune import APPS, ROUNDS, UPSTREAM_RETRIES
from lab.bench.usage import wait_until_quiet
from lab.flux.installation import Flux
from lab.flux.programs import FOLDER_VARIABLE
from lab.flux.shard import VERSIONS
from lab.guard import Guard
from lab.lab import Lab
from lab.scenarios.fleet import Apps
from lab.standins import everything
from lab.wait import wait_for

UNNOTICED_SECONDS = 2


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    everything.start(lab)
    real, count = bool(os.environ.get(FOLDER_VARIABLE)), scale.of(APPS, 12)
    shared = everything.of(lab).flux.shared(VERSIONS[-1], real=real)
    with shared.private(retries=UPSTREAM_RETRIES) as flux:
        for removed, own in ((3, 12), (count, count)):
            times: dict[bool, list[float]] = defaultdict(list)
            for is_guarded in scale.turns(ROUNDS, (True, False)):
                with Guard(lab) if is_guarded else contextlib.nullcontext() as guard:
                    times[is_guarded].append(_remove(lab, flux, guard, removed, own))
            ours, bare = median(times[True]), median(times[False])
            yield Row(
                f"one commit removes {removed} of {own} apps with a Deployment and a ConfigMap, "
                f"{'confirmed beforehand, ' if removed == own else ''}"
                f"on {'Flux' if real else 'the stand-in for Flux'} {flux.version}",
                f"at most {UNNOTICED_SECONDS} s longer than unguarded, or 1.5 {TIMES} as long",
                f"{ours:.1f} s: {ratio(ours, bare)} unguarded ({bare:.1f} s)",
                ours <= max(bare + UNNOTICED_SECONDS, 1.5 * bare),
            )


def _remove(lab: Lab, flux: Flux, guard: Guard | None, removed: int, own: int) -> float:
    """Deploy the apps and remove some. Returns the seconds until those have gone and Flux is ready again."""
    apps = Apps(lab, lab.namespace("shop", "enforce"), own)
    with flux.repository() as repo:
        repo.commit({"root": apps.objects()})
        if removed == own:
            confirmed = {"annotations": {"pruneguard.io/confirm-delete": "the shop has closed"}}
            lab.api.patch(*address(repo.root), {"metadata": confirmed})
        if guard:
            wait_until_quiet(guard)
        started = time.perf_counter()
        repo.commit({"root": apps.objects(apps.names[removed:])}, wait=False)
        apps.wait_until_gone(apps.names[:removed])
        wait_for(lambda: not repo.not_ready(), "Flux to be ready")
        seconds = time.perf_counter() - started
    progress(f"limit: {removed} of {own} in {seconds:.1f} s {'guarded' if guard else 'unguarded'}")
    return seconds
