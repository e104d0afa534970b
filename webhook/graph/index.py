"""A map from a key to many objects, small when there is only one."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from webhook.graph.refs import Ref

K = TypeVar("K", bound=Hashable)


class Index(Generic[K]):
    """Most keys have a single value, and a set would take more memory than the node that it points to."""

    def __init__(self) -> None:
        self.entries: dict[K, Ref | dict[Ref, None]] = {}

    def add(self, key: K, ref: Ref) -> None:
        held = self.entries.get(key)
        if held is None:
            self.entries[key] = ref
        elif isinstance(held, dict):
            held[ref] = None
        elif held != ref:
            self.entries[key] = {held: None, ref: None}

    def discard(self, key: K, ref: Ref) -> None:
        held = self.entries.get(key)
        if isinstance(held, dict):
            held.pop(ref, None)
        if held == ref or held == {}:
            del self.entries[key]

    def get(self, key: K) -> tuple[Ref, ...]:
        held = self.entries.get(key)
        if held is None:
            return ()
        return tuple(held) if isinstance(held, dict) else (held,)
