"""Writes Kubernetes Events in the background, so that no review waits for them."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from webhook.cluster.api import Api
from webhook.cluster.discovery import EVENTS
from webhook.cluster.errors import ClusterError, tolerating
from webhook.formatting.text import shortened, timestamp
from webhook.graph.fields import Json
from webhook.graph.refs import ApiKind, Ref
from webhook.telemetry.log import log

COMPONENT = "pruneguard"
MAX_MESSAGE = 1024
# The same Event is written at most this often. One delete can bring several reviews, and controllers retry a
# denied delete without end.
REPEAT_SECONDS = 30
MAX_REMEMBERED = 2048


class _Event(NamedTuple):
    """One distinct Event. Its name in the cluster is a hash of this tuple's `repr`."""

    about: Ref
    uid: str
    reason: str
    message: str
    warning: bool


class Events:
    """A queue of Events that counts repeats. `run` writes them, and logs those that cannot be written."""

    def __init__(
        self,
        api: Api,
        own_namespace: str,
        kinds: Mapping[str, ApiKind],
        is_terminating: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """`is_terminating` tells of a namespace, and spares the write that it would refuse."""
        self._is_terminating = is_terminating
        self._api, self._own_namespace, self._kinds = api, own_namespace, kinds
        self._queue: asyncio.Queue[tuple[_Event, int]] = asyncio.Queue(1000)
        self._seen: LRUCache[_Event, tuple[float, int]] = LRUCache(MAX_REMEMBERED)

    def emit(self, about: Ref, uid: str, reason: str, message: str, *, warning: bool = True) -> None:
        """Queue an Event about an object. A repeat within `REPEAT_SECONDS` is only counted."""
        event = _Event(about, uid, reason, shortened(message, MAX_MESSAGE), warning)
        now = time.monotonic()
        written_at, count = self._seen.get(event, (now - REPEAT_SECONDS, 0))
        due = now - written_at >= REPEAT_SECONDS and not self._queue.full()
        self._seen[event] = (now if due else written_at, count + 1)
        if due:
            self._queue.put_nowait((event, count + 1))

    async def run(self) -> None:
        while True:
            await self._write_or_log(*await self._queue.get())

    async def write_now(self, about: Ref, uid: str, reason: str, message: str) -> None:
        """Write an Event without the queue.

        This is for commands, which exit before a queue would be emptied.
        """
        await self._write_or_log(_Event(about, uid, reason, shortened(message, MAX_MESSAGE), warning=True), 1)

    async def _write_or_log(self, event: _Event, count: int) -> None:
        try:
            await self._write(event, count)
        except ClusterError as error:
            about = str(event.about)
            log("event-dropped", logging.WARNING, reason=event.reason, object=about, cause=str(error))

    async def _write(self, event: _Event, count: int) -> None:
        about = event.about
        kind = self._kinds.get(about.kind)
        involved = {
            "apiVersion": kind.api_version if kind else "",
            "kind": about.short_kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": event.uid,
        }
        if not self._is_terminating(about.namespace):
            with tolerating(403, 404):
                return await self._create_or_patch(event, count, about.namespace or "default", involved)
        # Nothing can be created in a terminating namespace, so use pruneguard's own. The API server
        # requires `involvedObject` to name the same namespace as the Event.
        involved = {**involved, "namespace": self._own_namespace}
        return await self._create_or_patch(event, count, self._own_namespace, involved)

    async def _create_or_patch(self, event: _Event, count: int, namespace: str, involved: Json) -> None:
        name = f"pruneguard.{hashlib.sha256(repr(event).encode()).hexdigest()[:20]}"
        now = timestamp(time.time())
        latest = {"count": count, "lastTimestamp": now}
        body = {
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": involved,
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message,
            "source": {"component": COMPONENT},
            "firstTimestamp": now,
            **latest,
        }
        with tolerating(409):
            await self._api.create(EVENTS, body)
            return
        await self._api.patch(EVENTS, namespace, name, latest)
