"""The part of `status` on deferred and pending deletes."""

from collections.abc import Iterator

from webhook.cli.snapshot import Snapshot
from webhook.cli.status.row import Row
from webhook.cli.terminal import ref_json, refs_json
from webhook.diagnosis.scan.report import is_about
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.text import timestamp
from webhook.graph.refs import CONFIG_MAP, Ref
from webhook.needs.view import View
from webhook.postponed.checks import DeleteStatus, releases_to_read, status_of_delete
from webhook.postponed.given_up import given_up_deletes
from webhook.postponed.record import all_postponed
from webhook.postponed.reports import command_for, command_to_keep
from webhook.postponed.states import Result, State

_DUE = Result(State.DUE, "the leader ends it in a moment, unless it is down or runs with --audit-only")


async def unfinished_deletes(snapshot: Snapshot) -> list[DeleteStatus]:
    """Each postponed delete, with the state that the leader's own checks give it now."""
    graph, found = snapshot.graph, []
    records = all_postponed(graph)
    releases = {ref for one in records for ref in releases_to_read(snapshot.view(), one)}
    await snapshot.read_releases(release.ref for release in graph.find(releases))
    switched_off = "pruneguard's webhook is not registered" if snapshot.webhook_registered is False else ""
    for postponed in records:
        status = status_of_delete(snapshot.view(), postponed, switched_off)
        if postponed.is_deferred and status.state not in (State.WAITING, State.PAUSED):
            status = status.after(Result(State.PAUSED, switched_off) if switched_off else _DUE)
        if status.state.goes_on:
            found.append(status)
    return found


def postponed_row(view: View, status: DeleteStatus) -> Row:
    """A postponed delete that is not done, with the commands that end it."""
    postponed, finish = status.postponed, command_for(view, status)
    target, source, since = postponed.target, postponed.source, timestamp(postponed.since)
    cancel = pruneguard_command(view.graph, "cancel", target, view.own_namespace)
    details = [f"{status.state}: {status.reason}"]
    details += [f"needed by {ref}" for ref in status.blockers if str(ref) not in status.reason]
    details += [f"to finish it: {finish}"] if finish else []
    details.append(f"to keep it: {command_to_keep(view, status) or 'revert the change that removed it'}")
    if postponed.is_deferred:
        # One that awaits a confirmation is never given up.
        expires = None if status.awaits_confirmation else timestamp(postponed.stored.expires_at)
        head = f"{target}, expires at {expires}" if expires else str(target)
        details.insert(0, f"from the uninstall of {source} by {postponed.stored.user}, at {since}")
        own = {"release": ref_json(source), "expires": expires}
    else:
        head = f"{target} of {source}, since {since}"
        own = {"root": ref_json(source), "command": finish or None}
    fields = {
        "object": ref_json(target),
        **own,
        "waitFor": refs_json(status.blockers),
        "user": postponed.stored.user,
        "since": since,
        "state": status.state,
        "reason": status.reason,
        "cancel": cancel,
    }
    return Row(head, details, fields, is_finding=not postponed.is_deferred and status.state is not State.DUE)


def given_up(view: View, only: str | None) -> Iterator[Row]:
    for one in given_up_deletes(view):
        record, at = one.cancellation, timestamp(one.cancellation.at)
        if is_about(only, record.target, record.release):
            fields = {
                "object": ref_json(record.target),
                "release": ref_json(record.release),
                "outcome": record.outcome,
                "reason": record.reason,
                "at": at,
                "command": one.command,
            }
            head = f"{record.target} of {record.release}, at {at}: {record.reason}"
            yield Row(head, [one.command] if one.command else [], fields, one.is_left_to_user)


def unreadable_records(view: View) -> Iterator[Row]:
    for name, why in sorted(view.graph.records.unreadable.items()):
        ref = Ref(CONFIG_MAP, view.own_namespace, name)
        fields = {"object": ref_json(ref), "cause": why}
        yield Row(str(ref), [f"{why}. It may be a deferred delete."], fields, is_finding=True)
