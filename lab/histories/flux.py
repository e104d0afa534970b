"""A history under Flux: its folders are Kustomizations, and its charts HelmReleases."""

import json

from lab.api import Object
from lab.flux.installation import Flux
from lab.flux.objects import HELM_CHART, HELM_RELEASE, KUSTOMIZATION, is_ready
from lab.flux.repository import ROOT, Repository
from lab.histories.batch import Stage
from lab.histories.changes import history
from lab.histories.faults import release_faults
from lab.histories.layout import NEEDS, Layout, Release
from lab.histories.manifests import Rendered
from lab.histories.referee import Fault, Flaw
from lab.histories.run import Run
from lab.lab import Lab
from lab.standins.metadata import condition, is_deleting, manifest

# Flux's backoff, in seconds. It must end within a run's patience.
_RETRIES = (0.25, 4)


def under_flux(lab: Lab, flux: Flux) -> Stage:
    own = flux.private(retries=_RETRIES)
    return Stage(lambda seed, guarded: _FluxRun(lab, own, seed, guarded=guarded), [own])


class _FluxRun(Run[Repository]):
    _DEPLOYERS = (KUSTOMIZATION, HELM_RELEASE)

    def __init__(self, lab: Lab, flux: Flux, seed: int, *, guarded: bool) -> None:
        super().__init__(lab, flux.repository(retryInterval="5s"), history(seed), guarded=guarded)
        self._charts: dict[str, Object] = {}

    def _render(self, layout: Layout) -> Rendered:
        rendered = Rendered({ROOT: []})
        for folder in layout.folders.values():
            # A folder may have to wait for a Namespace or a CRD from another.
            spec: Object = {"path": f"./{folder.path}", "force": folder.force, "retryInterval": "5s"}
            if folder.depends_on:
                spec["dependsOn"] = [{"name": layout.folders[folder.depends_on].name}]
            rendered.tree[ROOT].append(self.repo.kustomization(folder.name, None, **spec))
            rendered.tree[folder.path] = []
        for part, place in layout.places.items():
            objects = self._manifests.objects(layout, part)
            if release := layout.releases.get(part):
                objects = [
                    self._helm_release(rendered, release, self._manifests.namespaces[NEEDS[part][0]], objects)
                ]
            rendered.tree[ROOT if place == ROOT else layout.folders[place].path] += objects
        rendered.objects += [obj for objects in rendered.tree.values() for obj in objects]
        return rendered

    def _helm_release(
        self, rendered: Rendered, release: Release, target: str, objects: list[Object]
    ) -> Object:
        repo = self.repo
        home = target if release.is_beside_app else repo.namespace
        storage = target if release.stores_beside_app else repo.namespace
        # Without the validation, the API server need not build its OpenAPI documents for each new CRD.
        action = {"remediation": {"retries": release.retries}, "disableOpenAPIValidation": True}
        spec: Object = {"targetNamespace": target, "storageNamespace": storage, "timeout": "45s"}
        # An uninstall waits for an object that pruneguard keeps, by default for five minutes.
        spec |= {"install": action, "upgrade": action, "uninstall": {"timeout": "3s"}}
        spec |= {"releaseName": release.release_name} if release.release_name else {}
        rendered.objects += [*objects, manifest(HELM_CHART, f"{home}-{release.name}", home)]
        rendered.releases.add((storage, release.release_name or f"{target}-{release.name}"))
        if release.is_broken:
            objects = [*objects, manifest("v1/ConfigMap", "invalid", target, data={"not a key": ""})]
        # Only other contents make a new version of a chart, and a revert goes back to the old one.
        contents = json.dumps([release.chart, objects])
        if contents not in self._charts:
            self._charts[contents] = repo.chart(release.chart, objects)
        return repo.helm_release(release.name, self._charts[contents], home, **spec)

    def _ask_again(self, deployer: Object) -> None:
        self.repo.reconcile(deployer, wait=False)

    def _deployer_faults(self) -> list[Fault]:
        behind = [
            Fault(name, Flaw.NOT_READY)
            for name, obj in self._live.items()
            if obj["kind"] == "Kustomization"
            and name in self._wanted
            and obj.get("status", {}).get("lastAppliedRevision") != self.repo.revision
        ]
        return behind + self._release_faults()

    def messages(self) -> list[str]:
        """What each Kustomization and HelmRelease that is not ready says."""
        conditions = {self._name(obj): condition(obj, "Ready") for obj in self._deployers()}
        return [
            f"{name}: {one.get('message')}" for name, one in conditions.items() if one.get("status") != "True"
        ]

    def _is_at_work(self, deployer: Object) -> bool:
        """Whether it is in a reconciliation. A Kustomization's retry of a failure does not count."""
        if is_deleting(deployer) or condition(deployer, "Ready").get("status") == "False":
            return False
        if deployer["kind"] == "HelmRelease":
            return not is_ready(deployer)
        status = deployer.get("status", {})
        last = status.get("history", [{}])[0].get("metadata", {}).get("revision")
        return self._name(deployer) in self._wanted and last != self.repo.revision

    def _release_faults(self) -> list[Fault]:
        if not _releases([*self._known.values()]):
            return []
        namespaces = (self.repo.namespace, *self._manifests.namespaces.values())
        records = [one["metadata"] for name in namespaces for one in self._lab.api.list("v1/Secret", name)]
        statuses = {
            self._label("Release", one["namespace"], one["labels"]["name"]): one["labels"]["status"]
            for one in sorted(records, key=lambda one: int(one["labels"]["version"]))
        }
        staying = (obj.get("status", {}) for obj in _releases([*self._live.values()]) if not is_deleting(obj))
        held = {
            self._label("Release", status.get("storageNamespace"), status["history"][0]["name"])
            for status in staying
            if status.get("history")
        }
        wanted = {self._label("Release", *release) for release in self._rendered.releases}
        return list(release_faults(wanted, statuses, held))


def _releases(objects: list[Object]) -> list[Object]:
    return [obj for obj in objects if obj["kind"] == "HelmRelease"]
