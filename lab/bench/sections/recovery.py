"""How soon a cluster with many CRDs, some of them broken, is guarded after a start or a lost connection."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator

from lab import verdicts
from lab.bench.loading import just, load
from lab.bench.report import TIMES, InvalidRun, Row, ratio
from lab.bench.scale import Scale
from lab.bench.usage import started, wait_until_quiet
from lab.guard import Guard
from lab.lab import MODE_LABEL, Lab, unique
from lab.scenarios.hanging_crds import hanging_crds
from lab.scenarios.helm.chartparts import crd
from lab.scenarios.objects import secret
from lab.shipped.network import FaultyProxy
from lab.standins.metadata import manifest, marked
from lab.traffic import bare_cluster
from lab.wait import wait_for

HEALTHY = 700
HANGING = 30
ROUNDS = 3
_NAMESPACE = "tenant"


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    plane, healthy, hanging = lab.control_plane, scale.of(HEALTHY), scale.of(HANGING)
    plane.stop_controllers()
    lab.api.create(marked(manifest("v1/Namespace", _NAMESPACE), "labels", {MODE_LABEL: "enforce"}))
    definitions = [crd(f"Healthy{number}", f"group{number // 10}.example.com") for number in range(healthy)]
    load(lab, map(just, definitions[:-1]), connections=2)
    lab.install_crds(definitions[-1:])
    without = _start_up(lab)
    with hanging_crds(lab, hanging), contextlib.ExitStack() as stack:
        beside = _start_up(lab)
        yield Row(
            f"start-up with {healthy} CRDs, and {hanging} more whose conversion webhook hangs",
            f"at most 2 {TIMES} the time without those",
            f"{ratio(beside, without)}: {without:.1f} s, then {beside:.1f} s",
            beside <= 2 * without,
        )
        proxy = FaultyProxy(lab, stack)
        guard, _ = stack.enter_context(started(lab, 0, "--kubeconfig", str(proxy.kubeconfig(lab))))
        if guard.metric("pruneguard_stale_kinds") != hanging:
            raise InvalidRun("the CRDs that should hang can be listed, or others cannot")
        faults = {"every connection is cut": proxy.cut, "the API server restarts": plane.restart_api_server}
        for what, fault in faults.items():
            seconds = [_recovery(lab, guard, fault, hanging) for _ in range(ROUNDS)]
            denied, current = map(max, zip(*seconds, strict=True))
            yield Row(
                f"the same cluster, after {what}; the worst of {ROUNDS}",
                "the essential kinds are current within 5 s",
                f"{current:.1f} s; a new Cluster's CA is held after {denied:.1f} s",
                max(current, denied) <= 5,
            )


def _start_up(lab: Lab) -> float:
    def once() -> float:
        with started(lab, 0) as (_, seconds):
            return seconds

    once()  # the API server sets a CRD's storage up when it is first asked for
    return statistics.median(once() for _ in range(ROUNDS))


def _recovery(lab: Lab, guard: Guard, fault: Callable[[], None], hanging: int) -> tuple[float, float]:
    """The seconds from the fault's end until a new need is held, and until no essential kind is stale."""
    wait_for(lambda: guard.metric("pruneguard_stale_kinds") <= hanging, "the healthy kinds", 300)
    wait_until_quiet(guard)
    fault()
    ended, name = time.monotonic(), unique("prod")
    lab.api.create(bare_cluster(name, _NAMESPACE))
    verdicts.wait_for_verdict(lab, lab.api.create(secret(f"{name}-ca", _NAMESPACE)), "deny", 300)
    denied = time.monotonic() - ended
    wait_for(lambda: not guard.metric("pruneguard_stale_kinds", essential="true"), "the essential kinds", 300)
    return denied, time.monotonic() - ended
