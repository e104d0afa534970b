"""Runs `pruneguard serve` as a child process against the lab."""

import base64
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import urllib3
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from lab.api import ApiError, Object
from lab.lab import Lab
from lab.sandbox import Child, free_port
from lab.wait import wait_for

EXECUTABLE = Path(sys.executable).with_name("pruneguard")
_CONFIGURATIONS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


class Guard:
    """One pruneguard server. Inside a `with` it is ready and registered, and afterwards it is neither."""

    def __init__(
        self,
        lab: Lab,
        *args: str,
        env: Mapping[str, str] | None = None,
        namespace: str = "pruneguard-system",
        executable: Path = EXECUTABLE,
    ) -> None:
        self._lab = lab
        self._env = env
        self._namespace = namespace
        self._runs: list[Child] = []
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        # The server has a user of its own, so that its writes can be told from a test's.
        kubeconfig = lab.kubeconfig_for(lab.control_plane.tokens["pruneguard"])
        self._command: list[str | Path] = [executable, "serve", "--kubeconfig", kubeconfig]
        self._command += ["--listen", f"127.0.0.1:{self.port}", "--register-url", self.url]
        self._command += ["--namespace", namespace, *args]

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def process(self) -> Child:
        return self._runs[-1]

    @property
    def running(self) -> bool:
        return bool(self._runs) and self.process.returncode is None

    def start(self, *, wait: bool = True) -> None:
        self._runs.append(self._lab.sandbox.start(self._command, env=self._env))
        if wait:
            self.wait_until_called()

    def wait_until_called(self) -> None:
        """Wait until the server is ready, and the API server has taken up its registration."""
        try:
            wait_for(self._is_ready, "pruneguard to be ready")
            probe = self._probe_namespace()
            before = self.metric("pruneguard_reviews_total")
            wait_for(lambda: self._is_called(probe, before), "the API server to call pruneguard")
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.process.stderr[-4000:]}") from None

    def stop(self) -> int:
        """End the server with SIGTERM, and return its exit status. Its webhooks stay registered."""
        return self.process.stop()

    def kill(self) -> None:
        self.process.kill()

    def close(self) -> None:
        """Stop the server, and delete its webhook configurations."""
        if self._runs:
            self.stop()
        for kind in _CONFIGURATIONS:
            self._lab.api.delete(kind, "pruneguard")

    def output(self) -> str:
        """All that the server has written to standard error, over all its restarts."""
        return "".join(run.stderr for run in self._runs)

    def logs(self) -> list[Object]:
        complete_lines = self.output().split("\n")[:-1]
        return [json.loads(line) for line in complete_lines if line.startswith("{")]

    def metrics(self) -> list[Sample]:
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples with this name and at least these labels."""
        return sum(s.value for s in self.metrics() if s.name == name and labels.items() <= s.labels.items())

    def ca(self) -> str:
        secret = self._lab.api.require("Secret", "pruneguard-tls", self._namespace)
        return base64.b64decode(secret["data"]["ca.crt"]).decode()

    def registered_path(self, route: str) -> str:
        """Where the API server posts the reviews of a route such as `/delete`: the route and a secret."""
        live = (self._lab.api.require(kind, "pruneguard") for kind in _CONFIGURATIONS)
        urls = (str(webhook["clientConfig"]["url"]) for one in live for webhook in one["webhooks"])
        return next(path for url in urls if (path := url.removeprefix(self.url)).startswith(f"{route}/"))

    def get(self, path: str) -> urllib3.BaseHTTPResponse:
        return self._request("GET", path, None)

    def post(self, path: str, body: Object | bytes) -> urllib3.BaseHTTPResponse:
        """Post straight to the server. The response has `.status`, `.data` and `.json()`."""
        return self._request("POST", path, body if isinstance(body, bytes) else json.dumps(body).encode())

    def _request(self, method: str, path: str, body: bytes | None) -> urllib3.BaseHTTPResponse:
        with urllib3.HTTPSConnectionPool("127.0.0.1", self.port, ca_cert_data=self.ca()) as pool:
            headers = {"Content-Type": "application/json"}
            return pool.request(method, path, body=body, headers=headers, retries=False, timeout=30)

    def _is_ready(self) -> bool:
        if not self.running:
            raise RuntimeError(f"pruneguard exited with {self.process.returncode}:\n{self.process.stderr}")
        try:
            return self.get("/readyz").status == 200
        except (ApiError, urllib3.exceptions.HTTPError):
            return False

    def _probe_namespace(self) -> str:
        name = "lab-probe"
        self._lab.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        return name

    def _is_called(self, probe: str, reviews_before: float) -> bool:
        try:
            self._lab.api.delete("Namespace", probe, dry_run=True)
        except ApiError:
            # A registration that fails closed may still name an earlier server.
            return False
        return self.metric("pruneguard_reviews_total") > reviews_before
