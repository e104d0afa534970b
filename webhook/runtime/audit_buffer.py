"""The entries for the audit log that this replica has not stored yet. No review waits for that write."""

from collections import defaultdict
from collections.abc import MutableMapping

from cachetools import FIFOCache

from webhook.audit.log import AuditOutcome, folded, key_of, with_short_names
from webhook.cluster.changes import ChangeNotifier
from webhook.formatting.text import shortened
from webhook.graph.records import AuditEntry
from webhook.graph.refs import Ref

MAX_MESSAGE = 1024
# For each outcome; more than a stored log holds, so it only limits memory while writes fail.
MAX_ENTRIES = 2000


class AuditBuffer:
    """Collects entries by outcome, and merges repeats, until `controllers/audit/writer.py` stores them."""

    def __init__(self) -> None:
        self.changed = ChangeNotifier()
        self._entries: dict[str, MutableMapping[tuple[Ref, str], AuditEntry]] = defaultdict(
            lambda: FIFOCache(MAX_ENTRIES)
        )

    def note(self, outcome: AuditOutcome, target: Ref, user: str, message: str, now: float) -> None:
        """Add the entry for one review, and wake the loop that stores it."""
        entry = AuditEntry(target, user, shortened(message, MAX_MESSAGE), 1, now, now)
        self.put(outcome, with_short_names(entry))
        self.changed.notify()

    def put(self, outcome: AuditOutcome, entry: AuditEntry) -> None:
        entries, key = self._entries[outcome], key_of(outcome, entry)
        entries[key] = folded(entries.pop(key, None), entry)

    def keys(self, outcome: AuditOutcome) -> set[tuple[Ref, str]]:
        return set(self._entries[outcome])

    def take(self, outcome: AuditOutcome) -> list[AuditEntry]:
        """Remove and return all the entries of one outcome."""
        return list(self._entries.pop(outcome, {}).values())
