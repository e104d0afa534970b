"""Giant Swarm's app-operator, which installs and uninstalls with real Helm."""

from lab.api import Object, address
from lab.lab import CommandFailed, Lab
from lab.standins.catalog import FIRST_VERSION, Catalog
from lab.standins.loop import Loop
from lab.standins.metadata import add_finalizer, is_deleting, remove_finalizer

APP = "application.giantswarm.io/v1alpha1/App"
_APP_FINALIZER = "operatorkit.giantswarm.io/app-operator-app"
_RETRY = 2.0


class AppOperator:
    """It stands for chart-operator too. A remote App installs nothing, but needs its kubeconfig to go on."""

    def __init__(self, lab: Lab, catalog: Catalog) -> None:
        self._lab = lab
        self._catalog = catalog
        self.loop = Loop(lab.api, APP, self._reconcile)

    def _reconcile(self, app: Object) -> float | None:
        if not is_deleting(app):
            add_finalizer(self._lab.api, app, _APP_FINALIZER)
        spec, name = app["spec"], app["metadata"]["name"]
        is_local = spec["kubeConfig"]["inCluster"]
        secret = spec["kubeConfig"].get("secret")
        if not is_local and not self._lab.api.get("Secret", secret["name"], secret["namespace"]):
            self._set_status(app, "kubeconfig-not-found")
            return _RETRY
        if is_deleting(app):
            try:
                if is_local:
                    self._lab.helm(3, "uninstall", name, "-n", spec["namespace"], "--ignore-not-found")
            except CommandFailed:
                self._set_status(app, "uninstalling")
                return _RETRY
            remove_finalizer(self._lab.api, app, _APP_FINALIZER)
        elif app.get("status", {}).get("release", {}).get("status") != "deployed":
            if is_local:
                folder = self._catalog.pull(spec["name"], FIRST_VERSION, {})
                self._lab.helm(3, "upgrade", "--install", name, folder, "-n", spec["namespace"])
            self._set_status(app, "deployed")
        return None

    def _set_status(self, app: Object, status: str) -> None:
        versions = dict.fromkeys(("version", "appVersion"), FIRST_VERSION)
        self._lab.api.patch_status(*address(app), {**versions, "release": {"status": status}})
