"""Ends the lab's processes and removes its folder when standard input closes.

The lab holds the other end of that pipe, so this happens however the lab ends, even by SIGKILL.
Each line is `+PID` or `-PID`: a process group that has started, or that has ended.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path


def reap(folder: Path) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(int(line[1:]))
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    # A dying process may still create a file.
    for _ in range(50):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    reap(Path(sys.argv[1]))
