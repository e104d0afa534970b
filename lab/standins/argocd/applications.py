"""Argo CD's application controller: it compares an Application with Git, runs its syncs, and finalizes it."""

import contextlib
import copy
from collections.abc import Iterator, Mapping

from lab.api import Api, Object, address
from lab.argocd.objects import (
    APPLICATION,
    IN_CLUSTER,
    INSTANCE,
    PROJECT,
    REFRESH,
    SKIP,
    annotation,
    compared_revision,
    has_drift_to_sync,
    operation_state,
)
from lab.standins.argocd import cascade, operations
from lab.standins.argocd.clusters import Cluster
from lab.standins.argocd.git import Git, SourceError
from lab.standins.argocd.resources import Resource, health, hook_types
from lab.standins.argocd.waves import PHASES, Sync
from lab.standins.loop import Key, Loop, key_of
from lab.standins.metadata import is_deleting, remove_finalizer, timestamp

_WORST_LAST = ("Healthy", "Progressing", "Missing", "Degraded")


class ApplicationController:
    """It takes the Applications that are labelled with `instance`, and runs while `loop` is in a `with`.

    `spokes` has a client for each further cluster's URL. A refused delete of a cascade is sent again when
    one of the Application's objects changes, or after `resync` seconds.
    """

    def __init__(
        self,
        api: Api,
        instance: str | None = None,
        git: Git | None = None,
        spokes: Mapping[str, Api] | None = None,
        resync: float = 0.2,
    ) -> None:
        self._api, self._resync = api, resync
        self._spokes = {} if spokes is None else spokes
        self._clusters: dict[str, Cluster] = {}
        self._keys: dict[str, Key] = {}
        # The Applications whose next comparison is with the newest known revision, and not with their last.
        self._behind: set[Key] = set()
        labels = f"{INSTANCE}={instance}" if instance else f"!{INSTANCE}"
        self._loop = Loop(api, APPLICATION, self._reconcile, labels=labels, workers=8, trigger=_trigger)
        self.loop = self._running()
        self.git = git or Git(self._catch_up)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with self._loop:
                yield
        finally:
            for cluster in self._clusters.values():
                cluster.close()

    def _catch_up(self, application: Object) -> None:
        self._behind.add(key_of(application))
        self._loop.enqueue(key_of(application))

    def _notify(self, name: str) -> None:
        if name in self._keys:
            self._loop.enqueue(self._keys[name])

    def _reconcile(self, application: Object) -> float | None:
        if annotation(application, SKIP) == "true":
            return None
        self._keys[application["metadata"]["name"]] = key_of(application)
        project = application["spec"]["project"]
        if not self._api.get(PROJECT, project, application["metadata"]["namespace"]):
            kind = "DeletionError" if is_deleting(application) else "InvalidSpecError"
            problem = _conditions(application, kind, f'appproject.argoproj.io "{project}" not found')
            self._save(application, problem, _refreshed(application))
            return 1
        server = application["spec"]["destination"]["server"]
        api = self._api if server == IN_CLUSTER else self._spokes[server]
        cluster = self._clusters.setdefault(server, Cluster(api, self._notify))
        delay = self._refresh(cluster, application)
        if "operation" in application:
            return self._operate(cluster, application)
        return self._finalize(cluster, application) if is_deleting(application) else delay

    def _refresh(self, cluster: Cluster, application: Object) -> float | None:
        """Compare, and start an automatic sync. As upstream, it writes the operation before the status."""
        source, key, refreshed = application["spec"]["source"], key_of(application), _refreshed(application)
        compared_to = {"source": source, "destination": application["spec"]["destination"]}
        is_fresh = (
            bool(refreshed) or application.get("status", {}).get("sync", {}).get("comparedTo") != compared_to
        )
        revision = compared_revision(application)
        status: Object = {}
        try:
            if is_fresh or key in self._behind or not revision:
                status["reconciledAt"] = timestamp()
                self._behind.discard(key)
                revision = self.git.head(source["repoURL"], fresh=is_fresh)
            targets = self._targets(cluster, application, revision)
        except SourceError as error:
            problem = _conditions(application, "ComparisonError", f"Failed to load target state: {error}")
            unknown = {"status": "Unknown", "revision": None, "comparedTo": compared_to}
            self._save(application, status | {"sync": unknown} | problem, refreshed)
            return None
        status |= _comparison(cluster.compare(application, [obj for obj in targets if not hook_types(obj)]))
        status["sync"] |= {"revision": revision, "comparedTo": compared_to}
        delay = None
        if not is_deleting(application):
            cascade.keep_hook_finalizers(self._api, application, targets)
            status["conditions"] = None
            try:
                delay = self._start_sync(application, status)
            except operations.SyncError as error:
                status |= _conditions(application, "SyncError", str(error))
        self._save(application, status, refreshed)
        return delay

    def _start_sync(self, application: Object, status: Object) -> float | None:
        compared = application | {"status": application.get("status", {}) | status}
        if "operation" in application or not has_drift_to_sync(compared):
            return None
        if not (operation := operations.automatic(compared)):
            return None
        if (wait := operations.healing_delay(application, operation)) > 0:
            return wait
        earlier = {
            field: value
            for field, value in application.get("status", {}).items()
            if field != "operationState"
        }
        application.update(self._api.update(application | {"operation": operation, "status": earlier}))
        return None

    def _operate(self, cluster: Cluster, application: Object) -> float | None:
        state = copy.deepcopy(operation_state(application))
        if state.get("phase") not in ("Running", "Terminating"):
            state = {"operation": application["operation"], "phase": "Running", "startedAt": timestamp()}
            self._save_state(application, state)
        elif "finishedAt" in state and state["phase"] == "Running":
            if (wait := operations.retry_delay(state) - operations.seconds_since_last_try(application)) > 0:
                return wait
            state = {field: state[field] for field in state.keys() - {"finishedAt", "syncResult"}}
            if state["operation"]["retry"].get("refresh"):
                state["operation"]["sync"].pop("revision", None)
            self._save_state(application, state)
        before = copy.deepcopy(state)
        state = operations.concluded(state, *self._step(cluster, application, state))
        if state == before:
            return None
        self._save_state(application, state)
        if state["phase"] != "Running":
            self._behind.add(key_of(application))
        return 0

    def _step(self, cluster: Cluster, application: Object, state: Object) -> tuple[str, str]:
        request, source = state["operation"]["sync"], application["spec"]["source"]
        result = state.setdefault("syncResult", {"revision": request.get("revision", ""), "source": source})
        if state["phase"] == "Terminating":
            return "Failed", "Operation terminated"
        try:
            if result["revision"] in ("", "HEAD"):
                result["revision"] = self.git.head(source["repoURL"], fresh=True)
            synced = application | {"spec": application["spec"] | {"source": request.get("source", source)}}
            targets = self._targets(cluster, synced, result["revision"])
        except SourceError as error:
            return "Error", f"ComparisonError: Failed to load target state: {error}"
        targets = [obj for obj in targets if not hook_types(obj) or hook_types(obj).intersection(PHASES)]
        confirmed = cascade.is_confirmed(application, state["startedAt"])
        sync = Sync(cluster, request, result.setdefault("resources", []), confirmed=confirmed)
        return sync.step(cluster.compare(application, targets))

    def _finalize(self, cluster: Cluster, application: Object) -> float | None:
        targets: list[Object] = []
        with contextlib.suppress(SourceError):
            targets = self._targets(
                cluster, application, self.git.head(application["spec"]["source"]["repoURL"])
            )
        try:
            finalizer = cascade.finished_finalizer(cluster, application, targets)
        except cascade.DeletionError as error:
            self._save(application, _conditions(application, "DeletionError", str(error)))
            return self._resync
        if finalizer:
            remove_finalizer(self._api, application, finalizer)
        return 0 if finalizer else None

    def _targets(self, cluster: Cluster, application: Object, revision: str) -> list[Object]:
        return cluster.targets(application, self.git.read(application["spec"]["source"], revision))

    def _save_state(self, application: Object, state: Object) -> None:
        cleared = dict.fromkeys(("finishedAt", "syncResult", "message", "retryCount"))
        has_ended = state["phase"] not in ("Running", "Terminating")
        status: Object = {"operationState": cleared | state}
        if state["phase"] == "Succeeded" and not state["operation"]["sync"].get("resources"):
            history = application["status"].get("history", [])
            done = {field: state["syncResult"][field] for field in ("revision", "source")}
            done |= {"deployStartedAt": state["startedAt"], "deployedAt": state["finishedAt"]}
            status["history"] = [*history[-9:], done | {"id": history[-1]["id"] + 1 if history else 0}]
        self._save(application, status, {"operation": None} if has_ended else {})

    def _save(self, application: Object, status: Object, others: Object | None = None) -> None:
        if others or any(
            application.get("status", {}).get(field) != value for field, value in status.items()
        ):
            saved = self._api.patch(*address(application), {"status": status} | (others or {}))
            application.clear()
            application.update(saved)


def _comparison(resources: list[Resource]) -> Object:
    plain = [one for one in resources if not one.is_hook]
    healths = [health(one.live) if one.live else "Missing" for one in plain]
    return {
        "resources": [one.entry() for one in sorted(resources, key=lambda one: one.identity)] or None,
        "sync": {"status": "Synced" if all(one.is_synced() for one in plain) else "OutOfSync"},
        "health": {"status": max(healths, key=_WORST_LAST.index, default="Healthy")},
    }


def _conditions(application: Object, kind: str, message: str) -> Object:
    """The status with this one condition, which keeps its time while it says the same."""
    new = {"type": kind, "message": message}
    same = (one for one in application.get("status", {}).get("conditions", []) if new.items() <= one.items())
    return {"conditions": [next(same, new | {"lastTransitionTime": timestamp()})]}


def _refreshed(application: Object) -> Object:
    """The patch that answers a request for a refresh, if there is one."""
    return {"metadata": {"annotations": {REFRESH: None}}} if annotation(application, REFRESH) else {}


def _trigger(application: Object) -> object:
    """An Application has no status subresource, so its generation also counts the controller's writes."""
    metadata, state = application["metadata"], operation_state(application)
    asked = application.get("operation"), state.get("startedAt"), state.get("phase") == "Terminating"
    return metadata["uid"], metadata.get("annotations"), application["spec"], is_deleting(application), asked
