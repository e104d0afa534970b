"""Sets up what a report describes, before pruneguard is there."""

import contextlib
from collections.abc import Sequence
from typing import Any

from lab.api import Object, address
from lab.lab import Lab, unique
from lab.reports.operators import Operator
from lab.scenarios.helm.chartparts import crd
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import live
from lab.standins.metadata import manifest
from lab.wait import wait_for

_SET_UP_SECONDS = 120


class Stage:
    """One rebuild's namespaces, kinds and operators. Their names are its own, so rebuilds can share a lab."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.lab, self.name = lab, unique(name)
        # These get pruneguard's labels.
        self.namespaces: list[str] = []
        self.operators: list[Operator] = []
        # Closed once the rebuild has been judged.
        self.cleanup = contextlib.ExitStack()

    def namespace(self) -> str:
        self.namespaces.append(self.lab.namespace(self.name))
        return self.namespaces[-1]

    def definition(self, kind: str, scope: str = "Namespaced", *, install: bool = True) -> Object:
        """A CRD in an API group that no profile knows."""
        made = crd(kind, f"{self.name}.example.com", scope=scope)
        if install:
            self.lab.install_crds([made])
        return made

    def operator(self, of: Object | str, namespace: str, name: str = "", **behaviour: Any) -> list[Object]:
        """The manifests of an `Operator` for a CRD, or for a served kind such as `apps/v1/Deployment`."""
        if isinstance(of, str):
            kind, plural = of, self.lab.api.discovery.resolve(of).plural
        else:
            kind, plural = _kind_of(of), of["spec"]["names"]["plural"]
        behaviour.setdefault("finalizers", [f"{self.name}.example.com/finalizer"])
        self.operators.append(Operator(kind, plural, **behaviour))
        return self.operators[-1].manifests(self.lab, name or f"{self.name}-operator", namespace)

    def apply(self, *objects: Object) -> None:
        for obj in objects:
            self.lab.api.apply(obj, manager="kubectl")
        self.running(*objects)

    def install(self, namespace: str, manifests: Sequence[Object], helm: int = 3) -> Release:
        release = Release(self.lab, helm, unique("release"), namespace, list(manifests))
        release.install()
        self.running(*manifests)
        return release

    def running(self, *objects: Object) -> None:
        """Wait until the Deployments among these objects are available."""
        deployments = [obj for obj in objects if obj["kind"] == "Deployment"]

        def is_available(obj: Object) -> bool:
            return bool((self.lab.api.get(*address(obj)) or {}).get("status", {}).get("availableReplicas"))

        wait_for(lambda: all(map(is_available, deployments)), "the Deployments to run", _SET_UP_SECONDS)

    def finalized(self, *objects: Object) -> None:
        """Wait until each has a finalizer."""
        wait_for(
            lambda: all(live(self.lab, obj)["metadata"].get("finalizers") for obj in objects),
            "the finalizers to be added",
            _SET_UP_SECONDS,
        )


def resource(definition: Object, name: str, namespace: str | None = None, **spec: object) -> Object:
    """The manifest of an instance of a CRD."""
    return manifest(_kind_of(definition), name, namespace, spec=spec)


def namespace_named(name: str) -> Object:
    return manifest("v1/Namespace", name)


def _kind_of(definition: Object) -> str:
    spec = definition["spec"]
    return f"{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['kind']}"
