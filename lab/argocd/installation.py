"""An installation of Argo CD in a lab: its Namespace, accounts and settings, and controllers, real or not."""

import base64
import contextlib
import json
import secrets
import threading
from collections.abc import Iterator
from typing import Self

from lab.api import Api, Object
from lab.argocd import programs
from lab.argocd.objects import CONTROLLER, IN_CLUSTER, SET_CONTROLLER
from lab.argocd.repository import Repository, project
from lab.lab import Lab
from lab.sandbox import Child
from lab.standins.argocd import ApplicationController, ApplicationSetController
from lab.standins.argocd.git import Git
from lab.standins.fluxruntime import Client
from lab.standins.metadata import manifest, marked

_RBAC = "rbac.authorization.k8s.io"
_SPOKE_ACCOUNT = "argocd-manager"
# The defaults of upstream's manifests that matter in the lab. It also leaves out Pods, to save work.
_SETTINGS = {
    "resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]",
    "resource.customizations.ignoreResourceUpdates.argoproj.io_Application": json.dumps(
        {"jsonPointers": ["/metadata/annotations/argocd.argoproj.io~1refresh", "/operation"]}
    ),
    "resource.exclusions": json.dumps(
        [{"apiGroups": ["*"], "kinds": ["Endpoints", "EndpointSlice", "Lease", "Pod", "ReplicaSet"]}]
    ),
}
_shared: dict[tuple[Lab, bool], "ArgoCd"] = {}
_lock = threading.Lock()


def shared(lab: Lab, *, real: bool = False) -> "ArgoCd":
    """The installation that a lab's scenarios share. It starts on first use, and ends with the lab."""
    with _lock:
        if (lab, real) not in _shared:
            _shared[lab, real] = lab.cleanup.enter_context(ArgoCd(lab, real=real))
            lab.cleanup.callback(_shared.pop, (lab, real))
        return _shared[lab, real]


class ArgoCd:
    """It takes the Applications and sets in its own Namespace, `home`, and runs while it is in a `with`.

    Upstream looks at each Application again every two to three minutes. Here that takes `resync` seconds,
    by default so many that nothing finishes thanks to a round that a user would have to wait for.
    """

    def __init__(self, lab: Lab, *, real: bool = False, mode: str | None = None, resync: int = 3600) -> None:
        self._lab, self._resync = lab, resync
        self.real = real
        self.home = lab.namespace("argocd", mode)
        self._git = Git()
        self._spokes: dict[str, Api] = {}
        self._programs: dict[str, Child] = {}
        self._controllers = contextlib.ExitStack()
        for obj in _installed(self.home):
            lab.api.create(obj)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        lab, home = self._lab, self.home
        with contextlib.ExitStack() as stack:
            if self.real:
                self._programs = stack.enter_context(programs.running(lab, home, self._resync))
            else:
                own, of_sets = (_client(lab, home, name, name) for name in (CONTROLLER, SET_CONTROLLER))
                stack.enter_context(
                    ApplicationController(own, home, self._git, self._spokes, self._resync).loop
                )
                stack.enter_context(ApplicationSetController(of_sets, home, self._git).loop)
            self._controllers = stack.pop_all()

    def stop(self) -> None:
        """End the controllers. Do not call it on a shared installation."""
        self._controllers.close()

    def repository(self, spoke: Lab | None = None) -> Repository:
        """A new repository, whose Applications deploy to Argo CD's own cluster or else to `spoke`.

        The lab can be its own spoke: Argo CD then reaches it by its URL, under a spoke's account.
        """
        server = self._register(spoke) if spoke else IN_CLUSTER
        return Repository(self._lab, self.home, self._git, server, (spoke or self._lab).namespace("fleet"))

    def log(self, name: str = CONTROLLER) -> str:
        """What one of the real programs has logged. The stand-ins log through Python."""
        return self._programs[name].stderr if self.real else ""

    def _register(self, spoke: Lab) -> str:
        """As `argocd cluster add` does, make an account in the spoke, and keep its token in a Secret."""
        url = spoke.api.url
        with _lock:
            if url not in self._spokes:
                for obj in _administrator(_SPOKE_ACCOUNT, "kube-system"):
                    spoke.api.apply(obj)
                client = _client(spoke, "kube-system", _SPOKE_ACCOUNT, CONTROLLER)
                trust = {"caData": base64.b64encode(spoke.api.ca.read_bytes()).decode()}
                config = json.dumps({"bearerToken": client.token, "tlsClientConfig": trust})
                name = f"spoke-{len(self._spokes)}"
                data = {"name": name, "server": url, "config": config}
                secret = manifest("v1/Secret", name, self.home, stringData=data)
                self._lab.api.create(marked(secret, "labels", {"argocd.argoproj.io/secret-type": "cluster"}))
                self._spokes[url] = client
        return url


def _client(lab: Lab, namespace: str, account: str, agent: str) -> Api:
    return Client(lab.api, lab.token(namespace, account), {"User-Agent": agent}, threading.Event())


def _installed(home: str) -> Iterator[Object]:
    yield from _administrator(CONTROLLER, home)
    yield manifest("v1/ServiceAccount", SET_CONTROLLER, home)
    rules = [
        {"apiGroups": ["argoproj.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]},
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get", "list", "watch"]},
    ]
    yield manifest(f"{_RBAC}/v1/Role", SET_CONTROLLER, home, rules=rules)
    grant = _grant("Role", SET_CONTROLLER, SET_CONTROLLER, home)
    yield manifest(f"{_RBAC}/v1/RoleBinding", SET_CONTROLLER, home, **grant)
    key = {"server.secretkey": secrets.token_hex()}
    for obj in (
        manifest("v1/ConfigMap", "argocd-cm", home, data=_SETTINGS),
        manifest("v1/Secret", "argocd-secret", home, stringData=key),
    ):
        yield marked(obj, "labels", {"app.kubernetes.io/part-of": "argocd"})
    yield project("default", home)


def _administrator(account: str, namespace: str) -> Iterator[Object]:
    yield manifest("v1/ServiceAccount", account, namespace)
    grant = _grant("ClusterRole", "cluster-admin", account, namespace)
    yield manifest(f"{_RBAC}/v1/ClusterRoleBinding", f"{namespace}-{account}", None, **grant)


def _grant(kind: str, role: str, account: str, namespace: str) -> Object:
    subject = {"kind": "ServiceAccount", "name": account, "namespace": namespace}
    return {"roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role}, "subjects": [subject]}
