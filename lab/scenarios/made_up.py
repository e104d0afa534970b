"""Reviews that no API server sent. Anyone who can reach pruneguard's port can send one."""

from lab.api import Object
from lab.guard import Guard


def review(guard: Guard, path: str, user: Object, old: Object, new: Object | None = None) -> Object:
    """pruneguard's response to a delete of `old`, or to its update to `new`."""
    group, _, version = old["apiVersion"].rpartition("/")
    request = {
        "uid": "made-up",
        "kind": {"group": group, "version": version, "kind": old["kind"]},
        "operation": "UPDATE" if new else "DELETE",
        "name": old["metadata"]["name"],
        "namespace": old["metadata"].get("namespace", ""),
        "userInfo": user,
        "oldObject": old,
        "object": new,
    }
    body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    response: Object = guard.post(path, body).json()["response"]
    return response


def pod_user(pod: Object, account: str | None = None) -> Object:
    """The `userInfo` of a request under a Pod's token."""
    metadata, account = pod["metadata"], account or pod["spec"]["serviceAccountName"]
    extra = {f"authentication.kubernetes.io/pod-{field}": [metadata[field]] for field in ("name", "uid")}
    return {"username": f"system:serviceaccount:{metadata['namespace']}:{account}", "extra": extra}
