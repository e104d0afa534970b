"""Argo CD's application controller: it syncs an Application, and deletes its resources wave by wave."""

from lab.api import Api, ApiError, Object, Propagation, address
from lab.standins.argocd.git import Git
from lab.standins.argocd.resources import (
    HOOK,
    annotation,
    entry,
    has_option,
    outlives,
    own_objects,
    tracked,
    wave,
)
from lab.standins.loop import Loop
from lab.standins.metadata import (
    add_finalizer,
    condition,
    has_finalizer,
    is_deleting,
    remove_finalizer,
    timestamp,
)

APPLICATION = "argoproj.io/v1alpha1/Application"
PROJECT = "argoproj.io/v1alpha1/AppProject"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
PRE_DELETE = "pre-delete-finalizer.argocd.argoproj.io"
# The lab's own label. It gives an Application to a further controller, which a scenario can stop.
INSTANCE = "lab.pruneguard.io/argocd"
_BACKGROUND = f"{FINALIZER}/background"
_MANAGER = "argocd-controller"
_SYNC_RETRIES = 5  # upstream's take about 155 s
_AGAIN = 0.2  # upstream watches the resources, where this looks again after so many seconds


class ApplicationController:
    """Syncs each commit, as if somebody pressed Sync. Only `syncPolicy.automated` makes it prune or heal."""

    def __init__(self, api: Api, instance: str | None = None) -> None:
        self._api = api
        labels = f"{INSTANCE}={instance}" if instance else f"!{INSTANCE}"
        self.loop = Loop(api, APPLICATION, self._reconcile, labels=labels, workers=4, trigger=_trigger)
        self.git = Git(self.loop.enqueue)

    def _reconcile(self, application: Object) -> float | None:
        project = application["spec"]["project"]
        if not self._api.get(PROJECT, project, application["metadata"]["namespace"]):
            kind = "DeletionError" if is_deleting(application) else "InvalidSpecError"
            problem = {"type": kind, "message": f"AppProject {project} does not exist"}
            self._report(application, conditions=[problem])
            return 1
        return self._finalize(application) if is_deleting(application) else self._sync(application)

    def _sync(self, application: Object) -> float | None:
        """A sync that fails is repeated five times, and then not before the next commit."""
        automated = application["spec"].get("syncPolicy", {}).get("automated", {})
        revision, manifests = self.git.revision(application), self.git.read(application)
        wanted = sorted((obj for obj in manifests if not annotation(obj, HOOK)), key=wave)
        last = application.get("status", {}).get("operationState", {})
        is_repeat = last.get("syncResult", {}).get("revision") == revision
        if is_repeat and last["phase"] != "Running":
            heals = last["phase"] == "Succeeded" and automated.get("selfHeal")
            self._apply(application, [obj for obj in wanted if heals and not self._api.get(*address(obj))])
            return _AGAIN if heals else None
        if self._pre_delete_hooks(application):
            add_finalizer(self._api, application, PRE_DELETE)
        extra = [
            obj for obj in own_objects(self._api, application) if address(obj) not in map(address, wanted)
        ]
        operation = {"sync": {"revision": revision, "prune": bool(automated.get("prune"))}}
        retries = last.get("retryCount", 0) + 1 if is_repeat else 0
        state = {"operation": operation, "startedAt": timestamp(), "retryCount": retries, "phase": "Running"}
        state["syncResult"] = {"revision": revision}
        self._apply(application, wanted)
        self._list(application, wanted, extra, state)
        pruned = [obj for obj in extra if automated.get("prune") and not has_option(obj, "Prune=false")]
        refused = self._delete_all([obj for obj in pruned if not is_deleting(obj)], "Foreground")
        state["phase"] = "Succeeded" if not refused else "Failed" if retries == _SYNC_RETRIES else "Running"
        state["message"] = "".join(error.message for error in refused)
        self._list(application, wanted, [obj for obj in extra if self._api.get(*address(obj))], state)
        return _AGAIN if refused else 0

    def _apply(self, application: Object, manifests: list[Object]) -> None:
        for obj in manifests:
            self._api.apply(tracked(application, obj), manager=_MANAGER)

    def _list(self, application: Object, wanted: list[Object], extra: list[Object], state: Object) -> None:
        resources = [entry(obj, status="Synced") for obj in wanted]
        resources += [entry(obj, status="OutOfSync", requiresPruning=True) for obj in extra]
        self._report(application, resources=resources, operationState=state, conditions=None)

    def _report(self, application: Object, **status: object) -> None:
        application.update(self._api.patch(*address(application), {"status": status}))

    def _finalize(self, application: Object) -> float | None:
        if has_finalizer(application, PRE_DELETE):
            return self._run_pre_delete_hooks(application)
        finalizer = next((f for f in (FINALIZER, _BACKGROUND) if has_finalizer(application, f)), None)
        if finalizer is None:
            return None
        own = own_objects(self._api, application)
        if any(map(is_deleting, own)):  # it then sends no delete at all, not even one that was refused
            return _AGAIN
        left = [obj for obj in own if not outlives(application, obj)]
        if not left:
            remove_finalizer(self._api, application, finalizer)
            return None
        first = [obj for obj in left if wave(obj) == max(map(wave, left))]
        if refused := self._delete_all(first, "Foreground" if finalizer == FINALIZER else "Background"):
            self._report(application, conditions=[{"type": "DeletionError", "message": refused[0].message}])
        return _AGAIN

    def _pre_delete_hooks(self, application: Object) -> list[Object]:
        return [obj for obj in self.git.read(application) if annotation(obj, HOOK) == "PreDelete"]

    def _run_pre_delete_hooks(self, application: Object) -> float:
        """Create the hooks and wait for their Jobs. Afterwards they are deleted with the other objects."""
        hooks = self._pre_delete_hooks(application)
        live = [self._api.get(*address(obj)) or self._api.create(tracked(application, obj)) for obj in hooks]
        jobs = [obj for obj in live if obj["kind"] == "Job"]
        self._delete_all([job for job in jobs if condition(job, "Failed")], "Background")
        if all(condition(job, "Complete") for job in jobs):
            listed = [*application["status"]["resources"], *(entry(obj, hook=True) for obj in hooks)]
            self._report(application, resources=listed)
            remove_finalizer(self._api, application, PRE_DELETE)
        return _AGAIN

    def _delete_all(self, objects: list[Object], propagation: Propagation) -> list[ApiError]:
        """Upstream deletes a wave in parallel, so one refusal does not stop the rest."""
        refusals = []
        for obj in objects:
            try:
                self._api.delete(*address(obj), propagation=propagation)
            except ApiError as error:
                refusals.append(error)
        return refusals


def _trigger(application: Object) -> object:
    """An Application has no status subresource, so its generation also counts the controller's writes."""
    return application["metadata"]["uid"], application["spec"], is_deleting(application)
