"""What the server's process has used, by the kernel's account."""

import os
import time
from pathlib import Path

from lab.guard import Guard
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
