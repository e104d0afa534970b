"""Unregisters pruneguard, so that the API server sends it no more reviews."""

from webhook.cluster.api import Api
from webhook.cluster.discovery import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from webhook.controllers.registration.webhooks import NAME
from webhook.graph.fields import text


async def unregister(api: Api) -> int:
    """Delete both webhook configurations, and return how many there were."""
    deleted = 0
    for kind in (VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS):
        if live := await api.get(kind, "", NAME, metadata_only=True):
            deleted += await api.delete(kind, "", NAME, uid=text(live, "metadata", "uid"))
    return deleted
