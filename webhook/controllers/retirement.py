"""Taking pruneguard out of the path of requests, and finding the deletes that it leaves undone."""

from webhook.cluster.api import Api
from webhook.cluster.discovery import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, discover
from webhook.cluster.signal import Signal
from webhook.cluster.store import Store
from webhook.controllers.webhooks import NAME
from webhook.graph.fields import text
from webhook.graph.graph import Graph
from webhook.graph.records import Deferral


async def unregister(api: Api) -> int:
    """Delete both webhook configurations, and return how many there were."""
    deleted = 0
    for kind in (VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS):
        if live := await api.get(kind, "", NAME, metadata_only=True):
            deleted += await api.delete(kind, "", NAME, uid=text(live, "metadata", "uid"))
    return deleted


async def undone(api: Api, namespace: str) -> tuple[Graph, list[Deferral]]:
    """The deferred deletes, oldest first, and a graph that knows only the cluster's kinds."""
    graph = Graph(await discover(api))
    await Store(api, namespace, graph.records, Signal()).refresh()
    return graph, sorted(graph.records.all(Deferral), key=lambda deferral: deferral.at)
