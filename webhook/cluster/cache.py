"""Keeps the graph of a live cluster: fills it by watches or by lists, and corrects it by live reads."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from webhook.cluster.api import Api
from webhook.cluster.changes import ChangeNotifier
from webhook.cluster.discovery import api_service_of, discover, is_aggregated, is_extension, is_unserved
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.lanes import Lanes
from webhook.cluster.shared_reads import SharedReads
from webhook.cluster.sync_state import SyncState
from webhook.cluster.watch import LATEST, WATCH_SECONDS, Names, Watch, replaces_known
from webhook.graph.fields import Json, is_true, namespace_and_name, resource_version
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import API_SERVICE, CRD, RELEASE, SECRET, UNINDEXED, ApiKind, Ref
from webhook.profiles.catalog import Catalog
from webhook.profiles.conventions import MAY_NEED, is_intermediate_kind
from webhook.telemetry import metrics
from webhook.telemetry.log import log_failure

PARALLEL_READS = 16
COMMAND_PAGE_SECONDS = 10  # how long a command waits for a page of a custom or aggregated kind
MAX_REDISCOVERY_SECONDS = 60


class Cache:
    """The graph, and the watches behind it. The server calls `follow`; a command calls `load` once."""

    def __init__(self, api: Api, catalog: Catalog, watch_seconds: int = WATCH_SECONDS) -> None:
        self.api = api
        self.catalog = catalog
        self.graph = Graph()
        self.changed = ChangeNotifier()
        self.shared_read = SharedReads()
        self.synced = asyncio.Event()  # every kind has been listed once, or has been found unreadable
        self._watch_seconds = watch_seconds
        self._watches: dict[str, Watch] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._following = False
        self._with_references: set[str] = set()  # the kinds whose specs are read for conventional references
        self.sync_state = SyncState(self.graph, self.synced)
        self._lanes = Lanes(lambda kind: kind in self.essential_kinds(), self.sync_state.record_silence)
        self._aggregated_changed = ChangeNotifier()
        self._reads = asyncio.Semaphore(PARALLEL_READS)

    async def load(self) -> None:
        """Fill the graph once, with no watch. Kinds that cannot be listed end up in `graph.unread`."""
        failures: dict[str, ClusterError] = {}

        async def list_kind(watch: Watch) -> None:
            kind = watch.kind.kind
            watch.page_seconds = COMMAND_PAGE_SECONDS if is_extension(self.graph, kind) else None
            failures.pop(kind, None)
            try:
                await watch.relist()
            except TimeoutError:
                self.graph.unread[kind] = f"no answer in {COMMAND_PAGE_SECONDS} s"
            except ClusterError as error:
                if not (isinstance(error, ApiError) or is_extension(self.graph, kind)):
                    raise
                failures[kind] = error

        for kind in await discover(self.api):
            self._add_kind(kind)
        listed: dict[str, Watch] = {}
        # A kind gets a new watch, and is listed again, once it turns out that its specs are needed.
        while new := {kind: one for kind, one in self._watches.items() if listed.get(kind) is not one}:
            listed |= new
            await asyncio.gather(*map(list_kind, new.values()))
        # Only now does the graph show which kinds are aggregated.
        for name, failure in failures.items():
            if is_unserved(self.graph, name, failure):
                self._drop_objects_of(name)
            else:
                self.graph.unread[name] = str(failure)
        self.synced.set()

    async def follow(self) -> None:
        """Keep the graph current until cancelled."""
        kinds = await discover(self.api)
        self._following = True
        try:
            for kind in kinds:
                self._add_kind(kind)
            await self._follow_aggregated_apis()
        finally:
            self._following = False
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _follow_aggregated_apis(self) -> None:
        """Discover the kinds of aggregated APIs, which no watch announces.

        The API server's discovery lags behind an APIService, and a backend can gain a kind unannounced. So
        this asks soon after an APIService changes, and then less and less often.
        """
        graph, changed, pause = self.graph, self._aggregated_changed, 0.25
        while True:
            count = changed.count
            has_any = any(map(is_aggregated, graph.of_kind(API_SERVICE)))
            await changed.wait_since(count, pause if has_any else None)
            pause = min(pause * 2, MAX_REDISCOVERY_SECONDS) if changed.count == count else 0.25
            with suppress(ClusterError):  # the watches report an API server that cannot be reached
                for kind in await discover(self.api):
                    if is_aggregated(graph.get(api_service_of(kind))):
                        self._add_kind(kind)

    def essential_kinds(self) -> set[str]:
        """The kinds that needs rest on: the profiles read them, or one of their objects has a finalizer."""
        return self.catalog.essential_kinds.union(kind for kind, _ in self.graph.finalized.entries)

    def set_catalog(self, catalog: Catalog) -> None:
        """Switch to other profiles, and list every object again. The graph stays in use meanwhile."""
        self.catalog = catalog
        for watch in tuple(self._watches.values()):
            self._start_watch(watch.kind)

    def reads_body(self, kind: ApiKind) -> bool:
        """Whether the kind's objects are read whole, and not as metadata only."""
        return kind.kind in self._with_references or self.catalog.reads_body(kind)

    def node(self, kind: str, body: Json) -> Node:
        """The node for an object under the current profiles. It is not put into the graph."""
        return self.catalog.node(kind, body, self.graph.kinds)

    async def refresh(self, refs: Iterable[Ref] = (), scopes: Iterable[tuple[str, str]] = ()) -> None:
        """Update the graph by live reads. Each of `scopes` is a kind, and a namespace or "" for all."""
        reads = [self._refresh_object(ref) for ref in set(refs)]
        reads += [self._refresh_scope(*scope) for scope in set(scopes)]
        for outcome in await asyncio.gather(*reads, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _refresh_object(self, ref: Ref) -> None:
        if ref.kind == RELEASE:
            return await self._refresh_scope(SECRET, ref.namespace, ref)
        if not self.graph.knows(ref.kind) and ref.kind not in self.sync_state.pending:
            return None
        kind, known = self.graph.kinds[ref.kind], self.graph.get(ref)
        async with self._reads:
            try:
                body = await self.api.find(kind, *ref[1:], metadata_only=not self.reads_body(kind))
            except ApiError as error:
                if not is_unserved(self.graph, ref.kind, error):
                    raise
                body = None
        if body is not None:
            self._put_live(ref.kind, body)
        elif known is not None and (now := self.graph.get(ref)) and now.uid == known.uid:
            self._remove(now)
        return None

    async def _refresh_scope(self, kind: str, namespace: str, release: Ref | None = None) -> None:
        """List a kind in a namespace, or only the Secrets of `release`, and drop the nodes that have gone."""
        if not self.graph.knows(kind) and kind not in self.sync_state.pending:
            return
        served = self.graph.kinds[kind]
        labels = f"owner=helm,name={release.name}" if release else ""
        present, version = set(), 0
        async with self._reads:
            pages = self.api.pages(
                served, namespace, metadata_only=not self.reads_body(served), labels=labels
            )
            try:
                async for page in pages:
                    version = page.version
                    for body in page.take_objects():
                        present.add(namespace_and_name(body))
                        self._put_live(kind, body)
            except ApiError as error:
                if not is_unserved(self.graph, kind, error):
                    raise
                version = LATEST  # the CRD has gone, and its objects with it
        if release:
            self._drop_absent(self.graph.linked(LinkType.RECORDS, release), present, version)
        else:
            within = namespace if namespace and served.namespaced else None
            self._drop_absent(self.graph.of_kind(kind, within), present, version)

    def _put_live(self, kind: str, body: Json) -> None:
        # Ignore a version that the watch has passed: the watch may have seen the object's deletion since.
        watch, version = self._watches.get(kind), resource_version(body)
        if watch is not None and version > watch.version:
            self._put(kind, body, version)

    def _put(self, kind: str, body: Json, as_of: int, *, if_unchanged: bool = False) -> None:
        """Put an object into the graph. If it is an established CRD, start or stop watching its kind."""
        known = self.graph.get(Ref(kind, *namespace_and_name(body)))
        if known is not None and not replaces_known(known.version, body, as_of, if_unchanged=if_unchanged):
            return
        try:
            node = self.node(kind, body)
        except Exception as error:  # one odd object must not stop the watch of its kind
            log_failure("object-skipped", error, kind=kind, name="/".join(namespace_and_name(body)))
            return
        self.graph.put(node)
        if node.finalizers or is_intermediate_kind(kind):
            self._read_references_of(node)
        if kind == CRD and isinstance(node.details, ApiKind):
            established = is_true(body, "Established")
            if established and node.details.version:
                self._add_kind(node.details)
            elif established:
                self._remove_kind(node.details.kind)
        elif is_aggregated(node):
            self._aggregated_changed.notify()
        self.changed.notify()

    def _read_references_of(self, node: Node) -> None:
        """Start to read the specs of a kind once one of its objects has a finalizer, or is referred to."""
        kinds, served = self.graph.kinds, self.graph.kinds.get(node.ref.kind)
        wanted = [node.ref.kind] if served and MAY_NEED in self.catalog.conventions_for(node, served) else []
        wanted += [link.target.kind for link in node.links if is_intermediate_kind(link.target.kind)]
        for kind in wanted:
            if kind in self._watches and not self.reads_body(kinds[kind]):
                self._with_references.add(kind)
                if self._following and not self.synced.is_set():
                    self.sync_state.mark_pending(kind)
                self._start_watch(kinds[kind])

    def _remove(self, node: Node) -> None:
        self.graph.remove(node.ref)
        if isinstance(node.details, ApiKind) and self._is_served_as(node.details):
            self._remove_kind(node.details.kind)
        elif is_aggregated(node):
            for kind in [kind for kind in self.graph.kinds.values() if api_service_of(kind) == node.ref]:
                self._remove_kind(kind.kind)
            self._aggregated_changed.notify()
        self.changed.notify()

    def _is_served_as(self, kind: ApiKind) -> bool:
        """Whether the API serves the kind under this CRD's plural.

        It does not if the CRD's names conflict.
        """
        return kind.kind in self.graph.kinds and self.graph.kinds[kind.kind].plural == kind.plural

    def _drop_absent(self, nodes: list[Node], present: Names, version: int) -> None:
        """Remove the nodes that a list at `version` did not return, except those that are newer than it."""
        for node in nodes:
            if node.ref[1:] not in present and node.version <= version:
                self._remove(node)

    def _add_kind(self, kind: ApiKind) -> None:
        """Note that the API serves a kind, and start watching it unless the graph leaves that kind out."""
        if self.graph.kinds.get(kind.kind) == kind:
            return
        self.graph.kinds[kind.kind] = kind
        if kind.kind in UNINDEXED:
            self.graph.unread[kind.kind] = "not indexed"
            return
        if self._following and kind.kind not in self._watches:
            self.sync_state.mark_pending(kind.kind)
        self._start_watch(kind)

    def _start_watch(self, kind: ApiKind) -> None:
        needs_body = self.reads_body(kind)
        if kind.kind in self._watches:
            self._watches[kind.kind].is_replaced = True
        self._watches[kind.kind] = watch = Watch(
            self.api,
            kind,
            _KindHandler(self, kind.kind),
            metadata_only=not needs_body,
            # Pages are small because many kinds are listed at once, and Python keeps its peak memory.
            page_size=25 if kind.kind == CRD else 100 if needs_body else 125,
            seconds=self._watch_seconds,
            lanes=self._lanes,
        )
        if self._following:
            self.sync_state.stale.add(kind.kind)
            if kind.kind in self._tasks:
                self._tasks[kind.kind].cancel()
            self._tasks[kind.kind] = asyncio.create_task(watch.run())

    def _remove_kind(self, kind: str) -> None:
        """Forget a kind that is no longer served, with its watch and its objects."""
        if self.graph.kinds.pop(kind, None) is None:
            return
        if task := self._tasks.pop(kind, None):
            task.cancel()
        self._watches.pop(kind, None)
        self.sync_state.mark_synced(kind)
        self._drop_objects_of(kind)

    def _drop_objects_of(self, kind: str) -> None:
        for node in self.graph.of_kind(kind):
            self.graph.remove(node.ref)
        self.changed.notify()


class _KindHandler:
    """The `WatchHandler` that passes the objects of one kind to the cache."""

    def __init__(self, cache: Cache, kind: str) -> None:
        self._cache, self._kind = cache, kind

    def put(self, body: Json, as_of: int) -> None:
        # After a change of profiles, an unchanged object may give a different node.
        self._cache._put(self._kind, body, as_of, if_unchanged=True)

    def remove(self, body: Json) -> None:
        known = self._cache.graph.get(Ref(self._kind, *namespace_and_name(body)))
        if known is not None and known.version <= resource_version(body):
            self._cache._remove(known)

    def listed(self, present: Names, version: int) -> None:
        self._cache._drop_absent(self._cache.graph.of_kind(self._kind), present, version)
        self._cache.sync_state.mark_synced(self._kind)
        self._cache.changed.notify()

    def failed(self, error: ClusterError) -> None:
        metrics.WATCH_FAILURES.inc()
        if self._cache.sync_state.record_failure(self._kind, error):
            self._cache._drop_objects_of(self._kind)
