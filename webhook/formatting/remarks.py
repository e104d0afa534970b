"""What `lint`, `diff` and the checks of a chart's hooks report: finished text about a place in a manifest.

It decides no delete. Some remarks put a rule's `Finding` into words; others, as on a hook, have none.
"""

from typing import Literal, NamedTuple

from webhook.graph.refs import Ref

Severity = Literal["error", "warning", "note"]


class Location(NamedTuple):
    file: str
    line: int = 0  # 0 stands for the whole file

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Remark(NamedTuple):
    """What is wrong with the object `ref`, or worth knowing about it, and what to do."""

    rule: str
    severity: Severity
    ref: Ref
    message: str
    fix: str = ""
    field: tuple[str, ...] = ()  # the path, in that object, of the field to change or of its parent
    event: str = ""  # which definition is meant, if a chart defines the hook once for each event
    location: Location = Location("")  # where a file is known
    template: str = ""  # the chart's file that Helm rendered the object from
    trailer: str = ""  # the line for a commit message that accepts it
    command: str = ""  # the one that the cluster asks for as well

    def __str__(self) -> str:
        return f"{self.message} {self.fix} [{self.rule}]"
