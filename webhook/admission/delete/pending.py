"""What the review of a delete does for pending deletes: it checks one that comes again, and loses none."""

import asyncio
from collections.abc import Awaitable

from webhook.admission.review import Request, decode_object
from webhook.cluster.errors import ApiError, ClusterError
from webhook.deployers.follow_up import Action, Resend
from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.formatting.text import printable
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.records import Cancellation, Refusal
from webhook.graph.refs import Ref
from webhook.needs.view import View
from webhook.policy.handover.peers import applies_here
from webhook.policy.holds import Holds
from webhook.policy.verdict import Verdict
from webhook.postponed.checks import objection, why_paused
from webhook.postponed.live import read_releases, with_baseline
from webhook.postponed.record import Postponed
from webhook.postponed.requests import send
from webhook.postponed.states import Result
from webhook.postponed.wanted import LateDelete
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view

# Flux 1.8 reports a failed prune, and then drops the object from the inventory. If the object is still listed
# after this long, Flux is taken to keep it, as 1.9 does.
DROP_SECONDS = 30


async def objection_to_repeat(context: Context, verdict: Verdict) -> tuple[str, bool]:
    """Check a pending delete as Flux sends it again: the cluster may have changed since it was asked to.

    Returns why it may not go ahead, or "". The flag is true if Helm has sent it and it is dropped. Helm is
    then told "not found", since it could never finish its upgrade or uninstall otherwise.
    """
    graph, root = context.graph, verdict.root
    stored = graph.records.pending(root.uid)
    sender = verdict.sender if stored and not (root.deleting or context.switched_off) else None
    if not (stored and sender and sender.ref == stored.source):
        return "", False
    if deployer_for(sender.ref).asked_through(graph, sender.ref) is None:
        return "", False
    postponed = await with_baseline(context, Postponed.of(stored))
    await read_releases(context, postponed)

    def check(view: View) -> Result | None:
        late = LateDelete(view, postponed, root)
        is_asked_for = late.follow_up.action in (Action.RESEND, Action.WAIT) and not why_paused(late)
        return objection(late) if is_asked_for else None

    if (result := await with_view(context, check)) is None:
        return "", False
    message = printable(f"the delete of {root.ref} was refused earlier, and {result.reason}.")
    return message, not (result.state.goes_on or is_api_object(sender.ref))


async def put_back_pending(context: Context, request: Request, verdict: Verdict, deadline: float) -> str:
    """Put a Kustomization's pending deletes back into its inventory, before its own delete is admitted.

    A deleted Kustomization prunes what it lists and goes, and then nothing could send those deletes again.
    Returns "", or a denial's message if it cannot be done yet.
    """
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
        one.target in progress.listed and context.clock() - one.stored.at < DROP_SECONDS for one in pending
    )
    if progress.is_applying or is_dropping or (pending and _is_about_to_apply(verdict)):
        # That reconciliation goes on after the delete, and may drop the entry of a prune that is refused.
        # With nothing pending yet, deny only a deployer's delete: pruneguard has that one sent again.
        if pending or verdict.prune or (verdict.sender and _takes_a_provider(verdict)):
            cause = "it is being reconciled"
    elif context.clock() - progress.failed_at < DROP_SECONDS and progress.denials > _recorded(
        context, root.ref
    ):
        cause = "the record of that is not stored yet"  # another replica stores it after its denial
    elif unlisted and progress.prunes:
        # The change makes the API server review the delete once more, on the new version. If pruneguard may
        # not make it, the leader reports any object that the root leaves.
        is_done = await wrote_in_time(send(context, root.ref, body, Resend(put_back=unlisted)), deadline)
        cause = "" if is_done else "its inventory could not be updated in time"
    if not cause or root.marks.override:
        return ""
    return try_again(verdict, f"could forget a refused prune if it went now, as {cause}")


async def wrote_in_time(write: Awaitable[object], deadline: float) -> bool:
    """Await a change to the object under review. Also true if it fails in a way that no denial would mend."""
    try:
        async with asyncio.timeout_at(deadline):
            await write
    except (ClusterError, TimeoutError) as error:
        return isinstance(error, ApiError) and error.code in (403, 404, 409)
    return True


def try_again(verdict: Verdict, why: str) -> str:
    then = "Its deployer is asked to try again" if verdict.sender else "Delete it again"
    return f"{verdict.root.ref} {why}. {then} in a moment."


def _is_about_to_apply(verdict: Verdict) -> bool:
    """Whether the commit that prunes a Kustomization has yet to show on it, though Flux may have read it."""
    root, sender = verdict.root, verdict.sender
    own, other = root.rollout, sender.rollout if sender and not sender.deleting else None
    if not (own and other and own.is_ready and applies_here(root)):
        return False
    return own.source == other.source and own.attempted != other.attempted


def _pending_in(verdict: Verdict) -> list[Postponed]:
    """The root's pending deletes, for the objects that its deletion has to take."""
    view = verdict.needs.view
    late = (
        LateDelete(view, Postponed.of(refusal), node)
        for refusal in view.graph.records.all_pending()
        if refusal.source_uid == verdict.root.uid
        and (node := verdict.cascade.nodes.get(refusal.target))
        and node.uid == refusal.uid
    )
    return [one.postponed for one in late if not (why_paused(one) or objection(one))]


def _recorded(context: Context, root: Ref) -> int:
    """How many of the root's refused deletes have a record."""
    records = context.graph.records
    refused = {one.uid for one in records.all(Refusal) if one.source == root}
    return len(refused.union(one.uid for one in records.all(Cancellation) if one.release == root))


def _takes_a_provider(verdict: Verdict) -> bool:
    """Whether something below the root is needed by an enforced object, so that its prune may be refused."""
    needs = verdict.needs
    return any(
        mode_of(needs.view.graph, need.dependent) is Mode.ENFORCE
        for provider in Holds(needs, verdict.cascade).providers()
        for need in needs.on(provider, transient=False)
    )
