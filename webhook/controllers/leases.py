"""Removing the Leases that the Pods of an uninstalled release held."""

from collections.abc import Awaitable, Callable

from webhook.cluster.discovery import LEASES
from webhook.controllers.context import Context
from webhook.graph.fields import timestamp
from webhook.graph.records import Uninstall
from webhook.graph.refs import POD, Ref
from webhook.hooks.holders import is_pod_of, remaining_pods
from webhook.hooks.orphans import SYSTEM_NAMESPACES, Lease, read_lease
from webhook.hooks.usage import has_finished

# Leader election renews every two seconds by default, so a holder that is still running shows itself.
QUIET_SECONDS = 3.0

Remove = Callable[[Ref, str, int], Awaitable[None]]


class LeaseSweep:
    """Of one uninstall. Leases are not watched, so they are listed when its Pods change."""

    def __init__(self, context: Context, remove: Remove) -> None:
        self._context, self._remove = context, remove
        self._pods: frozenset[str] | None = None
        self._suspects: dict[str, tuple[int, float]] = {}  # by UID: its version, and when it is due
        self._settled: set[str] = set()

    async def step(self, uninstall: Uninstall, pods: frozenset[str]) -> float | None:
        """`pods` are the UIDs of those that remain. Returns the seconds until a Lease is due, if one is."""
        namespace, clock = uninstall.release.namespace, self._context.clock
        if namespace in SYSTEM_NAMESPACES or not (uninstall.pods or uninstall.pod_makers):
            return None
        if pods != self._pods or any(due <= clock() for _, due in self._suspects.values()):
            suspects = {}
            for lease in map(read_lease, await self._context.api.list_all(LEASES, namespace)):
                if lease.uid in self._settled or not await self._is_abandoned(uninstall, lease):
                    continue
                version, due = self._suspects.get(lease.uid, (lease.version, clock() + QUIET_SECONDS))
                if version == lease.version and due > clock():
                    suspects[lease.uid] = (version, due)
                    continue
                if version == lease.version:
                    await self._remove(lease.ref, lease.uid, version)
                self._settled.add(lease.uid)
            self._pods, self._suspects = pods, suspects
        return min((max(due - clock(), 0.0) for _, due in self._suspects.values()), default=None)

    async def _is_abandoned(self, uninstall: Uninstall, lease: Lease) -> bool:
        graph = self._context.graph
        if lease.claimed or not graph.knows(POD):
            return False
        if not lease.holder:  # a Pod that stops gracefully may give its Lease up
            return lease.uid in uninstall.leases and not remaining_pods(graph, uninstall)
        if not is_pod_of(uninstall, lease.holder):
            return False
        pod = await self._context.api.get(graph.kinds[POD], lease.ref.namespace, lease.holder)
        if pod is None or has_finished(self._context.mirror.node(POD, pod)):
            return True
        # The reinstalled StatefulSet's Pod has the name of the one that last renewed the Lease.
        created = timestamp(pod, "metadata", "creationTimestamp")
        return created > lease.renewed_at and created >= int(uninstall.at)
