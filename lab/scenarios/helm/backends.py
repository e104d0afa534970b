"""A release whose Service answers for an APIService, a conversion webhook or an admission webhook."""

import base64
import datetime
import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab.api import ApiError, Object, address
from lab.lab import Lab, unique
from lab.scenarios.helm.chartparts import crd, deployment, manifest, pod_spec
from lab.scenarios.helm.release import Release
from lab.standins.kubelet.container import Container
from lab.wait import wait_for

Use = Literal["api", "conversion", "admission"]
IMAGE = "lab.invalid/backend"
PORT = 8443
_PROBE = {"lab.pruneguard.io/probe": "true"}


@dataclass(kw_only=True)
class Backend(Release):
    """The release of a Service and its workload, which the API server calls."""

    use: Use
    group: str
    parts: list[Object]  # the Service and the Deployment
    dependent: Object  # the registration, or for a conversion webhook an instance

    def failure(self) -> str:
        """The API server's error when it cannot use the backend. Empty if it can."""
        api = self.lab.api
        try:
            if self.use == "api":
                api.request("GET", f"/apis/{self.group}/v1")
            elif self.use == "conversion":
                api.request("GET", f"/apis/{self.group}/v1beta1/namespaces/{self.namespace}/gadgets/one")
            else:
                probe = manifest("v1", "ConfigMap", "probe", self.namespace)
                probe["metadata"]["labels"] = _PROBE
                api.create(probe, dry_run=True)
                return "" if "reviewed" in api.warnings else "the webhook was not called"
        except ApiError as error:
            return str(error)
        return ""


def service(name: str, namespace: str, app: str) -> Object:
    # An APIService wants endpoints behind a ClusterIP Service, and those may not be loopback addresses.
    spec = {"type": "NodePort", "selector": {"app": app}, "ports": [{"port": PORT}]}
    return manifest("v1", "Service", name, namespace, spec=spec)


def admission_webhook(backend: Object, policy: str, ca: str = "") -> Object:
    """A webhook for test objects in its own namespace only, so that it cannot disturb other tests."""
    name, namespace = backend["metadata"]["name"], backend["metadata"]["namespace"]
    rule = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "probes.example.com",
        "clientConfig": {"service": {"name": name, "namespace": namespace, "port": PORT}, "caBundle": ca},
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchLabels": _PROBE},
        "failurePolicy": policy,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return manifest(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, webhooks=[webhook]
    )


def install(release: Backend) -> Backend:
    """Install. Call this inside the release's `with`: a dead APIService blocks every Namespace deletion."""
    lab = release.lab
    release.kubelet.register(IMAGE, _serve)
    release.install()
    release.wait_until_available()
    for obj in release.extras:
        if obj["kind"] == "CustomResourceDefinition":
            lab.install_crds([obj])
        else:
            lab.api.create(obj)
    wait_for(lambda: not release.failure(), f"the API server to use {address(release.parts[0])}")
    return release


def backend(lab: Lab, helm: int, use: Use, mode: str | None = None, *, in_chart: bool = False) -> Backend:
    """A backend that is not installed yet.

    Unless `in_chart` is set, its registration is created outside the release, as by a server that registers
    itself.
    """
    namespace, name = lab.namespace("backend", mode), unique(use)
    group, identity = f"{name}.example.com", lab.sandbox.path("backend.pem")
    ca = _write_identity(identity, f"{name}.{namespace}.svc")
    spec = pod_spec(image=IMAGE, env={"SERVICE": name, "IDENTITY": str(identity)})
    parts = [service(name, namespace, name), deployment(name, namespace, spec)]
    client = {"service": {"name": name, "namespace": namespace, "port": PORT}, "caBundle": ca}
    if use == "api":
        served = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
        registered = [
            manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=served | client)
        ]
    elif use == "conversion":
        definition = crd("Gadget", group)
        versions = definition["spec"]["versions"]
        versions.append(versions[0] | {"name": "v1beta1", "storage": False})
        webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
        definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        registered = [definition, manifest(f"{group}/v1", "Gadget", "one", namespace)]
    else:
        registered = [admission_webhook(parts[0], "Fail", ca)]
    own, apart = (registered[:1], registered[1:]) if in_chart else ([], registered)
    dependent = registered[-1]
    return Backend(
        lab,
        helm,
        name,
        namespace,
        parts + own,
        [],
        apart,
        use=use,
        group=group,
        parts=parts,
        dependent=dependent,
    )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        _, root, *rest = self.path.partition("?")[0].split("/")
        if root != "apis" or len(rest) not in (2, 3):
            return self.send_error(404)
        if "watch=true" in self.path:
            self._answer(None)
            self.rfile.read()  # nothing ever changes, so wait for the client to leave
            return None
        if len(rest) == 3:
            empty = {"metadata": {"resourceVersion": "1"}, "items": []}
            return self._answer({"apiVersion": "/".join(rest[:2]), "kind": "ReadingList", **empty})
        verbs = ["get", "list", "watch", "delete"]
        resource = {"name": "readings", "kind": "Reading", "namespaced": False, "verbs": verbs}
        listing = {"groupVersion": "/".join(rest), "resources": [resource]}
        return self._answer({"apiVersion": "v1", "kind": "APIResourceList", **listing})

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response: Object = {"allowed": True, "warnings": ["reviewed"]}
        if review["kind"] == "ConversionReview":
            converted = [obj | {"apiVersion": request["desiredAPIVersion"]} for obj in request["objects"]]
            response = {"convertedObjects": converted, "result": {"status": "Success"}}
        self._answer(review | {"response": response | {"uid": request["uid"]}})

    def _answer(self, body: Object | None) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


def _serve(container: Container) -> int:
    """Listen on the Service's own address, since the lab has no kube-proxy."""
    own = container.lab.api.require("Service", container.env["SERVICE"], container.namespace)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(container.env["IDENTITY"])
    with _Server((own["spec"]["clusterIP"], PORT), _Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            return container.run_until_stopped()
        finally:
            server.shutdown()


def _write_identity(file: Path, host: str) -> str:
    """Write a key and its self-signed certificate, and return that as a `caBundle`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "backend")])
    day, pem = datetime.timedelta(days=1), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(pem)
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + certificate)
    return base64.b64encode(certificate).decode()
