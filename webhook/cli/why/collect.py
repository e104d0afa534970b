"""Gathering from a live cluster what a diagnosis needs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from webhook.cli.options import Source
from webhook.cli.own_profiles import load_catalog
from webhook.cli.snapshot import Snapshot, connect, locate, not_found
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import fetch_release_record
from webhook.deployers.helm.chart import Chart
from webhook.deployers.helm.record import ReleaseRecord
from webhook.deployers.lookup import deployer_for, stored_kind
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.diagnose import diagnose, objects_involved, ranked
from webhook.diagnosis.holds import held_deletes
from webhook.diagnosis.mass_prunes import mass_prune_causes
from webhook.diagnosis.releases import leftover_causes, uninstall_causes, with_undo_advice
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph import refs
from webhook.graph.fields import Json
from webhook.graph.node import Flag, LinkType, Node, Revision
from webhook.graph.refs import Ref
from webhook.needs.index import Needs
from webhook.volumes.words import ShownVolume, shown_volumes

READ_PER_KIND = 2  # how many stuck objects of each kind are read in full
MAX_RELEASE_RECORDS = 4  # how many release records are searched for a controller that has been uninstalled


@dataclass(frozen=True)
class Diagnosis:
    """All that `why` reports about one object."""

    root: Ref
    state: str  # terminating, uninstalling, live or gone
    causes: list[Cause]
    reported: dict[Ref, list[str]]  # the messages of the stuck objects' own conditions
    partial: list[Json]  # what could not be read
    kept: list[ShownVolume]


async def collect_diagnosis(source: Source, words: Sequence[str]) -> Diagnosis:
    """Read the cluster, and diagnose the object that `words` name. It may have gone already."""
    catalog = load_catalog(source.profiles)
    async with connect(source) as api:
        ref = await locate(api, source, words)
        snapshot = await Snapshot.take(api, source, catalog, ref)
        root = await snapshot.find(ref)
        if root is not None:
            await snapshot.read_releases_under(root)
        view, deployer = snapshot.view(), deployer_for(ref)
        # Helm and Flux do not wait for the objects that they delete. So if the root has gone, start from the
        # objects that still name it.
        starts = [root] if root else deployer.marked_objects(snapshot.graph, ref)
        nodes = await _objects_to_examine(snapshot, starts)
        symptoms = await _symptoms(snapshot, nodes)
        causes = diagnose(view, nodes, symptoms)
        if held := [one for one in mass_prune_causes(view) if ref in one.objects]:
            # The one confirmation of a mass prune also accepts its losses.
            causes = held + [one for one in causes if one.code is not Code.LOSS_UNCONFIRMED]
        for release in (node for node in nodes if node.deleting and not deployer_for(node.ref).retries):
            is_held = any(release.ref in cause.objects for cause in causes)
            chart = await _chart(snapshot, release.ref)
            causes += uninstall_causes(view, release, chart, is_held=is_held)
        if deployer.leaves_hooks or (ref.kind == refs.NAMESPACE and root and not root.deleting):
            causes += leftover_causes(view, ref, await snapshot.list_unindexed(refs.LEASE))
        causes = with_undo_advice(view, ref, ranked(causes))
    kept = shown_volumes(view, ref)
    if root is None and not (causes or kept):
        raise not_found(ref)
    state = "gone" if root is None else deployer.words.state if root.deleting else "live"
    return Diagnosis(ref, state, causes, symptoms.reported, snapshot.partial(), kept)


async def _objects_to_examine(snapshot: Snapshot, starts: list[Node]) -> list[Node]:
    """The objects in which to look for causes: `starts`, and those that their deletion involves.

    If pruneguard holds one of those for a dependent that is stuck itself, that dependent is added: the real
    cause is there.
    """
    needs = Needs(snapshot.view())
    nodes = objects_involved(needs.view, starts)
    verdicts = held_deletes(needs, nodes) if snapshot.webhook_registered else ()
    blockers = {hold.dependent.ref: hold.dependent for verdict in verdicts for hold in verdict.holds}
    await snapshot.read_releases(needs.ancestry.releases_above(blockers.values()))
    stuck = [node for node in blockers.values() if node.deleting]
    return objects_involved(needs.view, [*starts, *stuck]) if stuck else nodes


async def _symptoms(snapshot: Snapshot, nodes: list[Node]) -> Symptoms:
    """Read a sample of the stuck objects in full, apart from Secrets and releases."""
    graph, api, view = snapshot.graph, snapshot.cache.api, snapshot.view()
    symptoms = Symptoms(webhook_registered=bool(snapshot.webhook_registered))
    nodes = [node for node in nodes if stored_kind(node.ref) != refs.SECRET]
    stuck = [node for node in nodes if node.deleting]
    by_kind: dict[str, list[Node]] = {}
    for node in (*stuck, *(one for one in nodes if Flag.PAUSED in one.flags and not one.deleting)):
        sample = by_kind.setdefault(node.ref.kind, [])
        if len(sample) < READ_PER_KIND or Flag.PAUSED in node.flags:
            sample.append(node)

    async def read(ref: Ref) -> None:
        with suppress(ApiError):
            if body := await api.get(graph.kinds[ref.kind], ref.namespace, ref.name):
                symptoms.read_stuck(view, ref, body)

    await asyncio.gather(*(read(node.ref) for sample in by_kind.values() for node in sample))
    for release in list(dict.fromkeys(node.release for node in stuck if node.release))[:MAX_RELEASE_RECORDS]:
        if chart := await _chart(snapshot, release):
            workloads = (ref for ref in chart.objects if ref.kind in refs.WORKLOADS)
            symptoms.lost_workloads[release] = [ref for ref in workloads if view.is_missing(ref)]
    return symptoms


async def _chart(snapshot: Snapshot, release: Ref) -> Chart | None:
    """A release's chart, from its newest release record. `--keep-history` leaves that after an uninstall."""
    secrets = snapshot.graph.linked(LinkType.RECORDS, release)
    revisions = {one.details.number: one for one in secrets if isinstance(one.details, Revision)}
    if revisions:
        with suppress(ApiError):
            return await fetch_release_record(snapshot.cache, revisions[max(revisions)], ReleaseRecord.chart)
    return None
