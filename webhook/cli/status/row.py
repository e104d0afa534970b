"""The one form in which each part of `status` reports."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.graph.fields import Json


class Row(NamedTuple):
    """One entry of the report, in words and as JSON."""

    head: str
    details: Sequence[str]  # the lines below the head
    fields: Json
    is_finding: bool = False  # it makes the command exit with 1
