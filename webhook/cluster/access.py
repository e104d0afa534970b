"""Asks the API server's authorizer whether a user may do something."""

from webhook.cluster.api import Api
from webhook.graph.fields import Json, dig
from webhook.graph.records import Identity
from webhook.graph.refs import NAMESPACE, ApiKind, Ref

_REVIEWS = ApiKind("SubjectAccessReview.authorization.k8s.io", "v1", "subjectaccessreviews", False)
_SELF_REVIEWS = ApiKind(
    "SelfSubjectAccessReview.authorization.k8s.io", "v1", "selfsubjectaccessreviews", False
)


async def may(api: Api, verb: str, kind: ApiKind, target: Ref, user: Identity | None = None) -> bool:
    """Whether `user`, or by default the caller itself, may do `verb` to `target`."""
    attributes = {"verb": verb, "group": kind.group, "resource": kind.plural}
    # A request for one Namespace is authorised as if it were made inside it.
    namespace = target.name if target.kind == NAMESPACE else target.namespace
    spec: Json = {"resourceAttributes": attributes | {"namespace": namespace, "name": target.name}}
    if user:
        spec |= {"user": user.name, "groups": user.groups, "extra": dict(user.extra)}
    review = await api.create(_REVIEWS if user else _SELF_REVIEWS, {"spec": spec})
    return dig(review, "status", "allowed") is True
