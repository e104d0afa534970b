"""Passes the Helm CLI's requests to the API server under a controller's name.

The CLI fixes its user agent and its field manager, whatever its file is called. The API server derives the
manager of a release Secret from the user agent, and only that tells who wrote the record. The CLI also keeps
the record in the release's namespace, where helm-controller can keep it in any.
"""

import contextlib
import http.client
import re
import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from lab.lab import Lab

_PER_CONNECTION = ("connection", "host", "transfer-encoding", "user-agent")
_STORAGE_PREFIX = re.compile(r"/records-in/([^/]+)(/.*)")
# A record's name, and the label selector with which Helm lists records.
_RECORD = re.compile(rb"sh\.helm\.release\.v1\.|owner%3Dhelm")


def storing_in(lab: Lab, kubeconfig: Path, namespace: str) -> Path:
    """A copy of a relay's kubeconfig, with which Helm reads and writes its records in this namespace."""
    copy = lab.sandbox.path("kubeconfig")
    copy.touch(0o600)
    copy.write_text(re.sub(r"https://[\d.:]+", rf"\g<0>/records-in/{namespace}", kubeconfig.read_text()))
    return copy


def _destination(path: str, body: bytes) -> str:
    if not (prefixed := _STORAGE_PREFIX.fullmatch(path)):
        return path
    storage, path = prefixed.groups()
    if not _RECORD.search(path.encode() + body):
        return path
    return re.sub(r"(?<=^/api/v1/namespaces/)[^/]+(?=/secrets)", storage, path)


@contextlib.contextmanager
def relay(lab: Lab, manager: str, token: str) -> Iterator[Path]:
    """Gives a kubeconfig with `token`, whose writes carry `manager`. The relay has no credentials itself."""
    plane = lab.control_plane
    trust = ssl.create_default_context(cafile=plane.ca)

    class Handler(BaseHTTPRequestHandler):
        # Both connections stay open, since two TLS handshakes cost more than most requests.
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            self.upstream = http.client.HTTPSConnection(urlsplit(plane.url).netloc, context=trust)
            # Either side may hang up on a watch.
            with contextlib.closing(self.upstream), contextlib.suppress(OSError, http.client.HTTPException):
                super().handle()

        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {k: v for k, v in self.headers.items() if k.lower() not in _PER_CONNECTION}
            path = re.sub(r"(?<=[?&]fieldManager=)[^&]*", manager, _destination(self.path, body))
            self.upstream.request(self.command, path, body, headers | {"User-Agent": manager})
            with self.upstream.getresponse() as response:
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name.lower() not in _PER_CONNECTION:
                        self.send_header(name, value)
                if response.length is None:
                    self.send_header("Connection", "close")
                self.end_headers()
                while chunk := response.read1():
                    self.wfile.write(chunk)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward  # noqa: N815 (http.server's names)

    identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity.load_cert_chain(plane.ca, plane.ca.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.socket = identity.wrap_socket(listener.socket, server_side=True)
        kubeconfig = lab.kubeconfig_for(token)
        url = f"https://127.0.0.1:{listener.server_port}"
        kubeconfig.write_text(kubeconfig.read_text().replace(plane.url, url))
        threading.Thread(target=listener.serve_forever, name=f"relay {manager}", daemon=True).start()
        try:
            yield kubeconfig
        finally:
            listener.shutdown()
