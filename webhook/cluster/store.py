"""Records as ConfigMaps in pruneguard's own namespace, shared by all replicas."""

import asyncio
import hashlib
import logging
from collections.abc import Callable

import msgspec

from webhook.cluster.api import Api
from webhook.cluster.discovery import CONFIG_MAPS
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.log import log
from webhook.cluster.signal import Signal
from webhook.cluster.watch import WATCH_SECONDS, Watch
from webhook.graph.fields import Json, resource_version, text
from webhook.graph.records import FORMAT_VERSION, R, Record, Records, Stored

RECORD_LABEL = "pruneguard.io/record"
CONFLICT_TRIES = 5
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


def _name(of_type: type[Stored], key: str) -> str:
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:24]
    return f"pruneguard-{of_type.__name__.lower()}-{digest}"


def _decode(body: Json) -> Record | None:
    try:
        record = _decoder.decode(text(body, "data", "record"))
    except msgspec.DecodeError as error:
        cause = str(error)
    else:
        if record.version <= FORMAT_VERSION:
            return record
        cause = f"format version {record.version} is of a later release"
    log("record-skipped", logging.WARNING, name=text(body, "metadata", "name"), cause=cause)
    return None


class Store:
    def __init__(
        self, api: Api, namespace: str, records: Records, changed: Signal, watch_seconds: int = WATCH_SECONDS
    ) -> None:
        self.namespace = namespace
        # The ownerReferences of all that pruneguard creates, so that it goes with it.
        self.owners: list[Json] = []
        self.complete = asyncio.Event()
        self._api, self._records, self._changed = api, records, changed
        self._known: dict[str, tuple[Stored, str, int]] = {}
        self._watch = Watch(api, CONFIG_MAPS, self, namespace, RECORD_LABEL, seconds=watch_seconds)

    async def follow(self) -> None:
        await self._watch.run()

    async def refresh(self) -> None:
        """Read what other replicas have just written."""
        await Watch(self._api, CONFIG_MAPS, _Corrections(self), self.namespace, RECORD_LABEL).relist()

    async def update(self, of_type: type[R], key: str, change: Callable[[R | None], R | None]) -> None:
        """Store what `change` makes of the live record, unless that is None or no different."""
        name = _name(of_type, key)
        for tries_left in reversed(range(CONFLICT_TRIES)):
            body = await self._api.get(CONFIG_MAPS, self.namespace, name)
            old = _decode(body) if body else None
            if body and old is None:
                raise ClusterError(f"record {name} cannot be read, and is left as it is")
            new = change(old if isinstance(old, of_type) else None)
            try:
                if new is not None and new != old:
                    body = await self._write(name, new, body)
            except ApiError as error:
                if error.code != 409 or not tries_left:
                    raise
            else:
                if body:
                    self.correct(body)
                return

    async def save(self, record: Stored) -> None:
        name = _name(type(record), record.key)
        if name not in self._known:  # most are new, and then need no read first
            try:
                return self.correct(await self._write(name, record, None))
            except ApiError as error:
                if error.code != 409:
                    raise
        return await self.update(type(record), record.key, lambda _: record)

    async def _write(self, name: str, record: Stored, old: Json | None) -> Json:
        data = {"record": msgspec.json.encode(record, order="deterministic").decode()}
        if old:
            return await self._api.replace(CONFIG_MAPS, {**old, "data": data})
        labels = {RECORD_LABEL: type(record).__name__.lower()}
        metadata = {
            "name": name,
            "namespace": self.namespace,
            "labels": labels,
            "ownerReferences": self.owners,
        }
        return await self._api.create(CONFIG_MAPS, {"metadata": metadata, "data": data})

    async def drop(self, record: Stored) -> bool:
        """False if the record has been rewritten or dropped since it was read."""
        name = _name(type(record), record.key)
        known, uid, version = self._known.get(name, (None, "", 0))
        if known != record:
            return False
        dropped = await self._api.delete(CONFIG_MAPS, self.namespace, name, uid=uid, version=version)
        if dropped:
            self._forget(name, version)
        return dropped

    def correct(self, body: Json) -> None:
        if resource_version(body) > self._watch.version:
            self.put(body, resource_version(body))

    def put(self, body: Json, as_of: int) -> None:
        name, version = text(body, "metadata", "name"), resource_version(body)
        known = self._known[name][2] if name in self._known else 0
        if known == version or known > as_of:
            return
        self._forget(name, as_of)
        if record := _decode(body):
            self._known[name] = (record, text(body, "metadata", "uid"), version)
            self._records.put(record)
            self._changed.fire()

    def remove(self, body: Json) -> None:
        self._forget(text(body, "metadata", "name"), resource_version(body))

    def listed(self, present: set[tuple[str, str]], version: int) -> None:
        for name in [name for name in self._known if (self.namespace, name) not in present]:
            self._forget(name, version)
        self.complete.set()

    def failed(self, error: ClusterError) -> None:
        if isinstance(error, ApiError) and error.code == 403 and not self.complete.is_set():
            effect = "nothing is learned, deferred or swept"
            log("records-unread", logging.WARNING, cause=str(error), effect=effect)
            self.complete.set()

    def _forget(self, name: str, version: int) -> None:
        if name in self._known and self._known[name][2] <= version:
            self._records.remove(self._known.pop(name)[0])
            self._changed.fire()


class _Corrections:
    """A list made beside the watch, which may be ahead of it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.remove, self.listed, self.failed = store.remove, store.listed, store.failed

    def put(self, body: Json, as_of: int) -> None:
        self._store.correct(body)
