"""Users' text in Markdown, where it must not become markup, a link or a mention."""

import re

from webhook.formatting.text import printable

_PLAIN_WORD = re.compile(r"(?!.*(?:://|www\.|:[\w+-]+:))[A-Za-z0-9(][A-Za-z0-9.,:;/()'-]*")


def escaped(text: str) -> str:
    """Each word that is not plain becomes a code span. A backslash would not stop GitHub's `@name`."""
    return " ".join(map(_word, printable(text).split()))


def _word(word: str) -> str:
    if _PLAIN_WORD.fullmatch(word):
        return word
    if word == ">":
        return "&gt;"
    fence = "`" * (max(map(len, re.findall("`+", word)), default=0) + 1)
    padding = " " if "`" in word else ""
    return f"{fence}{padding}{word}{padding}{fence}"
