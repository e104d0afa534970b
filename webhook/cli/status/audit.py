"""The audit log, as `status` shows it."""

import time
from collections.abc import Callable
from typing import NamedTuple

from webhook.audit.log import AuditOutcome, current_entries, is_recent
from webhook.cli.terminal import ref_json
from webhook.formatting.text import counted, timestamp
from webhook.graph.fields import Json
from webhook.graph.graph import Graph
from webhook.graph.records import AuditEntry, AuditLog
from webhook.graph.refs import Ref


class AuditSection(NamedTuple):
    """The entries of one outcome, the latest first."""

    entries: list[AuditEntry]
    is_complete: bool  # no entry has been dropped for lack of room


def audit_sections(graph: Graph, wanted: Callable[[Ref], bool]) -> dict[AuditOutcome, AuditSection]:
    now, sections = time.time(), {}
    for outcome in AuditOutcome:
        log = graph.records.get(AuditLog, outcome) or AuditLog(outcome)
        entries = [entry for entry in current_entries(log, now) if wanted(entry.target)]
        sections[outcome] = AuditSection(entries, not is_recent(log.dropped_at, now))
    return sections


def audit_json(sections: dict[AuditOutcome, AuditSection]) -> Json:
    entries = [
        {
            "outcome": outcome,
            "object": ref_json(entry.target),
            "user": entry.user,
            "message": entry.message,
            "count": entry.count,
            "firstSeen": timestamp(entry.first_at),
            "lastSeen": timestamp(entry.last_at),
        }
        for outcome, section in sections.items()
        for entry in section.entries
    ]
    return {"entries": entries, "incomplete": [name for name, one in sections.items() if not one.is_complete]}


def audit_rows(section: AuditSection) -> list[tuple[str, list[str]]]:
    """A heading and its details for each entry."""
    rows = []
    for entry in section.entries:
        sender = f" by {entry.user}" if entry.user else ""
        head = f"{entry.target}{sender}, {counted(entry.count, 'time')}, last at {timestamp(entry.last_at)}"
        rows.append((head, entry.message.splitlines()[:1]))
    return rows
