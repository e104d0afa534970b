"""Says on standard error how far a long scan has got."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

LINE_SECONDS = 5


@contextmanager
def showing_progress(console: Console, seconds: float = LINE_SECONDS) -> Iterator[Callable[[str], None]]:
    """Gives a function that sets the words. A terminal gets a spinner, and a log a line every few seconds."""
    words = "Reading the cluster"
    if console.is_terminal:
        with console.status(words) as status:
            yield status.update
        return

    def update(new: str) -> None:
        nonlocal words
        words = new

    def write_lines() -> None:
        while not done.wait(seconds):
            console.print(words, highlight=False)

    done, writer = threading.Event(), threading.Thread(target=write_lines)
    writer.start()
    try:
        yield update
    finally:
        done.set()
        writer.join()
