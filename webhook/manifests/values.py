"""Builds documents from a parser's events, with the line of every key.

PyYAML's own loaders lose the lines, overflow the C stack on deep nesting, and reject scalars that
Kubernetes takes for text, such as `=` and `2024-13-01`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from webhook.manifests.text import BadManifest

MAX_DEPTH = 200
MAX_ALIASED = 4_000_000  # characters that aliases may add to one file
MAX_VALUES = 1_500_000  # in one file. Real manifests of the largest size that is read have fewer.
_TOO_MANY = "more than {:,} values; split it into several files"
TOO_MANY = _TOO_MANY.format(MAX_VALUES)

_MERGE = "\0<<"  # stands for the unquoted key `<<`. In quotes, that is an ordinary key.
# The unquoted words that Go's YAML, and so Kubernetes, takes for a boolean or null.
WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "true yes on y"), (False, "false no off n"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_DECIMAL = re.compile(r"[-+]?[0-9]{1,18}")
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]+)|0|[1-9][0-9]{0,19}|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)")
_FRACTION = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?")


def as_meant(key: str, written: str) -> Any:
    """An unquoted value as its author means it: `1.10` is text, and so are `123` and `no` in a name."""
    if key.endswith(("name", "Name", "namespace")) and WORDS.get(written, "") is not None:
        return written
    return int(written) if _DECIMAL.fullmatch(written) else WORDS.get(written, written)


def as_go_reads(_key: str, written: str) -> Any:
    """An unquoted value as Go's YAML types it, and so as the API server gets it."""
    if written[:1] in "+-.0123456789":
        digits = written.replace("_", "")
        if integer := _INTEGER.fullmatch(digits):
            return int(digits, 8 if integer[1] else 0)
        if _FRACTION.fullmatch(digits):
            return float(digits)
    return WORDS.get(written, written)


class Dialect(NamedTuple):
    """What differs between the sorts of YAML that pruneguard reads. The defaults are for users' manifests."""

    typed: Callable[[str, str], Any] = as_meant  # gives an unquoted value, from its key and its text
    max_values: int = MAX_VALUES
    max_depth: int = MAX_DEPTH
    counts_aliased: bool = False  # the values that an alias stands for count towards `max_values`
    reports_run_ons: bool = True  # two objects with no `---` between them are an error; else the last counts


class TooLarge(BadManifest):
    """A file is nested too deeply, or has too many values."""


class AliasesTooLarge(TooLarge):
    """A file would take too much memory in a program that expands its aliases."""


class LocatedMapping(dict[str, Any]):
    """A mapping that knows where it was written."""

    __slots__ = ("line", "lines")

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


@dataclass(slots=True)
class _OpenCollection:
    """A mapping or a list whose end the parser has not reached yet."""

    value: LocatedMapping | list[Any]
    anchor: str | None
    size_before: int
    values_before: int
    key: str | None = None  # of a mapping: the key that is waiting for its value
    repeated: set[str] = field(default_factory=set)


class Builder:
    """Builds the documents of one file from parser events.

    An alias shares its anchor's value. It still counts at full size towards `MAX_ALIASED`, because the checks
    walk every copy.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.documents: list[Any] = []
        self._open: list[_OpenCollection] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each value, its size, and the values in it
        self._size = self._aliased = self.values = 0

    def begin(self, line: int, *, mapping: bool, anchor: str | None = None) -> None:
        if len(self._open) == self.dialect.max_depth:
            raise TooLarge(f"nested more than {len(self._open)} levels deep", line)
        value: LocatedMapping | list[Any] = LocatedMapping(line) if mapping else []
        self._open.append(_OpenCollection(value, anchor, self._size, self.values))
        self._size += 1

    def end(self, line: int) -> None:
        done = self._open.pop()
        if isinstance(done.value, LocatedMapping):
            if {"kind", "metadata"} <= done.repeated and not self._open and self.dialect.reports_run_ons:
                second = min(done.value.lines[key] for key in done.repeated)
                raise BadManifest("a second object starts here, with no `---` before it", second)
            if _MERGE in done.value:
                _merge(done.value)
        if done.anchor:
            self._anchors[done.anchor] = (
                done.value,
                self._size - done.size_before,
                self.values - done.values_before,
            )
        self._add(done.value, line)

    def scalar(self, line: int, written: str, *, plain: bool, anchor: str | None = None) -> None:
        value = self._typed(written) if plain else written
        self._size += len(written) + 1
        if anchor:
            self._anchors[anchor] = value, len(written) + 1, 0
        self._add(value, line)

    def alias(self, line: int, anchor: str) -> None:
        if anchor not in self._anchors:
            raise BadManifest("this alias has no complete anchor before it", line)
        value, size, values = self._anchors[anchor]
        self.values += values if self.dialect.counts_aliased else 0
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise AliasesTooLarge(f"its aliases expand to more than {MAX_ALIASED:,} characters", line)
        self._add(value, line)

    def _typed(self, written: str) -> Any:
        """The value of an unquoted scalar: a number, a boolean, null or text. Keys are always text."""
        parent = self._open[-1] if self._open else None
        if parent and parent.key is None and isinstance(parent.value, LocatedMapping):
            return _MERGE if written == "<<" else written
        return self.dialect.typed((parent and parent.key) or "", written)

    def _add(self, value: Any, line: int) -> None:
        self.values += 1
        if self.values > self.dialect.max_values:
            raise TooLarge(_TOO_MANY.format(self.dialect.max_values))
        if not self._open:
            self.documents.append(value)
            return
        parent = self._open[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is None:
            if isinstance(value, dict | list):
                raise BadManifest("a key must be text", line)
            parent.key = key = str(value)
            if key in parent.value:
                parent.repeated.add(key)
            parent.value.lines[key] = line
        else:
            if parent.key == _MERGE:
                value = [*(value if isinstance(value, list) else [value]), *parent.value.get(_MERGE, ())]
            # Of a repeated key the last counts, as it does for Helm and kubectl.
            parent.value[parent.key] = value
            parent.key = None


def _merge(mapping: LocatedMapping) -> None:
    """Resolve YAML's merge key, `<<`. The mapping's own keys win."""
    for source in mapping.pop(_MERGE):
        if not isinstance(source, LocatedMapping):
            raise BadManifest("`<<` can merge only mappings", mapping.lines[_MERGE])
        for key, value in source.items():
            if key not in mapping:
                mapping[key], mapping.lines[key] = value, source.lines[key]
