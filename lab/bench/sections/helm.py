"""What Helm takes to install and uninstall a chart, in an enforced namespace and with no pruneguard."""

import base64
import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from lab.bench import fleet
from lab.bench.report import TIMES, InvalidRun, Row, ratio
from lab.bench.rivals import FLOOR, OURS, start_floor
from lab.bench.scale import Scale
from lab.bench.usage import wait_until_quiet
from lab.guard import Guard
from lab.lab import Lab
from lab.scenarios.helm.chart import build_chart
from lab.wait import wait_for

OBJECTS = 200
ROUNDS = 9
_UNGUARDED = "unguarded"
_VERSIONS = (3, 4)
_ACTIONS = ("install", "uninstall")


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    count = scale.of(OBJECTS, 7)
    objects = [obj for number in range(count) for obj in fleet.app(f"app-{number}", "")][:count]
    for binding in (obj for obj in objects if obj["kind"] == "RoleBinding"):
        del binding["subjects"][0]["namespace"]  # so that it means the release's own
    chart = build_chart(lab, "shop", objects)
    pods = sum(obj["kind"] == "Deployment" for obj in objects)
    _cycle(lab, _VERSIONS[0], chart, pods)  # the API server builds its OpenAPI documents on first use
    floor = start_floor(lab)
    times: dict[tuple[int, str, str], list[float]] = defaultdict(list)
    for arm in scale.turns(ROUNDS, (OURS, FLOOR, _UNGUARDED)):
        with Guard(lab) if arm != _UNGUARDED else contextlib.nullcontext() as guard:
            if guard:
                wait_until_quiet(guard)
            if guard and arm == FLOOR:
                guard.stop()
                _redirect(lab, floor)
            for version in _VERSIONS:
                for action, seconds in zip(_ACTIONS, _cycle(lab, version, chart, pods), strict=True):
                    times[version, action, arm].append(seconds)
            if guard and arm == OURS:
                _check_reviewed(guard, count * len(_VERSIONS))
    for version in _VERSIONS:
        for action in _ACTIONS:
            ours, least, bare = (median(times[version, action, arm]) for arm in (OURS, FLOOR, _UNGUARDED))
            yield Row(
                f"`helm {action}` of a {count}-object chart, Helm {version}",
                f"at most 1.15 {TIMES} the unguarded time",
                f"{ours:.2f} s: {ratio(ours, bare)} unguarded ({bare:.2f} s); "
                f"the floor takes {ratio(least, bare)}",
                ours <= 1.15 * bare,
            )


def _redirect(lab: Lab, url: str) -> None:
    """Send pruneguard's reviews to the floor, which shows what the API server's calls alone cost."""
    client = {"url": url, "caBundle": base64.b64encode(lab.control_plane.ca.read_bytes()).decode()}
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"):
        live = lab.api.require(kind, "pruneguard")
        webhooks = [one | {"clientConfig": client, "failurePolicy": "Fail"} for one in live["webhooks"]]
        lab.api.update(live | {"webhooks": webhooks})


def _cycle(lab: Lab, version: int, chart: Path, pods: int) -> tuple[float, float]:
    """Install and uninstall once. The controllers finish in between, so that each is timed alone."""
    namespace = lab.namespace("shop", "enforce")

    def timed(*arguments: str | Path, leaves: int) -> float:
        started = time.perf_counter()
        helm = lab.start_helm(version, *arguments, "--namespace", namespace)
        # `wait` looks only every 50 ms, which is a large part of what is being compared.
        while helm.returncode is None and time.perf_counter() - started < 120:
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        if (result := helm.wait(1)).returncode:
            raise InvalidRun(f"helm {arguments[0]} failed:\n{result.stderr}")
        wait_for(lambda: len(lab.api.list("Pod", namespace)) == leaves, f"{leaves} Pods in {namespace}")
        return seconds

    return timed("install", "shop", chart, leaves=pods), timed("uninstall", "shop", leaves=0)


def _check_reviewed(guard: Guard, deletes: int) -> None:
    # An account whose Pod is still stopping is deferred, and the leader may not have deleted it yet.
    allowed = sum(
        guard.metric("pruneguard_reviews_total", webhook="delete", verdict=one) for one in ("allow", "defer")
    )
    unjudged = guard.metric("pruneguard_unjudged_reviews_total")
    if allowed < deletes or unjudged:
        raise InvalidRun(f"of {deletes} deletes, {allowed:.0f} were allowed and {unjudged:.0f} not judged")
