"""Notes what a Helm release's Pods create, so that it can be reported once the release has gone.

Kubernetes does not record who has created an object, and Helm knows only what it has applied itself.
"""

import asyncio

from webhook.admission.review import WRITE_WAIT_SECONDS, Request, decode_object
from webhook.graph.fields import text
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Creations
from webhook.graph.refs import RELEASE, Ref
from webhook.graph.releases import release_ref, status_of
from webhook.runtime.context import Context

MAX_RELEASES = 1000
MAX_OBJECTS = 200  # for each release
MAX_PENDING = 256


class CreationObserver:
    """Stores a `Creations` record for each release whose hooks or workloads create objects with no owner."""

    def __init__(self, context: Context) -> None:
        self._context, self._pending = context, 0
        self._storing = asyncio.Lock()  # writes to one record would conflict with each other

    def note(self, request: Request) -> None:
        """Take in the review of a CREATE. Confirming and storing what it shows goes on in the background."""
        pod = request.user_info.pod
        if not (request.has_effects and pod) or self._pending >= MAX_PENDING:
            return
        metadata = decode_object(request.object)["metadata"]
        ref = request.ref(text(metadata, "name"))
        # It is looked up now, because a hook and its account may be deleted a moment later.
        if release := self._release_behind(pod.ref, pod.account):
            self._pending += 1
            work = self._store(release, ref, text(metadata, "uid"))
            self._context.background.start(work, "creation-not-stored", object=str(ref))

    def _release_behind(self, pod: Ref, account: Ref) -> Ref | None:
        """The release of the Pod's workload or hook, or else of its account. None for a deployer's Pod."""
        graph, deployers = self._context.graph, self._context.cache.catalog.deployer_refs
        nodes = graph.find([pod])
        for _ in range(2):  # its ReplicaSet or Job, and that one's Deployment or CronJob
            nodes += graph.owners(nodes[-1])[:1] if nodes else []
        if any(not deployers.isdisjoint(node.targets(LinkType.CONTROLS)) for node in nodes):
            return None
        nodes += graph.find([account])
        named = next(filter(None, (release_ref(graph, node) for node in nodes)), None)
        return named or _release_running(graph, nodes)

    async def _store(self, release: Ref, ref: Ref, uid: str) -> None:
        graph = self._context.graph

        def add(old: Creations | None) -> Creations | None:
            if old is None and len(list(graph.records.all(Creations))) >= MAX_RELEASES:
                return None
            known = old.objects if old else {}
            objects = {key: one for key, one in known.items() if graph.get_same(one, key)}
            return Creations(release, objects | {uid: ref}) if len(objects) < MAX_OBJECTS else None

        try:
            if await self._context.cache.changed.wait_until(
                lambda: graph.get_same(ref, uid), WRITE_WAIT_SECONDS
            ):
                async with self._storing:
                    await self._context.store.update(Creations, release.path, add)
        finally:
            self._pending -= 1


def _release_running(graph: Graph, nodes: list[Node]) -> Ref | None:
    """For a hook with no stamp, as in audit mode: the one release beside it that Helm is working on."""
    hook = next((node for node in nodes if node.marks.hook), None)
    releases = graph.of_kind(RELEASE, hook.ref.namespace) if hook else []
    busy = [one.ref for one in releases if one.deleting or status_of(one).startswith("pending-")]
    return busy[0] if len(busy) == 1 else None
