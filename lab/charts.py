"""Serves charts on loopback: as a Helm repository, as an OCI registry and, with Git, from repositories."""

import base64
import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from lab.flux.tree import Files, archive

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_CONTENT = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


class ChartServer:
    """`git` is a folder of repositories to serve under `/git`. `login` is a `user:password` to ask for."""

    def __init__(self, git: Path | None = None, login: str = "") -> None:
        self.requests: list[str] = []
        self._git, self._login = git, login
        self._entries: dict[str, list[dict[str, object]]] = {}
        self._served: dict[str, bytes] = {}

    def __enter__(self) -> Self:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status, headers, body = answer(self)
                self.send_response_only(status)
                for name, value in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_HEAD = do_POST = do_GET  # noqa: N815

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url, self.registry = f"http://{self.host}", f"oci://{self.host}/charts"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def publish(self, name: str, version: str, files: Files) -> str:
        """Add a chart, by its files from its own folder, and return its digest in the registry."""
        metadata = {"apiVersion": "v2", "name": name, "version": version}
        files = {"Chart.yaml": json.dumps(metadata)} | files
        return self.publish_package(name, version, archive({f"{name}/{path}": files[path] for path in files}))

    def publish_package(self, name: str, version: str, package: bytes) -> str:
        metadata, served = {"apiVersion": "v2", "name": name, "version": version}, self._served
        versions = self._entries.setdefault(name, [])
        versions.append(metadata | {"urls": [f"{name}-{version}.tgz"]})
        served[f"/{name}-{version}.tgz"] = package
        served["/index.yaml"] = json.dumps({"apiVersion": "v1", "entries": self._entries}).encode()

        def blob(media_type: str, content: bytes) -> dict[str, object]:
            served[f"/v2/charts/{name}/blobs/{_digest(content)}"] = content
            return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}

        parts = {"config": blob(_CONFIG, json.dumps(metadata).encode()), "layers": [blob(_CONTENT, package)]}
        manifest = json.dumps({"schemaVersion": 2, "mediaType": _MANIFEST, **parts}).encode()
        served |= {f"/v2/charts/{name}/manifests/{tag}": manifest for tag in (version, _digest(manifest))}
        tags = {"tags": [each["version"] for each in versions]}
        served |= {"/v2/": b"{}", f"/v2/charts/{name}/tags/list": json.dumps(tags).encode()}
        return _digest(manifest)

    def _answer(self, request: BaseHTTPRequestHandler) -> tuple[int, dict[str, str], bytes]:
        self.requests.append(request.path)
        path, _, query = request.path.partition("?")
        expected = f"Basic {base64.b64encode(self._login.encode()).decode()}"
        if self._login and request.headers.get("Authorization") != expected:
            return 401, {"WWW-Authenticate": 'Basic realm="charts"'}, b""
        if path.startswith("/git/"):
            return self._from_git(request, path.removeprefix("/git"), query)
        if (body := self._served.get(path)) is None:
            return 404, {}, b""
        media_type = _MANIFEST if "/manifests/" in path else "application/octet-stream"
        return 200, {"Content-Type": media_type, "Docker-Content-Digest": _digest(body)}, body

    def _from_git(
        self, request: BaseHTTPRequestHandler, path: str, query: str
    ) -> tuple[int, dict[str, str], bytes]:
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._git),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        sent = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        done = subprocess.run(
            ["git", "http-backend"], env=environment, input=sent, capture_output=True, check=False
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
