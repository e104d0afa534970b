"""Merges new entries into the audit log, and keeps the log within its age and size."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from itertools import accumulate

import msgspec

from webhook.graph.records import AuditEntry, AuditLog
from webhook.graph.refs import Ref

RETENTION_DAYS = 30
# The size limit on one outcome's entries, as JSON. A ConfigMap could hold 1 MiB, but every change writes all
# of it to etcd.
MAX_BYTES = 256 * 1024


class AuditOutcome(StrEnum):
    """What an entry reports. Each has its own log, so that many denials cannot push the overrides out."""

    WOULD_REFUSE = "would-refuse"
    DENIED = "denied"
    OVERRIDDEN = "overridden"
    HOOK_FINDING = "hook-finding"


def key_of(outcome: str, entry: AuditEntry) -> tuple[Ref, str]:
    """Entries with the same key are merged into one. The key is the object and the user.

    For a hook finding it is the object and the message, since a release can have several findings at once.
    """
    return entry.target, entry.message if outcome == AuditOutcome.HOOK_FINDING else entry.user


def folded(earlier: AuditEntry | None, entry: AuditEntry) -> AuditEntry:
    """Merge two entries that have the same key: add their counts, and keep the later message."""
    if earlier is None:
        return entry
    latest = max(entry, earlier, key=lambda one: one.last_at)
    first_at = min(earlier.first_at, entry.first_at)
    return msgspec.structs.replace(latest, count=earlier.count + entry.count, first_at=first_at)


def current_entries(log: AuditLog, now: float) -> list[AuditEntry]:
    """The entries that have not expired."""
    return [entry for entry in log.entries if is_recent(entry.last_at, now)]


def is_recent(at: float, now: float) -> bool:
    return now - at < RETENTION_DAYS * 86400


def extended(log: AuditLog, entries: Iterable[AuditEntry], now: float) -> AuditLog:
    """The log with `entries` merged in, less what has expired or does not fit."""
    by_key = {key_of(log.outcome, entry): entry for entry in current_entries(log, now)}
    for entry in entries:
        key = key_of(log.outcome, entry)
        by_key[key] = folded(by_key.get(key), entry)
    kept = _fitted(sorted(by_key.values(), key=lambda entry: -entry.last_at))
    return AuditLog(log.outcome, kept, now if len(kept) < len(by_key) else log.dropped_at)


def _fitted(latest_first: list[AuditEntry]) -> tuple[AuditEntry, ...]:
    """The entries that fit into `MAX_BYTES`.

    The namespace that takes most room loses its oldest first, so that one tenant cannot erase another's
    entries. Room is counted in bytes, because the name of a Role can be longer than the whole log.
    """
    sizes = [len(msgspec.json.encode(entry)) + 1 for entry in latest_first]
    by_namespace = defaultdict(list)
    for position, entry in enumerate(latest_first):
        by_namespace[entry.target.namespace].append(position)
    # An entry ranks by the room that it takes together with the later entries of its namespace.
    ranks = (zip(accumulate(sizes[at] for at in own), own, strict=True) for own in by_namespace.values())
    kept, room = [], MAX_BYTES
    for _, position in heapq.merge(*ranks):
        if (room := room - sizes[position]) < 0:
            break
        kept.append(position)
    return tuple(latest_first[position] for position in sorted(kept))
