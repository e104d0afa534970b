"""The structure behind the graph's indexes."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from webhook.graph.refs import Ref

K = TypeVar("K", bound=Hashable)


class Index(Generic[K]):
    """A map from a key to a set of refs, in the order in which they were added.

    Most keys have a single ref. That one is stored bare, because a set would take more memory than the node
    that it points to.
    """

    def __init__(self) -> None:
        self.entries: dict[K, Ref | dict[Ref, None]] = {}

    def add(self, key: K, ref: Ref) -> None:
        entry = self.entries.get(key)
        if entry is None:
            self.entries[key] = ref
        elif isinstance(entry, dict):
            entry[ref] = None
        elif entry != ref:
            self.entries[key] = {entry: None, ref: None}

    def discard(self, key: K, ref: Ref) -> None:
        entry = self.entries.get(key)
        if isinstance(entry, dict):
            entry.pop(ref, None)
        if entry == ref or entry == {}:
            del self.entries[key]

    def get(self, key: K) -> tuple[Ref, ...]:
        entry = self.entries.get(key)
        if entry is None:
            return ()
        return tuple(entry) if isinstance(entry, dict) else (entry,)
