"""What the stand-ins for Flux's controllers share: an identity, a work queue, status reports and Events."""

import collections
import contextlib
import copy
import threading
import time
from collections.abc import Mapping
from typing import Self

import urllib3

from lab.api import Api, ApiError, Object, address
from lab.flux.objects import FINALIZER, HOME, requested_at, revision_of
from lab.flux.shard import WORKERS, Shard
from lab.lab import Lab
from lab.standins.loop import Key, Loop, key_of
from lab.standins.metadata import condition, has_finalizer, is_deleting, manifest, timestamp
from lab.transport import Query

# After so many Events of one type on one object, client-go sends one in five minutes, and the lab none.
_EVENT_BURST = 25


class Client(Api):
    """A controller's client. Once `killed` is set it sends nothing more, like a process that has died."""

    def __init__(self, parent: Api, token: str, headers: Mapping[str, str], killed: threading.Event) -> None:
        super().__init__(parent.url, parent.ca, token, parent)
        self._headers = dict(headers)
        self.killed = killed

    @classmethod
    def of(cls, lab: Lab, controller: str) -> Self:
        """The user agent is the field manager of every write that names none."""
        return cls(lab.api, lab.token(HOME, controller), {"User-Agent": controller}, threading.Event())

    def impersonating(self, user: str) -> "Client":
        return Client(self, self.token, self._headers | {"Impersonate-User": user}, self.killed)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        if self.killed.is_set():
            raise ApiError(0, "the controller has stopped", "Stopped")
        return super().request(method, path, body, query, self._headers | dict(headers or {}), stream=stream)


def trigger(obj: Object) -> object:
    """Flux reconciles on a new spec, a deletion or a request, and not on a change of status or labels."""
    return obj["metadata"]["uid"], obj["metadata"]["generation"], requested_at(obj)


def _condition_rank(one: Object) -> tuple[int, str]:
    return {"Stalled": 0, "Reconciling": 1, "Ready": 2}.get(one["type"], 3), one["type"]


class Report:
    """An object's status while it is reconciled. Leaving the `with` saves it, also after an error."""

    def __init__(self, api: Api, obj: Object, manager: str | None = None) -> None:
        self._api = api
        self._manager = manager
        self.obj = obj
        self.status: Object = obj.setdefault("status", {})
        self._saved = copy.deepcopy(self.status)
        self._had_finalizer = self.has_finalizer = has_finalizer(obj, FINALIZER)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if request := requested_at(self.obj):
            self.status["lastHandledReconcileAt"] = request
        try:
            self.save()
        except ApiError as error:
            if error.code != 404:
                raise

    def condition(self, name: str) -> Object:
        return condition(self.obj, name)

    def mark(self, name: str, holds: bool | None, reason: str, message: str) -> None:
        status = "Unknown" if holds is None else str(holds)
        new = {"type": name, "status": status, "reason": reason, "message": message}
        new |= {"observedGeneration": self.obj["metadata"]["generation"]}
        if not new.items() <= self.condition(name).items():
            self.unmark(name)
            conditions = [*self.status["conditions"], new | {"lastTransitionTime": timestamp()}]
            self.status["conditions"] = sorted(conditions, key=_condition_rank)

    def unmark(self, *names: str) -> None:
        self.status["conditions"] = [c for c in self.status.get("conditions", []) if c["type"] not in names]

    def save(self, *, at_once: bool = False) -> None:
        """As upstream, write conditions, finalizers and other fields in three requests, each if changed.

        None of them checks the resourceVersion, so what another writer has put into a changed field is lost.
        `at_once` spares the API server a request where the state in between tells nothing.
        """
        fields = self._saved.keys() | self.status.keys()
        changed = {f: self.status.get(f) for f in fields if self.status.get(f) != self._saved.get(f)}
        if "conditions" in changed and not at_once:
            self._patch({"status": {"conditions": changed.pop("conditions")}}, "status")
        if self.has_finalizer != self._had_finalizer:
            others = [name for name in self.obj["metadata"].get("finalizers", []) if name != FINALIZER]
            self._patch({"metadata": {"finalizers": [*others, FINALIZER] if self.has_finalizer else others}})
            self._had_finalizer = self.has_finalizer
        if changed:
            self._patch({"status": changed}, "status")
        self._saved = copy.deepcopy(self.status)

    def _patch(self, patch: Object, subresource: str | None = None) -> None:
        self._api.patch(*address(self.obj), patch, subresource=subresource, manager=self._manager)


class Deployer:
    """The base of kustomize-controller and helm-controller. It runs while it is in a `with`."""

    name: str
    kind: str
    source_kind: str
    status_manager: str

    def __init__(self, lab: Lab, shard: Shard) -> None:
        self.shard = shard
        self.api = Client.of(lab, self.name)
        # Each object's source, and the revision at which it last read that.
        self._readers: dict[Key, tuple[Key, str | None]] = {}
        self._revisions: dict[Key, tuple[str, str | None]] = {}
        self._events: dict[tuple[str, str, str], Object] = {}
        self._event_counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self.loop = Loop(
            self.api,
            self.kind,
            self._visit,
            related={self.source_kind: self._behind},
            workers=WORKERS,
            labels=shard.selector,
            trigger=trigger,
            retries=shard.retries,
        )

    def __enter__(self) -> Self:
        self.loop.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.api.killed.set()
        self.loop.__exit__()

    def reconcile(self, report: Report) -> float | None:
        """Bring an object that is not suspended up to date, and return the seconds until its next turn."""
        raise NotImplementedError

    def finalize(self, report: Report) -> None:
        """Remove what a deleted object that is not suspended has deployed. An error keeps the finalizer."""
        raise NotImplementedError

    def conclude(self, report: Report) -> None:
        """Complete the status at the end of any turn."""

    def read_source(self, obj: Object, key: Key) -> Object | None:
        """Get an object's source, whose next revision will give the object a turn."""
        self._readers[key_of(obj)] = key, None
        source = self.api.get(self.source_kind, key[1], key[0])
        self._readers[key_of(obj)] = key, revision_of(source) if source else None
        return source

    def account_of(self, obj: Object) -> str | None:
        return obj["spec"].get("serviceAccountName") or self.shard.default_account

    def user_of(self, obj: Object) -> str | None:
        """Whom to impersonate. The API server does not ask whether that ServiceAccount exists."""
        account = self.account_of(obj)
        return f"system:serviceaccount:{obj['metadata']['namespace']}:{account}" if account else None

    def has_lost_account(self, obj: Object) -> bool:
        account = self.account_of(obj)
        return bool(account and not self.api.get("ServiceAccount", account, obj["metadata"]["namespace"]))

    def event(self, obj: Object, type_: str, reason: str, message: str, revision: str | None = None) -> None:
        """Record an Event, or count it again. In a terminating Namespace it is lost."""
        metadata, (_, name, namespace) = obj["metadata"], address(obj)
        self._event_counts[metadata["uid"], type_] += 1
        if self._event_counts[metadata["uid"], type_] > _EVENT_BURST:
            return
        key, now = (metadata["uid"], reason, message), timestamp()
        with contextlib.suppress(ApiError):
            if old := self._events.get(key):
                again = {"count": old["count"] + 1, "lastTimestamp": now}
                self._events[key] = self.api.patch(*address(old), again)
                return
            event = manifest("v1/Event", f"{name}.{time.time_ns():x}", namespace, type=type_, reason=reason)
            if revision:
                event["metadata"]["annotations"] = {f"{self.kind.partition('/')[0]}/revision": revision}
            involved = {field: obj[field] for field in ("apiVersion", "kind")}
            event["involvedObject"] = involved | {
                "name": name,
                "namespace": namespace,
                "uid": metadata["uid"],
            }
            event |= {"message": message, "count": 1, "firstTimestamp": now, "lastTimestamp": now}
            event |= {"source": {"component": self.name}, "reportingComponent": self.name}
            self._events[key] = self.api.create(event)

    def _visit(self, obj: Object) -> float | None:
        if not self.shard.holds(obj):
            return None
        is_active = not obj["spec"].get("suspend")
        with Report(self.api, obj, self.status_manager) as report:
            try:
                if is_deleting(obj):
                    if is_active:
                        self.finalize(report)
                    report.has_finalizer = False
                    return None
                if not report.has_finalizer:
                    report.has_finalizer = True
                    return 0
                return self.reconcile(report) if is_active else None
            finally:
                self.conclude(report)

    def _behind(self, source: Object) -> list[Key]:
        """The objects that have not seen a source's new revision."""
        key, revision = key_of(source), revision_of(source)
        seen = source["metadata"]["uid"], revision
        is_new, self._revisions[key] = self._revisions.get(key) != seen, seen
        if not (revision and is_new):
            return []
        readers = list(self._readers.items())
        return [reader for reader, (read, at) in readers if read == key and at != revision]
