"""Sets a claim's volume to `Retain` and marks it, so that the claim can go and leave its data."""

from webhook.cluster.cache import Cache
from webhook.cluster.discovery import NAMESPACES, VOLUMES
from webhook.cluster.errors import ApiError
from webhook.graph.fields import Json
from webhook.graph.kept_volumes import KeptState, KeptVolume, read_kept
from webhook.graph.node import Node
from webhook.graph.refs import CLAIM, namespace_ref
from webhook.needs.view import View
from webhook.volumes.choice import is_to_be_kept, kept_on, volume_at_risk
from webhook.volumes.marks import keeping, new_record

# The claim's controllers and the provisioner change a volume a few times while its claim goes.
CONFLICT_TRIES = 5


async def keep_volume(
    cache: Cache, body: Json, user: str, now: float, seconds: int, *, dry_run: bool = False
) -> KeptVolume | None:
    """Keep the volume of the claim in `body`. None if there is none to keep. Raises `ClusterError`.

    The graph spares a read: if it is out of date, the patch fails. Only a "no" has to be confirmed.
    """
    graph, claim = cache.graph, cache.node(CLAIM, body)
    name = volume_at_risk(graph, claim)
    if name is None:
        return None
    for tries in range(CONFLICT_TRIES):
        if tries:
            await cache.refresh([name])
        volume = graph.get(name)
        if claim.deleting and _is_settled(claim, kept_on(volume)):
            return None
        if volume and is_to_be_kept(View(graph, cache.catalog, now), claim):
            namespace = await _namespace(cache, claim.ref.namespace)
            record = new_record(body, namespace, user, now, seconds)
            patch = keeping(volume.uid, volume.version, record)
            try:
                return read_kept(await cache.api.patch(VOLUMES, "", name.name, patch, dry_run=dry_run))
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
        elif tries:
            return None
    raise ApiError(409, f"{name} keeps changing")


def _is_settled(claim: Node, kept: KeptVolume | None) -> bool:
    """Whether a terminating claim's volume is kept already, or someone has since given it its policy back."""
    return kept is not None and (kept.claim_uid == claim.uid or kept.state is KeptState.FREED)


async def _namespace(cache: Cache, name: str) -> Json:
    """A Namespace's metadata, which the graph lacks. All its claims share one read."""
    node = cache.graph.get(namespace_ref(name))
    body = await cache.shared_read(
        ("namespace", name, node and node.version),
        lambda: cache.api.find(NAMESPACES, "", name, metadata_only=True),
        keep=True,
    )
    return body or {"metadata": {"name": name}}
