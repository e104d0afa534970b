"""Tracks which kinds are current in the graph, which cannot be listed, and so when the cache is ready."""

import asyncio
import logging
from collections import Counter

from webhook.cluster.discovery import is_extension, is_unserved
from webhook.cluster.errors import ApiError, ClusterError
from webhook.graph.graph import Graph
from webhook.telemetry.log import log

# After this many failures, a kind counts as one that cannot be listed.
EXTENSION_TRIES = 4  # for a custom or aggregated kind that has never been listed
LISTED_TRIES = 8  # for any kind that has been listed before


class SyncState:
    """Keeps `graph.unread` (the missing kinds, with reasons), and sets `synced` once none is pending."""

    def __init__(self, graph: Graph, synced: asyncio.Event) -> None:
        self.pending: set[str] = set()  # not listed yet
        self.stale: set[str] = set()  # no watch follows these, so the graph may lack their changes
        self.unlistable: set[str] = set()  # stale, and not likely to be listed soon
        self.awaited_in_vain: set[str] = set()  # stale, and a review has already waited for them
        self._graph, self._synced = graph, synced
        self._failures: Counter[str] = Counter()

    def mark_pending(self, kind: str) -> None:
        self.pending.add(kind)
        self._graph.unread[kind] = "not listed yet"

    def mark_synced(self, kind: str) -> None:
        """Stop waiting for a kind, because it has been listed or is no longer served."""
        self._graph.unread.pop(kind, None)
        self._failures.pop(kind, None)
        for kinds in (self.stale, self.unlistable, self.awaited_in_vain):
            kinds.discard(kind)
        self._stop_waiting_for(kind)

    def record_silence(self, kind: str, seconds: float) -> None:
        """Stop waiting for a custom or aggregated kind whose first list hangs, so the rest are guarded."""
        if kind in self.pending and is_extension(self._graph, kind):
            self._give_up(kind, f"no answer in {seconds} s", is_missing=True)

    def record_failure(self, kind: str, error: ClusterError) -> bool:
        """Count a failed list or watch. True if the kind's objects are to be dropped from the graph."""
        self.stale.add(kind)
        if not self._is_lasting(kind, error):
            return False
        # What is known of a kind whose backend is down still holds. A kind that is forbidden or not found
        # may never be read again, and its holds could not end.
        is_missing = kind in self._graph.unread or (isinstance(error, ApiError) and error.code < 500)
        self._give_up(kind, str(error), is_missing=is_missing)
        return is_missing

    def _give_up(self, kind: str, cause: str, *, is_missing: bool) -> None:
        if kind not in self.unlistable:
            effect = "its objects are not guarded" if is_missing else "its changes are not seen"
            log("kind-unread", logging.WARNING, kind=kind, cause=cause, effect=effect)
        self.unlistable.add(kind)
        if is_missing:
            self._graph.unread[kind] = cause
        self._stop_waiting_for(kind)

    def _is_lasting(self, kind: str, error: ClusterError) -> bool:
        refused = isinstance(error, ApiError) and error.code not in (401, 410, 429, 504)
        self._failures[kind] += refused or kind in self.pending
        if kind not in self.pending:
            # An API server that is starting refuses everything for a moment. Dropping the kind's objects then
            # would drop their holds.
            return refused and self._failures[kind] >= LISTED_TRIES
        # An unreachable or busy API server says nothing about this kind, so readiness goes on waiting for it.
        # The exception is a custom or aggregated kind, which fails like that for as long as its backend is
        # down. Nor does "not found" last while a CRD comes or goes.
        refused = refused and not is_unserved(self._graph, kind, error)
        return refused or (self._failures[kind] >= EXTENSION_TRIES and is_extension(self._graph, kind))

    def _stop_waiting_for(self, kind: str) -> None:
        if self.pending == {kind}:
            self._synced.set()
        self.pending.discard(kind)
