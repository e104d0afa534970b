"""Reads from a live cluster all that `scan` reports."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from webhook.cli.options import Source
from webhook.cli.own_profiles import load_catalog
from webhook.cli.snapshot import Snapshot, connect
from webhook.cli.status.leftovers import Leftover, leftovers
from webhook.cluster.errors import ApiError
from webhook.diagnosis.backends import webhook_calls
from webhook.diagnosis.leftovers.created import DELETE_OR_KEEP
from webhook.diagnosis.leftovers.deserted import probably_left
from webhook.diagnosis.marks import Typo, typos_in
from webhook.diagnosis.scan.opt_in import OptIn
from webhook.diagnosis.scan.report import Scan, is_about, scan
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.commands import kubectl
from webhook.formatting.repair import Repair
from webhook.graph.fields import Json
from webhook.graph.node import Node
from webhook.graph.refs import LEASE, POD, Ref, namespace_ref
from webhook.needs.view import View
from webhook.planning.suspension import UnsuspendedCatalog
from webhook.profiles.catalog import Catalog
from webhook.profiles.references import Kinds
from webhook.volumes.words import ShownVolume, shown_volumes

OBJECTS_PER_UPDATE = 500
ROOTS_PER_UPDATE = 50


class Mistyped(NamedTuple):
    """An object with a label or an annotation that does nothing."""

    ref: Ref
    typo: Typo
    repair: Repair


@dataclass(frozen=True)
class ScanReport:
    """All that `scan` shows, limited to one namespace if `--namespace` is given."""

    view: View
    namespace: str | None
    registered: bool | None  # None if the user may not see the webhook configuration
    scan: Scan
    mistyped: list[Mistyped]
    leftovers: list[Leftover]
    partial: list[Json]  # the kinds that could not be read

    @property
    def opt_ins(self) -> list[OptIn]:
        """A Namespace with a typo is left out, as its command would undo the correction."""
        mistyped = {one.ref for one in self.mistyped}
        return [one for one in self.scan.opt_ins if one.namespace not in mistyped]

    @property
    def kept(self) -> list[ShownVolume]:
        return shown_volumes(self.view, namespace_ref(self.namespace) if self.namespace else None)

    @property
    def has_findings(self) -> bool:
        return self.scan.has_findings or bool(self.mistyped or self.leftovers)


class _NotingCatalog(UnsuspendedCatalog):
    """Notes each object's typos as it is read, since a node keeps no labels, and counts the objects."""

    def __init__(self, catalog: Catalog, progress: Callable[[str], None]) -> None:
        super().__init__(catalog)
        self.typos: dict[Ref, list[Typo]] = {}
        self._progress, self._count = progress, 0

    def node(self, kind: str, body: Json, kinds: Kinds) -> Node:
        node = super().node(kind, body, kinds)
        # An owner's labels are often copied to what it makes, and are to be corrected only once.
        if (typos := list(typos_in(body))) and not (node.owners and node.ref.namespace):
            self.typos[node.ref] = typos
        self._count += 1
        if self._count % OBJECTS_PER_UPDATE == 0:
            self._progress(f"Reading the cluster: {self._count:,} objects so far")
        return node


async def collect_scan(source: Source, progress: Callable[[str], None]) -> ScanReport:
    def on_root(done: int, total: int) -> None:
        if done % ROOTS_PER_UPDATE == 0:
            progress(f"Working out what each delete would do: {done:,} of {total:,} roots")

    catalog, only = _NotingCatalog(load_catalog(source.profiles), progress), source.namespace
    async with connect(source) as api:
        snapshot = await Snapshot.take(api, source, catalog)
        snapshot.check_overview(only)
        (leases, gaps), unready = await asyncio.gather(_leases(snapshot), _unready_services(snapshot))
    graph, view = snapshot.graph, snapshot.view()
    symptoms = Symptoms(webhook_registered=bool(snapshot.webhook_registered))
    left = sorted(leftovers(snapshot, leases, catalog.undo))
    known = {one.ref for one in left}
    for node, release in probably_left(graph):
        if node.ref not in known:
            reason = f"probably left by {release}, as nothing runs there any more. {DELETE_OR_KEEP}"
            left.append(Leftover(node.ref, reason, kubectl(graph, "describe", node.ref)))
    return ScanReport(
        view,
        only,
        snapshot.webhook_registered,
        scan(view, symptoms, unready, only, on_root),
        [
            Mistyped(ref, typo, typo.repair(graph, ref))
            for ref, typos in sorted(catalog.typos.items())
            for typo in typos
            if is_about(only, ref)
        ],
        [one for one in left if is_about(only, one.ref)],
        snapshot.partial() + gaps,
    )


async def _leases(snapshot: Snapshot) -> tuple[list[Json], list[Json]]:
    """The Leases, and an entry for `partial` if they cannot be listed in all namespaces."""
    try:
        return await snapshot.cache.api.list_all(snapshot.graph.kinds[LEASE]), []
    except ApiError as error:
        leases = await snapshot.list_unindexed(LEASE)
        return leases, [
            {"kind": LEASE, "cause": str(error), "listedIn": snapshot.namespace if leases else None}
        ]


async def _unready_services(snapshot: Snapshot) -> set[Ref]:
    """The webhooks' Services that select no ready Pod. Nothing is known of one that has no selector."""
    graph = snapshot.graph
    services = {service for _, _, service in webhook_calls(graph)} if graph.knows(POD) else set()
    return {service for service in services if await snapshot.has_ready_pod(service) is False}
