"""Tracks which kinds have been listed and which cannot be, and so when the cache is ready."""

import asyncio
import logging
from collections import Counter

from webhook.cluster.errors import ApiError, ClusterError
from webhook.graph.refs import UNINDEXED
from webhook.telemetry import metrics
from webhook.telemetry.log import log

# The failures after which a kind counts as unreadable: a custom or aggregated kind that has never been
# listed, and any kind that has been.
EXTENSION_TRIES = 4
LISTED_TRIES = 8


class SyncState:
    """Keeps `unread` (the graph's missing kinds, with reasons), and sets `synced` once none is pending."""

    def __init__(self, unread: dict[str, str], synced: asyncio.Event) -> None:
        self.pending: set[str] = set()  # not listed yet
        self._unread, self._synced = unread, synced
        self._failures: Counter[str] = Counter()

    def mark_pending(self, kind: str) -> None:
        self.pending.add(kind)
        self._unread[kind] = "not listed yet"

    def mark_synced(self, kind: str) -> None:
        """Stop waiting for a kind, because it has been listed or is no longer served."""
        self._unread.pop(kind, None)
        self._failures.pop(kind, None)
        self._stop_waiting_for(kind)

    def record_failure(self, kind: str, error: ClusterError) -> bool:
        """Count a failed list or watch.

        True if the kind now counts as unreadable, until it is listed again.
        """
        if not self._is_lasting(kind, error):
            return False
        if kind in self.pending or kind not in self._unread:
            effect = "its objects are not guarded"
            log("kind-unread", logging.WARNING, kind=kind, cause=str(error), effect=effect)
        self._unread[kind] = str(error)
        self._stop_waiting_for(kind)
        return True

    def _is_lasting(self, kind: str, error: ClusterError) -> bool:
        refused = isinstance(error, ApiError) and error.code not in (401, 410, 429, 504)
        self._failures[kind] += refused or kind in self.pending
        if kind not in self.pending:
            # An API server that is starting refuses everything for a moment. Dropping the kind's objects then
            # would drop their holds.
            return refused and self._failures[kind] >= LISTED_TRIES
        # An unreachable or busy API server says nothing about this kind, so readiness goes on waiting for it.
        # The exception is a custom or aggregated kind, which fails like that for as long as its backend is
        # down.
        return refused or (self._failures[kind] >= EXTENSION_TRIES and _is_extension(kind))

    def _stop_waiting_for(self, kind: str) -> None:
        if self.pending == {kind}:
            self._synced.set()
        self.pending.discard(kind)
        metrics.UNREAD_KINDS.set(len(self._unread.keys() - UNINDEXED - self.pending))


def _is_extension(kind: str) -> bool:
    group = kind.partition(".")[2]
    return "." in group and not group.endswith(".k8s.io")
