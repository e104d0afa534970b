"""How much of the full benchmark to run, and in which order its rounds go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Scale:
    factor: float

    def of(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.factor))

    def turns(self, rounds: int, rivals: Sequence[T]) -> Iterator[T]:
        """Each rival once a round. They take turns to go first, so that drift favours none."""
        for number in range(self.of(rounds)):
            first = number % len(rivals)
            yield from (*rivals[first:], *rivals[:first])
