"""Turns a layout into a commit's tree, under the names of one run."""

import json
from dataclasses import dataclass, field

from lab.api import Object
from lab.flux.objects import HELM_CHART
from lab.flux.repository import ROOT, Repository
from lab.histories.layout import NEEDS, STORES, Layout, Part, Release
from lab.lab import MODE_LABEL
from lab.scenarios.helm.chartparts import account, crd, deployment, pod_spec, rule
from lab.scenarios.protection import PROTECT
from lab.standins import operator
from lab.standins.metadata import manifest, marked

CLAIM = "PersistentVolumeClaim"
WIDGET = "Widget"
# The start of each storage class's name.
STORAGE_CLASS = "histories-"


@dataclass
class Rendered:
    tree: dict[str, list[Object]] = field(default_factory=dict)
    # All that should exist once Flux has applied the tree.
    objects: list[Object] = field(default_factory=list)
    # The storage namespace and the name of each Helm release.
    releases: set[tuple[str, str]] = field(default_factory=set)


class Manifests:
    """The names of a run all have its repository's name in them, so that no two runs share an object."""

    def __init__(self, repo: Repository, *, guarded: bool) -> None:
        self._repo = repo
        self._guarded = guarded
        self._charts: dict[str, Object] = {}
        self.namespaces = {
            part: f"{repo.namespace}-{part.name.lower()}" for part in (Part.TENANT, Part.SYSTEM)
        }
        self._group = f"{repo.namespace}.example.com"
        self.widget = manifest(f"{self._group}/v1/{WIDGET}", "widget", self.namespaces[Part.TENANT])

    def render(self, layout: Layout) -> Rendered:
        rendered = Rendered({ROOT: []})
        for folder in layout.folders.values():
            # A folder may have to wait for a Namespace or a CRD from another.
            spec: Object = {"path": f"./{folder.path}", "force": folder.force, "retryInterval": "5s"}
            if folder.depends_on:
                spec["dependsOn"] = [{"name": layout.folders[folder.depends_on].name}]
            rendered.tree[ROOT].append(self._repo.kustomization(folder.name, None, **spec))
            rendered.tree[folder.path] = []
        for part, place in layout.places.items():
            objects = self._objects(layout, part)
            if release := layout.releases.get(part):
                objects = [self._helm_release(rendered, release, self.namespaces[NEEDS[part][0]], objects)]
            rendered.tree[ROOT if place == ROOT else layout.folders[place].path] += objects
        rendered.objects += [obj for objects in rendered.tree.values() for obj in objects]
        return rendered

    def _objects(self, layout: Layout, part: Part) -> list[Object]:
        name, edition = part.name.lower(), layout.editions.get(part, 0)
        if part in self.namespaces:
            labels = {MODE_LABEL: "enforce"} | ({PROTECT: "true"} if layout.is_protected else {})
            namespace = manifest("v1/Namespace", self.namespaces[part])
            return [marked(namespace, "labels", labels) if self._guarded else namespace]
        if part in STORES:
            spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": f"{STORAGE_CLASS}{edition}"}
            size, tenant = {"resources": {"requests": {"storage": "1Gi"}}}, self.namespaces[Part.TENANT]
            return [
                manifest(f"v1/{CLAIM}", name, tenant, spec=spec | size),
                manifest("v1/ConfigMap", name, tenant),
            ]
        if part is Part.WIDGET:
            return [self.widget]
        definition = [crd(WIDGET, self._group)]
        if part is Part.CRD:
            return definition
        return self._operator(f"{name}-{edition}") + (definition if layout.operator_has_crd else [])

    def _operator(self, name: str) -> list[Object]:
        system = self.namespaces[Part.SYSTEM]
        rights = rule(self._group, "widgets", "get", "list", "watch", "update", "patch")
        env = {"KIND": f"{WIDGET}.{self._group}", "FINALIZER": f"{self._group}/cleanup"}
        workload = deployment(name, system, pod_spec(system, image=operator.IMAGE, env=env))
        return [*account(system, system, rights, cluster_wide=True), workload]

    def _helm_release(
        self, rendered: Rendered, release: Release, target: str, objects: list[Object]
    ) -> Object:
        repo = self._repo
        home = target if release.is_beside_app else repo.namespace
        storage = target if release.stores_beside_app else repo.namespace
        # Without the validation, the API server need not build its OpenAPI documents for each new CRD.
        action = {"remediation": {"retries": release.retries}, "disableOpenAPIValidation": True}
        spec: Object = {"targetNamespace": target, "storageNamespace": storage, "timeout": "45s"}
        # An uninstall waits for an object that pruneguard keeps, by default for five minutes.
        spec |= {"install": action, "upgrade": action}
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
