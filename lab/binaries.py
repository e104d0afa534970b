"""Finds the pinned programs that the lab runs, and installs them from conda-forge or PyPI on first use."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER_VARIABLE = "PRUNEGUARD_LAB_BIN"

# Read once: while a test runs a command in this process, other threads see the lab's own HOME.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pruneguard-lab"
_SERVER = "kubernetes-server==1.34.3"
_FLUX_LOCAL = "flux-local==8.4.0"
# Each tool's package, and its file name there. Every package gets a prefix of its own.
_TOOLS = {
    "etcd": ("etcd==3.4.16", "etcd"),
    "kube-apiserver": (_SERVER, "kube-apiserver"),
    "kube-controller-manager": (_SERVER, "kube-controller-manager"),
    "kubectl": ("kubernetes-client==1.34.3", "kubectl"),
    "helm3": ("kubernetes-helm==3.19.0", "helm"),
    "helm4": ("kubernetes-helm==4.2.0", "helm"),
    "kustomize": ("kustomize==5.8.1", "kustomize"),
    "flux": ("flux==2.8.8", "flux"),
    "opa": ("opa==1.17.0", "opa"),
    "actionlint": ("actionlint==1.7.12", "actionlint"),
    "gh": ("gh==2.102.0", "gh"),
    "mamba": ("mamba==2.9.0", "mamba"),
    "wrk": ("wrk==4.2.0", "wrk"),
    "redis-server": ("redis-server==8.8.0", "redis-server"),
    "flux-local": (_FLUX_LOCAL, "flux-local"),
}
# A package from PyPI gets a Python of its own from conda-forge, and the versions in a lock file.
_FROM_PYPI = {_FLUX_LOCAL: (["python=3.13", "pip"], Path(__file__).parent / "bench" / "flux-local.lock")}


class MissingBinary(Exception):
    """A program is neither present nor installable."""


def binary(tool: str) -> Path:
    """The path of a tool, such as `kubectl` or `helm3`."""
    if tool not in _TOOLS:
        raise MissingBinary(f"unknown tool {tool!r}; the lab knows {', '.join(_TOOLS)}")
    package, file_name = _TOOLS[tool]
    if folder := os.environ.get(FOLDER_VARIABLE):
        return _from_folder(Path(folder).absolute(), tool, file_name)
    return _prefix(package) / "bin" / file_name


def _from_folder(folder: Path, tool: str, file_name: str) -> Path:
    # Helm names its field manager after its own file, so that file has to be called `helm`.
    for path in (folder / tool / file_name, folder / tool):
        if path.is_file() and os.access(path, os.X_OK):
            return path
    raise MissingBinary(f"{FOLDER_VARIABLE}: {folder} has no executable {tool} or {tool}/{file_name}")


def _prefix(package: str) -> Path:
    prefix = _CACHE / package.replace("==", "-")
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing {package} into {_CACHE}", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            # A child process keeps rattler's threads and memory out of the caller.
            command = [sys.executable, "-P", __file__, package, str(prefix)]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if not complete.exists():
                cause = result.stderr.strip().rpartition("\n")[2]
                raise MissingBinary(
                    f"cannot install {package}: {cause}\n"
                    f"Set {FOLDER_VARIABLE} to a folder of binaries to do without it."
                )
    return prefix


async def _install(package: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    packages, lock_file = _FROM_PYPI.get(package, ([package], None))
    records = await solve(
        ["conda-forge"],
        packages,
        gateway=Gateway(cache_dir=prefix.parent / "repodata"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)
    if lock_file:
        pip = await asyncio.create_subprocess_exec(
            prefix / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-deps", "-r", lock_file
        )
        if await pip.wait():
            return
    (prefix / ".complete").touch()


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
