"""How many allowed reviews each server answers a second, and how long the slowest take."""

from collections.abc import Iterator

from lab.bench import fleet
from lab.bench.loading import load
from lab.bench.report import TIMES, Row, ms, ratio
from lab.bench.rivals import FLOOR, OPA, OURS, start_floor, start_opa
from lab.bench.scale import Scale
from lab.bench.usage import wait_until_quiet
from lab.bench.wrk import Speed, Stream, median, padded
from lab.guard import Guard
from lab.lab import Lab

CLUSTERS = 1000
CONNECTIONS = 16
ROUNDS = 5
SECONDS = 2


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    lab.control_plane.stop_controllers()
    load(lab, map(fleet.org, range(scale.of(CLUSTERS))))
    unneeded = lab.api.list("Secret", fields=f"metadata.name={fleet.UNNEEDED}")
    needed = Stream(lab, lab.api.list("Secret", fields=f"metadata.name={fleet.NEEDED}"), "deny")
    with Guard(lab) as guard:
        urls = {OURS: f"{guard.url}/delete", OPA: start_opa(lab), FLOOR: start_floor(lab)}
        # A server that allowed everything would be quick too.
        for name in (OURS, OPA):
            needed.send(urls[name], 1, 1)
        wait_until_quiet(guard)
        small = _race(Stream(lab, (padded(one, 6_000) for one in unneeded), "allow"), urls, scale)
        large = _race(Stream(lab, (padded(one, 300_000) for one in unneeded[:100]), "allow"), urls, scale)
    yield Row(
        f"allowed reviews a second, 6 KB Secret, {CONNECTIONS} connections",
        f"at least 2 {TIMES} OPA and 0.7 {TIMES} the floor",
        _rates(small),
        small[OURS].rate >= max(2 * small[OPA].rate, 0.7 * small[FLOOR].rate),
    )
    yield Row(
        "the same with a 300 KB Secret",
        f"at least 4 {TIMES} OPA",
        _rates(large),
        large[OURS].rate >= 4 * large[OPA].rate,
    )
    for size, speeds in (("6 KB", small), ("300 KB", large)):
        ours, theirs = speeds[OURS].p99, speeds[OPA].p99
        yield Row(
            f"p99 at {size}",
            f"at most 0.5 {TIMES} OPA's",
            f"{ms(ours)}: {ratio(ours, theirs)} OPA's ({ms(theirs)}); the floor's is {ms(speeds[FLOOR].p99)}",
            ours <= 0.5 * theirs,
        )


def _race(stream: Stream, urls: dict[str, str], scale: Scale) -> dict[str, Speed]:
    for url in urls.values():
        stream.send(url, CONNECTIONS, 1)  # to warm up
    rounds: dict[str, list[Speed]] = {name: [] for name in urls}
    for name in scale.turns(ROUNDS, list(urls)):
        rounds[name].append(stream.send(urls[name], CONNECTIONS, scale.of(SECONDS)))
    return {name: median(speeds) for name, speeds in rounds.items()}


def _rates(speeds: dict[str, Speed]) -> str:
    ours = speeds[OURS].rate
    others = (f"{ratio(ours, speeds[name].rate)} {name} ({speeds[name].rate:,.0f})" for name in (OPA, FLOOR))
    return f"{ours:,.0f}: {', '.join(others)}"
