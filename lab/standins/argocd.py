"""Argo CD's application controller: it syncs an Application, and deletes its resources wave by wave."""

from lab.api import Api, ApiError, Object, Propagation, address
from lab.standins.git import Git
from lab.standins.loop import Loop
from lab.standins.metadata import has_finalizer, is_deleting, marked, remove_finalizer

APPLICATION = "argoproj.io/v1alpha1/Application"
PROJECT = "argoproj.io/v1alpha1/AppProject"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
WAVE = "argocd.argoproj.io/sync-wave"
_BACKGROUND = f"{FINALIZER}/background"


class ApplicationController:
    """Syncs an Application when it or its Git changes. It never prunes on a sync."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.loop = Loop(api, APPLICATION, self._reconcile)
        self.git = Git(self.loop.enqueue)

    def _reconcile(self, application: Object) -> float | None:
        project = application["spec"]["project"]
        if not self._api.get(PROJECT, project, application["metadata"]["namespace"]):
            kind = "DeletionError" if is_deleting(application) else "InvalidSpecError"
            problem = {"type": kind, "message": f"AppProject {project} does not exist"}
            self._api.patch(*address(application), {"status": {"conditions": [problem]}})
            return 1
        if is_deleting(application):
            return self._finalize(application)
        resources = [self._sync(application, obj) for obj in sorted(self.git.read(application), key=_wave)]
        self._api.patch(*address(application), {"status": {"resources": resources, "conditions": None}})
        return None

    def _sync(self, application: Object, obj: Object) -> Object:
        group, _, version = obj["apiVersion"].rpartition("/")
        kind, (_, name, namespace) = obj["kind"], address(obj)
        home = namespace or application["spec"]["destination"].get("namespace", "")
        tracking = f"{application['metadata']['name']}:{group}/{kind}:{home}/{name}"
        tracked = marked(obj, "annotations", {"argocd.argoproj.io/tracking-id": tracking})
        self._api.apply(tracked, manager="argocd-controller")
        entry = {"group": group, "version": version, "kind": kind, "namespace": namespace, "name": name}
        entry |= {"status": "Synced", "syncWave": _wave(obj)}
        return {field: value for field, value in entry.items() if value}

    def _finalize(self, application: Object) -> float | None:
        finalizer = next((f for f in (FINALIZER, _BACKGROUND) if has_finalizer(application, f)), None)
        if finalizer is None:
            return None
        resources = (
            self._api.get(f"{entry['kind']}.{entry.get('group', '')}", entry["name"], entry.get("namespace"))
            for entry in application.get("status", {}).get("resources", [])
        )
        left = [obj for obj in resources if obj and not _is_kept(obj)]
        if not left:
            remove_finalizer(self._api, application, finalizer)
            return None
        if not any(map(is_deleting, left)):
            wave = max(map(_wave, left))
            propagation: Propagation = "Foreground" if finalizer == FINALIZER else "Background"
            self._delete_all([obj for obj in left if _wave(obj) == wave], propagation)
        return 0.5

    def _delete_all(self, objects: list[Object], propagation: Propagation) -> None:
        """Upstream deletes a wave in parallel, so one refusal does not stop the rest."""
        refusals = []
        for obj in objects:
            try:
                self._api.delete(*address(obj), propagation=propagation)
            except ApiError as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]


def _wave(obj: Object) -> int:
    return int(obj["metadata"].get("annotations", {}).get(WAVE, 0))


def _is_kept(obj: Object) -> bool:
    annotations = obj["metadata"].get("annotations", {})
    options = [option.strip() for option in annotations.get("argocd.argoproj.io/sync-options", "").split(",")]
    return (
        obj["kind"] == "CustomResourceDefinition"
        or "Delete=false" in options
        or annotations.get("helm.sh/resource-policy") == "keep"
    )
