"""What the server's process has used, by the kernel's account."""

import contextlib
import os
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from lab.api import Object
from lab.bench.report import InvalidRun, progress
from lab.guard import Guard
from lab.lab import Lab
from lab.wait import wait_for


def cpu_seconds(guard: Guard) -> float:
    """The CPU time of all the server's threads, in user and kernel mode. It moves in steps of 10 ms."""
    fields = Path(f"/proc/{guard.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(guard: Guard) -> float:
    status = Path(f"/proc/{guard.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def wait_until_quiet(guard: Guard) -> None:
    """Wait until the server is idle. Its loops go over the graph after start-up and after a change."""

    def is_quiet() -> bool:
        before = cpu_seconds(guard)
        time.sleep(1)
        return cpu_seconds(guard) - before < 0.025

    wait_for(is_quiet, "pruneguard to fall idle", 120)


@contextlib.contextmanager
def started(lab: Lab, objects: int, *args: str) -> Iterator[tuple[Guard, float]]:
    """A new server, and the seconds from its launch until it was ready."""

    def ready_line() -> Object | None:
        if not guard.running:
            raise InvalidRun(f"pruneguard exited:\n{guard.output()}")
        return next((line for line in guard.logs() if line["event"] == "ready"), None)

    with contextlib.closing(Guard(lab, *args)) as guard:
        launched = time.time()
        guard.start(wait=False)
        line = wait_for(ready_line, "pruneguard to be ready", 300)
        if line["objects"] < objects:
            raise InvalidRun(f"only {line['objects']:,} of {objects:,} objects are indexed")
        seconds = datetime.fromisoformat(line["time"]).timestamp() - launched
        progress(f"pruneguard indexed {line['objects']:,} objects in {seconds:.1f} s")
        guard.wait_until_called()
        wait_until_quiet(guard)
        yield guard, seconds
