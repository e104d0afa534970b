"""Asking the API server's own authorizer who may do what."""

from webhook.cluster.api import Api
from webhook.graph.fields import Json, dig
from webhook.graph.refs import NAMESPACE, ApiKind, Ref

_REVIEWS = ApiKind("SubjectAccessReview.authorization.k8s.io", "v1", "subjectaccessreviews", False)
_SELF_REVIEWS = ApiKind(
    "SelfSubjectAccessReview.authorization.k8s.io", "v1", "selfsubjectaccessreviews", False
)


async def may(api: Api, verb: str, kind: ApiKind, target: Ref, account: Ref | None = None) -> bool:
    """Whether a ServiceAccount, or else the caller itself, has that right."""
    attributes = {"verb": verb, "group": kind.group, "resource": kind.plural}
    # A request for one Namespace is authorised as if it were made inside it.
    namespace = target.name if target.kind == NAMESPACE else target.namespace
    spec: Json = {"resourceAttributes": attributes | {"namespace": namespace, "name": target.name}}
    if account:
        spec["user"] = f"system:serviceaccount:{account.namespace}:{account.name}"
        spec["groups"] = [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{account.namespace}",
        ]
    review = await api.create(_REVIEWS if account else _SELF_REVIEWS, {"spec": spec})
    return dig(review, "status", "allowed") is True
