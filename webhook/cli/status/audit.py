"""The part of `status` on the audit log, and on the Events of audit mode."""

from collections.abc import Iterator
from contextlib import suppress

from webhook.audit.log import AuditOutcome, current_entries, stored_log
from webhook.cli.snapshot import Snapshot
from webhook.cli.status.row import Row
from webhook.cli.terminal import ref_json
from webhook.cluster.api import path_of
from webhook.cluster.discovery import EVENTS
from webhook.cluster.errors import ApiError
from webhook.cluster.events import COMPONENT
from webhook.diagnosis.scan.report import is_about
from webhook.formatting.text import counted, timestamp
from webhook.graph.fields import Json, dig, items, text
from webhook.graph.refs import NAMESPACE, Ref, kind_of
from webhook.needs.view import View


def logged(view: View, outcome: AuditOutcome, only: str | None) -> Iterator[Row]:
    """The audit log's entries of one outcome, the latest first."""
    for entry in current_entries(stored_log(view.graph, outcome), view.now):
        if is_about(only, entry.target):
            fields = {
                "outcome": outcome,
                "object": ref_json(entry.target),
                "user": entry.user,
                "message": entry.message,
                "count": entry.count,
                "firstSeen": timestamp(entry.first_at),
                "lastSeen": timestamp(entry.last_at),
            }
            sender, times = f" by {entry.user}" if entry.user else "", counted(entry.count, "time")
            head = f"{entry.target}{sender}, {times}, last at {timestamp(entry.last_at)}"
            yield Row(head, entry.message.splitlines()[:1], fields)


async def audit_events(snapshot: Snapshot) -> list[Json]:
    """The Events of audit mode: from all namespaces, or else from one, as the user's rights allow."""
    api, query = snapshot.cache.api, {"fieldSelector": f"source={COMPONENT},reason=DeleteWouldBeDenied"}
    for namespace in ("", snapshot.namespace):
        with suppress(ApiError):
            return items(await api.request("GET", path_of(EVENTS, namespace), query=query), "items")
    return []


def would_refuse(events: list[Json], only: str | None) -> Iterator[Row]:
    """The deletes that enforce mode would have refused, by those Events. The latest comes first."""
    for event in sorted(events, key=lambda one: text(one, "lastTimestamp"), reverse=True):
        about, message, at = event.get("involvedObject"), text(event, "message"), text(event, "lastTimestamp")
        kind, count = kind_of(text(about, "apiVersion"), text(about, "kind")), dig(event, "count") or 1
        ref = Ref(kind, "" if kind == NAMESPACE else text(about, "namespace"), text(about, "name"))
        if is_about(only, ref):
            fields = {"object": ref_json(ref), "message": message, "count": count, "lastSeen": at}
            yield Row(f"{ref}, last at {at}", message.splitlines()[:1], fields, is_finding=True)
