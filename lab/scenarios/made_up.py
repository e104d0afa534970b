"""Reviews that no API server sent. Anyone who can reach pruneguard's port can post one to a bare route."""

from lab.api import Object
from lab.guard import Guard
from lab.reviews import review_of


def review(guard: Guard, path: str, user: Object, old: Object, new: Object | None = None) -> Object:
    """pruneguard's response to a delete of `old`, or to its update to `new`."""
    body = review_of("UPDATE" if new else "DELETE", new=new, old=old, userInfo=user)
    response: Object = guard.post(path, body).json()["response"]
    return response


def pod_user(pod: Object, account: str | None = None) -> Object:
    """The `userInfo` of a request under a Pod's token."""
    metadata, account = pod["metadata"], account or pod["spec"]["serviceAccountName"]
    extra = {f"authentication.kubernetes.io/pod-{field}": [metadata[field]] for field in ("name", "uid")}
    return {"username": f"system:serviceaccount:{metadata['namespace']}:{account}", "extra": extra}
