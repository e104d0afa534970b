"""The kinds and names in Flux's API, and how Flux reads its own objects."""

import re

from lab.api import Api, Object
from lab.standins.loop import Key
from lab.standins.metadata import condition

HOME = "flux-system"
KUSTOMIZATION = "kustomize.toolkit.fluxcd.io/v1/Kustomization"
HELM_RELEASE = "helm.toolkit.fluxcd.io/v2/HelmRelease"
GIT_REPOSITORY = "source.toolkit.fluxcd.io/v1/GitRepository"
HELM_CHART = "source.toolkit.fluxcd.io/v1/HelmChart"
FINALIZER = "finalizers.fluxcd.io"
REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
RESET_AT = "reconcile.fluxcd.io/resetAt"
SHARD_LABEL = "sharding.fluxcd.io/key"
# The Event on a deleted Kustomization whose prune has failed. Its conditions do not change.
DELETION_FAILED = "pruning for deleted resource failed"

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    """The length of a duration such as `1m30s`."""
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(r"([\d.]+)(ms|s|m|h)", duration))


def key_in(reference: Object, obj: Object) -> Key:
    """What one of an object's references names. Its namespace defaults to the object's."""
    return reference.get("namespace") or obj["metadata"]["namespace"], reference["name"]


def source_of(kustomization: Object) -> Key:
    return key_in(kustomization["spec"]["sourceRef"], kustomization)


def revision_of(source: Object) -> str | None:
    revision: str | None = source.get("status", {}).get("artifact", {}).get("revision")
    return revision


def requested_at(obj: Object) -> str | None:
    request: str | None = obj["metadata"].get("annotations", {}).get(REQUESTED_AT)
    return request


def owner_labels(obj: Object) -> dict[str, str]:
    """The labels that a Kustomization or a HelmRelease puts on what it applies."""
    group = obj["apiVersion"].partition("/")[0]
    return {f"{group}/{field}": obj["metadata"][field] for field in ("name", "namespace")}


def is_ready(obj: Object) -> bool:
    """Whether it is ready with its present spec."""
    is_current = obj.get("status", {}).get("observedGeneration") == obj["metadata"]["generation"]
    return bool(is_current and condition(obj, "Ready").get("status") == "True")


def unmet_dependency(api: Api, obj: Object, revision: str | None = None) -> str | None:
    """Why `dependsOn` makes an object wait. `revision` is that of a Kustomization's source."""
    for reference in obj["spec"].get("dependsOn", []):
        namespace, name = key_in(reference, obj)
        dependency = api.get(f"{obj['apiVersion']}/{obj['kind']}", name, namespace)
        if dependency is None:
            return f"dependency '{namespace}/{name}' not found"
        if not is_ready(dependency):
            return f"dependency '{namespace}/{name}' is not ready"
        shares_source = revision and source_of(dependency) == source_of(obj)
        if shares_source and dependency["status"].get("lastAppliedRevision") != revision:
            return f"dependency '{namespace}/{name}' revision is not up to date"
    return None
