"""The part of a review that is about kept volumes: of a claim's delete or creation, and a volume's delete."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from webhook.admission.delete.deadlines import Deadlines
from webhook.admission.review import Malformed, Request, Response, ReviewOutcome, decode_object
from webhook.admission.unjudged import UnjudgedCause, unjudged
from webhook.cluster.errors import ClusterError
from webhook.controllers.volumes.keeping import keep_volume
from webhook.formatting.text import printable
from webhook.graph.fields import text
from webhook.graph.kept_volumes import KeptState
from webhook.graph.names import ALLOW_DELETE, REASON_PLACEHOLDER
from webhook.graph.refs import CLAIM, VOLUME
from webhook.policy.leaks import leak_of
from webhook.policy.protection import losses_among
from webhook.policy.verdict import Verdict
from webhook.runtime.context import Context
from webhook.telemetry.log import log, log_failure
from webhook.volumes.choice import MAX_PER_CLAIM, kept_volumes, surplus
from webhook.volumes.words import cascade_lines, kept_lines, leak_lines, new_claim_lines

STORAGE = frozenset({CLAIM, VOLUME})


class Keeping(NamedTuple):
    """What has become of the volume of a claim that is about to be deleted."""

    lines: Sequence[str] = ()
    refuses: bool = False  # it could not be kept, so the delete has to wait

    def added_to(self, response: Response) -> Response:
        return replace(response, warnings=(*response.warnings, *self.lines)) if self.lines else response


async def guarding_storage(context: Context, request: Request, response: Response) -> Response:
    """The final answer to the delete of a claim or a volume: with no verdict, it still guards the disk."""
    is_unjudged = response.outcome is ReviewOutcome.UNJUDGED and not response.refusal
    if request.operation != "DELETE" or not is_unjudged or context.settings.audit_only:
        return response
    try:
        if request.group_kind == VOLUME:
            leak = leak_of(context.cache.node(VOLUME, decode_object(request.old_object)))
            return Response.denied("\n".join(leak_lines(leak.kept))) if leak else response
        if context.ready:
            keeping = await keep_before_delete(
                context, request, Deadlines.of(request, context.settings).answer
            )
            if keeping.refuses:
                return Response.denied("\n".join(keeping.lines), keeping.lines)
            return keeping.added_to(response)
    except Malformed:
        pass  # the verdict has said so
    except Exception as error:
        log_failure("review-failed", error, webhook="delete")
        return unjudged(UnjudgedCause.INTERNAL_ERROR, "an internal error, which is in its log")
    return response


async def keep_before_delete(context: Context, request: Request, deadline: float) -> Keeping:
    """Keep a claim's volume, as the last step before its delete is admitted."""
    settings, user = context.settings, request.user_info.username
    if not (request.group_kind == CLAIM and request.from_api_server and settings.keeps_volumes):
        return Keeping()
    body = decode_object(request.old_object)
    claim = context.cache.node(CLAIM, body)
    try:
        async with asyncio.timeout_at(deadline):
            now, seconds = context.clock(), settings.keep_volumes_seconds
            kept = await keep_volume(context.cache, body, user, now, seconds, dry_run=bool(request.dry_run))
    except (ClusterError, TimeoutError) as error:
        cause = str(error) or "the API server did not answer in time"
        log("volume-not-kept", logging.WARNING, claim=claim.ref.path, cause=cause)
        failed = printable(f"the volume of {claim.ref} cannot be kept: {cause}")
        if claim.marks.override or claim.deleting:
            return Keeping([failed])
        way_out = f'Try again, or annotate the claim with {ALLOW_DELETE}="{REASON_PLACEHOLDER}".'
        return Keeping([failed, way_out], refuses=True)
    if kept is None:
        return Keeping()
    others = [one for one in kept_volumes(context.graph, claim.ref) if one.name != kept.name]
    released = kept._replace(state=KeptState.KEPT)
    if released in surplus([*others, released]):
        lines = [f"Its volume is freed at once: {MAX_PER_CLAIM} of that name are kept, and lived longer."]
    else:
        lines = kept_lines(kept, is_only=not others)
    if request.has_effects:
        message = "\n".join([printable(f"{user} deletes {claim.ref}."), *lines])
        context.events.emit(claim.ref, claim.uid, "VolumeKept", message, warning=False)
        log("volume-kept", volume=kept.name, claim=claim.ref.path, user=user)
    return Keeping(lines)


def cascade_warnings(context: Context, verdict: Verdict) -> list[str]:
    """Tell whoever deletes something above claims that their volumes will be kept."""
    settings = context.settings
    if not settings.keeps_volumes:
        return []
    below = [loss.node for loss in losses_among(verdict.warnings) if loss.node is not verdict.root]
    return cascade_lines(context.graph, below, context.clock() + settings.keep_volumes_seconds)


def new_claim_warnings(context: Context, request: Request) -> list[str]:
    """Tell whoever creates a claim that data is kept for its name. The claim does not get that unasked."""
    body = decode_object(request.object)
    ref = request.ref(text(body, "metadata", "name"))
    marked = kept_volumes(context.graph, ref)
    volumes = [one for one in marked if one.state is not KeptState.FREED]
    wanted = text(body, "spec", "volumeName")
    if not volumes or any(one.state is KeptState.RESERVED or one.name == wanted for one in volumes):
        return []
    lines = new_claim_lines(volumes, is_only=len(marked) == 1)
    if request.has_effects:
        context.events.emit(ref, text(body, "metadata", "uid"), "KeptVolumeExists", "\n".join(lines))
    return lines
