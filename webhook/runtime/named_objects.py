"""Keeps full copies of a few objects, such as pruneguard's own Secret, current with a watch."""

import logging
from collections.abc import Callable, Collection

from webhook.cluster.errors import ApiError, ClusterError, tolerating
from webhook.cluster.watch import Names, Watch, replaces_known
from webhook.graph.fields import Json, resource_version, text
from webhook.graph.refs import ApiKind
from webhook.runtime.context import Context
from webhook.telemetry.log import log


class NamedObjects:
    """The objects of one kind that have one of `names`. It calls `changed` when one of them changes.

    Objects of a namespaced kind are looked for in pruneguard's own namespace. This is a `WatchHandler`.
    """

    def __init__(
        self, context: Context, kind: ApiKind, names: Collection[str], changed: Callable[[], None]
    ) -> None:
        self.kind = kind
        self.known = False  # set by the first read; until then, an object that is absent here may exist
        self._api, self._namespace = context.api, context.settings.namespace
        self._names, self._changed = names, changed
        self._objects: dict[str, Json] = {}
        self._refused = False
        self._watch = Watch(self._api, kind, self, self._namespace, seconds=context.settings.watch_seconds)

    def get(self, name: str) -> Json | None:
        return self._objects.get(name)

    async def follow(self) -> None:
        await self._watch.run()

    async def refresh(self) -> None:
        """Read the objects live: at start-up, or when a write's conflict shows that the watch is behind."""
        for name in self._names:
            known = self.get(name)
            if body := await self._api.get(self.kind, self._namespace, name):
                self.put(body, resource_version(body))
            elif known:
                self.remove(known)
        self.known = True

    async def write(self, body: Json) -> bool:
        """Create or replace an object. False if someone else has written first: then it is read again."""
        exists = text(body, "metadata", "name") in self._objects
        with tolerating(409, 404) if exists else tolerating(409):
            written = await (self._api.replace if exists else self._api.create)(self.kind, body)
            self.put(written, resource_version(written))
            return True
        await self.refresh()
        return False

    def put(self, body: Json, as_of: int) -> None:
        name = text(body, "metadata", "name")
        if name in self._names and replaces_known(resource_version(self.get(name) or {}), body, as_of):
            self._objects[name] = body
            self._changed()

    def remove(self, body: Json) -> None:
        self._forget(text(body, "metadata", "name"), resource_version(body))

    def listed(self, present: Names, version: int) -> None:
        for name, body in tuple(self._objects.items()):
            if (text(body, "metadata", "namespace"), name) not in present:
                self._forget(name, version)
        self.known, self._refused = True, False
        self._changed()

    def failed(self, error: ClusterError) -> None:
        if isinstance(error, ApiError) and error.code == 403 and not self._refused:
            self._refused = True
            log("watch-refused", logging.WARNING, kind=self.kind.kind, cause=str(error))

    def _forget(self, name: str, version: int) -> None:
        if name in self._objects and resource_version(self._objects[name]) <= version:
            del self._objects[name]
            self._changed()
