"""The manifests of a history's parts, under the names of one run."""

from dataclasses import dataclass, field

from lab.api import Object
from lab.histories.layout import STORES, Layout, Part
from lab.lab import MODE_LABEL
from lab.scenarios.helm.chartparts import account, crd, deployment, pod_spec, rule
from lab.scenarios.protection import PROTECT
from lab.standins import operator
from lab.standins.metadata import manifest, marked

CLAIM = "PersistentVolumeClaim"
WIDGET = "Widget"
# The start of each storage class's name.
STORAGE_CLASS = "histories-"


@dataclass
class Rendered:
    tree: dict[str, list[Object]] = field(default_factory=dict)
    # All that should exist once the tree has been applied.
    objects: list[Object] = field(default_factory=list)
    # The storage namespace and the name of each Helm release.
    releases: set[tuple[str, str]] = field(default_factory=set)


class Manifests:
    """The names of a run all have its repository's name in them, so that no two runs share an object."""

    def __init__(self, name: str, *, guarded: bool) -> None:
        self._guarded = guarded
        self.namespaces = {part: f"{name}-{part.name.lower()}" for part in (Part.TENANT, Part.SYSTEM)}
        self._group = f"{name}.example.com"
        self.widget = manifest(f"{self._group}/v1/{WIDGET}", "widget", self.namespaces[Part.TENANT])

    def objects(self, layout: Layout, part: Part) -> list[Object]:
        name, edition = part.name.lower(), layout.editions.get(part, 0)
        if part in self.namespaces:
            labels = {MODE_LABEL: "enforce"} | ({PROTECT: "true"} if layout.is_protected else {})
            namespace = manifest("v1/Namespace", self.namespaces[part])
            return [marked(namespace, "labels", labels) if self._guarded else namespace]
        if part in STORES:
            spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": f"{STORAGE_CLASS}{edition}"}
            size, tenant = {"resources": {"requests": {"storage": "1Gi"}}}, self.namespaces[Part.TENANT]
            return [
                manifest(f"v1/{CLAIM}", name, tenant, spec=spec | size),
                manifest("v1/ConfigMap", name, tenant),
            ]
        if part is Part.WIDGET:
            return [self.widget]
        definition = [crd(WIDGET, self._group)]
        if part is Part.CRD:
            return definition
        return self._operator(f"{name}-{edition}", layout.account_edition) + (
            definition if layout.operator_has_crd else []
        )

    def _operator(self, name: str, account_edition: int) -> list[Object]:
        system = self.namespaces[Part.SYSTEM]
        user = f"{system}-{account_edition}"
        rights = rule(self._group, "widgets", "get", "list", "watch", "update", "patch")
        env = {"KIND": f"{WIDGET}.{self._group}", "FINALIZER": f"{self._group}/cleanup"}
        workload = deployment(name, system, pod_spec(user, image=operator.IMAGE, env=env))
        return [*account(user, system, rights, cluster_wide=True), workload]
