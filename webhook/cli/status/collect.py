"""Reads from a live cluster all that `status` reports."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from webhook.audit.log import AuditOutcome
from webhook.cli.options import Source
from webhook.cli.own_profiles import load_catalog
from webhook.cli.snapshot import Snapshot, connect
from webhook.cli.status.audit import AuditSection, audit_sections
from webhook.cli.status.confirmations import Decision, ShownConfirmation, decisions, standing
from webhook.cli.status.leftovers import Leftover, leftovers
from webhook.cli.status.postponed import Unfinished, unfinished_deletes
from webhook.cli.status.replicas import is_any_replica_up
from webhook.cluster.api import path_of
from webhook.cluster.discovery import EVENTS
from webhook.cluster.errors import ApiError
from webhook.cluster.events import COMPONENT
from webhook.diagnosis.causes import Cause
from webhook.diagnosis.scan.report import is_about
from webhook.diagnosis.stranded import stranded
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph.fields import Json, dig, items, text
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.records import Cancellation
from webhook.graph.refs import CONFIG_MAP, LEASE, NAMESPACE, Ref, kind_of, namespace_ref
from webhook.planning.current_holds import current_holds
from webhook.planning.suspension import UnsuspendedCatalog
from webhook.policy.holds import Hold
from webhook.postponed.claims import releases_of
from webhook.postponed.given_up import GivenUp, given_up_deletes
from webhook.volumes.words import ShownVolume, shown_volumes


class AuditedDenial(NamedTuple):
    """A delete that enforce mode would have refused, read from the Event that audit mode wrote."""

    ref: Ref
    message: str
    times: int
    last_seen: str


@dataclass(frozen=True)
class StatusReport:
    """All that `status` shows, limited to one namespace if `--namespace` is given."""

    registered: bool | None  # None if the user may not see the webhook configuration
    is_up: bool | None  # whether any replica is; None if the user may not see that, or nothing is registered
    may_read_records: bool  # if not, deferred and pending deletes are unknown
    modes: dict[Mode, list[str]]
    decisions: list[Decision]
    standing: list[ShownConfirmation]
    kept: list[ShownVolume]
    stranded: list[Cause]
    holds: list[Hold]
    deferred: list[Unfinished]
    pending: list[Unfinished]
    given_up: list[GivenUp]
    unreadable: dict[Ref, str]  # the ConfigMaps whose records cannot be read, and why
    would_refuse: list[AuditedDenial]
    audit: dict[AuditOutcome, AuditSection]
    leftovers: list[Leftover]
    partial: list[Json]  # the kinds and releases that could not be read


async def collect_status(source: Source) -> StatusReport:
    catalog = UnsuspendedCatalog(load_catalog(source.profiles))
    async with connect(source) as api:
        snapshot = await Snapshot.take(api, source, catalog)
        is_up = await is_any_replica_up(snapshot) if snapshot.webhook_registered else None
        leases = await snapshot.list_unindexed(LEASE)
        events = await _audit_events(snapshot)
        cancelled = snapshot.graph.find(one.target for one in snapshot.graph.records.all(Cancellation))
        await snapshot.read_releases(ref for node in cancelled for ref in releases_of(snapshot.graph, node))
        unfinished = await unfinished_deletes(snapshot)
    graph, only = snapshot.graph, source.namespace
    snapshot.check_overview(only)

    def wanted(*refs: Ref) -> bool:
        return is_about(only, *refs)

    modes: dict[Mode, list[str]] = {mode: [] for mode in Mode}
    for node in sorted(graph.of_kind(NAMESPACE), key=lambda node: node.ref):
        if wanted(node.ref):
            modes[mode_of(graph, node) or Mode.OFF].append(node.ref.name)
    holds = (hold for hold in current_holds(snapshot.view()) if wanted(hold.dependent.ref, hold.provider.ref))
    refusals = (refusal for refusal in map(_audited_denial, events) if wanted(refusal.ref))
    unfinished = [
        one for one in unfinished if wanted(one.status.postponed.target, one.status.postponed.source)
    ]
    given_up = given_up_deletes(snapshot.view())
    return StatusReport(
        snapshot.webhook_registered,
        is_up,
        snapshot.may_read_records,
        modes,
        [one for one in decisions(snapshot.view()) if wanted(one.root, *(it.node.ref for it in one.losses))],
        standing(snapshot.view(), only),
        shown_volumes(snapshot.view(), namespace_ref(only) if only else None),
        [
            one
            for one in stranded(snapshot.view(), Symptoms(listed_in=snapshot.listed_in))
            if wanted(*one.objects)
        ],
        sorted(holds, key=lambda hold: (hold.dependent.ref, hold.provider.ref)),
        [one for one in unfinished if one.status.postponed.is_deferred],
        [one for one in unfinished if not one.status.postponed.is_deferred],
        [one for one in given_up if wanted(one.cancellation.target, one.cancellation.release)],
        {
            Ref(CONFIG_MAP, source.own_namespace, name): why
            for name, why in sorted(graph.records.unreadable.items())
        },
        sorted(refusals, key=lambda refusal: refusal.last_seen, reverse=True),
        audit_sections(graph, wanted),
        sorted(one for one in leftovers(snapshot, leases, catalog.undo) if wanted(one.ref)),
        snapshot.partial(),
    )


async def _audit_events(snapshot: Snapshot) -> list[Json]:
    """The Events of audit mode: from all namespaces, or else from one, as the user's rights allow."""
    query = {"fieldSelector": f"source={COMPONENT},reason=DeleteWouldBeDenied"}
    for namespace in ("", snapshot.namespace):
        with suppress(ApiError):
            return items(
                await snapshot.cache.api.request("GET", path_of(EVENTS, namespace), query=query), "items"
            )
    return []


def _audited_denial(event: Json) -> AuditedDenial:
    about, count = event.get("involvedObject"), dig(event, "count")
    kind = kind_of(text(about, "apiVersion"), text(about, "kind"))
    ref = Ref(kind, "" if kind == NAMESPACE else text(about, "namespace"), text(about, "name"))
    return AuditedDenial(ref, text(event, "message"), count or 1, text(event, "lastTimestamp"))
