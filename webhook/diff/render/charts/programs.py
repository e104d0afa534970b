"""Runs `helm` and `git` on a chart, within bounds: whoever opens a pull request chooses the chart."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from webhook.diff.render.charts.files import MAX_BYTES, NoChart
from webhook.diff.render.model import MissingProgram, RenderError

TIMEOUT_SECONDS = 60
# Helm holds a whole download in memory.
_MAX_MEMORY_KIB = 2 << 20


class Failed(Exception):
    """Holds all that a program has said about its failure, which may quote values."""


def bounded(*command: str, redirection: str = "") -> list[str]:
    """The command with limits on its memory and on the size of each file, which its children inherit."""
    limits = f"ulimit -f {MAX_BYTES // 512}; ulimit -d {_MAX_MEMORY_KIB}"
    return ["/bin/sh", "-c", f'{limits}; exec "$@" {redirection}', "sh", *command]


def run(folder: Path, program: str, *arguments: str, environment: Mapping[str, str] = {}) -> bytes:
    """What the program prints. It runs in a scratch folder, where it leaves the file `output`."""
    if not (path := shutil.which(program)):
        raise MissingProgram(program, "render charts")
    if any("\0" in each for each in arguments):
        raise NoChart("its chart's address or values hold a null character")
    with subprocess.Popen(
        bounded(str(Path(path).absolute()), *arguments, redirection="> output"),
        cwd=folder,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # With no terminal, nothing can ask for a password.
    ) as process:
        try:
            _, said = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise NoChart(f"{program} did not finish with its chart within {TIMEOUT_SECONDS} s") from None
    if program == "helm" and said.startswith(b"Error: unknown flag"):
        raise RenderError("this helm is too old to render charts; install 3.16 or later")
    if process.returncode:
        raise Failed(said.decode(errors="replace"))
    return (folder / "output").read_bytes()
