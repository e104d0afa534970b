"""Markdown in which users' text stays text."""

import re
from collections.abc import Sequence

from webhook.formatting.text import printable

# No such word is markup, a link, a mention, a reference to an issue or an emoji, in CommonMark or on GitHub.
_PLAIN_WORD = re.compile(r"\(?(?!www\.|gh-\d)[a-z0-9][a-z0-9./,'-]*\)?[.,:;?]?", re.IGNORECASE)


def inline(text: str) -> str:
    """The text on one line. Each word that could be taken for anything else is put in a code span."""
    return " ".join(map(_word, printable(text).split()))


def _word(word: str) -> str:
    if _PLAIN_WORD.fullmatch(word):
        return word
    stem = word.rstrip(".,?") or word
    return code_span(stem) + word.removeprefix(stem)


def code_span(text: str) -> str:
    fence, padding = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def shell_block(commands: Sequence[str]) -> list[str]:
    """The lines of a fenced block that holds these commands."""
    fence = _fence(" ".join(commands), 3)
    return [f"{fence}sh", *map(printable, commands), fence]


def _fence(text: str, least: int) -> str:
    """A run of backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
