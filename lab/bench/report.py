"""The table of results, and the machine that they were measured on."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lab.binaries import binary

TIMES = "\N{MULTIPLICATION SIGN}"


class Row(NamedTuple):
    """One line of the table: a measurement beside its target."""

    measure: str
    target: str
    measured: str
    met: bool


class InvalidRun(Exception):
    """A server answered wrongly or was not asked, so its figures would mean nothing."""


def progress(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def table(rows: Iterable[Row]) -> str:
    lines = [("measure", "target", "measured", "result"), ("---",) * 4]
    lines += [(row.measure, row.target, row.measured, "met" if row.met else "**missed**") for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.{3 if seconds < 0.001 else 2 if seconds < 0.01 else 1}f} ms"


def ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f} {TIMES}"


def hardware() -> str:
    model = re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}) and "
        f"{memory:.0f} GiB, shared by the servers, the load and the control plane. "
        f"Linux {platform.release()}, Python {platform.python_version()}, "
        f"Kubernetes {_version('kube-apiserver', '--version')}, OPA {_version('opa', 'version')}."
    )


def _version(tool: str, argument: str) -> str:
    output = subprocess.run([binary(tool), argument], capture_output=True, text=True, check=False).stdout
    found = re.search(r"\d+\.\d+\.\d+", output)
    return found[0] if found else "of an unknown version"
