"""A temporary folder, and child processes that see none of the user's settings and never outlive the lab."""

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from lab import reaper

_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ", "GOGC", "GOMEMLIMIT", "GOMAXPROCS")


def free_port() -> int:
    # Below the ephemeral range, so that no outgoing connection takes the port before its server does.
    while True:
        port = random.SystemRandom().randrange(15000, 30000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Process(Protocol):
    """The part of `subprocess.Popen` that a `Child` uses."""

    pid: int

    @property
    def args(self) -> Any: ...
    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def send_signal(self, sig: int) -> None: ...


def _execute(command: list[str], env: dict[str, str], streams: Sequence[Path]) -> Process:
    with streams[0].open("rb") as source, streams[1].open("wb") as out, streams[2].open("wb") as err:
        return subprocess.Popen(
            command, stdin=source, stdout=out, stderr=err, env=env, start_new_session=True
        )


# Other ways to start some programs, by their paths. Like `_execute`, each must start a new session.
STARTERS: dict[Path, Callable[[list[str], dict[str, str], Sequence[Path]], Process]] = {}


class Child:
    """A process group, whose output goes to files."""

    def __init__(self, sandbox: "Sandbox", process: Process, out: Path, err: Path) -> None:
        self._sandbox = sandbox
        self._process = process
        self._out = out
        self._err = err
        self.pid = process.pid

    @property
    def returncode(self) -> int | None:
        return self._process.poll()

    @property
    def stdout(self) -> str:
        return self._out.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._err.read_text(errors="replace")

    def wait(self, timeout: float) -> "subprocess.CompletedProcess[str]":
        """Wait for the end. A process that takes longer is killed, and is an error."""
        try:
            code = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{self._process.args!r} ran over {timeout:g} s:\n{self.stderr}") from None
        finally:
            self.kill()
        return subprocess.CompletedProcess(self._process.args, code, self.stdout, self.stderr)

    def stop(self, grace: float = 15) -> int:
        self._process.send_signal(signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        return self.kill()

    def kill(self) -> int:
        if self._sandbox.forget(self):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            # A process that has only just started may have no group yet.
            self._process.send_signal(signal.SIGKILL)
        return self._process.wait()


class Sandbox:
    """Starts the lab's processes, and holds their files. Closing it ends and removes them all."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="pruneguard-lab-"))
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, str(self.folder)],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._children: set[Child] = set()
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        home = self.folder / "home"
        home.mkdir()
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "HOME": str(home),
            "TMPDIR": str(self.folder),
            "KUBECONFIG": str(self.folder / "kubeconfig"),
            "HELM_CACHE_HOME": str(home / "helm-cache"),
            "HELM_CONFIG_HOME": str(home / "helm-config"),
            "HELM_DATA_HOME": str(home / "helm-data"),
        }

    def path(self, name: str) -> Path:
        """A path that nothing uses yet."""
        return self.folder / f"{next(self._numbers):04}-{name}"

    def start(
        self, command: Sequence[str | Path], *, env: Mapping[str, str] | None = None, stdin: str | None = None
    ) -> Child:
        base = self.path(Path(command[0]).name)
        source, out, err = (Path(f"{base}.{suffix}") for suffix in ("in", "out", "err"))
        source.write_text(stdin or "")
        out.touch()
        err.touch()
        start = STARTERS.get(Path(command[0]), _execute)
        with self._lock:
            process = start([str(word) for word in command], self.env | dict(env or {}), (source, out, err))
            child = Child(self, process, out, err)
            self._children.add(child)
            self._tell_reaper(f"+{child.pid}")
        return child

    def forget(self, child: Child) -> bool:
        """Stop tracking a child, whose id may soon be reused. False if that has happened already."""
        with self._lock:
            if child not in self._children:
                return False
            self._children.remove(child)
            self._tell_reaper(f"-{child.pid}")
            return True

    def close(self) -> None:
        for child in list(self._children):
            child.kill()
        self._reaper.communicate()

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin
        self._reaper.stdin.write(f"{line}\n".encode())
