"""Flux's source-controller. It serves artifacts on loopback, to real controllers and to stand-ins."""

import contextlib
import hashlib
import secrets
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from lab.api import Object, address
from lab.flux.objects import FINALIZER, GIT_REPOSITORY, HELM_CHART
from lab.flux.tree import Files, archive
from lab.lab import Lab
from lab.standins.catalog import Catalog
from lab.standins.fluxruntime import Client, Report, trigger
from lab.standins.loop import Key, Loop, key_of
from lab.standins.metadata import add_finalizer, is_deleting, manifest, remove_finalizer, timestamp

# Nothing connects to it: a GitRepository's URL only names one of the repositories in memory.
_GIT = "https://git.example/"
_CHART_POLL = 0.5


@dataclass(frozen=True)
class Artifact:
    revision: str
    files: Files


class SourceController:
    """It sees a push at once, as with a Receiver. Any HelmChart's source is the lab's catalog."""

    def __init__(self, lab: Lab, catalog: Catalog) -> None:
        self._catalog = catalog
        self._api = Client.of(lab, "source-controller")
        self._heads: dict[str, Artifact] = {}
        self._clones: dict[Key, str] = {}
        self._served: dict[str, tuple[Artifact, bytes]] = {}
        self._git = Loop(self._api, GIT_REPOSITORY, self._reconcile, trigger=trigger, workers=4)
        self._charts = Loop(self._api, HELM_CHART, self._reconcile, trigger=trigger)

    def __enter__(self) -> Self:
        served = self._served

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                _, data = served[self.path.removeprefix("/")]
                self.send_response_only(200)
                self.end_headers()
                self.wfile.write(data)

        with contextlib.ExitStack() as stack:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, name="artifacts", daemon=True).start()
            stack.callback(server.shutdown)
            self._url = f"http://127.0.0.1:{server.server_port}"
            stack.enter_context(self._git)
            stack.enter_context(self._charts)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def git_repository(self, repository: str, namespace: str) -> Object:
        """The manifest of a GitRepository that follows a repository, under the same name."""
        spec = {"interval": "1h", "url": _GIT + repository}
        return manifest(GIT_REPOSITORY, repository, namespace, spec=spec)

    def push(self, repository: str, files: Files) -> str:
        """Make these files the head of a repository, and return the new revision."""
        head = self._heads[_GIT + repository] = Artifact(f"main@sha1:{secrets.token_hex(20)}", files)
        for key, url in list(self._clones.items()):
            if url == _GIT + repository:
                self._git.enqueue(key)
        return head.revision

    def head(self, source: Object) -> Artifact | None:
        """What a GitRepository has, or is about to have."""
        return self.fetch(source) if source["spec"].get("suspend") else self._heads.get(source["spec"]["url"])

    def fetch(self, source: Object) -> Artifact | None:
        """What a source's `status.artifact` points at."""
        artifact = source.get("status", {}).get("artifact")
        return self._served[artifact["path"]][0] if artifact else None

    def _reconcile(self, source: Object) -> float | None:
        if is_deleting(source):
            remove_finalizer(self._api, source, FINALIZER)
            return None
        add_finalizer(self._api, source, FINALIZER)
        if source["spec"].get("suspend"):
            return None
        is_chart = address(source)[0] == HELM_CHART
        artifact = self._chart(source["spec"]) if is_chart else self._clone(source)
        with Report(self._api, source) as report:
            report.status["observedGeneration"] = source["metadata"]["generation"]
            if artifact:
                report.status["artifact"] = self._serve(artifact)
                report.mark("Ready", True, "Succeeded", f"stored artifact for revision '{artifact.revision}'")
            else:
                report.mark("Ready", False, "Failed", "the lab has no such chart or repository")
        return _CHART_POLL if is_chart and not artifact else None

    def _clone(self, source: Object) -> Artifact | None:
        self._clones[key_of(source)] = source["spec"]["url"]
        return self.head(source)

    def _chart(self, spec: Object) -> Artifact | None:
        version = self._catalog.resolve(spec["chart"], spec.get("version", "*"))
        return Artifact(version, self._catalog.files(spec["chart"], version, {})) if version else None

    def _serve(self, artifact: Artifact) -> Object:
        data = archive(artifact.files)
        digest = hashlib.sha256(data).hexdigest()
        path = f"{secrets.token_hex(8)}.tar.gz"
        self._served[path] = artifact, data
        location = {"path": path, "url": f"{self._url}/{path}", "digest": f"sha256:{digest}"}
        return location | {"revision": artifact.revision, "lastUpdateTime": timestamp()}
