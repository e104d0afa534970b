"""A Kustomization's inventory: the form of its entries, and the order in which Flux handles them."""

from dataclasses import dataclass, field
from typing import Self

from lab.api import Object

GROUP = "kustomize.toolkit.fluxcd.io"

_OTHER = "any other kind"
# The order of applying. Pruning goes backwards.
_ORDER = (
    *("CustomResourceDefinition", "Namespace", "ClusterRole", "ClusterClass", "RuntimeClass"),
    *("PriorityClass", "StorageClass", "VolumeSnapshotClass", "IngressClass", "GatewayClass"),
    *("ClusterRoleBinding", "ResourceQuota", "ServiceAccount", "Role", "RoleBinding"),
    *("ConfigMap", "Secret", "Service", "LimitRange", "Deployment", "StatefulSet", "CronJob"),
    *("PodDisruptionBudget", _OTHER, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
)


class Failure(Exception):
    """A step of a reconciliation has failed. The text goes into the Ready condition."""


@dataclass(frozen=True)
class Entry:
    group: str
    kind: str
    namespace: str
    name: str
    version: str = field(compare=False)

    @classmethod
    def of(cls, obj: Object) -> Self:
        group, _, version = obj["apiVersion"].rpartition("/")
        return cls(group, obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"], version)

    @classmethod
    def parse(cls, stored: Object) -> Self:
        try:
            namespace, rest = stored["id"].split("_", 1)
            name, group, kind = rest.rsplit("_", 2)
        except ValueError:
            raise Failure(f"unable to parse stored object metadata: {stored['id']}") from None
        return cls(group, kind, namespace, name.replace("__", ":"), stored["v"])

    @property
    def stored(self) -> Object:
        name = self.name.replace(":", "__") if self.group == "rbac.authorization.k8s.io" else self.name
        return {"id": f"{self.namespace}_{name}_{self.group}_{self.kind}", "v": self.version}

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

    @property
    def rank(self) -> tuple[int, str, str, str, str]:
        position = _ORDER.index(self.kind if self.kind in _ORDER else _OTHER)
        return position, self.group, self.kind, self.namespace, self.name

    def __str__(self) -> str:
        return "/".join(part for part in (self.kind, self.namespace, self.name) if part)


def inventory(kustomization: Object) -> list[Object]:
    return list(kustomization.get("status", {}).get("inventory", {}).get("entries", []))


def entry_of(obj: Object) -> Object:
    return Entry.of(obj).stored


def is_marked(obj: Object | None, **marks: str) -> bool:
    """Whether it has any of these, under Flux's prefix, as a label or an annotation in any letter case."""
    metadata = obj["metadata"] if obj else {}
    return any(
        metadata.get(where, {}).get(f"{GROUP}/{key}", "").lower() == value
        for key, value in marks.items()
        for where in ("labels", "annotations")
    )
