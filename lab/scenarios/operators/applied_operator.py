"""An operator that is applied as plain manifests, for scenarios that place its parts themselves."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from lab.api import Object, address
from lab.lab import MODE_LABEL, Lab, unique
from lab.scenarios.helm.chartparts import account, crd, deployment, manifest, pod_spec, rule
from lab.scenarios.objects import annotate, force_delete, live
from lab.standins import operator
from lab.wait import wait_for


@dataclass
class AppliedOperator:
    """A kind of its own, and whatever a scenario creates for it."""

    lab: Lab
    definition: Object
    finalizer: str
    created: list[Object] = field(default_factory=list)

    @property
    def group(self) -> str:
        return str(self.definition["spec"]["group"])

    @property
    def kind(self) -> str:
        return str(self.definition["spec"]["names"]["kind"])

    def controller(self, namespace: str, **env: str) -> list[Object]:
        """The manifests of one instance: ServiceAccount, ClusterRole, binding and Deployment."""
        name, env = (
            unique("widgets"),
            {"KIND": f"{self.kind}.{self.group}", "FINALIZER": self.finalizer, **env},
        )
        rights = rule(self.group, f"{self.kind.lower()}s", "get", "list", "watch", "update", "patch")
        workload = deployment(name, namespace, pod_spec(name, image=operator.IMAGE, env=env))
        return [*account(name, namespace, rights, cluster_wide=True), workload]

    def widget(self, namespace: str, **fields: object) -> Object:
        return manifest(f"{self.group}/v1", self.kind, unique("widget"), namespace, **fields)

    def create(self, *objects: Object) -> list[Object]:
        for obj in objects:
            self.lab.api.create(obj)
            self.created.append(obj)
        return list(objects)

    def finalized(self, namespace: str, **fields: object) -> Object:
        """Create a Widget, and wait until a controller has added its finalizer."""
        [widget] = self.create(self.widget(namespace, **fields))
        wait_for(lambda: live(self.lab, widget)["metadata"].get("finalizers"), "the finalizer")
        return widget


def set_mode(lab: Lab, namespace: str, mode: str | None) -> None:
    lab.api.patch("Namespace", namespace, None, {"metadata": {"labels": {MODE_LABEL: mode}}})


def slow_down(lab: Lab, obj: Object, is_slow: bool) -> None:
    """Keep the controller from finishing the object's clean-up, or let it go on."""
    annotate(lab, obj, operator.SLOW, "true" if is_slow else None)


@contextlib.contextmanager
def applied_operator(lab: Lab) -> Iterator[AppliedOperator]:
    """Install the CRD. Afterwards, remove it and all that was created, however stuck."""
    group = f"{unique('acme')}.dev"
    # kubectl caches which group a kind is in, so the kind has a name of its own too.
    applied = AppliedOperator(lab, crd(unique("Widget").replace("-", ""), group), f"{group}/cleanup")
    lab.install_crds([applied.definition])
    try:
        yield applied
    finally:
        for namespace in {obj["metadata"].get("namespace") for obj in applied.created} - {
            None,
            "kube-system",
        }:
            if lab.api.get("Namespace", namespace):
                set_mode(lab, namespace, "off")
        is_served = lab.api.get(*address(applied.definition)) is not None
        for obj in reversed(applied.created):
            if is_served or obj["kind"] != applied.kind:
                force_delete(lab, obj)
        lab.api.delete(*address(applied.definition))
