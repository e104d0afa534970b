"""The base of the stand-ins: a watch-driven reconcile loop, as in controller-runtime, on threads."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from lab.api import Api, ApiError, Object, Watch
from lab.wait import retry_pause

log = logging.getLogger("lab")

# A namespace (None for a cluster-scoped object) and a name.
Key = tuple[str | None, str]
Mapper = Callable[[Object], Iterable[Key]]

# The seconds before the first retry of a failure. They double up to the second value.
QUICK_RETRIES = (0.05, 1.0)


def key_of(obj: Object) -> Key:
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]


class Loop:
    """Calls `reconcile` with a fresh copy of each object of `kind` that changes.

    `reconcile` returns None when it is done, or the seconds after which it wants another call. If it raises,
    the error is logged and the call is repeated with backoff. `gone` gets the key of an object that no longer
    exists. `related` maps further kinds to the keys that their changes concern. No kind has to be served yet.

    Up to `workers` objects are reconciled at once, each by one worker at a time. `labels` selects the objects
    to watch. With `trigger`, an update counts only if it changes what that function returns for the object.

    Run it with `lab.cleanup.enter_context(Loop(...))`.
    """

    def __init__(
        self,
        api: Api,
        kind: str,
        reconcile: Callable[[Object], float | None],
        *,
        related: Mapping[str, Mapper] | None = None,
        gone: Callable[[Key], None] | None = None,
        namespace: str | None = None,
        on_error: Callable[[str], None] | None = None,
        workers: int = 1,
        labels: str | None = None,
        trigger: Callable[[Object], object] | None = None,
        retries: tuple[float, float] = QUICK_RETRIES,
    ) -> None:
        self._api = api
        self._kind = kind
        self._reconcile = reconcile
        self._gone = gone
        self._namespace = namespace
        self._on_error = on_error
        self._trigger = trigger
        self._first_retry, self._last_retry = retries
        self._triggered_by: dict[Key, object] = {}
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._due: dict[Key, float] = {}
        # When something other than a retry last asked for each object's reconciliation.
        self._asked_at: dict[Key, float] = {}
        self._present: set[Key] = set()
        self._running: set[Key] = set()
        self._backoff: dict[Key, float] = {}
        self._watches: set[Watch] = set()
        # The last error of each object whose reconciliation is failing now.
        self.errors: dict[Key, Exception] = {}
        sources: list[tuple[str, Mapper, str | None]] = [(kind, self._own_key, labels)]
        sources += [(other, mapper, None) for other, mapper in (related or {}).items()]
        self._threads = [threading.Thread(target=self._work, name=kind, daemon=True) for _ in range(workers)]
        self._threads += [
            threading.Thread(target=self._follow, args=source, name=f"watch {source[0]}", daemon=True)
            for source in sources
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._stopped.set()
            self._changed.notify_all()
            for watch in self._watches:
                watch.stop()
        for thread in self._threads:
            thread.join(30)

    def enqueue(self, key: Key) -> None:
        self._asked_at[key] = time.monotonic()
        self._schedule(key, 0)

    def _schedule(self, key: Key, delay: float) -> None:
        due = time.monotonic() + delay
        with self._changed:
            self._due[key] = min(due, self._due.get(key, due))
            self._changed.notify()

    def _own_key(self, obj: Object) -> list[Key]:
        key = key_of(obj)
        if self._trigger:
            value = self._trigger(obj)
            if self._triggered_by.get(key) == value:
                return []
            self._triggered_by[key] = value
        return [key]

    def _follow(self, kind: str, mapper: Mapper, labels: str | None) -> None:
        worked_at = time.monotonic()
        while not self._stopped.is_set():
            try:
                with self._api.watch(kind, self._namespace, labels=labels) as watch:
                    self._consume(watch, mapper)
                worked_at = time.monotonic()
            except ApiError as error:
                log.debug("watching %s: %s", kind, error)
            except Exception:
                log.exception("watching %s", kind)
            self._stopped.wait(retry_pause(0.5, worked_at))

    def _consume(self, watch: Watch, mapper: Mapper) -> None:
        with self._changed:
            if self._stopped.is_set():
                return
            self._watches.add(watch)
            # A new watch does not tell what was deleted while there was none.
            for key in self._present:
                self.enqueue(key)
        try:
            for _, obj in watch:
                for key in mapper(obj):
                    self.enqueue(key)
        finally:
            with self._changed:
                self._watches.remove(watch)

    def _next(self) -> Key | None:
        with self._changed:
            while not self._stopped.is_set():
                key = min(self._due.keys() - self._running, key=self._due.__getitem__, default=None)
                remaining = self._due[key] - time.monotonic() if key else None
                if key and remaining is not None and remaining <= 0:
                    del self._due[key]
                    self._running.add(key)
                    # Another worker has to watch the clock now.
                    self._changed.notify()
                    return key
                self._changed.wait(remaining)
        return None

    def _work(self) -> None:
        while key := self._next():
            try:
                delay = self._visit(key)
            except Exception as error:
                self._report(key, error)
                delay = min(self._backoff.get(key, self._first_retry / 2) * 2, self._last_retry)
                self._backoff[key] = delay
            else:
                self._backoff.pop(key, None)
                self.errors.pop(key, None)
            with self._changed:
                self._running.remove(key)
                if delay is not None:
                    self._schedule(key, delay and retry_pause(delay, self._asked_at[key]))

    def _visit(self, key: Key) -> float | None:
        obj = self._api.get(self._kind, key[1], key[0])
        with self._changed:
            (self._present.add if obj else self._present.discard)(key)
        if obj:
            return self._reconcile(obj)
        if self._gone:
            self._gone(key)
        return None

    def _report(self, key: Key, error: Exception) -> None:
        is_new = str(self.errors.get(key)) != str(error)
        self.errors[key] = error
        if is_new and self._on_error:
            self._on_error(f"{self._kind} {key[1]}: {error}")
        if is_new and isinstance(error, ApiError):
            # Conflicts and refusals are a controller's daily life.
            log.info("%s %s/%s: %s", self._kind, *key, error)
        elif is_new:
            log.error("%s %s/%s", self._kind, *key, exc_info=error)
