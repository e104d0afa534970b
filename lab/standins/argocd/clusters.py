"""A cluster that the application controller deploys to: what it reads, watches, applies and deletes there."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from lab.api import Api, ApiError, Object, Propagation, UnknownKind, Watch, address
from lab.argocd.objects import REFRESH, annotation, listed
from lab.standins.argocd.resources import LAST_APPLIED, Identity, Resource, health, tracked, tracker
from lab.standins.metadata import marked
from lab.wait import retry_pause

_MANAGER = "argocd-controller"
_UNCOMPARED = {"status", "operation", "resourceVersion", "managedFields", "generation", REFRESH}


class Cluster:
    """`notify` gets the name of each Application that has an object which has changed."""

    def __init__(self, api: Api, notify: Callable[[str], None]) -> None:
        self.api = api
        self._notify = notify
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._watches: dict[str, Watch | None] = {}
        # Of each object: the Applications that have wanted or tracked it, and what it was last like.
        self._concerned: dict[Identity, set[str]] = {}
        self._seen: dict[Identity, object] = {}

    def close(self) -> None:
        with self._lock:
            self._stopped.set()
            for watch in filter(None, self._watches.values()):
                watch.stop()

    def targets(self, application: Object, manifests: Iterable[Object]) -> list[Object]:
        """The manifests as they are applied: with their mark, and a namespace if their kind has one."""
        found = []
        for obj in manifests:
            metadata = dict(obj["metadata"])
            namespace = metadata.pop("namespace", application["spec"]["destination"].get("namespace"))
            is_namespaced = not self.knows(obj) or self.api.discovery.resolve(address(obj)[0]).namespaced
            metadata |= {"namespace": namespace} if is_namespaced and namespace else {}
            found.append(tracked(application, obj | {"metadata": metadata}))
        return found

    def knows(self, obj: Object) -> bool:
        with contextlib.suppress(UnknownKind):
            return bool(self.api.discovery.resolve(address(obj)[0]))
        return False

    def compare(self, application: Object, targets: list[Object]) -> list[Resource]:
        """Each target with its live object, then the others that are tracked to it and have no owner."""
        name, wanted = application["metadata"]["name"], {Identity.of(obj): obj for obj in targets}
        with self._lock:
            for identity in wanted:
                self._concerned.setdefault(identity, set()).add(name)
            candidates = {identity for identity, names in self._concerned.items() if name in names}
        candidates |= set(map(Identity.listed_as, listed(application)))
        others = filter(None, map(self.get, sorted(candidates - wanted.keys())))
        return [Resource(obj, self.get(identity)) for identity, obj in wanted.items()] + [
            Resource(None, obj)
            for obj in others
            if tracker(obj) == name and not obj["metadata"].get("ownerReferences")
        ]

    def get(self, identity: Identity) -> Object | None:
        kind = f"{identity.kind}.{identity.group}"
        with self._lock:
            if kind not in self._watches:
                self._watches[kind] = None
                threading.Thread(target=self._follow, args=(kind,), name=f"watch {kind}", daemon=True).start()
        with contextlib.suppress(UnknownKind):
            return self.api.get(kind, identity.name, identity.namespace)
        return None

    def apply(self, target: Object, *, server_side: bool) -> None:
        """By default as `kubectl apply`, but a list is always replaced whole."""
        if server_side:
            self.api.apply(target, manager=_MANAGER)
            return
        recorded = marked(target, "annotations", {LAST_APPLIED: json.dumps(target)})
        if not (live := self.get(Identity.of(target))):
            self.api.create(recorded, manager=_MANAGER)
        elif not Resource(target, live).is_synced():
            last = json.loads(annotation(live, LAST_APPLIED) or "{}")
            self.api.patch(*address(target), _with_removals(recorded, last), manager=_MANAGER)

    def delete(self, objects: list[Object], propagation: Propagation) -> list[str]:
        """Delete them all at once, and return each one's error, which is empty if there was none."""

        def delete_one(obj: Object) -> str:
            try:
                self.api.delete(*address(obj), propagation=propagation)
            except ApiError as error:
                return error.message
            return ""

        with ThreadPoolExecutor(20) as pool:
            return list(pool.map(delete_one, objects))

    def _follow(self, kind: str) -> None:
        worked_at = time.monotonic()
        while not self._stopped.is_set():
            with contextlib.suppress(ApiError), self.api.watch(kind) as watch:
                with self._lock:
                    if self._stopped.is_set():
                        return
                    self._watches[kind] = watch
                    # A new watch does not tell what was deleted while there was none.
                    missed = [
                        names for one, names in self._concerned.items() if f"{one.kind}.{one.group}" == kind
                    ]
                    names = set[str]().union(*missed)
                for name in names:
                    self._notify(name)
                for event, obj in watch:
                    self._note(event, obj)
                worked_at = time.monotonic()
            self._stopped.wait(retry_pause(1, worked_at))

    def _note(self, event: str, obj: Object) -> None:
        identity, name = Identity.of(obj), tracker(obj)
        with self._lock:
            if name:
                self._concerned.setdefault(identity, set()).add(name)
            names = list(self._concerned.get(identity, ()))
        likeness = names and (event == "DELETED", health(obj), _compared(obj))
        if names and self._seen.get(identity) != likeness:
            self._seen[identity] = likeness
            for one in names:
                self._notify(one)


def _compared(obj: Object) -> Object:
    return {
        key: _compared(value) if key in ("metadata", "annotations") else value
        for key, value in obj.items()
        if key not in _UNCOMPARED
    }


def _with_removals(target: Object, last: Object) -> Object:
    """A merge patch that sets all of `target`, and removes what only `last` has."""
    patch: Object = dict.fromkeys(last) | target
    for key, value in last.items():
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            patch[key] = _with_removals(target[key], value)
    return patch
