"""A history under Argo CD: its folders are Applications, of an app of apps or of an ApplicationSet."""

import contextlib
import json
import zlib
from collections.abc import Iterator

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
from lab.histories.batch import NewRun
from lab.histories.changes import Deployer, history
from lab.histories.layout import Layout
from lab.histories.manifests import Rendered
from lab.histories.referee import Fault, Flaw
from lab.histories.run import Run
from lab.lab import Lab
from lab.standins.metadata import manifest, marked

# A folder may have to wait for a Namespace or a CRD from another, and a sync that has given up stays failed.
_RETRY = {"limit": 8, "backoff": {"duration": "500ms", "maxDuration": "4s"}}


@contextlib.contextmanager
def under_argo_cd(lab: Lab, *, real: bool) -> Iterator[NewRun]:
    """The guarded runs have an Argo CD whose own Namespace is enforced, and the others one with no mode."""
    with ArgoCd(lab, real=real, mode="enforce") as enforced, ArgoCd(lab, real=real) as plain:
        yield lambda seed, guarded: _ArgoCdRun(
            lab,
            (enforced if guarded else plain).repository(),
            history(seed, Deployer.ARGO_CD),
            guarded=guarded,
        )


class _ArgoCdRun(Run[Repository]):
    _DEPLOYERS = (APPLICATION, APPLICATION_SET)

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
            created["spec"]["syncPolicy"]["retry"] = _RETRY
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
