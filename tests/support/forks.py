"""Starts `pruneguard` as a fork of a process that has its imports already, which saves a second of CPU.

It is still a process of its own, with its own environment, files, signals and exit status.
"""

import contextlib
import gc
import multiprocessing
import multiprocessing.connection
import os
import subprocess
import sys
import threading

from tests.support.paths import ROOT

_MODULES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts) for file in ROOT.glob("webhook/**/[a-z]*.py")
]
_CONTEXT = multiprocessing.get_context("forkserver")
# A fork also imports its parent's main module, which is pytest.
_CONTEXT.set_forkserver_preload([*_MODULES, "uvloop", "pytest", __name__])
# An exit status can be read only once, and starting a process reads those of all the others.
_LOCK = threading.Lock()


class Fork:
    """The part of `subprocess.Popen` that the lab's sandbox uses."""

    def __init__(self, args, env, streams):
        self.args = args
        self._process = _CONTEXT.Process(target=_run, args=(args, env, streams), daemon=True)
        with _LOCK:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _LOCK:
            return self._process.exitcode

    def wait(self, timeout=None):
        if self.poll() is None and not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _run(args, env, streams):
    from webhook.cli.main import main

    os.setsid()
    gc.freeze()  # A collection would copy every page of the parent.
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_WRONLY if number else os.O_RDONLY)
        os.dup2(opened, number)
        os.close(opened)
    sys.stdin = os.fdopen(0)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = args
    main()
