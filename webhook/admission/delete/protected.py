"""Answers the webhooks that fail closed, which get the deletes of objects that may be protected.

Such a delete is also sent to the ordinary webhook, whose review writes the records and Events. That webhook
fails open, so this one reaches its own verdict. It refuses only for a loss, and has no effects.
"""

from webhook.admission.delete.respond import Assessment, deferral_response, denial
from webhook.admission.delete.review import review_delete
from webhook.admission.review import ALLOW, Request, Response, ReviewOutcome
from webhook.admission.unjudged import UnjudgedCause, unjudged
from webhook.graph.names import CONFIRM_DELETE, REASON_PLACEHOLDER, Mode
from webhook.graph.refs import namespace_ref
from webhook.needs.losses import label_of
from webhook.policy.verdict import Outcome
from webhook.runtime.context import Context


async def review_protected(context: Context, request: Request) -> Response:
    """Judge the delete. It raises as `review_delete` does."""
    if request.namespace:
        # The API server has chosen this webhook by labels that the graph may not have yet.
        namespace = context.graph.get(namespace_ref(request.namespace))
        if namespace is None or namespace.marks.mode is not Mode.ENFORCE or not label_of(namespace):
            await context.cache.refresh([namespace_ref(request.namespace)])
        if context.graph.get(namespace_ref(request.namespace)) is None:
            return unjudged(UnjudgedCause.API_ERROR, "it cannot read the Namespace")
    return await review_delete(context, request, _refuse_loss)


async def _refuse_loss(context: Context, request: Request, assessment: Assessment) -> Response:
    verdict, lines = assessment.verdict, assessment.lines
    if verdict.audit or not verdict.losses:
        return ALLOW
    # The API server passes on whichever refusal comes first, so this has to agree with the ordinary webhook.
    if verdict.outcome is Outcome.DEFER:
        return await deferral_response(context, request, assessment)
    return denial(context, verdict.root, lines)


def failing_closed(response: Response) -> Response:
    """The response as it is, or a refusal in its place if it has no verdict."""
    if response.outcome is not ReviewOutcome.UNJUDGED:
        return response
    message = (
        "this may destroy something protected, and pruneguard cannot judge it now. Try again. "
        f'If the loss is meant, annotate the object with {CONFIRM_DELETE}="{REASON_PLACEHOLDER}".'
    )
    return Response(ReviewOutcome.UNJUDGED, refusal=message, code=503, warnings=(message,))
