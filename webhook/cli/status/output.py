"""Prints the report of `status`, as text or JSON."""

from webhook.audit.log import RETENTION_DAYS, AuditOutcome
from webhook.cli.exits import FINDING, run_or_exit
from webhook.cli.options import Source
from webhook.cli.restore.listing import TITLE, kept_json, kept_row
from webhook.cli.status.audit import audit_json, audit_rows
from webhook.cli.status.collect import StatusReport, collect_status
from webhook.cli.status.confirmations import Decision
from webhook.cli.status.postponed import Unfinished
from webhook.cli.terminal import (
    Terminal,
    advice_lines,
    cause_json,
    loss_json,
    print_json,
    ref_json,
    refs_json,
)
from webhook.formatting.text import listing, timestamp
from webhook.graph.fields import Json
from webhook.graph.names import Mode
from webhook.graph.refs import Ref
from webhook.messages.verdicts import repair_lines
from webhook.policy.holds import Hold
from webhook.postponed.given_up import GivenUp
from webhook.postponed.states import State

MAX_ROWS = 40
_AUDIT_TITLES = {
    AuditOutcome.WOULD_REFUSE: "Audit mode would have refused",
    AuditOutcome.DENIED: "Denied",
    AuditOutcome.OVERRIDDEN: "Overridden",
    AuditOutcome.LOST: "Lost",
    AuditOutcome.EXEMPTED: "Exempted losses",
    AuditOutcome.LABEL_LOST: "Labels that disappeared",
    AuditOutcome.HOOK_FINDING: "Findings on hooks",
}
_REGISTRATION = {
    True: ("pruneguard's webhook is registered.", "green"),
    False: ("pruneguard's webhook is not registered, so no mode has any effect.", "yellow"),
    None: ("You may not see whether pruneguard's webhook is registered.", "yellow"),
}
_DOWN = "No replica of pruneguard is up. Protected deletes are refused, and all others go unjudged."


def report(source: Source, output: str) -> int:
    """Read the cluster, print its status, and return the exit status."""
    found = run_or_exit(collect_status(source))
    if output == "json":
        print_json(_as_json(found))
    else:
        _show(Terminal(), found)
    is_left = any(one.is_left_to_user for one in found.given_up)
    is_left |= bool(found.decisions or found.stranded) or found.is_up is False
    is_left |= any(one.status.state is not State.DUE for one in found.pending)
    is_left |= any(one.is_overdue for one in found.kept)
    return FINDING if found.leftovers or found.would_refuse or found.unreadable or is_left else 0


def _as_json(found: StatusReport) -> Json:
    return {
        "registered": found.registered,
        "up": found.is_up,
        "mayReadRecords": found.may_read_records,
        "namespaces": found.modes,
        "awaitingConfirmation": [
            {"root": ref_json(one.root), "loses": list(map(loss_json, one.losses)), "confirm": one.confirm}
            for one in found.decisions
        ],
        "standingConfirmations": [one.as_json() for one in found.standing],
        "keptVolumes": list(map(kept_json, found.kept)),
        "stranded": [cause_json(cause) for cause in found.stranded],
        "held": [
            {
                "provider": ref_json(hold.provider.ref),
                "dependent": ref_json(hold.dependent.ref),
                "mode": hold.mode,
                "onlyInTeardown": hold.warn_reason is not None,
            }
            for hold in found.holds
        ],
        "deferred": [_postponed_json(one) for one in found.deferred],
        "pending": [_postponed_json(one) for one in found.pending],
        "givenUp": [
            {
                "object": ref_json(cancellation.target),
                "release": ref_json(cancellation.release),
                "outcome": cancellation.outcome,
                "reason": cancellation.reason,
                "at": timestamp(cancellation.at),
                "command": command,
            }
            for cancellation, _, command in found.given_up
        ],
        "unreadableRecords": [
            {"object": ref_json(ref), "cause": why} for ref, why in found.unreadable.items()
        ],
        "wouldRefuse": [
            {
                "object": ref_json(one.ref),
                "message": one.message,
                "count": one.times,
                "lastSeen": one.last_seen,
            }
            for one in found.would_refuse
        ],
        "audit": audit_json(found.audit),
        "leftovers": [one.as_json() for one in found.leftovers],
        "partial": found.partial,
    }


def _postponed_json(unfinished: Unfinished) -> Json:
    status, postponed = unfinished.status, unfinished.status.postponed
    if postponed.is_deferred:
        own: Json = {"release": ref_json(postponed.source), "expires": _expiry(unfinished)}
    else:
        own = {"root": ref_json(postponed.source), "command": unfinished.finish or None}
    return {
        "object": ref_json(postponed.target),
        **own,
        "waitFor": refs_json(status.blockers),
        "user": postponed.stored.user,
        "since": timestamp(postponed.since),
        "state": status.state,
        "reason": status.reason,
        "cancel": unfinished.cancel,
    }


def _expiry(deferred: Unfinished) -> str | None:
    """When a deferred delete is given up. One that awaits a confirmation never is."""
    status = deferred.status
    return None if status.awaits_confirmation else timestamp(status.postponed.stored.expires_at)


def _show(terminal: Terminal, found: StatusReport) -> None:
    def section(title: str, rows: list[tuple[str, list[str]]], style: str = "") -> None:
        terminal.heading(f"{title}:{'' if rows else ' none'}")
        for head, details in rows[:MAX_ROWS]:
            terminal.say(f"  {head}")
            for detail in details:
                terminal.say("    ", (detail, style))
        terminal.more("  ", len(rows) - MAX_ROWS)

    terminal.say(_REGISTRATION[found.registered])
    if found.is_up is False:
        terminal.say((_DOWN, "bold red"))
    terminal.heading("Namespaces:")
    for mode, names in found.modes.items():
        shown = listing(names) if names and (mode is Mode.OFF or len(names) > MAX_ROWS) else ", ".join(names)
        terminal.say(f"  {mode:<8}{len(names):>4}  {shown}".rstrip())
    if found.modes[Mode.OFF]:
        terminal.say(
            "  What is stranded in the mode off is not shown here. `pruneguard scan` finds that too."
        )
    if found.decisions:
        section("Deletions that await your decision", [_decision_row(one) for one in found.decisions])
    if found.standing:
        section("Standing confirmations", [(one.summary, [one.withdraw]) for one in found.standing], "cyan")
    if found.kept:
        section(TITLE, list(map(kept_row, found.kept)))
    section("Stranded", [(cause.message, advice_lines(cause.repairs)) for cause in found.stranded], "cyan")
    if found.may_read_records:
        section("Deferred deletes", [_postponed_row(one) for one in found.deferred])
    else:
        terminal.heading("Deferred deletes: unknown, as you may not read pruneguard's records")
    if found.pending:
        section("Refused deletes that are pending", [_postponed_row(one) for one in found.pending])
    if found.given_up:
        section("Deletes that were given up", [_given_up_row(one) for one in found.given_up], "cyan")
    if found.unreadable:
        rows = [(str(ref), [f"{why}. It may be a deferred delete."]) for ref, why in found.unreadable.items()]
        section("Records that cannot be read, and are ignored", rows, "yellow")
    section("Leftovers", [(f"{one.ref}: {one.reason}", [one.command]) for one in found.leftovers], "cyan")
    for outcome, title in _AUDIT_TITLES.items():
        rows = audit_rows(found.audit[outcome])
        if outcome is AuditOutcome.WOULD_REFUSE:
            section(title, _rows_only_in_events(found) + rows)
        elif rows:
            section(f"{title} in the last {RETENTION_DAYS} days", rows)
        if not found.audit[outcome].is_complete:
            terminal.say(("  Older entries were dropped for lack of room.", "yellow"))
    section("Held", _held_rows(found.holds))
    terminal.partial(found.partial)


def _decision_row(decision: Decision) -> tuple[str, list[str]]:
    details = [*repair_lines(decision.undo), "If it is meant, confirm the loss:", f"  {decision.confirm}"]
    return f"{decision.root} would destroy {decision.summary}", details


def _rows_only_in_events(found: StatusReport) -> list[tuple[str, list[str]]]:
    """The rows for audit mode's Events that the audit log lacks: it may lag, or be unreadable to the user."""
    logged = {entry.target for entry in found.audit[AuditOutcome.WOULD_REFUSE].entries}
    others = (one for one in found.would_refuse if one.ref not in logged)
    return [(f"{one.ref}, last at {one.last_seen}", one.message.splitlines()[:1]) for one in others]


def _postponed_row(unfinished: Unfinished) -> tuple[str, list[str]]:
    status, postponed = unfinished.status, unfinished.status.postponed
    target, source, since = postponed.target, postponed.source, timestamp(postponed.since)
    details = [f"{status.state}: {status.reason}"]
    details += [f"needed by {ref}" for ref in status.blockers if str(ref) not in status.reason]
    details += [f"to finish it: {unfinished.finish}"] if unfinished.finish else []
    details.append(f"to keep it: {unfinished.cancel}")
    if not postponed.is_deferred:
        return f"{target} of {source}, since {since}", details
    head = f"{target}, expires at {expiry}" if (expiry := _expiry(unfinished)) else str(target)
    return head, [f"from the uninstall of {source} by {postponed.stored.user}, at {since}", *details]


def _given_up_row(given_up: GivenUp) -> tuple[str, list[str]]:
    cancellation, _, command = given_up
    head = f"{cancellation.target} of {cancellation.release}, at {timestamp(cancellation.at)}"
    return f"{head}: {cancellation.reason}", [command] if command else []


def _held_rows(holds: list[Hold]) -> list[tuple[str, list[str]]]:
    """One row for each group of dependents that hold the same providers, as an operator's resources do."""
    held: dict[tuple[Ref, Mode], list[str]] = {}
    for hold in holds:
        note = " (only in a teardown)" if hold.warn_reason else ""
        held.setdefault((hold.dependent.ref, hold.mode), []).append(f"{hold.provider.ref}{note}")
    rows: dict[tuple[Mode, tuple[str, ...]], list[Ref]] = {}
    for (dependent, mode), providers in held.items():
        rows.setdefault((mode, tuple(providers)), []).append(dependent)
    return [(f"for {listing(refs)} ({mode})", list(providers)) for (mode, providers), refs in rows.items()]
