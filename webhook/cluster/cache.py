"""The graph of a live cluster, filled by watches or by lists, and corrected by direct reads."""

import asyncio
from collections.abc import Iterable

from webhook.cluster.api import Api
from webhook.cluster.discovery import discover
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.shared_reads import SharedReads
from webhook.cluster.signal import Signal
from webhook.cluster.sync_state import SyncState
from webhook.cluster.watch import LATEST, WATCH_SECONDS, Watch
from webhook.graph.fields import Json, items, resource_version, text
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import CRD, RELEASE, SECRET, UNINDEXED, ApiKind, Ref
from webhook.profiles.catalog import Catalog
from webhook.telemetry import metrics
from webhook.telemetry.log import log_failure

PARALLEL_LISTS = 2
PARALLEL_READS = 16


class Cache:
    def __init__(self, api: Api, catalog: Catalog, watch_seconds: int = WATCH_SECONDS) -> None:
        self.api = api
        self.catalog = catalog
        self.graph = Graph()
        self.changed = Signal()
        self.shared_read = SharedReads()
        self.complete = asyncio.Event()  # every kind has been listed once, or has been found unreadable
        self._watch_seconds = watch_seconds
        self._watches: dict[str, Watch] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._following = False
        self._sync_state = SyncState(self.graph.unread, self.complete)
        self._lists = asyncio.Semaphore(PARALLEL_LISTS)
        self._reads = asyncio.Semaphore(PARALLEL_READS)

    async def load(self) -> None:
        """Fill the graph once, with no watch. Kinds that cannot be listed end up in `graph.unread`."""

        async def list_kind(watch: Watch) -> None:
            try:
                await watch.relist()
            except ApiError as error:
                self.graph.unread[watch.kind.kind] = str(error)

        for kind in await discover(self.api):
            self._serve(kind)
        await asyncio.gather(*map(list_kind, tuple(self._watches.values())))
        self.complete.set()

    async def follow(self) -> None:
        """Keep the graph current until cancelled."""
        kinds = await discover(self.api)
        self._following = True
        try:
            for kind in kinds:
                self._serve(kind)
            await asyncio.Future()
        finally:
            self._following = False
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def use(self, catalog: Catalog) -> None:
        """Read every object again under other profiles. The graph stays in use meanwhile."""
        self.catalog = catalog
        for watch in tuple(self._watches.values()):
            self._start(watch.kind)

    def node(self, kind: str, body: Json) -> Node:
        return self.catalog.node(kind, body, self.graph.kinds)

    async def refresh(self, refs: Iterable[Ref] = (), scopes: Iterable[tuple[str, str]] = ()) -> None:
        """Read objects, and all of a kind in a namespace ("" for all), from the API into the graph."""
        reads = [self._refresh_object(ref) for ref in set(refs)]
        reads += [self._refresh_scope(*scope) for scope in set(scopes)]
        for outcome in await asyncio.gather(*reads, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _refresh_object(self, ref: Ref) -> None:
        if ref.kind == RELEASE:
            return await self._refresh_scope(SECRET, ref.namespace, ref)
        if not self.graph.knows(ref.kind) and ref.kind not in self._sync_state.pending:
            return None
        kind, known = self.graph.kinds[ref.kind], self.graph.get(ref)
        async with self._reads:
            body = await self.api.find(kind, *ref[1:], metadata_only=not self.catalog.reads_body(ref.kind))
        if body is not None:
            self._correct(ref.kind, body)
        elif known is not None and (now := self.graph.get(ref)) and now.uid == known.uid:
            self._remove(now)
        return None

    async def _refresh_scope(self, kind: str, namespace: str, release: Ref | None = None) -> None:
        if not self.graph.knows(kind) and kind not in self._sync_state.pending:
            return
        served = self.graph.kinds[kind]
        labels = f"owner=helm,name={release.name}" if release else ""
        present, version = set(), 0
        async with self._reads:
            pages = self.api.pages(
                served, namespace, metadata_only=not self.catalog.reads_body(kind), labels=labels
            )
            try:
                async for page in pages:
                    version = page.version
                    for body in page.objects():
                        present.add(_identity(body))
                        self._correct(kind, body)
            except ApiError as error:
                if error.code != 404:
                    raise
                version = LATEST  # the CRD has gone, and its objects with it
        if release:
            self._drop_absent(self.graph.linked(LinkType.RECORDS, release), present, version)
        else:
            within = namespace if namespace and served.namespaced else None
            self._drop_absent(self.graph.of_kind(kind, within), present, version)

    def _correct(self, kind: str, body: Json) -> None:
        # A watch that is already past this version may have seen the object go.
        watch, version = self._watches.get(kind), resource_version(body)
        if watch is not None and version > watch.version:
            self._put(kind, body, replaces=version - 1)

    def _put(self, kind: str, body: Json, *, replaces: int) -> None:
        """`replaces` is the latest version of the object that gives way to this one."""
        known = self.graph.get(Ref(kind, *_identity(body)))
        if known is not None and known.version > replaces:
            return
        try:
            node = self.node(kind, body)
        except Exception as error:  # one odd object must not stop the watch of its kind
            log_failure("object-skipped", error, kind=kind, name="/".join(_identity(body)))
            return
        self.graph.put(node)
        if kind == CRD and isinstance(node.details, ApiKind):
            established = any(
                (text(condition, "type"), text(condition, "status")) == ("Established", "True")
                for condition in items(body, "status", "conditions")
            )
            if established and node.details.version:
                self._serve(node.details)
            elif established:
                self._retire(node.details.kind)
        self.changed.fire()

    def _remove(self, node: Node) -> None:
        self.graph.remove(node.ref)
        if isinstance(node.details, ApiKind) and self._defines(node.details):
            self._retire(node.details.kind)
        self.changed.fire()

    def _defines(self, kind: ApiKind) -> bool:
        """A CRD whose names were never accepted does not stand for the kind that it claims."""
        return kind.kind in self.graph.kinds and self.graph.kinds[kind.kind].plural == kind.plural

    def _drop_absent(self, nodes: list[Node], present: set[tuple[str, str]], version: int) -> None:
        for node in nodes:
            if node.ref[1:] not in present and node.version <= version:
                self._remove(node)

    def _serve(self, kind: ApiKind) -> None:
        if self.graph.kinds.get(kind.kind) == kind:
            return
        self.graph.kinds[kind.kind] = kind
        if kind.kind in UNINDEXED:
            self.graph.unread[kind.kind] = "not indexed"
            return
        if self._following and kind.kind not in self._watches:
            self._sync_state.expect(kind.kind)
        self._start(kind)

    def _start(self, kind: ApiKind) -> None:
        whole = self.catalog.reads_body(kind.kind)
        self._watches[kind.kind] = watch = Watch(
            self.api,
            kind,
            _KindSink(self, kind.kind),
            metadata_only=not whole,
            page_size=5 if kind.kind == CRD else 200 if whole else 500,
            seconds=self._watch_seconds,
            lists=self._lists,
        )
        if self._following:
            if kind.kind in self._tasks:
                self._tasks[kind.kind].cancel()
            self._tasks[kind.kind] = asyncio.create_task(watch.run())

    def _retire(self, kind: str) -> None:
        if kind not in self._watches:
            return
        if task := self._tasks.pop(kind, None):
            task.cancel()
        del self.graph.kinds[kind], self._watches[kind]
        self._sync_state.settle(kind)
        self._drop_kind(kind)

    def _drop_kind(self, kind: str) -> None:
        for node in self.graph.of_kind(kind):
            self.graph.remove(node.ref)
        self.changed.fire()

    def _listed(self, kind: str, present: set[tuple[str, str]], version: int) -> None:
        self._drop_absent(self.graph.of_kind(kind), present, version)
        self._sync_state.settle(kind)
        self.changed.fire()

    def _failed(self, kind: str, error: ClusterError) -> None:
        metrics.RELISTS.inc()
        if self._sync_state.give_up(kind, error):
            self._drop_kind(kind)


class _KindSink:
    def __init__(self, cache: Cache, kind: str) -> None:
        self._cache, self._kind = cache, kind

    def put(self, body: Json, as_of: int) -> None:
        self._cache._put(self._kind, body, replaces=as_of)

    def remove(self, body: Json) -> None:
        known = self._cache.graph.get(Ref(self._kind, *_identity(body)))
        if known is not None and known.version <= resource_version(body):
            self._cache._remove(known)

    def listed(self, present: set[tuple[str, str]], version: int) -> None:
        self._cache._listed(self._kind, present, version)

    def failed(self, error: ClusterError) -> None:
        self._cache._failed(self._kind, error)


def _identity(body: Json) -> tuple[str, str]:
    return text(body, "metadata", "namespace"), text(body, "metadata", "name")
