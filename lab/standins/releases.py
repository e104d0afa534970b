"""Flux's helm-controller and Giant Swarm's app-operator, which install and uninstall with real Helm."""

import json
from collections.abc import Iterable
from pathlib import Path

from lab.api import Object, address
from lab.lab import CommandFailed, Lab
from lab.sandbox import Child
from lab.standins.loop import Loop
from lab.standins.metadata import (
    add_finalizer,
    has_finalizer,
    is_deleting,
    marked,
    remove_finalizer,
    report,
    timestamp,
)
from lab.standins.relay import relay

HELM_RELEASE = "helm.toolkit.fluxcd.io/v2/HelmRelease"
APP = "application.giantswarm.io/v1alpha1/App"
CHART_VERSION = "1.0.0"
_FLUX_FINALIZER = "finalizers.fluxcd.io"
_APP_FINALIZER = "operatorkit.giantswarm.io/app-operator-app"
_POLL = 0.2
_RETRY = 2.0


class Catalog:
    """In place of a chart repository: each chart is a list of plain manifests."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._charts: dict[str, list[Object]] = {}

    def publish(self, name: str, manifests: Iterable[Object]) -> None:
        self._charts[name] = list(manifests)

    def pull(self, name: str, labels: dict[str, str]) -> Path:
        folder = self._lab.sandbox.path(name)
        (folder / "templates").mkdir(parents=True)
        chart = {"apiVersion": "v2", "name": name, "version": CHART_VERSION}
        (folder / "Chart.yaml").write_text(json.dumps(chart))
        documents = (json.dumps(marked(obj, "labels", labels), indent=1) for obj in self._charts[name])
        (folder / "templates" / "all.yaml").write_text("\n---\n".join(documents))
        return folder


class HelmController:
    """It installs once and never upgrades. A remote HelmRelease installs nothing."""

    def __init__(self, lab: Lab, catalog: Catalog) -> None:
        self._lab = lab
        self._catalog = catalog
        self._kubeconfig = lab.cleanup.enter_context(relay(lab, "helm-controller"))
        self._uninstalls: dict[str, Child] = {}
        self.loop = Loop(lab.api, HELM_RELEASE, self._reconcile)

    def _reconcile(self, release: Object) -> float | None:
        if is_deleting(release):
            return self._finalize(release) if has_finalizer(release, _FLUX_FINALIZER) else None
        add_finalizer(self._lab.api, release, _FLUX_FINALIZER)
        spec = release["spec"]
        if not (spec.get("suspend") or "kubeConfig" in spec or release.get("status", {}).get("history")):
            self._install(release)
        return None

    def _install(self, release: Object) -> None:
        spec, metadata = release["spec"], release["metadata"]
        chart, target = spec["chart"]["spec"]["chart"], spec.get("targetNamespace")
        name = spec.get("releaseName") or (f"{target}-{metadata['name']}" if target else metadata["name"])
        # The CLI keeps the record in the release's namespace, so the stand-in can do nothing else.
        storage = spec.get("storageNamespace", metadata["namespace"])
        if storage != (target or metadata["namespace"]):
            raise ValueError(f"HelmRelease {name}: the lab needs storageNamespace to equal targetNamespace")
        origin = {f"helm.toolkit.fluxcd.io/{field}": metadata[field] for field in ("name", "namespace")}
        folder = self._catalog.pull(chart, origin)
        self._lab.helm(
            4, "upgrade", "--install", name, folder, "-n", storage, "--kubeconfig", self._kubeconfig
        )
        snapshot = {"name": name, "namespace": storage, "version": 1, "status": "deployed"}
        snapshot |= {"chartName": chart, "chartVersion": CHART_VERSION, "digest": "", "configDigest": ""}
        snapshot |= {"firstDeployed": timestamp(), "lastDeployed": timestamp()}
        status = {"history": [snapshot], "storageNamespace": storage}
        report(self._lab.api, release, "Ready", True, "InstallSucceeded", "Installed", **status)

    def _finalize(self, release: Object) -> float | None:
        status, uid = release.get("status", {}), release["metadata"]["uid"]
        if status.get("history") and not release["spec"].get("suspend"):
            if uid not in self._uninstalls:
                command = ["uninstall", status["history"][0]["name"], "-n", status["storageNamespace"]]
                # It waits for the objects to go, as upstream does by default, so it runs in the background.
                self._uninstalls[uid] = self._lab.start_helm(
                    4, *command, "--wait", "--ignore-not-found", "--kubeconfig", self._kubeconfig
                )
            if self._uninstalls[uid].returncode is None:
                return _POLL
            result = self._uninstalls.pop(uid).wait(0)
            if result.returncode:
                report(self._lab.api, release, "Ready", False, "UninstallFailed", result.stderr[-1000:])
                return _RETRY
        remove_finalizer(self._lab.api, release, _FLUX_FINALIZER)
        return None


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
                folder = self._catalog.pull(spec["name"], {})
                self._lab.helm(3, "upgrade", "--install", name, folder, "-n", spec["namespace"])
            self._set_status(app, "deployed")
        return None

    def _set_status(self, app: Object, status: str) -> None:
        versions = dict.fromkeys(("version", "appVersion"), CHART_VERSION)
        self._lab.api.patch_status(*address(app), {**versions, "release": {"status": status}})
