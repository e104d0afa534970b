"""The responses to reviews for which pruneguard could not reach a verdict."""

from enum import StrEnum

from webhook.admission.review import Request, Response, ReviewOutcome
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.refs import KUBE_SYSTEM, NAMESPACE
from webhook.runtime.context import Context
from webhook.telemetry import metrics


class UnjudgedCause(StrEnum):
    """Why there is no verdict. These are the label values of `pruneguard_unjudged_reviews_total`."""

    NOT_READY = "not-ready"
    UNKNOWN_KIND = "unknown-kind"
    MALFORMED = "malformed"
    TIMEOUT = "timeout"
    API_ERROR = "api-error"
    INTERNAL_ERROR = "internal-error"
    UNCOUNTED = "uncounted"  # only the mass-prune limit could not be applied


# Prometheus sees no increase in a series that begins with it, and one commit's prunes come all at once.
metrics.UNJUDGED.labels(UnjudgedCause.UNCOUNTED)


def unjudged(cause: UnjudgedCause, why: str) -> Response:
    """Allow the request with a warning that says `why`, and count it under `cause`."""
    metrics.UNJUDGED.labels(cause).inc()
    return Response(ReviewOutcome.UNJUDGED, warnings=(f"pruneguard let this through unchecked: {why}",))


def by_failure_policy(context: Context, request: Request, cause: UnjudgedCause, why: str) -> Response:
    """Answer a delete whose review timed out, or whose live reads failed, as `--failure-policy` says.

    Even with `Fail`, the delete is allowed if the object has `allow-delete`, is in audit mode or is in
    kube-system, or if no namespace is enforced.
    """
    allowed, settings = unjudged(cause, why), context.settings
    if settings.failure_policy == "Ignore" or settings.audit_only or request.namespace == KUBE_SYSTEM:
        return allowed
    root = context.graph.get(request.ref(request.name))
    if root is not None and (root.marks.override or mode_of(context.graph, root) is Mode.AUDIT):
        return allowed
    if not any(namespace.marks.mode is Mode.ENFORCE for namespace in context.graph.of_kind(NAMESPACE)):
        return allowed
    message = f"pruneguard could not judge this delete, and its failure policy is Fail: {why}"
    return Response(ReviewOutcome.UNJUDGED, refusal=message, code=503, warnings=(message,))
