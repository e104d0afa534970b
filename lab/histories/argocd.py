"""A history under Argo CD: its folders are Applications, of an app of apps or of an ApplicationSet."""

import json
import zlib

from lab.api import Object
from lab.argocd.installation import ArgoCd
from lab.argocd.objects import (
    APPLICATION,
    APPLICATION_SET,
    REFRESH,
    WAVE,
    annotation,
    compared_revision,
    operation_state,
)
from lab.argocd.repository import Repository
from lab.flux.repository import ROOT
from lab.histories.batch import Stage
from lab.histories.changes import Deployer, history
from lab.histories.layout import Layout, Part
from lab.histories.manifests import Rendered
from lab.histories.referee import Fault, Flaw
from lab.histories.run import Run
from lab.lab import Lab
from lab.standins.metadata import manifest, marked

# So many keep one core busy.
_HISTORIES_AT_ONCE = 5
_POLICY = {
    # A folder may have to wait for a Namespace from another, and a sync that has given up stays failed.
    "retry": {"limit": 8, "backoff": {"duration": "500ms", "maxDuration": "4s"}},
    # Without these, Argo CD spends most of a sync on reading the API server's schemas.
    "syncOptions": ["ApplyOutOfSyncOnly=true", "Validate=false", "ServerSideApply=true"],
}


def under_argo_cd(lab: Lab, *, real: bool) -> Stage:
    """The guarded runs have an Argo CD whose own Namespace is enforced, and the others one with no mode."""
    own = {True: ArgoCd(lab, real=real, mode="enforce"), False: ArgoCd(lab, real=real)}
    return Stage(
        lambda seed, guarded: _ArgoCdRun(lab, own[guarded], seed, guarded=guarded),
        own.values(),
        _HISTORIES_AT_ONCE,
    )


class _ArgoCdRun(Run[Repository]):
    _DEPLOYERS = (APPLICATION, APPLICATION_SET)

    def __init__(self, lab: Lab, argocd: ArgoCd, seed: int, *, guarded: bool) -> None:
        super().__init__(lab, argocd.repository(), history(seed, Deployer.ARGO_CD), guarded=guarded)
        self.repo.root["spec"]["syncPolicy"] |= _POLICY
        # Argo CD never prunes a CRD, and reloads all schemas for each new one. So it finds this one there.
        if self.commits[0].layout.has(Part.CRD):
            lab.api.create(*self._manifests.objects(self.commits[0].layout, Part.CRD))

    def messages(self) -> list[str]:
        return [f"Application {name}: {why}" for name, why in self.repo.not_ready().items()]

    def _render(self, layout: Layout) -> Rendered:
        project = marked(self.repo.project(f"project-{layout.project_edition}"), "annotations", {WAVE: "-1"})
        declared, generated = self._applications(layout, project)
        folders: dict[str, list[Object]] = {ROOT: [project, *declared]} | {key: [] for key in layout.folders}
        for part, place in layout.places.items():
            folders[place] += self._manifests.objects(layout, part)
        rendered = Rendered(objects=generated)
        for key, objects in folders.items():
            # Whatever else changes in a folder, there is then something to apply.
            checksum = {"checksum": str(zlib.crc32(json.dumps(objects).encode()))}
            objects.append(manifest("v1/ConfigMap", key, self.repo.namespace, data=checksum))
            rendered.tree[ROOT if key == ROOT else layout.folders[key].path] = objects
            rendered.objects += objects
        return rendered

    def _applications(self, layout: Layout, project: Object) -> tuple[list[Object], list[Object]]:
        """Those in the root's folder, or else a set there, and those that the set generates."""

        def application(name: str, path: str) -> Object:
            suffix = "" if layout.set_edition is None else f"-{layout.set_edition}"
            created = self.repo.application(name + suffix, path, project=project["metadata"]["name"])
            created["spec"]["syncPolicy"] |= _POLICY
            return created

        folders = layout.folders.values()
        each = [application(folder.name, folder.path) for folder in folders]
        if layout.set_edition is None:
            waves = ({WAVE: "1" if folder.depends_on else "0"} for folder in folders)
            return [marked(obj, "annotations", wave) for obj, wave in zip(each, waves, strict=True)], []
        generator = {"list": {"elements": [{"name": folder.name, "path": folder.path} for folder in folders]}}
        return [self.repo.application_set("set", generator, application("{{name}}", "{{path}}"))], each

    def _ask_again(self, deployer: Object) -> None:
        self.repo.refresh(deployer)

    def _is_at_work(self, deployer: Object) -> bool:
        """Whether it is comparing, or in a sync that does not wait for an object."""
        waits = operation_state(deployer).get("message", "").startswith("waiting for")
        return bool(annotation(deployer, REFRESH)) or ("operation" in deployer and not waits)

    def _deployer_faults(self) -> list[Fault]:
        return [
            Fault(name, Flaw.NOT_READY)
            for name, obj in self._live.items()
            if obj["kind"] == "Application"
            and name in self._wanted
            and compared_revision(obj) != self.repo.revision
        ]

    def _look(self) -> frozenset[Fault]:
        """Argo CD never prunes a CRD."""
        left = (
            Fault(name, Flaw.LEFT)
            for name, obj in self._known.items()
            if obj["kind"] == "CustomResourceDefinition"
        )
        return super()._look().difference(left)

    def _label(self, kind: str, namespace: str | None, name: str) -> str:
        return super()._label(kind, namespace, name).replace(self.repo.home, "argocd")
