"""Flux as it is installed in a lab: its accounts, its sources, and controllers of any version."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from lab.api import Object
from lab.flux import programs
from lab.flux.objects import HOME
from lab.flux.repository import Repository
from lab.flux.shard import VERSIONS, Shard
from lab.lab import Lab, unique
from lab.standins.catalog import Catalog
from lab.standins.helm.controller import HelmController
from lab.standins.kustomize.controller import KustomizeController
from lab.standins.metadata import manifest
from lab.standins.relay import relay
from lab.standins.sources import SourceController

_RBAC = "rbac.authorization.k8s.io"
_SOURCE_RULES = [{"apiGroups": ["source.toolkit.fluxcd.io"], "resources": ["*"], "verbs": ["*"]}]


class Installation:
    """It ends with the lab. The stand-in for 1.8 runs from the start, and takes all that names no shard."""

    def __init__(self, lab: Lab, catalog: Catalog) -> None:
        self.lab = lab
        self.catalog = catalog
        for obj in _accounts():
            lab.api.apply(obj)
        self.sources = lab.cleanup.enter_context(SourceController(lab, catalog))
        token = lab.token(HOME, "helm-controller")
        self.helm_kubeconfig = lab.cleanup.enter_context(relay(lab, "helm-controller", token))
        self._shared: dict[Shard, Flux] = {}
        self._lock = threading.Lock()
        self.shared("1.8")

    def shared(self, version: str, *, real: bool = False) -> "Flux":
        """The controllers of a version that all scenarios share. They start on first use."""
        if version not in VERSIONS:
            raise ValueError(f"the lab has kustomize-controller {' and '.join(VERSIONS)}, not {version}")
        key = f"{'real' if real else 'stand-in'}-{version}"
        shard = Shard(version, real, None if key == "stand-in-1.8" else key)
        with self._lock:
            if shard not in self._shared:
                self._shared[shard] = self.lab.cleanup.enter_context(Flux(self, shard))
            return self._shared[shard]


class Flux:
    """A shard's two controllers, real or not. They run while it is in a `with`."""

    def __init__(self, installation: Installation, shard: Shard) -> None:
        self._installation = installation
        self._shard = shard
        self._controllers = contextlib.ExitStack()
        self.version, self.real = shard.version, shard.real

    def __enter__(self) -> "Flux":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        installed, shard = self._installation, self._shard
        lab = installed.lab
        controllers: Iterable[contextlib.AbstractContextManager[object]]
        if self.real:
            controllers = (
                programs.running(lab, shard, "kustomize-controller", f"kustomize-controller-{self.version}"),
                programs.running(lab, shard, "helm-controller", "helm-controller"),
            )
        else:
            controllers = (
                KustomizeController(lab, shard, installed.sources),
                HelmController(lab, shard, installed.catalog, installed.helm_kubeconfig),
            )
        with contextlib.ExitStack() as stack:
            for controller in controllers:
                stack.enter_context(controller)
            self._controllers = stack.pop_all()

    def stop(self) -> None:
        """Kill the controllers, in the middle of whatever they do. Call it only on a `private` Flux."""
        self._controllers.close()

    def private(self, **settings: Any) -> "Flux":
        """Further controllers of this version, for a scenario to stop, or with other `Shard` settings."""
        return Flux(self._installation, dataclasses.replace(self._shard, key=unique("private"), **settings))

    def repository(self, **spec: object) -> Repository:
        """A new repository. `spec` changes its root Kustomization."""
        installed = self._installation
        return Repository(installed.lab, self._shard, installed.sources, installed.catalog, spec)


def _accounts() -> Iterator[Object]:
    """As in a default installation of Flux, the two controllers that deploy are cluster administrators."""
    yield manifest("v1/Namespace", HOME)
    yield manifest(f"{_RBAC}/v1/ClusterRole", "flux-sources", rules=_SOURCE_RULES)
    roles = {"cluster-admin": ("kustomize", "helm"), "flux-sources": ("source",)}
    for role, controllers in roles.items():
        accounts = [manifest("v1/ServiceAccount", f"{name}-controller", HOME) for name in controllers]
        yield from accounts
        yield manifest(
            f"{_RBAC}/v1/ClusterRoleBinding",
            f"{HOME}-{role}",
            roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
            subjects=[{"kind": "ServiceAccount", **account["metadata"]} for account in accounts],
        )
