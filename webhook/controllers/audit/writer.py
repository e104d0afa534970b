"""The loop, on every replica, that stores its new entries in the audit log, and drops the expired ones."""

from webhook.audit.log import AuditOutcome, extended, key_of, stored_log
from webhook.cluster.errors import ClusterError
from webhook.graph.records import AuditLog
from webhook.runtime.context import Context
from webhook.runtime.loop import on_change

PAUSE_SECONDS = 2
# A controller repeats a denied delete without end. Such repeats are stored only this often.
REPEAT_SECONDS = 60
EXPIRY_SECONDS = 3600


async def keep_audit_log(context: Context) -> None:
    """Store a new entry at once, and a mere repeat of a stored one every `REPEAT_SECONDS`."""
    stored_at = 0.0

    async def store() -> float:
        nonlocal stored_at
        if not any(context.audit.keys(outcome) for outcome in AuditOutcome):
            await store_audit_log(context)
            return EXPIRY_SECONDS
        if _has_new_entries(context) or context.clock() - stored_at >= REPEAT_SECONDS:
            await store_audit_log(context)
            stored_at = context.clock()
        return REPEAT_SECONDS

    await on_change("audit", context.audit.changed, store, pause=PAUSE_SECONDS)


def _has_new_entries(context: Context) -> bool:
    for outcome in AuditOutcome:
        log = stored_log(context.graph, outcome)
        if context.audit.keys(outcome) - {key_of(outcome, entry) for entry in log.entries}:
            return True
    return False


async def store_audit_log(context: Context) -> None:
    """Store all that this replica has noted. What cannot be stored is kept for the next try."""
    failures = []
    for outcome in AuditOutcome:
        try:
            await _store(context, outcome)
        except ClusterError as error:  # one damaged log must not stop the others
            failures.append(error)
    if failures:
        raise failures[0]


async def _store(context: Context, outcome: AuditOutcome) -> None:
    entries = context.audit.take(outcome)

    def change(log: AuditLog | None) -> AuditLog | None:
        return extended(log or AuditLog(outcome), entries, context.clock()) if log or entries else None

    try:
        await context.store.update(AuditLog, outcome, change)
    except BaseException:
        for entry in entries:
            context.audit.put(outcome, entry)
        raise
