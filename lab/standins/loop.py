"""The base of the stand-ins: a watch-driven reconcile loop, as in controller-runtime, on threads."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from lab.api import Api, ApiError, Object, Watch

log = logging.getLogger("lab")

# A namespace (None for a cluster-scoped object) and a name.
Key = tuple[str | None, str]
Mapper = Callable[[Object], Iterable[Key]]

_FIRST_RETRY = 0.05
_LAST_RETRY = 1.0


def key_of(obj: Object) -> Key:
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]


class Loop:
    """Calls `reconcile` with a fresh copy of each object of `kind` that changes, one at a time.

    `reconcile` returns None when it is done, or the seconds after which it wants another call. If it raises,
    the error is logged and the call is repeated with backoff. `gone` gets the key of an object that no longer
    exists. `related` maps further kinds to the keys that their changes concern. No kind has to be served yet.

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
    ) -> None:
        self._api = api
        self._kind = kind
        self._reconcile = reconcile
        self._gone = gone
        self._namespace = namespace
        self._on_error = on_error
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._due: dict[Key, float] = {}
        self._present: set[Key] = set()
        self._backoff: dict[Key, float] = {}
        self._watches: set[Watch] = set()
        # The last error of each object whose reconciliation is failing now.
        self.errors: dict[Key, Exception] = {}
        sources: list[tuple[str, Mapper]] = [(kind, lambda obj: [key_of(obj)]), *(related or {}).items()]
        self._threads = [threading.Thread(target=self._work, name=kind, daemon=True)] + [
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
            self._changed.notify()
            for watch in self._watches:
                watch.stop()
        for thread in self._threads:
            thread.join(30)

    def enqueue(self, key: Key, delay: float = 0) -> None:
        due = time.monotonic() + delay
        with self._changed:
            self._due[key] = min(due, self._due.get(key, due))
            self._changed.notify()

    def _follow(self, kind: str, mapper: Mapper) -> None:
        while not self._stopped.is_set():
            try:
                with self._api.watch(kind, self._namespace) as watch:
                    self._consume(watch, mapper)
            except ApiError as error:
                log.debug("watching %s: %s", kind, error)
            except Exception:
                log.exception("watching %s", kind)
            self._stopped.wait(0.5)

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
                key = min(self._due, key=self._due.__getitem__, default=None)
                remaining = self._due[key] - time.monotonic() if key else None
                if key and remaining is not None and remaining <= 0:
                    del self._due[key]
                    return key
                self._changed.wait(remaining)
        return None

    def _work(self) -> None:
        while key := self._next():
            try:
                delay = self._visit(key)
            except Exception as error:
                self._report(key, error)
                delay = self._backoff[key] = min(self._backoff.get(key, _FIRST_RETRY / 2) * 2, _LAST_RETRY)
            else:
                self._backoff.pop(key, None)
                self.errors.pop(key, None)
            if delay is not None:
                self.enqueue(key, delay)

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
