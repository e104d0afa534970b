"""Accepting a loss or an unchecked delete in the change itself: by `--confirm`, or by a commit trailer."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from webhook.diff.predict.report import Lost, Report, Unchecked
from webhook.diff.render.git import Message
from webhook.graph.kinds import BUILT_IN, kind_called
from webhook.graph.refs import Ref

TRAILER = "Confirm-Delete"
_LINE = re.compile(rf"^[^\w\n]*{TRAILER}[^\S\n]*:(.*)", re.IGNORECASE | re.MULTILINE)
_TARGET = re.compile(r"[A-Za-z][\w.-]*/\S*[^\s/]")
Entry = TypeVar("Entry", Lost, Unchecked)


class ConfirmValue(NamedTuple):
    """One value of `--confirm` or of the trailer."""

    target: str
    origin: str  # in words
    problem: str = ""  # why it cannot count

    def names(self, ref: Ref, namesakes: Container[Ref] = ()) -> bool:
        """The kind may be in any letter case, with its group, or one of kubectl's short names.

        One of the `namesakes` needs its group.
        """
        word, _, path = self.target.partition("/")
        built_in = kind_called(word, BUILT_IN)
        kinds = (word.lower(), built_in.kind.lower() if built_in else "")
        is_of_kind = ref.kind.lower() in kinds or (ref.short_kind.lower() in kinds and ref not in namesakes)
        return not self.problem and is_of_kind and path.removeprefix("/") == ref.path


def trailer_for(ref: Ref, namesakes: Container[Ref]) -> str:
    return f"{TRAILER}: {ref.kind if ref in namesakes else ref.short_kind}/{ref.path}"


def problem_with(target: str) -> str:
    return (
        "" if _TARGET.fullmatch(target) else "is not KIND/NAMESPACE/NAME, or KIND/NAME if it has no namespace"
    )


def in_messages(messages: Iterable[Message]) -> Iterator[ConfirmValue]:
    """The trailers, and the lines that were meant as such but that Git does not take for any."""
    for commit, text, trailers in messages:
        origin, real = f"{TRAILER} in commit {commit[:10]}", [one.strip() for one in _LINE.findall(trailers)]
        yield from (ConfirmValue(target, origin, problem_with(target)) for target in real)
        for target in (one.strip() for one in _LINE.findall(text.replace("\r", "\n"))):
            if target not in real:
                problem = "is no trailer: it must start a line of the last paragraph, below the subject"
                yield ConfirmValue(target, origin, problem)


def accept(report: Report, confirmations: Sequence[ConfirmValue]) -> None:
    """Mark what the confirmations cover, and note those that cover nothing."""
    used: set[ConfirmValue] = set()
    risks = (risk for move in report.moves for risk in move.risks)
    entries: list[Lost | Unchecked] = [*report.loses, *report.unchecked, *risks]
    takers = {ref for entry in entries for ref in entry.consent.takers}
    counts = Counter((ref.short_kind.lower(), ref.path) for ref in takers)
    namesakes = report.namesakes = {ref for ref in takers if counts[ref.short_kind.lower(), ref.path] > 1}

    def why_unused(one: ConfirmValue) -> str:
        if any(map(one.names, namesakes)):
            return "names objects of several kinds, so add the API group to its kind"
        return one.problem or "is neither lost nor unchecked"

    def accepted(entry: Entry) -> Entry:
        found = [
            one for one in confirmations if any(one.names(ref, namesakes) for ref in entry.consent.takers)
        ]
        used.update(found)
        if entry.consent.reason or not found:
            return entry
        return entry._replace(consent=entry.consent._replace(reason=found[0].origin))

    report.loses = list(map(accepted, report.loses))
    report.unchecked = list(map(accepted, report.unchecked))
    report.moves = [move._replace(risks=tuple(map(accepted, move.risks))) for move in report.moves]
    report.unused_confirmations = [
        f"{one.origin} confirms nothing: {one.target!r} {why_unused(one)}."
        for one in dict.fromkeys(confirmations)
        if one not in used
    ]
