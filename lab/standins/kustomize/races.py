"""Decides the race for an object that one commit hands from one Kustomization to another.

Upstream reconciles the two at once, and the old owner often deletes the object before the new one has applied
it. The stand-in makes that always so: the new owner lets the old one, and those above it, go first.
"""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lab.api import Api, Object
from lab.flux.objects import KUSTOMIZATION, source_of
from lab.standins.kustomize.entries import entry_of, inventory
from lab.standins.loop import Key, key_of
from lab.standins.metadata import is_deleting

# The old owner may be held up for long, as in a health check, and upstream's new owner would not wait for it.
_PATIENCE = 10


@dataclass(frozen=True)
class _Turn:
    """A Kustomization as it was when it last got past pruning, or failed."""

    kustomization: Object
    revision: str | None
    ids: frozenset[str]


class Races:
    def __init__(self, api: Api, enqueue: Callable[[Key], None]) -> None:
        self._api = api
        self._enqueue = enqueue
        self._lock = threading.Lock()
        self._turns: dict[Key, dict[Key, _Turn]] = {}
        self._waits_for: dict[Key, Key] = {}
        self._deadlines: dict[tuple[Key, str], float] = {}

    def record_turn(self, kustomization: Object, revision: str | None) -> None:
        ids = frozenset(entry["id"] for entry in inventory(kustomization))
        with self._lock:
            turns = self._turns.setdefault(source_of(kustomization), {})
            turns[key_of(kustomization)] = _Turn(kustomization, revision, ids)
            self._waits_for.pop(key_of(kustomization), None)
            for waiter, owner in self._waits_for.items():
                if owner == key_of(kustomization):
                    self._enqueue(waiter)

    def must_give_way(self, kustomization: Object, revision: str, objects: Iterable[Object]) -> bool:
        """Whether another Kustomization of the same source may be about to prune one of these objects."""
        key = key_of(kustomization)
        new = {entry_of(obj)["id"] for obj in objects} - {entry["id"] for entry in inventory(kustomization)}
        with self._lock:
            self._waits_for.pop(key, None)
            others = {
                k: turn for k, turn in self._turns.get(source_of(kustomization), {}).items() if k != key
            }
        for owner, turn in _owners(others, new):
            if self._is_due(turn, revision):
                with self._lock:
                    deadline = self._deadlines.setdefault((key, revision), time.monotonic() + _PATIENCE)
                    # Of two that swap objects, one has to go first.
                    if time.monotonic() < deadline and not self._leads_to(owner, key):
                        self._waits_for[key] = owner
                        return True
        return False

    def _is_due(self, turn: _Turn, revision: str) -> bool:
        namespace, name = key_of(turn.kustomization)
        live, then = self._api.get(KUSTOMIZATION, name, namespace), turn.kustomization["metadata"]
        if not live or live["spec"].get("suspend") or live["metadata"]["uid"] != then["uid"]:
            return False
        if source_of(live) != source_of(turn.kustomization):
            return False
        has_changed = live["metadata"]["generation"] != then["generation"]
        return bool(has_changed or (turn.revision != revision and not is_deleting(live)))

    def _leads_to(self, start: Key | None, end: Key) -> bool:
        while start and start != end:
            start = self._waits_for.get(start)
        return start == end


def _owners(turns: dict[Key, _Turn], ids: set[str]) -> list[tuple[Key, _Turn]]:
    """The Kustomizations that list any of these entries, after those that list them in turn."""
    found = {key: turn for key, turn in turns.items() if turn.ids & ids}
    if not found:
        return []
    rest = {key: turn for key, turn in turns.items() if key not in found}
    return [*_owners(rest, {entry_of(turn.kustomization)["id"] for turn in found.values()}), *found.items()]
