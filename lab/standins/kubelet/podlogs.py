"""The kubelet's log endpoint, through which `kubectl logs` and Helm's hook output work."""

import contextlib
import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.lab import Lab
from lab.standins.kubelet.node import NODE, Kubelet


@contextlib.contextmanager
def serve_logs(lab: Lab) -> Iterator[None]:
    kubelet = Kubelet.of(lab)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            _, _containerlogs, namespace, name, _container = self.path.split("/", 4)
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(kubelet.logs(lab.api.require("Pod", name, namespace)).encode())

    identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity.load_cert_chain(lab.control_plane.ca, lab.control_plane.ca.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.socket = identity.wrap_socket(listener.socket, server_side=True)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.server_port}},
        }
        lab.api.patch_status("Node", NODE, None, status)
        threading.Thread(target=listener.serve_forever, name="pod logs", daemon=True).start()
        try:
            yield
        finally:
            lab.api.patch_status("Node", NODE, None, {"addresses": None})
            listener.shutdown()
