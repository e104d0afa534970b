"""Writing reports: coloured on a terminal, plain in a pipe, and users' text never taken for markup."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.text import Text

from webhook.diagnosis.causes import Cause
from webhook.formatting.remarks import Remark
from webhook.formatting.text import counted, listing, printable
from webhook.graph.fields import Json
from webhook.graph.refs import RELEASE, Ref

if TYPE_CHECKING:  # importing this loads the profiles, which would slow `diff` down
    from webhook.needs.losses import Loss

REPORT_VERSION = 1
MAX_LINES = 10
_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}

Piece = str | tuple[str, str]  # text, or text and its style


def line_of(*pieces: Piece) -> Text:
    """One styled line, with control characters escaped."""
    styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    return Text.assemble(*((printable(words), style) for words, style in styled))


class Terminal:
    """Prints a report line by line, to stdout or stderr."""

    def __init__(self, *, stderr: bool = False) -> None:
        # A wrapped command could not be pasted.
        self.console = Console(stderr=stderr, soft_wrap=True)

    def say(self, *pieces: Piece) -> None:
        line, encoding = line_of(*pieces), self.console.encoding
        line.plain = line.plain.encode(encoding, "replace").decode(encoding)
        self.console.print(line)

    def heading(self, words: str) -> None:
        self.say()
        self.say((words, "bold"))

    def remark(self, remark: Remark) -> None:
        """Print where a finding is, and what it says. Its advice is left to the caller."""
        severity = (remark.severity, _COLOURS[remark.severity])
        self.say((f"{remark.location}:", "bold"), " ", severity, f" [{remark.rule}]")
        self.say(f"  {remark.message}")

    def commands(self, indent: str, commands: Sequence[str]) -> None:
        for command in commands[:MAX_LINES]:
            self.say(indent, (command, "cyan"))
        self.more(indent, len(commands) - MAX_LINES)

    def more(self, indent: str, count: int) -> None:
        """Say how many entries a list has left out, if any."""
        if count > 0:
            self.say(indent, (f"and {count} more, which -o json lists", "dim"))

    def partial(self, unread: Sequence[Json]) -> None:
        """Say what could not be read, if anything. `unread` comes from `Snapshot.partial`."""
        if notice := partial_notice(unread):
            self.say()
            self.say((notice, "yellow"))


def partial_notice(unread: Sequence[Json]) -> str:
    """A sentence on what could not be read, or "" if all could."""
    releases = [one["cause"] for one in unread if one["kind"] == RELEASE]
    unread = [one for one in unread if one["kind"] != RELEASE]
    nowhere = [one["kind"].partition(".")[0] for one in unread if not one["listedIn"]]
    listed_in = [one["listedIn"] for one in unread if one["listedIn"]]
    gaps = [f"{listing(nowhere)} could not be listed"] if nowhere else []
    if listed_in:
        gaps.append(f"{counted(len(listed_in), 'kind')} could be listed only in namespace {listed_in[0]}")
    if releases:
        gaps.append(f"could not read {listing(releases)}")
    return f"This answer is partial: {'; '.join(gaps)}." if gaps else ""


def ref_json(ref: Ref) -> Json:
    kind, _, group = ref.kind.partition(".")
    return {"group": group, "kind": kind, "namespace": ref.namespace, "name": ref.name}


def refs_json(refs: Iterable[Ref]) -> list[Json]:
    return [ref_json(ref) for ref in refs]


def loss_json(loss: "Loss") -> Json:
    return {
        "object": ref_json(loss.node.ref),
        "what": loss.what,
        "bytes": loss.size or None,
        "protected": bool(loss.protected),
    }


def cause_json(cause: Cause) -> Json:
    return {
        "code": cause.code,
        "objects": refs_json(cause.objects),
        "message": cause.message,
        "repairs": [repair._asdict() for repair in cause.repairs],
    }


def print_json(report: Json) -> None:
    typer.echo(json.dumps({"version": REPORT_VERSION, **report}, indent=2))
