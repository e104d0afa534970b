"""Whether any replica of pruneguard is up, as far as the user may see."""

import asyncio
import time

from webhook.cli.snapshot import Snapshot
from webhook.cluster.discovery import LEASES
from webhook.cluster.errors import tolerating
from webhook.controllers.leader import LEASE_NAME
from webhook.graph.fields import Json, dig, text, timestamp
from webhook.graph.refs import SERVICE, Ref

# A leader that stops gives its Lease up, and another replica takes it within this time.
TAKE_OVER_SECONDS = 1


async def is_any_replica_up(snapshot: Snapshot) -> bool | None:
    """None if the user may not see that.

    The API server calls only the ready Pods behind the Service. A server with no Service shows by its Lease.
    """
    api, namespace = snapshot.cache.api, snapshot.own_namespace
    with tolerating(403):
        if (is_ready := await snapshot.has_ready_pod(Ref(SERVICE, namespace, "pruneguard"))) is not None:
            return is_ready
        if _is_held(await api.get(LEASES, namespace, LEASE_NAME)):
            return True
        await asyncio.sleep(TAKE_OVER_SECONDS)
        return _is_held(await api.get(LEASES, namespace, LEASE_NAME))
    return None


def _is_held(lease: Json | None) -> bool:
    expires_at = timestamp(lease, "spec", "renewTime") + (dig(lease, "spec", "leaseDurationSeconds") or 0)
    return text(lease, "spec", "holderIdentity") != "" and time.time() < expires_at
