"""The structure behind the graph's indexes."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from webhook.graph.refs import Ref

K = TypeVar("K", bound=Hashable)
_MAX_IN_TUPLE = 8


class Index(Generic[K]):
    """A map from a key to a set of refs, in the order in which they were added.

    Most keys have one ref or a few. One is stored bare and a few in a tuple, because a dict would take more
    memory than the nodes that it points to.
    """

    def __init__(self) -> None:
        self.entries: dict[K, Ref | tuple[Ref, ...] | dict[Ref, None]] = {}

    def add(self, key: K, ref: Ref) -> None:
        entry = self.entries.get(key)
        if entry is None:
            self.entries[key] = ref
        elif isinstance(entry, dict):
            entry[ref] = None
        elif ref not in (refs := self.get(key)):
            refs += (ref,)
            self.entries[key] = refs if len(refs) <= _MAX_IN_TUPLE else dict.fromkeys(refs)

    def discard(self, key: K, ref: Ref) -> None:
        entry = self.entries.get(key)
        if isinstance(entry, dict):
            entry.pop(ref, None)
        elif entry := tuple(other for other in self.get(key) if other != ref):
            self.entries[key] = entry
        if not entry:
            self.entries.pop(key, None)

    def get(self, key: K) -> tuple[Ref, ...]:
        entry = self.entries.get(key)
        if entry is None:
            return ()
        return (entry,) if isinstance(entry, Ref) else tuple(entry)
