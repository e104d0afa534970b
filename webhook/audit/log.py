"""Merges new entries into the audit log, and keeps the log within its age and size."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

import msgspec

from webhook.graph.graph import Graph
from webhook.graph.records import AuditEntry, AuditLog
from webhook.graph.refs import Ref

RETENTION_DAYS = 30
# The size limit on one outcome's entries, as JSON. A ConfigMap could hold 1 MiB, but every change writes all
# of it to etcd.
MAX_BYTES = 256 * 1024
# Namespaces take turns at the log's room, this much at a time.
SHARE_BYTES = 4 * 1024
# The longest name of most kinds. The API server sets no limit on that of a Role, or of a user.
MAX_NAME = 253


class AuditOutcome(StrEnum):
    """What an entry reports. Each has its own log, so that many denials cannot push the overrides out."""

    WOULD_REFUSE = "would-refuse"
    DENIED = "denied"
    OVERRIDDEN = "overridden"
    HOOK_FINDING = "hook-finding"
    LOST = "lost"
    EXEMPTED = "exempted"
    LABEL_LOST = "label-lost"


def with_short_names(entry: AuditEntry) -> AuditEntry:
    target = entry.target._replace(name=_short(entry.target.name))
    return msgspec.structs.replace(entry, target=target, user=_short(entry.user))


def _short(name: str) -> str:
    """A name that is too long is cut, and ends in a hash that keeps it apart from others."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 11]}...{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def key_of(outcome: str, entry: AuditEntry) -> tuple[Ref, str]:
    """Entries with the same key are merged into one. The key is the object and the user.

    For a hook finding or a lost label it is the object and the message, as an object can have several.
    """
    has_several = outcome in (AuditOutcome.HOOK_FINDING, AuditOutcome.LABEL_LOST)
    return entry.target, entry.message if has_several else entry.user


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
    for entry in map(with_short_names, entries):
        key = key_of(log.outcome, entry)
        by_key[key] = folded(by_key.get(key), entry)
    kept = _fitted(sorted(by_key.values(), key=lambda entry: -entry.last_at))
    dropped_at = now if len(kept) < len(by_key) else log.dropped_at
    return msgspec.structs.replace(log, entries=kept, dropped_at=dropped_at)


def _fitted(latest_first: list[AuditEntry]) -> tuple[AuditEntry, ...]:
    """The entries that fit into `MAX_BYTES`.

    The oldest go, first from the namespaces that take most room, so that one tenant cannot erase another's.
    """
    sizes = [len(msgspec.json.encode(entry)) + 1 for entry in latest_first]
    used, ranks = Counter[str](), []
    for position, entry in enumerate(latest_first):
        ranks.append((used[entry.target.namespace] // SHARE_BYTES, position))
        used[entry.target.namespace] += sizes[position]
    kept, room = [], MAX_BYTES
    for _, position in sorted(ranks):
        if (room := room - sizes[position]) < 0:
            break
        kept.append(position)
    return tuple(latest_first[position] for position in sorted(kept))


def stored_log(graph: Graph, outcome: AuditOutcome) -> AuditLog:
    """One outcome's log. It is empty if none is stored."""
    return graph.records.get(AuditLog, outcome) or AuditLog(outcome)
