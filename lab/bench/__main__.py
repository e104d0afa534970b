"""Runs the chosen sections, each in a lab of its own, and prints one table."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator

from lab.bench.report import Row, hardware, progress, table
from lab.bench.scale import Scale
from lab.bench.sections import (
    busy,
    cascade,
    charts,
    delays,
    deletes,
    diff,
    helm,
    idle,
    limit,
    prune,
    recovery,
    reviews,
    size,
    volumes,
)
from lab.binaries import MissingBinary
from lab.lab import Lab
from lab.standins import everything

SECTIONS: dict[str, Callable[[Lab, Scale], Iterator[Row]]] = {
    "reviews": reviews.measure,
    "deletes": deletes.measure,
    "helm": helm.measure,
    "cascade": cascade.measure,
    "delays": delays.measure,
    "prune": prune.measure,
    "limit": limit.measure,
    "volumes": volumes.measure,
    "size": size.measure,
    "scan": size.measure_scan,
    "recovery": recovery.measure,
    "idle": idle.measure,
    "busy": busy.measure,
}
WITHOUT_CLUSTER: dict[str, Callable[[Scale], Iterator[Row]]] = {
    "diff": diff.measure,
    "charts": charts.measure,
}


def _measure(name: str, scale: Scale) -> Iterator[Row]:
    if name in WITHOUT_CLUSTER:
        yield from WITHOUT_CLUSTER[name](scale)
        return
    progress(f"{name}: starting a control plane")
    with Lab(crds=everything.crds()) as lab:
        yield from SECTIONS[name](lab, scale)


def main() -> None:
    names = [*SECTIONS, *WITHOUT_CLUSTER]
    parser = argparse.ArgumentParser(prog="python -m lab.bench", description="Measure pruneguard.")
    # `size` has the row on `scan` too, so that the large cluster is loaded only once.
    by_default = [name for name in names if name != "scan"]
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"{', '.join(names)} (default: all; size includes scan)",
    )
    parser.add_argument("--scale", type=float, default=1, help="shrink everything, as in 0.05, to try it out")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in names]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(names)}")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if sys.platform != "linux":
        parser.error("the benchmark reads /proc, so it needs Linux")
    started = time.monotonic()
    rows: list[Row] = []
    try:
        for name in arguments.sections or by_default:
            # Each row is printed at once, so that a later failure does not lose it.
            for row in _measure(name, Scale(arguments.scale)):
                rows.append(row)
                progress(f"{row.measure}: {row.measured}")
    except MissingBinary as error:
        parser.exit(2, f"{error}\n")
    finally:
        if rows:
            print(f"{table(rows)}\n\n{hardware()} The run took {time.monotonic() - started:.0f} s.")
            if arguments.scale != 1:
                print(f"This was a trial at scale {arguments.scale:g}. The targets are for the full size.")


if __name__ == "__main__":
    main()
