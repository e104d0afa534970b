"""Keeps the volumes of the claims that only pruneguard holds, since those go the moment that it does."""

import time

from webhook.cli.snapshot import Snapshot
from webhook.cluster.api import Api
from webhook.cluster.discovery import CLAIMS
from webhook.cluster.errors import ClusterError
from webhook.controllers.volumes.keeping import keep_volume
from webhook.formatting.text import printable
from webhook.graph.kept_volumes import KEEP_SECONDS
from webhook.graph.refs import VOLUME, Ref
from webhook.planning.awaited_confirmations import awaited_confirmations
from webhook.volumes.choice import volume_at_risk
from webhook.volumes.words import left_to_free, name_volume

USER = "pruneguard retire"


async def keep_held_volumes(api: Api, snapshot: Snapshot) -> list[str]:
    """Returns lines on that, and on every kept volume. A failure must not stop the uninstall."""
    cache, lines = snapshot.cache, []
    cache.api = api  # the session of the snapshot has ended while the user was asked
    held = {
        loss.node.ref: loss.node for _, losses in awaited_confirmations(snapshot.view()) for loss in losses
    }
    for claim in (node for node in held.values() if volume_at_risk(cache.graph, node)):
        try:
            body = await api.find(CLAIMS, claim.ref.namespace, claim.ref.name, metadata_only=False)
            if body and (kept := await keep_volume(cache, body, USER, time.time(), KEEP_SECONDS)):
                lines.append(f"The {name_volume(kept)} of {claim.ref} is kept, so that its data stays.")
                await cache.refresh([Ref(VOLUME, "", kept.name)])
        except ClusterError as error:
            lines.append(f"The volume of {claim.ref} could not be kept: {error}")
    return [*map(printable, lines), *left_to_free(cache.graph)]
