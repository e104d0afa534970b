"""Prints the report of `status`, as text or JSON."""

from itertools import chain

from webhook.audit.log import RETENTION_DAYS, AuditOutcome
from webhook.cli.exits import FINDING, run_or_exit
from webhook.cli.options import Source
from webhook.cli.restore.listing import TITLE
from webhook.cli.status.collect import StatusReport, collect_status
from webhook.cli.status.row import Row
from webhook.cli.terminal import Terminal, print_json
from webhook.formatting.text import listing
from webhook.graph.fields import Json
from webhook.graph.names import Mode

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
    rows = chain(*found.parts.values(), found.leftovers)
    return FINDING if found.is_up is False or any(row.is_finding for row in rows) else 0


def _as_json(found: StatusReport) -> Json:
    entries = [row.fields for rows in found.audit.values() for row in rows]
    return {
        "registered": found.snapshot.webhook_registered,
        "up": found.is_up,
        "mayReadRecords": found.snapshot.may_read_records,
        "namespaces": found.modes,
        **{key: [row.fields for row in rows] for key, rows in found.parts.items()},
        "audit": {"entries": entries, "incomplete": found.incomplete},
        "leftovers": [row.fields for row in found.leftovers],
        "partial": found.snapshot.partial(),
    }


def _show(terminal: Terminal, found: StatusReport) -> None:
    def section(title: str, rows: list[Row], style: str = "", *, always: bool = False) -> None:
        if rows or always:
            terminal.heading(f"{title}:{'' if rows else ' none'}")
        for row in rows[:MAX_ROWS]:
            terminal.say(f"  {row.head}")
            for detail in row.details:
                terminal.say("    ", (detail, style))
        terminal.more("  ", len(rows) - MAX_ROWS)

    snapshot, parts = found.snapshot, found.parts
    terminal.say(_REGISTRATION[snapshot.webhook_registered])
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
    section("Mass prunes that await your decision", parts["massPrunes"])
    section("Deletions that await your decision", parts["awaitingConfirmation"])
    section("Standing confirmations", parts["standingConfirmations"], "cyan")
    section(TITLE, parts["keptVolumes"])
    section("Stranded", parts["stranded"], "cyan", always=True)
    if snapshot.may_read_records:
        section("Deferred deletes", parts["deferred"], always=True)
    else:
        terminal.heading("Deferred deletes: unknown, as you may not read pruneguard's records")
    section("Refused deletes that are pending", parts["pending"])
    section("Deletes that were given up", parts["givenUp"], "cyan")
    section("Records that cannot be read, and are ignored", parts["unreadableRecords"], "yellow")
    section("Leftovers", found.leftovers, "cyan", always=True)
    for outcome, title in _AUDIT_TITLES.items():
        rows = found.audit[outcome]
        if outcome is AuditOutcome.WOULD_REFUSE:
            # The audit log may lag behind the Events, or be unreadable to the user.
            logged = [row.fields["object"] for row in rows]
            others = [row for row in parts["wouldRefuse"] if row.fields["object"] not in logged]
            section(title, others + rows, always=True)
        else:
            section(f"{title} in the last {RETENTION_DAYS} days", rows)
        if outcome in found.incomplete:
            terminal.say(("  Older entries were dropped for lack of room.", "yellow"))
    section("Held", _grouped(parts["held"]), always=True)
    terminal.partial(snapshot.partial())


def _grouped(holds: list[Row]) -> list[Row]:
    """One row for each group of dependents that hold the same providers, as an operator's resources do."""
    groups: dict[tuple[Mode, tuple[str, ...]], list[str]] = {}
    held: dict[tuple[str, str, Mode], list[str]] = {}
    for hold in holds:
        # The head leaves out the API group, so two dependents can share one.
        key = (hold.head, hold.fields["dependent"]["group"], hold.fields["mode"])
        held.setdefault(key, []).extend(hold.details)
    for (dependent, _, mode), providers in held.items():
        groups.setdefault((mode, tuple(providers)), []).append(dependent)
    return [Row(f"for {listing(names)} ({mode})", shared, {}) for (mode, shared), names in groups.items()]
