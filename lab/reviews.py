"""AdmissionReviews as the API server writes them, for sending straight to a webhook."""

from lab.api import Object


def review_of(
    operation: str, *, new: Object | None = None, old: Object | None = None, **fields: object
) -> Object:
    """A review of an operation on an object. `fields` replace those of its `request`."""
    subject = new or old or {}
    group, _, version = subject["apiVersion"].rpartition("/")
    kind = {"group": group, "version": version, "kind": subject["kind"]}
    resource = {"group": group, "version": version, "resource": f"{subject['kind'].lower()}s"}
    request = {
        "uid": "00000000-0000-0000-0000-000000000000",
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "name": subject["metadata"]["name"],
        "namespace": subject["metadata"].get("namespace", ""),
        "operation": operation,
        "userInfo": {
            "username": "admin",
            "uid": "admin",
            "groups": ["system:masters", "system:authenticated"],
        },
        "object": new,
        "oldObject": old,
        "dryRun": False,
        "options": {"kind": f"{operation.title()}Options", "apiVersion": "meta.k8s.io/v1"},
    }
    return {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request | fields}
