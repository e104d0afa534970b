"""What it costs a Namespace's deletion and an uninstall that finalizers go first."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from statistics import median

from lab.api import Api, Object
from lab.bench.report import InvalidRun, Row
from lab.bench.scale import Scale
from lab.bench.usage import wait_until_quiet
from lab.guard import Guard
from lab.lab import Lab
from lab.scenarios.helm.chartparts import manifest
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import exists, live
from lab.scenarios.operators.applied_operator import AppliedOperator, applied_operator
from lab.standins import referring
from lab.wait import wait_for

OBJECTS = 20
ROUNDS = 5
FINALIZER_SECONDS = 5
MOST_DELAY = 15
_ROOTS = ("Namespace", "release")


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    count, first_seen = scale.of(OBJECTS, 2), dict[str, float]()

    def is_done(_: Api, obj: Object) -> bool:
        began = first_seen.setdefault(obj["metadata"]["uid"], time.monotonic())
        return time.monotonic() >= began + FINALIZER_SECONDS

    times: dict[tuple[str, bool, bool], list[float]] = defaultdict(list)
    with (
        applied_operator(lab) as operator,
        referring.finalizing(lab.api, f"{operator.kind}.{operator.group}", operator.finalizer, is_done),
    ):
        for is_guarded in scale.turns(ROUNDS, (True, False)):
            with Guard(lab) if is_guarded else contextlib.nullcontext() as guard:
                for root, is_finalized in product(_ROOTS, (False, True)):
                    times[root, is_finalized, is_guarded].append(
                        _remove(operator, guard, root, count, is_finalized)
                    )
    for root in _ROOTS:
        for is_finalized in (False, True):
            ours, bare = (median(times[root, is_finalized, one]) for one in (True, False))
            with_what = f"a finalizer of {FINALIZER_SECONDS} s" if is_finalized else "no finalizer"
            yield Row(
                f"A {root} of {count} Secrets and ConfigMaps and {with_what}, until all has gone",
                f"at most {MOST_DELAY} s later" if is_finalized else "nothing is held",
                f"{ours:.1f} s; unguarded {bare:.1f} s",
                ours <= bare + MOST_DELAY,
            )


def _remove(
    operator: AppliedOperator, guard: Guard | None, root: str, count: int, is_finalized: bool
) -> float:
    lab = operator.lab
    home = lab.namespace("shop", "enforce")
    objects = [manifest("v1", ("Secret", "ConfigMap")[one % 2], f"part-{one}", home) for one in range(count)]
    widgets = [operator.widget(home)] if is_finalized else []
    release = Release(lab, 4, "shop", home, objects + widgets)
    release.install()
    wait_for(lambda: all(live(lab, one)["metadata"].get("finalizers") for one in widgets), "the finalizer")
    if guard:
        wait_until_quiet(guard)
    held, started = _held(guard), time.perf_counter()
    if root == "Namespace":
        lab.api.delete("Namespace", home)
        left = [manifest("v1", "Namespace", home)]
    else:
        release.uninstall()
        left = release.manifests
    wait_for(lambda: not any(exists(lab, one) for one in left), f"the {root} to go", 180)
    seconds = time.perf_counter() - started
    if guard and (_held(guard) > held) != is_finalized:
        raise InvalidRun(f"{_held(guard) - held:.0f} deletes of the {root} were held")
    return seconds


def _held(guard: Guard | None) -> float:
    verdicts = ("deny", "defer")
    return (
        sum(guard.metric("pruneguard_reviews_total", webhook="delete", verdict=one) for one in verdicts)
        if guard
        else 0
    )
