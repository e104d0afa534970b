"""Reads and writes what every controller keeps on an object: finalizers, owners and conditions."""

import datetime

from lab.api import Api, Object, address


def manifest(kind: str, name: str, namespace: str | None = None, **fields: object) -> Object:
    """A new object, of a kind written as `apps/v1/Deployment`."""
    api_version, _, kind = kind.rpartition("/")
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def marked(obj: Object, field: str, values: dict[str, str]) -> Object:
    """A copy with further `labels` or `annotations`."""
    return obj | {"metadata": obj["metadata"] | {field: obj["metadata"].get(field, {}) | values}}


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def has_finalizer(obj: Object, finalizer: str) -> bool:
    return finalizer in obj["metadata"].get("finalizers", [])


def add_finalizer(api: Api, obj: Object, finalizer: str) -> None:
    if not has_finalizer(obj, finalizer):
        _change(api, obj, {"finalizers": [*obj["metadata"].get("finalizers", []), finalizer]})


def remove_finalizer(api: Api, obj: Object, finalizer: str) -> None:
    if has_finalizer(obj, finalizer):
        _change(api, obj, {"finalizers": [f for f in obj["metadata"]["finalizers"] if f != finalizer]})


def owner_reference(owner: Object, *, controller: bool = True) -> Object:
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }
    return reference | {"controller": True, "blockOwnerDeletion": True} if controller else reference


def adopt(api: Api, obj: Object, owner: Object, labels: dict[str, str], *, controller: bool = True) -> None:
    """Give an object its owner and labels, unless it has that owner."""
    owners = obj["metadata"].get("ownerReferences", [])
    if all(reference["uid"] != owner["metadata"]["uid"] for reference in owners):
        reference = owner_reference(owner, controller=controller)
        _change(api, obj, {"ownerReferences": [*owners, reference], "labels": labels})


def create_owned(api: Api, obj: Object, owner: Object, labels: dict[str, str]) -> Object:
    metadata = obj["metadata"] | {"ownerReferences": [owner_reference(owner)], "labels": labels}
    return api.create(obj | {"metadata": metadata})


def condition(obj: Object, name: str) -> Object:
    """The condition of this type, or an empty one."""
    return next((c for c in obj.get("status", {}).get("conditions", []) if c["type"] == name), {})


def report(
    api: Api, obj: Object, name: str, holds: bool, reason: str, message: str, **status: object
) -> None:
    """Set an object's one condition, with further fields of its status. It writes only a change."""
    new = {"type": name, "status": str(holds), "reason": reason, "message": message}
    if new.items() <= condition(obj, name).items() and status.items() <= obj["status"].items():
        return
    new["lastTransitionTime"] = timestamp()
    obj.update(api.patch_status(*address(obj), {"conditions": [new], **status}))


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _change(api: Api, obj: Object, metadata: Object) -> None:
    # A merge patch replaces a whole list, so it must not be built on a stale copy.
    version = {"resourceVersion": obj["metadata"]["resourceVersion"]}
    obj.update(api.patch(*address(obj), {"metadata": metadata | version}))
