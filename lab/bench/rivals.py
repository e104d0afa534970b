"""Runs the two servers that pruneguard is compared with, on loopback and with the lab's certificate."""

import json
import sys
from pathlib import Path

import urllib3

from lab.bench.fleet import SECRETS
from lab.binaries import binary
from lab.lab import Lab
from lab.sandbox import Child, free_port
from lab.standins.clusterapi.controller import CLUSTER
from lab.wait import wait_for

OURS, OPA, FLOOR = "pruneguard", "OPA", "the floor"


def start_opa(lab: Lab) -> str:
    """Start OPA with the Clusters that exist now as its data. Returns the URL that takes reviews."""
    index: dict[str, dict[str, str]] = {}
    for cluster in lab.api.list(CLUSTER):
        namespace, name = cluster["metadata"]["namespace"], cluster["metadata"]["name"]
        for use in SECRETS:
            index.setdefault(namespace, {})[f"{name}-{use}"] = f"Cluster {namespace}/{name} needs it"
    data = lab.sandbox.path("data.json")
    data.write_text(json.dumps({"needed": index}))
    port, certificate = free_port(), lab.control_plane.ca
    command: list[str | Path] = [binary("opa"), "run", "--server", f"--addr=127.0.0.1:{port}"]
    command += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={certificate.with_suffix('.key')}"]
    # OPA's version check would send telemetry.
    command += ["--skip-version-check", "--log-level=error", "--optimize-store-for-read-speed"]
    return _answering(
        lab, lab.sandbox.start([*command, Path(__file__).with_name("kubeconfig.rego"), data]), port
    )


def start_floor(lab: Lab) -> str:
    """Start the bare ASGI app, with the options that pruneguard gives uvicorn."""
    port, certificate = free_port(), lab.control_plane.ca
    command = [sys.executable, "-m", "uvicorn", "floor:app", f"--app-dir={Path(__file__).parent}"]
    command += ["--host=127.0.0.1", f"--port={port}", "--loop=uvloop", "--http=httptools", "--ws=none"]
    command += [f"--ssl-certfile={certificate}", f"--ssl-keyfile={certificate.with_suffix('.key')}"]
    command += ["--lifespan=off", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
    command += ["--no-date-header", "--timeout-keep-alive=120"]
    return _answering(lab, lab.sandbox.start(command), port)


def _answering(lab: Lab, server: Child, port: int) -> str:
    def answers() -> bool:
        if server.returncode is not None:
            raise RuntimeError(f"a server exited with {server.returncode}:\n{server.stdout}{server.stderr}")
        try:
            return pool.request("GET", "/health", retries=False, timeout=5).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    with urllib3.HTTPSConnectionPool("127.0.0.1", port, ca_certs=str(lab.control_plane.ca)) as pool:
        wait_for(answers, f"the server on port {port}")
    return f"https://127.0.0.1:{port}/"
