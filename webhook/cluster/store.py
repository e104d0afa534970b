"""Stores pruneguard's records as ConfigMaps in its own namespace, where all replicas share them."""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec

from webhook.cluster.api import Api
from webhook.cluster.changes import ChangeNotifier
from webhook.cluster.discovery import CONFIG_MAPS, discover
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.watch import WATCH_SECONDS, Names, Watch, replaces_known
from webhook.graph.fields import Json, items, mapping, namespace_and_name, resource_version, text
from webhook.graph.graph import Graph
from webhook.graph.records import FORMAT_VERSION, R, Record, Records, Stored
from webhook.telemetry.log import log

RECORD_LABEL = "pruneguard.io/record"
CONFLICT_TRIES = 5
PARALLEL_WRITES = 8  # of the records that wait to be stored
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 2.0
# The API server's answers that a retry would not change: the record is invalid, too large or not permitted.
_FINAL_CODES = (400, 403, 413, 422)
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


def _name(of_type: type[Stored], key: str) -> str:
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:24]
    return f"pruneguard-{of_type.type_name()}-{digest}"


class _Versioned(msgspec.Struct):
    version: int = FORMAT_VERSION


class _SeenConfigMap(NamedTuple):
    """A record's ConfigMap, as last seen."""

    record: Stored | None  # None if it cannot be read
    metadata: Json
    version: int


class _Unstored(NamedTuple):
    """A record that waits to be stored."""

    record: Stored
    is_outdated: Callable[[Stored | None], bool]  # given the stored record that it would replace


class UnreadableRecord(ClusterError):
    """A record's ConfigMap is damaged, is a copy, or was written by a later version of pruneguard."""


def is_final(error: ClusterError) -> bool:
    """Whether another try to store the record would fail too."""
    return isinstance(error, UnreadableRecord) or (isinstance(error, ApiError) and error.code in _FINAL_CODES)


def _decode(body: Json) -> Record:
    content = text(body, "data", "record")
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) > FORMAT_VERSION:
            raise UnreadableRecord(f"its format version, {version}, is of a later release")
        record = _decoder.decode(content)
    except msgspec.DecodeError as error:
        raise UnreadableRecord(f"it is damaged: {error}") from None
    # A copied ConfigMap is ignored. Otherwise, deleting the copy would drop the original's record from
    # memory.
    if (name := _name(type(record), record.key)) != text(body, "metadata", "name"):
        raise UnreadableRecord(f"it is a copy, as this record belongs in ConfigMap {name}")
    return record


class Store:
    """Writes records to the cluster, and keeps `records` current with a watch. This is a `WatchHandler`."""

    def __init__(
        self,
        api: Api,
        namespace: str,
        records: Records,
        changed: ChangeNotifier,
        watch_seconds: int = WATCH_SECONDS,
    ) -> None:
        self.namespace = namespace
        # The ownerReferences for all that pruneguard creates, so that an uninstall of pruneguard removes it.
        self.owners: list[Json] = []
        self.synced = asyncio.Event()  # set once the records have been listed, or the list is forbidden
        self._api, self._records, self._changed = api, records, changed
        self._known: dict[str, _SeenConfigMap] = {}
        self._unstored: dict[str, _Unstored] = {}
        self._writers: dict[str, asyncio.Task[None]] = {}
        self._write_turns = asyncio.Semaphore(PARALLEL_WRITES)
        self._watch = Watch(api, CONFIG_MAPS, self, namespace, RECORD_LABEL, seconds=watch_seconds)

    async def follow(self) -> None:
        await self._watch.run()

    async def refresh(self, *, without: Collection[type[Stored]] = ()) -> None:
        """List the records live, to see what other replicas have just written. Some types can be left out."""
        left_out = [one.type_name() for one in without]
        labels = ",".join([RECORD_LABEL, *(f"{RECORD_LABEL}!={name}" for name in left_out)])
        present = set()
        async for page in self._api.pages(CONFIG_MAPS, self.namespace, labels=labels):
            for body in page.take_objects():
                present.add(namespace_and_name(body))
                self.put_live(body)
        self.listed(present, page.version, left_out)

    async def refresh_one(self, record: Stored) -> None:
        """Read one record again: a user may just have dropped it."""
        await self._read(_name(type(record), record.key))

    async def refresh_key(self, of_type: type[Stored], key: str) -> None:
        """Read the record with that key, if there is one: another replica may just have written it."""
        await self._read(_name(of_type, key))

    async def _read(self, name: str) -> None:
        known = self._known.get(name)
        if body := await self._api.get(CONFIG_MAPS, self.namespace, name):
            self.put_live(body)
        elif known:
            self._forget(name, known.version)

    async def update(self, of_type: type[R], key: str, change: Callable[[R | None], R | None]) -> None:
        """Store what `change` makes of the record, unless that is None or no different.

        It starts from the copy in memory, so it takes one request unless that copy is out of date.
        """
        name = _name(of_type, key)
        for tries_left in reversed(range(CONFLICT_TRIES)):
            known = self._known.get(name)
            if known and known.record is None:
                raise UnreadableRecord(f"record {name} cannot be read, and is left as it is")
            old = known.record if known and isinstance(known.record, of_type) else None
            new = change(old)
            try:
                if new is not None and new != old:
                    self.put_live(await self._write(name, new, known))
                return
            except ApiError as error:
                is_stale = error.code == 409 or (known and error.code == 404)
                if not is_stale or not tries_left:
                    raise
                await self._read(name)

    async def save(self, record: Stored) -> None:
        """Store a record, replacing any that has the same key."""
        await self.update(type(record), record.key, lambda _: record)

    def save_soon(
        self, record: Stored, is_outdated: Callable[[Stored | None], bool] = lambda stored: False
    ) -> asyncio.Task[None]:
        """Put a record into this replica's memory now, and store it in a task that tries until it can.

        It is dropped if by then `is_outdated` is true of the stored record that it would replace.
        """
        name = _name(type(record), record.key)
        self._unstored[name] = _Unstored(record, is_outdated)
        self._records.put(record)
        self._changed.notify()
        if name not in self._writers:
            self._writers[name] = asyncio.create_task(self._keep_writing(name))
        return self._writers[name]

    @property
    def unstored(self) -> list[Stored]:
        """The records from `save_soon` that only this replica has so far."""
        return [one.record for one in self._unstored.values()]

    async def flush(self) -> None:
        """Wait until `unstored` is empty."""
        while self._writers:
            await asyncio.wait(self._writers.values())

    async def _keep_writing(self, name: str) -> None:
        pause = FIRST_RETRY_SECONDS
        try:
            while name in self._unstored:
                async with self._write_turns:
                    is_over = await self._try_writing(name, self._unstored[name])
                if not is_over:
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, LAST_RETRY_SECONDS)
        finally:
            del self._writers[name]

    async def _try_writing(self, name: str, unstored: _Unstored) -> bool:
        """Try once to store the record. False if that is worth another try."""
        record, is_outdated = unstored
        try:
            await self.update(type(record), record.key, lambda old: None if is_outdated(old) else record)
        except ClusterError as error:
            event = f"{record.type_name()}-not-stored"
            log(event, logging.WARNING, name=name, cause=str(error), retried=not is_final(error))
            if not is_final(error):
                return False
        if self._unstored[name] is unstored:  # otherwise a later record has come meanwhile
            del self._unstored[name]
            if (known := self._known.get(name)) and known.record:
                self._records.put(known.record)
            else:
                self._records.remove(record)
            self._changed.notify()
        return True

    async def _write(self, name: str, record: Stored, known: _SeenConfigMap | None) -> Json:
        data = {"record": msgspec.json.encode(record, order="deterministic").decode()}
        if known:
            return await self._api.replace(CONFIG_MAPS, {"metadata": known.metadata, "data": data})
        labels = {RECORD_LABEL: record.type_name()}
        metadata = {
            "name": name,
            "namespace": self.namespace,
            "labels": labels,
            "ownerReferences": self.owners,
        }
        return await self._api.create(CONFIG_MAPS, {"metadata": metadata, "data": data})

    async def drop(self, record: Stored) -> bool:
        """Delete a record. False if it has been rewritten or deleted since it was read."""
        name = _name(type(record), record.key)
        known = self._known.get(name)
        if known is None or known.record != record or name in self._unstored:
            return False
        uid = text(known.metadata, "uid")
        dropped = await self._api.delete(CONFIG_MAPS, self.namespace, name, uid=uid, version=known.version)
        if dropped:
            self._forget(name, known.version)
        return dropped

    def owners_of(self, record: Stored) -> list[Json]:
        """The ownerReferences of a record's ConfigMap."""
        return items(self._known[_name(type(record), record.key)].metadata, "ownerReferences")

    def put_live(self, body: Json) -> None:
        """Take in a ConfigMap from a live read or a write, unless the watch has passed its version."""
        if resource_version(body) > self._watch.version:
            self.put(body, resource_version(body))

    def put(self, body: Json, as_of: int) -> None:
        name, version = text(body, "metadata", "name"), resource_version(body)
        if name in self._known and not replaces_known(self._known[name].version, body, as_of):
            return
        self._forget(name, as_of)
        record = None
        try:
            self._records.put(record := _decode(body))
        except UnreadableRecord as error:
            self._records.unreadable[name] = str(error)
            log("record-skipped", logging.WARNING, name=name, cause=str(error))
        metadata = {key: value for key, value in mapping(body, "metadata").items() if key != "managedFields"}
        self._known[name] = _SeenConfigMap(record, metadata, version)
        self._note_change(name)

    def remove(self, body: Json) -> None:
        self._forget(text(body, "metadata", "name"), resource_version(body))

    def listed(self, present: Names, version: int, left_out: Collection[str] = ()) -> None:
        prefixes = tuple(f"pruneguard-{type_name}-" for type_name in left_out)
        for name in [name for name in self._known if not name.startswith(prefixes)]:
            if (self.namespace, name) not in present:
                self._forget(name, version)
        self.synced.set()

    def failed(self, error: ClusterError) -> None:
        if isinstance(error, ApiError) and error.code == 403 and not self.synced.is_set():
            effect = "nothing is learned, deferred or swept"
            log("records-unread", logging.WARNING, cause=str(error), effect=effect)
            self.synced.set()

    def _forget(self, name: str, version: int) -> None:
        if name in self._known and self._known[name].version <= version:
            if record := self._known.pop(name).record:
                self._records.remove(record)
            self._records.unreadable.pop(name, None)
            self._note_change(name)

    def _note_change(self, name: str) -> None:
        if unstored := self._unstored.get(name):  # it is later than what the cluster has
            self._records.put(unstored.record)
        self._changed.notify()


async def read_records(api: Api, namespace: str) -> tuple[Graph, Store]:
    """For a command: a graph that holds only the cluster's kinds and the records, and their store."""
    graph = Graph(await discover(api))
    store = Store(api, namespace, graph.records, ChangeNotifier())
    await store.refresh()
    return graph, store
