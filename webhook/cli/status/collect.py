"""Reads from a live cluster all that `status` reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from webhook.audit.log import AuditOutcome, is_recent, stored_log
from webhook.cli.options import Source
from webhook.cli.own_profiles import load_catalog
from webhook.cli.restore.listing import kept_row
from webhook.cli.snapshot import Snapshot, connect
from webhook.cli.status.audit import audit_events, logged, would_refuse
from webhook.cli.status.confirmations import decisions, mass_prune_row, standing
from webhook.cli.status.leftovers import leftovers
from webhook.cli.status.postponed import given_up, postponed_row, unfinished_deletes, unreadable_records
from webhook.cli.status.replicas import is_any_replica_up
from webhook.cli.status.row import Row
from webhook.cli.terminal import cause_json, ref_json
from webhook.diagnosis.mass_prunes import mass_prune_causes
from webhook.diagnosis.scan.report import is_about
from webhook.diagnosis.stranded import stranded
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.records import Cancellation
from webhook.graph.refs import LEASE, NAMESPACE, namespace_ref
from webhook.needs.view import View
from webhook.planning.current_holds import current_holds
from webhook.planning.suspension import UnsuspendedCatalog
from webhook.postponed.claims import releases_of
from webhook.volumes.words import shown_volumes


@dataclass(frozen=True)
class StatusReport:
    """All that `status` shows, limited to one namespace if `--namespace` is given."""

    snapshot: Snapshot
    is_up: bool | None  # whether any replica is; None if the user may not see that, or nothing is registered
    modes: dict[Mode, list[str]]
    parts: dict[str, list[Row]]  # by their keys in the JSON
    audit: dict[AuditOutcome, list[Row]]
    incomplete: list[AuditOutcome]  # the logs from which entries have been dropped for lack of room
    leftovers: list[Row]


async def collect_status(source: Source) -> StatusReport:
    catalog, only = UnsuspendedCatalog(load_catalog(source.profiles)), source.namespace
    async with connect(source) as api:
        snapshot = await Snapshot.take(api, source, catalog)
        is_up = await is_any_replica_up(snapshot) if snapshot.webhook_registered else None
        leases = await snapshot.list_unindexed(LEASE)
        events = await audit_events(snapshot)
        cancelled = snapshot.graph.find(one.target for one in snapshot.graph.records.all(Cancellation))
        await snapshot.read_releases(ref for node in cancelled for ref in releases_of(snapshot.graph, node))
        unfinished = await unfinished_deletes(snapshot)
    graph, view = snapshot.graph, snapshot.view()
    snapshot.check_overview(only)

    modes: dict[Mode, list[str]] = {mode: [] for mode in Mode}
    for node in sorted(graph.of_kind(NAMESPACE), key=lambda node: node.ref):
        if is_about(only, node.ref):
            modes[mode_of(graph, node) or Mode.OFF].append(node.ref.name)
    unfinished = [one for one in unfinished if is_about(only, one.postponed.target, one.postponed.source)]
    mass_prunes = list(mass_prune_causes(view))
    parts: dict[str, Iterable[Row]] = {
        "massPrunes": (mass_prune_row(one) for one in mass_prunes if is_about(only, *one.objects)),
        "awaitingConfirmation": decisions(view, only, mass_prunes),
        "standingConfirmations": standing(view, only),
        "keptVolumes": map(kept_row, shown_volumes(view, namespace_ref(only) if only else None)),
        "stranded": _stranded(view, only),
        "held": _held(view, only),
        "deferred": (postponed_row(view, one) for one in unfinished if one.postponed.is_deferred),
        "pending": (postponed_row(view, one) for one in unfinished if not one.postponed.is_deferred),
        "givenUp": given_up(view, only),
        "unreadableRecords": unreadable_records(view),
        "wouldRefuse": would_refuse(events, only),
    }
    return StatusReport(
        snapshot,
        is_up,
        modes,
        {key: list(rows) for key, rows in parts.items()},
        {outcome: list(logged(view, outcome, only)) for outcome in AuditOutcome},
        [outcome for outcome in AuditOutcome if is_recent(stored_log(graph, outcome).dropped_at, view.now)],
        [one.row for one in sorted(leftovers(snapshot, leases, catalog.undo)) if is_about(only, one.ref)],
    )


def _stranded(view: View, only: str | None) -> Iterator[Row]:
    """Each cause with its first repair: the commands, or the words if there are none."""
    for cause in stranded(view):
        if is_about(only, *cause.objects):
            advice = [line for repair in cause.repairs[:1] for line in repair.commands or (repair.action,)]
            yield Row(cause.message, advice, cause_json(cause), is_finding=True)


def _held(view: View, only: str | None) -> Iterator[Row]:
    """One row for each hold. Its head is the dependent, and its detail is the provider."""
    for hold in sorted(current_holds(view), key=lambda hold: (hold.dependent.ref, hold.provider.ref)):
        dependent, provider = hold.dependent.ref, hold.provider.ref
        if is_about(only, dependent, provider):
            fields = {
                "provider": ref_json(provider),
                "dependent": ref_json(dependent),
                "mode": hold.mode,
                "onlyInTeardown": hold.warn_reason is not None,
            }
            note = " (only in a teardown)" if hold.warn_reason else ""
            yield Row(str(dependent), [f"{provider}{note}"], fields)
