"""Runs Flux's real controllers from the folder that a setting names."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from lab.binaries import MissingBinary
from lab.flux.objects import HOME
from lab.flux.shard import DEPENDENCY_RETRY, WORKERS, Shard
from lab.lab import Lab
from lab.sandbox import free_port
from lab.wait import wait_for

FOLDER_VARIABLE = "PRUNEGUARD_LAB_FLUX"


def program(file_name: str) -> Path:
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        raise MissingBinary(f"set {FOLDER_VARIABLE} to a folder that has Flux's {file_name}")
    path = Path(folder).absolute() / file_name
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise MissingBinary(f"{FOLDER_VARIABLE}: {path.parent} has no executable {file_name}")
    return path


def running(lab: Lab, shard: Shard, name: str, file_name: str) -> contextlib.AbstractContextManager[None]:
    """Run a controller under the ServiceAccount `name`, on the objects of one shard."""
    flags = {
        "watch-label-selector": shard.selector,
        "concurrent": WORKERS,
        "requeue-dependency": f"{DEPENDENCY_RETRY}s",
        "min-retry-delay": f"{shard.retries[0]}s",
        "max-retry-delay": f"{shard.retries[1]}s",
        "default-service-account": shard.default_account or "",
    }
    return started(lab, name, file_name, flags, {})


@contextlib.contextmanager
def started(
    lab: Lab, name: str, file_name: str, flags: Mapping[str, object], env: dict[str, str]
) -> Iterator[None]:
    """Run one of the programs under the ServiceAccount `name`."""
    # A Go client takes its user agent, and so its default field manager, from the name of its file.
    link = lab.sandbox.path("flux") / name
    link.parent.mkdir()
    link.symlink_to(program(file_name))
    # Both would listen on every interface.
    flags = {**flags, "metrics-addr": f"127.0.0.1:{free_port()}", "health-addr": f"127.0.0.1:{free_port()}"}
    env = env | {
        "KUBECONFIG": str(lab.kubeconfig_for(lab.token(HOME, name), HOME)),
        "RUNTIME_NAMESPACE": HOME,
    }
    child = lab.sandbox.start([link, *(f"--{flag}={value}" for flag, value in flags.items())], env=env)

    def has_started() -> bool:
        if child.returncode is not None:
            raise RuntimeError(f"{file_name} exited with {child.returncode}:\n{child.stderr[-2000:]}")
        return "Starting workers" in child.stderr

    try:
        wait_for(has_started, f"{file_name} to start")
        yield
    finally:
        # On SIGTERM, helm-controller would wait for up to ten minutes.
        child.kill()
