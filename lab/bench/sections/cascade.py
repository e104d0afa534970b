"""The verdict on a Kustomization that prunes thousands of objects, and how much it delays other reviews."""

import time
from collections.abc import Iterator
from statistics import median

from lab import verdicts
from lab.api import Object, address
from lab.bench import fleet
from lab.bench.loading import load
from lab.bench.report import InvalidRun, Row, ms
from lab.bench.scale import Scale
from lab.bench.usage import cpu_seconds, wait_until_quiet
from lab.bench.wrk import Stream, padded
from lab.guard import Guard
from lab.lab import Lab
from lab.scenarios import gitops
from lab.standins.kustomize import GROUP, entry_of
from lab.standins.metadata import marked

OBJECTS = 10_000
ROUNDS = 5
# The kernel counts CPU time in coarse ticks, so this many reviews are measured together.
BATCH = 4
SECONDS = 4


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    lab.control_plane.stop_controllers()
    root = lab.api.create(gitops.kustomization(lab, "fleet"))
    entries: list[Object] = []

    def applied(obj: Object) -> Object:
        """Put the object into the Kustomization's inventory, unless a controller would have made it."""
        metadata = obj["metadata"]
        if "ownerReferences" in metadata or metadata["name"] in ("default", "kube-root-ca.crt"):
            return obj
        entries.append(entry_of(obj))
        return marked(obj, "labels", {f"{GROUP}/name": "fleet", f"{GROUP}/namespace": "flux-system"})

    count = 0
    # Only one Cluster blocks. With many, `judge` would stop early, once it had enough findings.
    stages = {
        "allow": map(fleet.team, range(scale.of(OBJECTS // fleet.TEAM_OBJECTS))),
        "deny": map(fleet.org, range(1)),
    }
    load(lab, [fleet.org(1)])
    others = Stream(
        lab, [padded(lab.api.require("Secret", fleet.UNNEEDED, fleet.org_name(1)), 6_000)], "allow"
    )
    for verdict, recipes in stages.items():
        count += load(lab, recipes, edit=applied)
        lab.api.patch_status(*address(root), {"inventory": {"entries": entries}})
        with Guard(lab) as guard:
            wait_until_quiet(guard)
            yield from _rows(lab, guard, root, verdict, count, others, scale)


def _rows(
    lab: Lab, guard: Guard, root: Object, verdict: str, count: int, others: Stream, scale: Scale
) -> Iterator[Row]:
    def ask() -> float:
        started = time.perf_counter()
        answer = verdicts.ask(lab, root)
        if answer.verdict != verdict and "unchecked" not in answer.text:
            raise InvalidRun(f"expected {verdict}, and got {answer.verdict}: {answer.text}")
        return time.perf_counter() - started

    cpu, waits = [], []
    for _ in range(scale.of(ROUNDS)):
        before = cpu_seconds(guard)
        waits += [ask() for _ in range(BATCH)]
        cpu.append((cpu_seconds(guard) - before) / BATCH)
    late = guard.metric("pruneguard_unjudged_reviews_total")
    yield Row(
        f"verdict ({verdict}) on a Kustomization whose cascade is {count:,} objects",
        "under 100 ms of CPU",
        f"{median(cpu) * 1000:.0f} ms of CPU; the delete takes {ms(median(waits))}"
        + (f"; {late:.0f} of {len(waits)} ran out of time" if late else ""),
        median(cpu) < 0.1 and not late,
    )

    url = f"{guard.url}/delete"
    alone = others.send(url, 1, 1)
    wrk = others.start(url, 1, scale.of(SECONDS))
    while wrk.returncode is None:
        ask()
    beside = others.finish(wrk)
    yield Row(
        "other reviews, one at a time, while that is asked over and over",
        "they keep flowing: p99 under half of its CPU time",
        f"{beside.rate:,.0f} a second, p99 {ms(beside.p99)}, slowest {ms(beside.slowest)}; "
        f"alone {alone.rate:,.0f} and {ms(alone.p99)}",
        beside.p99 < median(cpu) / 2,
    )
