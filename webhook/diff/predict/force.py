"""The updates that the API server calls invalid, on which a deployer with `force` recreates the object."""

import re
from typing import Any

from webhook.graph import refs
from webhook.graph.fields import Json, dig, items, mapping, text

_WORKLOAD = {"spec.selector": None}
_BINDING = {"roleRef.kind": None, "roleRef.name": None}
# For Kubernetes' own kinds, the fields that no update may change, each with its default.
_IMMUTABLE: dict[str, dict[str, Any]] = {
    refs.CLAIM: {
        "spec.accessModes": None,
        "spec.resources.limits": None,
        "spec.selector": None,
        "spec.storageClassName": None,
        "spec.volumeMode": "Filesystem",
        "spec.volumeName": None,
    },
    refs.VOLUME: {
        "spec.nodeAffinity": None,
        "spec.volumeMode": "Filesystem",
        **dict.fromkeys(f"spec.{source}" for source in ("csi", "fc", "hostPath", "iscsi", "local", "nfs")),
    },
    "StatefulSet.apps": _WORKLOAD | {"spec.serviceName": None, "spec.podManagementPolicy": "OrderedReady"},
    "Deployment.apps": _WORKLOAD,
    "DaemonSet.apps": _WORKLOAD,
    refs.JOB: {"spec.template": None, "spec.completionMode": "NonIndexed"},
    refs.CRD: {"spec.scope": None, "spec.names.kind": None},
    refs.SECRET: {"type": "Opaque"},
    refs.STORAGE_CLASS: {
        "provisioner": None,
        "parameters": None,
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "Immediate",
    },
    refs.ROLE_BINDING: _BINDING,
    refs.CLUSTER_ROLE_BINDING: _BINDING,
}
_WORD = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*"
_KEY = re.compile(rf"(?:{_DOMAIN}/)?{_WORD}|.*\$\{{.*", re.ASCII)
_LABEL_VALUE = re.compile(rf"(?:{_WORD})?|.*\$\{{.*", re.ASCII)


def is_refused(kind: str, old: Json, new: Json) -> bool:
    """Whether the API server calls the update invalid. A claim that shrinks is left to the caller.

    A claim is taken to be bound, and so to have a class and a volume other than those that it now names.
    """
    if _has_bad_metadata(new):
        return True
    if kind == refs.CRD:
        stored = {text(each, "name") for each in items(old, "spec", "versions") if dig(each, "storage")}
        if stored - {text(each, "name") for each in items(new, "spec", "versions")}:
            return True
    is_sealed = kind in (refs.SECRET, refs.CONFIG_MAP) and old.get("immutable")
    if is_sealed and any(
        old.get(key) != new.get(key) for key in ("immutable", "data", "binaryData", "stringData")
    ):
        return True
    if kind == refs.CLAIM and _data_source(new) not in (None, _data_source(old)):
        return True
    return _fixed_part(kind, old) != _fixed_part(kind, new)


def _has_bad_metadata(body: Json) -> bool:
    labels, annotations = (mapping(body, "metadata", place) for place in ("labels", "annotations"))
    keys, values = (*labels, *map(str.lower, annotations)), (text(labels, key) for key in labels)
    return not (all(map(_KEY.fullmatch, keys)) and all(map(_LABEL_VALUE.fullmatch, values)))


def _data_source(claim: Json) -> tuple[str, str] | None:
    """The API server copies each of the two fields to the other, so one that leaves Git is put back."""
    source = mapping(claim, "spec", "dataSourceRef") or mapping(claim, "spec", "dataSource")
    return (text(source, "kind"), text(source, "name")) if source else None


def _fixed_part(kind: str, body: Json) -> list[Any]:
    fields = _IMMUTABLE.get(kind, {})
    values = [dig(body, *path.split(".")) or default for path, default in fields.items()]
    for template in items(body, "spec", "volumeClaimTemplates") if kind == "StatefulSet.apps" else ():
        metadata = {key: value for key, value in mapping(template, "metadata").items() if value}
        values += [metadata, dig(template, "spec", "resources"), *_fixed_part(refs.CLAIM, template)]
    return values
