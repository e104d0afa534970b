"""Removes the Leases that the Pods of an uninstalled release held."""

from collections.abc import Awaitable, Callable

from webhook.cluster.discovery import LEASES
from webhook.diagnosis.leftovers.orphans import SYSTEM_NAMESPACES, Lease, read_lease
from webhook.graph.fields import Json, timestamp
from webhook.graph.records import Uninstall
from webhook.graph.refs import POD, Ref
from webhook.hooks.sweep.release_pods import is_pod_of, remaining_pods
from webhook.runtime.context import Context

# How long a Lease must stay unchanged before it is removed. Leader election renews every two seconds by
# default, so a holder that is still running changes it within this time.
QUIET_SECONDS = 3.0

Remove = Callable[[Ref, str, int], Awaitable[None]]  # takes a Lease's ref, UID and resource version


class LeaseSweep:
    """Removes the Leases of one uninstall. Leases are not watched, so it lists them when the Pods change."""

    def __init__(self, context: Context, remove: Remove) -> None:
        self._context, self._remove = context, remove
        self._pods: frozenset[str] | None = None
        self._candidates: dict[str, tuple[int, float]] = {}  # by UID: version, and time of removal
        # The UIDs of the Leases that were passed to `remove`, or were renewed.
        self._decided: set[str] = set()

    async def step(self, uninstall: Uninstall, pods: frozenset[str]) -> float | None:
        """Remove the abandoned Leases that have stayed unchanged for `QUIET_SECONDS`.

        `pods` are the UIDs of the release's remaining Pods. Returns the seconds until the next Lease is due,
        if there is one.
        """
        namespace, clock = uninstall.release.namespace, self._context.clock
        if namespace in SYSTEM_NAMESPACES or not (uninstall.pods or uninstall.pod_makers):
            return None
        now = clock()
        if pods != self._pods or any(due <= now for _, due in self._candidates.values()):
            abandoned = await self._abandoned(uninstall)
            candidates, quiet_until = {}, clock() + QUIET_SECONDS
            for lease in abandoned:
                version, due = self._candidates.get(lease.uid, (lease.version, quiet_until))
                if version == lease.version and due > now:
                    candidates[lease.uid] = (version, due)
                    continue
                if version == lease.version:
                    await self._remove(lease.ref, lease.uid, version)
                self._decided.add(lease.uid)
            self._pods, self._candidates = pods, candidates
        return min((max(due - clock(), 0.0) for _, due in self._candidates.values()), default=None)

    async def _abandoned(self, uninstall: Uninstall) -> list[Lease]:
        """The Leases whose holder was a Pod of the release, and has stopped.

        Each Pod is read only once, so that all its Leases are removed and reported together.
        """
        api, graph, namespace = self._context.api, self._context.graph, uninstall.release.namespace
        listed = map(read_lease, await api.list_all(LEASES, namespace))
        leases = [lease for lease in listed if not lease.claimed and lease.uid not in self._decided]
        if not graph.knows(POD):
            return []
        names = {lease.holder for lease in leases if lease.holder and is_pod_of(uninstall, lease.holder)}
        holders = {name: await api.get(graph.kinds[POD], namespace, name) for name in names}
        return [lease for lease in leases if self._is_abandoned(uninstall, lease, holders)]

    def _is_abandoned(self, uninstall: Uninstall, lease: Lease, holders: dict[str, Json | None]) -> bool:
        if not lease.holder:  # a Pod that stops gracefully may give its Lease up
            return lease.uid in uninstall.leases and not remaining_pods(self._context.graph, uninstall)
        if lease.holder not in holders:
            return False
        pod = holders[lease.holder]
        if pod is None or self._context.cache.node(POD, pod).has_finished:
            return True
        # After a reinstall, a StatefulSet's new Pod has the name of the old one that last renewed the Lease.
        created = timestamp(pod, "metadata", "creationTimestamp")
        return created > lease.renewed_at and created >= int(uninstall.at)
