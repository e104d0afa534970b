"""One of an Application's objects, in Git and in the cluster: its marks, its drift and its health."""

import base64
import json
from dataclasses import dataclass
from typing import NamedTuple

from lab.api import Object
from lab.argocd.objects import HOOK, SYNC_OPTIONS, TRACKING, WAVE, annotation
from lab.standins.metadata import condition, is_deleting, marked

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_HELM_HOOKS = {
    "pre-install": "PreSync",
    "pre-upgrade": "PreSync",
    "post-install": "PostSync",
    "post-upgrade": "PostSync",
    "pre-delete": "PreDelete",
    "post-delete": "PostDelete",
}


class Identity(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Identity":
        group, metadata = obj["apiVersion"].rpartition("/")[0], obj["metadata"]
        return cls(group, obj["kind"], metadata.get("namespace", ""), metadata["name"])

    @classmethod
    def listed_as(cls, entry: Object) -> "Identity":
        return cls(*(entry.get(field, "") for field in cls._fields))


@dataclass
class Resource:
    """At least one of `target` and `live` is there."""

    target: Object | None
    live: Object | None

    @property
    def obj(self) -> Object:
        return self.target or self.live or {}

    @property
    def identity(self) -> Identity:
        return Identity.of(self.obj)

    @property
    def is_hook(self) -> bool:
        return bool(annotation(self.obj, HOOK) or annotation(self.obj, "helm.sh/hook"))

    def is_synced(self) -> bool:
        if not (self.target and self.live):
            return False
        last = json.loads(annotation(self.live, LAST_APPLIED) or "null") or self.target
        return _covers(self.live, _as_stored(self.target)) and _covers(self.target, last)

    def names(self) -> Object:
        """The fields by which a status names it."""
        named = self.identity._asdict() | {"version": self.obj["apiVersion"].rpartition("/")[2]}
        return {field: value for field, value in named.items() if value}

    def entry(self) -> Object:
        """As `status.resources` lists it. It gives no wave for what is no longer in Git."""
        fields = {
            "status": None if self.is_hook else "Synced" if self.is_synced() else "OutOfSync",
            "hook": self.is_hook,
            "requiresPruning": not self.target,
            "syncWave": self.target and wave(self.target),
            "requiresDeletionConfirmation": "confirm"
            in (option(self.obj, "Delete"), option(self.obj, "Prune")),
        }
        return self.names() | {field: value for field, value in fields.items() if value}


def wave(obj: Object) -> int:
    return int(annotation(obj, WAVE) or annotation(obj, "helm.sh/hook-weight") or 0)


def hook_types(obj: Object) -> set[str]:
    of_helm = {_HELM_HOOKS[one] for one in _words(obj, "helm.sh/hook") if one in _HELM_HOOKS}
    return set(_words(obj, HOOK)) or of_helm


def delete_policies(hook: Object) -> set[str]:
    of_helm = (one.title().replace("-", "") for one in _words(hook, "helm.sh/hook-delete-policy"))
    return {*_words(hook, "argocd.argoproj.io/hook-delete-policy"), *of_helm} or {"BeforeHookCreation"}


def option(obj: Object, name: str, defaults: list[str] | None = None) -> str | None:
    """The value of a sync option such as `Prune`, on the object or else among the Application's."""
    pairs = (one.partition("=") for one in (*_words(obj, SYNC_OPTIONS), *(defaults or [])))
    return next((value for key, _, value in pairs if key == name), None)


def tracked(application: Object, obj: Object) -> Object:
    """The manifest as Argo CD applies it. A CRD gets no mark, and so is never pruned."""
    group, kind, namespace, name = Identity.of(obj)
    if kind == "CustomResourceDefinition":
        return obj
    home = namespace or application["spec"]["destination"].get("namespace", "")
    return marked(
        obj, "annotations", {TRACKING: f"{application['metadata']['name']}:{group}/{kind}:{home}/{name}"}
    )


def tracker(obj: Object) -> str:
    """The name of the Application that a live object is tracked to. A copied mark does not count."""
    application, _, rest = annotation(obj, TRACKING).partition(":")
    group, kind, _, name = Identity.of(obj)
    return application if rest.startswith(f"{group}/{kind}:") and rest.endswith(f"/{name}") else ""


def health(obj: Object) -> str:
    status = obj.get("status", {})
    match obj["kind"]:
        case "Job" if condition(obj, "Failed"):
            return "Degraded"
        case "Job":
            return "Healthy" if condition(obj, "Complete") else "Progressing"
        case "Deployment":
            is_ready = status.get("observedGeneration") == obj["metadata"]["generation"] and all(
                status.get(count, 0) == obj["spec"]["replicas"]
                for count in ("replicas", "updatedReplicas", "availableReplicas")
            )
        case "PersistentVolumeClaim":
            is_ready = status.get("phase") == "Bound"
        case _:
            is_ready = True
    return "Healthy" if is_ready and not is_deleting(obj) else "Progressing"


def _words(obj: Object, key: str) -> list[str]:
    return [word.strip() for word in annotation(obj, key).split(",") if word.strip()]


def _as_stored(manifest: Object) -> Object:
    encoded = {
        key: base64.b64encode(text.encode()).decode() for key, text in manifest.get("stringData", {}).items()
    }
    return (
        manifest | {"stringData": None, "data": manifest.get("data", {}) | encoded} if encoded else manifest
    )


def _covers(whole: object, part: object) -> bool:
    """Whether `whole` has all that `part` sets. The API server adds defaults, and drops what is empty."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(_covers(whole.get(key), value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return len(whole) == len(part) and all(map(_covers, whole, part))
    return whole == part or (whole is None and not part)
