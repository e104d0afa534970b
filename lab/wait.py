"""Waits for a condition, never for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.03
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        if time.monotonic() >= deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        # On a busy machine, asking more often would take the CPU from what is being waited for.
        time.sleep(max(pause, min(3 * (time.monotonic() - asked), 1)))
        pause = min(pause * 1.5, 0.3)


def retry_pause(shortest: float, since: float) -> float:
    """The pause before a stand-in tries again what it has been trying `since` that monotonic time.

    It grows slowly, to 3 s, because what earlier scenarios have left is retried for the lab's life.
    """
    return max(shortest, min((time.monotonic() - since) / 20, 3))
