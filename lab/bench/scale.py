"""How much of the full benchmark to run, and in which order its rounds go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Scale:
    """A fraction of the full benchmark: of its objects, its rounds and its seconds."""

    factor: float

    def of(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.factor))

    def turns(self, rounds: int, rivals: Sequence[T]) -> Iterator[T]:
        """Yield each rival once a round. They take turns to go first, so that drift in speed favours none."""
        for number in range(self.of(rounds)):
            first = number % len(rivals)
            yield from (*rivals[first:], *rivals[:first])
