"""The leader's loop over kept volumes: it frees them on time, and ends the keeping if a claim stays.

All its state is on the volumes, and every patch names the version that it rests on. So a restart loses
nothing, and neither a second leader nor a `restore` can be overtaken.
"""

import math
from collections.abc import Awaitable

from webhook.cluster.discovery import CLAIMS, VOLUMES
from webhook.cluster.errors import ApiError, ClusterError
from webhook.controllers.volumes.keeping import keep_volume
from webhook.graph.kept_volumes import KeptState, KeptVolume
from webhook.graph.node import Node
from webhook.graph.refs import CLAIM, VOLUME, Ref
from webhook.needs.losses import storage_partner
from webhook.needs.view import View
from webhook.runtime.context import Context
from webhook.runtime.loop import on_cluster_change
from webhook.telemetry import metrics
from webhook.telemetry.log import log
from webhook.volumes.choice import (
    MAX_PER_CLAIM,
    holder_of,
    is_overdue,
    is_to_be_kept,
    kept_on,
    kept_volumes,
    surplus,
    volume_at_risk,
)
from webhook.volumes.marks import ending, freeing
from webhook.volumes.words import name_volume

# The API server gives a request up after a minute. A claim that is intact by then was refused by another
# webhook, or has been restored.
SETTLE_SECONDS = 60
RECOUNT_SECONDS = 300  # a volume becomes overdue with no change to the graph
UNKNOWN_USER = "someone"


async def follow_kept_volumes(context: Context) -> None:
    gauges = [metrics.KEPT_BYTES, *map(metrics.KEPT_VOLUMES.labels, ("kept", "overdue"))]
    await on_cluster_change("kept-volumes", context, KeptVolumes(context).run_once, gauges=gauges)


class KeptVolumes:
    """One leader's passes over the kept volumes."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # When this leader first saw each record. A record's own time may come from a laptop's clock.
        self._first_seen: dict[tuple[str, float], float] = {}

    async def run_once(self) -> float:
        """Returns the seconds until something is next due. One volume's failure holds up no other."""
        context, graph, now = self._context, self._context.graph, self._context.clock()
        volumes = kept_volumes(graph)
        _export(volumes, now)
        if context.switched_off or not (graph.knows(CLAIM) and graph.knows(VOLUME)):
            return RECOUNT_SECONDS
        self._first_seen = {
            (one.name, one.at): self._first_seen.get((one.name, one.at), now) for one in volumes
        }
        too_many = surplus(volumes)
        due = {one: now if one in too_many else self._due_at(one) for one in volumes}
        failures = [await _failure_of(self._keep_late(claim)) for claim in self._missed_claims()]
        failures += [await _failure_of(self._settle(one)) for one in volumes if due[one] <= now]
        if failure := next(filter(None, failures), None):
            raise failure
        return min([RECOUNT_SECONDS, *(at - now for at in due.values() if at > now)])

    def _due_at(self, kept: KeptVolume) -> float:
        holder = holder_of(self._context.graph, kept)
        if holder and not holder.deleting:
            return self._first_seen[kept.name, kept.at] + min(SETTLE_SECONDS, kept.until - kept.at)
        return kept.until if kept.state is KeptState.KEPT else math.inf

    async def _settle(self, kept: KeptVolume) -> None:
        """Free a volume, or end its keeping, if that still holds once its claim has been read live."""
        context, graph, is_expired = self._context, self._context.graph, self._context.clock() >= kept.until
        volume = graph.get(Ref(VOLUME, "", kept.name))
        rivals = [] if is_expired else [Ref(VOLUME, "", one.name) for one in kept_volumes(graph, kept.claim)]
        if volume is None or not (claim := storage_partner(volume)):
            return
        await context.cache.refresh([claim, *rivals])
        holder = holder_of(graph, kept)
        if holder is None and kept.state is KeptState.KEPT:
            if is_expired:
                await self._free(volume, kept, "its time is up")
            elif kept in surplus(kept_volumes(graph, kept.claim)):
                await self._free(volume, kept, f"{MAX_PER_CLAIM} of that name have lived longer")
            return
        # Under `Delete`, a volume is destroyed if it still counts as released, or its claim takes another.
        has_it = holder and not holder.deleting and storage_partner(holder) == volume.ref
        if has_it and kept.state is not KeptState.KEPT:
            await context.api.patch(VOLUMES, "", kept.name, ending(kept))
            log("volume-put-back", volume=kept.name, claim=kept.claim.path)

    async def _free(self, volume: Node, kept: KeptVolume, why: str) -> None:
        await self._context.api.patch(VOLUMES, "", kept.name, freeing(kept))
        message = f"pruneguard frees the {name_volume(kept)} of {kept.claim}, as {why}."
        self._context.events.emit(volume.ref, volume.uid, "VolumeFreed", message, warning=False)
        log("volume-freed", volume=kept.name, claim=kept.claim.path, why=why)

    def _missed_claims(self) -> list[Node]:
        """The claims that were deleted with no review, as in an outage, and that a Pod still holds."""
        context, graph = self._context, self._context.graph
        if not context.settings.keeps_volumes:
            return []
        view = View(graph, context.cache.catalog, context.clock())
        going = ((claim, volume_at_risk(graph, claim)) for claim in graph.of_kind(CLAIM) if claim.deleting)
        unmarked = (claim for claim, name in going if name and not kept_on(graph.get(name)))
        return [claim for claim in unmarked if is_to_be_kept(view, claim)]

    async def _keep_late(self, claim: Node) -> None:
        context, seconds = self._context, self._context.settings.keep_volumes_seconds
        body = await context.api.get(CLAIMS, claim.ref.namespace, claim.ref.name)
        is_same = body is not None and body["metadata"]["uid"] == claim.uid
        if (
            body
            and is_same
            and (kept := await keep_volume(context.cache, body, UNKNOWN_USER, context.clock(), seconds))
        ):
            log("volume-kept", volume=kept.name, claim=kept.claim.path, user=UNKNOWN_USER)


async def _failure_of(work: Awaitable[None]) -> ClusterError | None:
    """A volume that has changed or gone is no failure: its watch starts another pass."""
    try:
        await work
    except ClusterError as error:
        return None if isinstance(error, ApiError) and error.code in (404, 409) else error
    return None


def _export(volumes: list[KeptVolume], now: float) -> None:
    overdue = sum(is_overdue(one, now) for one in volumes)
    metrics.KEPT_VOLUMES.labels("kept").set(len(volumes) - overdue)
    metrics.KEPT_VOLUMES.labels("overdue").set(overdue)
    metrics.KEPT_BYTES.set(sum(one.size for one in volumes))
