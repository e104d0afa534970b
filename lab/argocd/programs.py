"""Runs Argo CD's real repo-server and controllers, with Redis, from the folder that a setting names."""

import contextlib
import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from lab.argocd.objects import CONTROLLER, SET_CONTROLLER
from lab.binaries import MissingBinary, binary
from lab.lab import Lab
from lab.sandbox import Child, free_port
from lab.wait import wait_for

FOLDER_VARIABLE = "PRUNEGUARD_LAB_ARGOCD"


def program() -> Path:
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        raise MissingBinary(f"set {FOLDER_VARIABLE} to a folder that has the program argocd")
    path = Path(folder).absolute() / "argocd"
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise MissingBinary(f"{FOLDER_VARIABLE}: {path.parent} has no executable argocd")
    return path


@contextlib.contextmanager
def running(lab: Lab, home: str, resync: int) -> Iterator[dict[str, Child]]:
    """Run an installation whose settings and accounts are in `home`, and give its programs by name."""
    argocd, folder = program(), lab.sandbox.path("argocd")
    folder.mkdir()
    redis, repo_server, metrics, probe = (free_port() for _ in range(4))
    # The repo-server also runs upstream's git-verify-wrapper.sh, which has to be beside it.
    tools = (str(path.parent) for path in (argocd, binary("helm4"), binary("kustomize")))
    env = {
        "PATH": os.pathsep.join((*tools, lab.sandbox.env["PATH"])),
        "TMPDIR": str(folder),
        "REDIS_SERVER": f"127.0.0.1:{redis}",
        "ARGOCD_ASK_PASS_SOCK": str(folder / "ask-pass"),
        # With this, Argo CD takes the cluster in KUBECONFIG for the one that it runs in.
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_ENABLE_K8S_EVENT": "none",
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_RECONCILIATION_TIMEOUT": f"{resync}s",
        "ARGOCD_RECONCILIATION_JITTER": "0s",
        "ARGOCD_SYNC_WAVE_DELAY": "0",
    }
    children: dict[str, Child] = {}

    def start(name: str, flags: Mapping[str, object]) -> None:
        # The one file is each of the programs, by the name that it is called with.
        (folder / name).symlink_to(argocd)
        account = name if name in (CONTROLLER, SET_CONTROLLER) else "default"
        kubeconfig = {"KUBECONFIG": str(lab.kubeconfig_for(lab.token(home, account), home))}
        words = (f"--{flag}={value}" for flag, value in flags.items())
        children[name] = lab.sandbox.start([folder / name, *words], env=env | kubeconfig)

    try:
        settings = ("--bind", "127.0.0.1", "--port", str(redis), "--save", "", "--dir", str(folder))
        children["redis"] = lab.sandbox.start([binary("redis-server"), *settings])
        addresses = {"address": "127.0.0.1", "metrics-address": "127.0.0.1", "metrics-port": free_port()}
        start(
            "argocd-repo-server",
            addresses | {"port": repo_server, "disable-tls": "true", "client-ca-path": ""},
        )
        _wait_for_ports(children, redis, repo_server)
        shared = {"namespace": home, "repo-server-plaintext": "true"}
        start(CONTROLLER, shared | {"metrics-port": metrics, "repo-server": f"127.0.0.1:{repo_server}"})
        ports = {"metrics-addr": free_port(), "probe-addr": probe, "webhook-addr": free_port()}
        ports["argocd-repo-server"] = repo_server
        start(SET_CONTROLLER, shared | {flag: f"127.0.0.1:{port}" for flag, port in ports.items()})
        _wait_for_ports(children, metrics, probe)
        yield children
    finally:
        for child in children.values():
            child.kill()


def _wait_for_ports(children: Mapping[str, Child], *ports: int) -> None:
    def is_open(port: int) -> bool:
        for name, child in children.items():
            if child.returncode is not None:
                raise RuntimeError(f"{name} exited with {child.returncode}:\n{child.stderr[-2000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(lambda: all(map(is_open, ports)), f"{', '.join(children)} to start")
