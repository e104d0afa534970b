"""Reports the protected objects that went while no replica was up, as a confirmed one can.

No review has seen such a delete. So the leader keeps a list of what is protected, and the next one compares.
"""

from itertools import accumulate

from msgspec.structs import replace

from webhook.audit.labels import MAX_BYTES
from webhook.audit.log import AuditOutcome, stored_log
from webhook.formatting.text import printable, timestamp
from webhook.graph.modes import opted_in
from webhook.graph.records import AuditLog
from webhook.graph.refs import Ref
from webhook.needs.losses import protected_losses
from webhook.needs.view import View
from webhook.policy.protection import modes_of_losses
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_cluster_change


async def follow_losses(context: Context) -> None:
    compared: set[str] = set()

    async def work() -> None:
        report_unreviewed_losses(context, compared)
        await store_protected(context)

    await on_cluster_change("losses", context, work, pause=5)


def report_unreviewed_losses(context: Context, compared: set[str]) -> None:
    """Compare each kind once, when it can first be listed. `compared` collects those kinds."""
    graph, log = context.graph, stored_log(context.graph, AuditOutcome.LOST)
    reviewed: set[Ref] = set()
    for outcome in (AuditOutcome.LOST, AuditOutcome.EXEMPTED):
        reviewed |= {
            one.target for one in stored_log(graph, outcome).entries if one.last_at >= log.protected_at
        }
        reviewed |= {target for target, _ in context.audit.keys(outcome)}  # not stored yet
    skipped = compared | graph.unread.keys()
    compared |= graph.kinds.keys() - graph.unread.keys()
    for uid, ref in log.protected.items():
        node = graph.get(ref)
        is_gone = node is None or node.uid != uid or node.deleting
        if is_gone and ref not in reviewed and ref.kind not in skipped:
            message = printable(
                f"{ref} was protected at {timestamp(log.protected_at)}, and was deleted while no replica of "
                "pruneguard was leading. The API server's audit log may show who confirmed and sent that."
            )
            context.events.emit(ref, uid, "LossAdmitted", message)
            context.audit.note(AuditOutcome.LOST, ref, "", message, context.clock())


async def store_protected(context: Context) -> None:
    log, now = stored_log(context.graph, AuditOutcome.LOST), context.clock()
    unread = {uid: ref for uid, ref in log.protected.items() if ref.kind in context.graph.unread}
    found = sorted((unread | await with_view(context, _protected)).items())
    totals = accumulate(len(str(entry).encode()) for entry in found)  # no less than its JSON
    kept = dict(entry for entry, total in zip(found, totals, strict=True) if total <= MAX_BYTES)
    if kept != log.protected:
        await context.store.update(
            AuditLog, log.key, lambda old: replace(old or log, protected=kept, protected_at=now)
        )


def _protected(view: View) -> dict[str, Ref]:
    mode_of_loss = modes_of_losses(view)
    return {loss.node.uid: loss.node.ref for loss in protected_losses(view) if opted_in(mode_of_loss(loss))}
