"""Puts a Kustomization's pending deletes back into its inventory, before its own delete is admitted.

A deleted Kustomization prunes what it lists and goes. After that, nothing could send those deletes again.
"""

import asyncio

from webhook.admission.review import Request, decode_object
from webhook.cleanup.pending.standing import why_paused
from webhook.cluster.errors import ApiError, ClusterError
from webhook.controllers.cleanup.resender import send
from webhook.deployers.follow_up import Resend
from webhook.deployers.lookup import deployer_for
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.records import Refusal
from webhook.policy.holds import Holds
from webhook.policy.verdict import Verdict
from webhook.runtime.context import Context

# Flux 1.8 reports a failed prune, and then drops the object from the inventory. If the object is still listed
# after this long, Flux is taken to keep it, as 1.9 does.
DROP_SECONDS = 30


async def put_back_pending(context: Context, request: Request, verdict: Verdict, deadline: float) -> str:
    """Put the root's pending deletes back. Returns "", or a denial's message if that cannot be done yet."""
    root = verdict.root
    resender = deployer_for(root.ref).resender
    if resender is None or root.deleting or context.settings.audit_only or not request.has_effects:
        return ""
    body = decode_object(request.old_object)
    progress, pending, cause = resender.progress(body), _pending_in(verdict), ""
    if progress.listed is None:
        return ""
    unlisted = tuple(one.target for one in pending if one.target not in progress.listed)
    is_dropping = progress.has_failed and any(
        one.target in progress.listed and context.clock() - one.at < DROP_SECONDS for one in pending
    )
    if progress.is_applying or is_dropping:
        # That reconciliation goes on after the delete, and may drop the entry of a prune that is refused.
        # With nothing pending yet, deny only a deployer's delete: pruneguard has that one sent again.
        if pending or (verdict.sender and _takes_a_provider(verdict)):
            cause = "it is being reconciled"
    elif unlisted and progress.prunes:
        try:
            # The change makes the API server review the delete once more, on the new version.
            async with asyncio.timeout_at(deadline):
                await send(context, root.ref, body, Resend(put_back=unlisted))
        except (ClusterError, TimeoutError) as error:
            # A denial would not help after these errors. The leader reports any object that the root leaves.
            if not (isinstance(error, ApiError) and error.code in (403, 404, 409)):
                cause = "its inventory could not be updated in time"
    if not cause or root.marks.override:
        return ""
    then = "Flux is asked to try again" if verdict.sender else "Delete it again"
    return f"{root.ref} could forget a refused prune if it went now, as {cause}. {then} in a moment."


def _pending_in(verdict: Verdict) -> list[Refusal]:
    """The root's pending deletes, for the objects that its deletion has to take."""
    graph = verdict.needs.view.graph
    return [
        refusal
        for refusal in graph.records.all_pending()
        if refusal.source_uid == verdict.root.uid
        and (node := verdict.cascade.nodes.get(refusal.target))
        and node.uid == refusal.uid
        and not why_paused(graph, refusal, node)
    ]


def _takes_a_provider(verdict: Verdict) -> bool:
    """Whether something below the root is needed by an enforced object, so that its prune may be refused."""
    needs = verdict.needs
    return any(
        mode_of(needs.view.graph, need.dependent) is Mode.ENFORCE
        for provider in Holds(needs, verdict.cascade).providers()
        for need in needs.on(provider, transient=False)
    )
