"""Elects, by a Lease, the one replica that runs the loops which write to the cluster.

The `kubernetes` client's own election is not used. It polls and never gives a Lease up, so each restart would
leave a time with no leader.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from webhook.cluster.changes import ChangeNotifier
from webhook.cluster.discovery import LEASES
from webhook.cluster.errors import ClusterError
from webhook.graph.fields import Json, dig, mapping, resource_version, text
from webhook.runtime.context import Context
from webhook.runtime.named_objects import NamedObjects
from webhook.telemetry import metrics
from webhook.telemetry.log import log

LEASE_NAME = "pruneguard"
STEP_DOWN_SECONDS = 2

LeaderLoop = Callable[[], Coroutine[Any, Any, object]]


async def run_as_leader(context: Context, loops: Sequence[LeaderLoop]) -> None:
    """Run `loops` whenever this replica holds the Lease, until cancelled."""
    election = _Election(context)
    watch = asyncio.create_task(election.leases.follow())
    try:
        while True:
            await election.acquire()
            log("leading", identity=election.identity)
            metrics.LEADER.set(1)
            async with asyncio.TaskGroup() as group:
                running = [group.create_task(loop()) for loop in loops]
                cause = await election.keep_renewing()
                for task in running:
                    task.cancel()
            metrics.LEADER.set(0)
            log("leadership-lost", logging.WARNING, cause=cause)
    finally:
        metrics.LEADER.set(0)
        watch.cancel()
        await election.step_down()


class _Election:
    """One replica's part in the election: acquiring, renewing and giving up the Lease."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seconds = context.settings.lease_seconds
        self._changed = ChangeNotifier()
        self._renewed = 0.0
        self.leases = NamedObjects(context, LEASES, {LEASE_NAME}, self._changed.notify)
        # Host name and address are unique among live replicas. They survive a container's restart, so a
        # restarted leader recognises its own Lease.
        self.identity = f"{socket.gethostname()}_{context.settings.listen}"

    @property
    def _holder(self) -> str:
        return text(self.leases.get(LEASE_NAME), "spec", "holderIdentity")

    async def acquire(self) -> None:
        """Return once this replica holds the Lease."""
        # Clocks differ between nodes, so `renewTime` is not used. The Lease has expired once this replica has
        # seen no change to it for the Lease's duration.
        seen, since, backoff = -1, 0.0, 0.5
        while True:
            count, lease = self._changed.count, self.leases.get(LEASE_NAME) or {}
            if resource_version(lease) != seen:
                seen, since = resource_version(lease), time.monotonic()
            left = since + (dig(lease, "spec", "leaseDurationSeconds") or self._seconds) - time.monotonic()
            if self._holder not in ("", self.identity) and left > 0:
                await self._changed.wait_since(count, left)
                continue
            try:
                if await self._write(self.identity):
                    return
            except ClusterError as error:
                metrics.LOOP_FAILURES.labels("election").inc()
                log("loop-failed", logging.WARNING, loop="election", cause=str(error))
                await asyncio.sleep(backoff)
                backoff = min(backoff * 2, self._seconds / 3)

    async def keep_renewing(self) -> str:
        """Renew the Lease until that fails, and return the cause.

        It gives up after two thirds of the Lease's duration, well before another replica may take over.
        """
        cause = "the API server did not answer"
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(self._renewed + self._seconds * 2 / 3 - time.monotonic()):
                    await asyncio.sleep(self._seconds / 5)
                    if self._holder not in ("", self.identity):
                        return f"{self._holder} holds the Lease"
                    try:
                        await self._write(self.identity)
                    except ClusterError as error:
                        cause = str(error)
        return cause

    async def step_down(self) -> None:
        """Give the Lease up if this replica holds it, so that another can lead at once."""
        with suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(STEP_DOWN_SECONDS):
                # A write that was cancelled may have got through.
                await self.leases.refresh()
                if self._holder == self.identity:
                    await self._write("")

    async def _write(self, holder: str) -> bool:
        """Write the Lease with `holder`. False if someone else has changed it since it was last seen."""
        context, old, started = self._context, self.leases.get(LEASE_NAME), time.monotonic()
        now = datetime.fromtimestamp(context.clock(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Json = mapping(old, "spec") | {"renewTime": now, "leaseDurationSeconds": self._seconds}
        if holder and holder != self._holder:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        metadata = mapping(old, "metadata") | {
            "name": LEASE_NAME,
            "namespace": context.settings.namespace,
            "ownerReferences": context.store.owners,
        }
        if not await self.leases.write({"metadata": metadata, "spec": spec | {"holderIdentity": holder}}):
            return False
        self._renewed = started
        return True
