"""A tiny admission webhook in pruneguard's place: it records deletes, and refuses those that a test names."""

import contextlib
import json
import ssl
import threading
from base64 import b64encode
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.api import address
from lab.lab import unique
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for

REFUSAL = "the referee says no"
_REASONS = {403: "Forbidden", 404: "NotFound"}


class Referee:
    def __init__(self, lab):
        self._lab, self._name = lab, unique("referee")
        self._codes, self._reviews, self._callbacks = {}, defaultdict(list), {}

    def __enter__(self):
        plane, answer = self._lab.control_plane, self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(review | {"request": None, "response": answer(review["request"])})
                self.send_response_only(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(body.encode())

        identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        identity.load_cert_chain(plane.ca, plane.ca.with_suffix(".key"))
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.socket = identity.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
            registration = self._lab.api.create(self._registration(server.server_port))
            stack.callback(self._lab.api.delete, *address(registration))
            self._wait_until_called()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def watched(self, obj):
        """The manifest, labelled so that its deletes come here."""
        return marked(obj, "labels", {self._name: "watches"})

    def refuse(self, obj, code=403):
        self._codes[address(obj)] = code

    def allow(self, obj):
        del self._codes[address(obj)]

    def during_delete(self, obj, callback):
        """Call this while the next delete of the object waits for its answer."""
        self._callbacks[address(obj)] = callback

    def deletes(self, obj):
        """The admission requests so far."""
        return list(self._reviews[address(obj)])

    def _answer(self, request):
        target = address(request["oldObject"])
        code = self._codes.get(target)
        self._reviews[target].append(request)
        self._callbacks.pop(target, lambda: None)()
        status = {"status": {"code": code, "reason": _REASONS[code], "message": REFUSAL}} if code else {}
        return {"uid": request["uid"], "allowed": not code, **status}

    def _registration(self, port):
        authority = b64encode(self._lab.control_plane.ca.read_bytes()).decode()
        webhook = {
            "name": "referee.lab.example",
            "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": authority},
            "rules": [
                {"operations": ["DELETE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}
            ],
            "objectSelector": {"matchExpressions": [{"key": self._name, "operator": "Exists"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration"
        return manifest(kind, self._name, webhooks=[webhook])

    def _wait_until_called(self):
        probe = self._lab.api.create(self.watched(manifest("v1/ConfigMap", self._name, "default")))

        def is_called():
            self._lab.api.delete(*address(probe), dry_run=True)
            return self.deletes(probe)

        wait_for(is_called, "the API server to call the referee")
        self._lab.api.delete(*address(probe))
