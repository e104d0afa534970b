"""Runs etcd, kube-apiserver and kube-controller-manager on loopback."""

import base64
import datetime
import ipaddress
import json
import secrets
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab.api import Api, ApiError
from lab.binaries import binary
from lab.controlplane.etcd import Etcd
from lab.sandbox import Child, Sandbox, free_port
from lab.wait import wait_for

# A local process can bind any address in here, so webhooks that name a Service work.
SERVICE_RANGE = "127.96.0.0/16"
_USERS = {
    "admin": "system:masters",
    "cluster-api": "system:masters",
    "pruneguard": "system:masters",
    "system:kube-controller-manager": "system:authenticated",
}


class ControlPlane:
    """The three processes, each of which a test can stop and start again."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.etcd = Etcd(sandbox.folder / "etcd")
        self._port = free_port()
        self._children: dict[str, Child] = {}
        self._key = sandbox.folder / "server.key"
        self._token_file = sandbox.folder / "tokens.csv"
        self.url = f"https://127.0.0.1:{self._port}"
        self.ca = sandbox.folder / "server.crt"
        self.tokens = {user: secrets.token_hex(16) for user in _USERS}
        _write_certificate(self.ca, self._key)
        self._token_file.write_text("".join(f"{self.tokens[u]},{u},{u},{g}\n" for u, g in _USERS.items()))
        self.api = Api(self.url, self.ca, self.tokens["admin"])

    def write_kubeconfig(self, path: Path, token: str, namespace: str = "default") -> Path:
        authority = base64.b64encode(self.ca.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [
                {"name": "lab", "cluster": {"server": self.url, "certificate-authority-data": authority}}
            ],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [
                {"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}
            ],
        }
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def start_etcd(self) -> None:
        self._start("etcd", *self.etcd.flags)

    def stop_etcd(self) -> None:
        self._children.pop("etcd").kill()

    def start_api_server(self, *flags: str) -> None:
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--tls-cert-file={self.ca}",
            f"--tls-private-key-file={self._key}",
            f"--token-auth-file={self._token_file}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            *flags,
        )
        wait_for(self._is_ready, "the API server to be ready", 120)

    def stop_api_server(self) -> None:
        # A graceful shutdown would wait a minute for the open watches.
        self._children.pop("kube-apiserver").kill()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_controllers(self) -> None:
        token = self.tokens["system:kube-controller-manager"]
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.write_kubeconfig(self._sandbox.path('kubeconfig'), token)}",
            "--secure-port=0",
            "--leader-elect=false",
            "--use-service-account-credentials",
            f"--service-account-private-key-file={self._key}",
            f"--root-ca-file={self.ca}",
            f"--flex-volume-plugin-dir={self._sandbox.folder / 'volume-plugins'}",
            # The lab's Node sends no heartbeats, and would have its Pods evicted.
            "--controllers=*,-node-lifecycle-controller",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--concurrent-namespace-syncs=20",
        )
        wait_for(self._has_default_account, "the controller manager to start", 120)

    def stop_controllers(self) -> None:
        self._children.pop("kube-controller-manager").kill()

    def _start(self, tool: str, *flags: str) -> None:
        self._children[tool] = self._sandbox.start([binary(tool), *flags])

    def _check_children(self) -> None:
        for tool, child in self._children.items():
            if child.returncode is not None:
                raise RuntimeError(f"{tool} exited with {child.returncode}:\n{child.stderr[-2000:]}")

    def _is_ready(self) -> bool:
        self._check_children()
        try:
            self.api.request("GET", "/readyz")
        except ApiError:
            return False
        return True

    def _has_default_account(self) -> bool:
        self._check_children()
        return self.api.get("ServiceAccount", "default", "default") is not None


def _write_certificate(certificate_file: Path, key_file: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "pruneguard lab")])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=30))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    )
