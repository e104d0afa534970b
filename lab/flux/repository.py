"""A Git repository that Flux follows: a scenario commits whole trees to it, and sees what Flux does."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from lab.api import ApiError, Object, address
from lab.flux.objects import HELM_RELEASE, KUSTOMIZATION, REQUESTED_AT, RESET_AT, is_ready
from lab.flux.progress import Progress, events
from lab.flux.shard import Shard
from lab.flux.tree import Files, Tree, files_of
from lab.lab import Lab, unique
from lab.standins.catalog import Catalog
from lab.standins.kustomize import inventory
from lab.standins.metadata import condition, manifest, marked
from lab.standins.sources import SourceController
from lab.wait import wait_for

# The folder that the root Kustomization reads.
ROOT = "root"
_LABEL = "lab.pruneguard.io/repository"
_DEPLOYERS = (KUSTOMIZATION, HELM_RELEASE)
# Helm's install reads twice what it adopts. It fails so if another release's uninstall deletes that between.
_OVERTAKEN = re.compile(r"install failed .*failed to get object .* not found")


class Repository:
    """It has a Namespace of its own, with a GitRepository and, from the first commit, the root Kustomization.

    Repositories share nothing but the controllers, so several threads can each drive one. Every interval is
    an hour unless a scenario sets it: nothing finishes thanks to a retry that a user would have to wait for.
    """

    def __init__(
        self, lab: Lab, shard: Shard, sources: SourceController, catalog: Catalog, spec: Mapping[str, object]
    ) -> None:
        self._lab = lab
        self._sources = sources
        self._catalog = catalog
        self._progress = Progress(lab.api, sources, catalog)
        self.namespace = lab.namespace("fleet")
        self._labels = shard.labels | {_LABEL: self.namespace}
        # The kinds and namespaces to list. Listing a whole kind would get slower with every scenario.
        self._places: set[tuple[str, str]] = set()
        self.source = sources.git_repository(self.namespace, self.namespace)
        self.root = self.kustomization(ROOT, None, **spec)
        self.revision: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Suspend its Kustomizations and HelmReleases, so that no failure is retried for the lab's life."""
        for obj in self._deployers():
            with contextlib.suppress(ApiError):
                self._lab.api.patch(*address(obj), {"spec": {"suspend": True}})

    def kustomization(self, name: str, namespace: str | None = None, **spec: object) -> Object:
        """The manifest of a Kustomization that applies and prunes the folder `name`."""
        source = {"kind": "GitRepository", **self.source["metadata"]}
        defaults = {"interval": "1h", "path": f"./{name}", "prune": True, "sourceRef": source}
        return self._claim(manifest(KUSTOMIZATION, name, namespace or self.namespace, spec=defaults | spec))

    def chart(self, name: str, manifests: Sequence[Object]) -> Object:
        """Publish the next version of a chart, and return the `spec.chart` that pins a HelmRelease to it."""
        chart = f"{self.namespace}-{name}"
        version = self._catalog.publish(chart, map(self._claim, manifests))
        source = {"kind": "HelmRepository", "name": "charts"}
        return {"spec": {"chart": chart, "version": version, "sourceRef": source}}

    def helm_release(self, name: str, chart: Object, namespace: str | None = None, **spec: object) -> Object:
        """The manifest of a HelmRelease, of what `chart` returned."""
        defaults = {"interval": "1h", "chart": chart}
        return self._claim(manifest(HELM_RELEASE, name, namespace or self.namespace, spec=defaults | spec))

    def files(self, tree: Tree) -> Files:
        """The files that a commit of this tree has."""
        return files_of(
            {path: one if isinstance(one, str) else [*map(self._claim, one)] for path, one in tree.items()}
        )

    def commit(self, tree: Tree, *, wait: bool = True) -> str:
        """Replace the whole tree, wait for Flux to settle, and return the new revision.

        A Kustomization or HelmRelease in a file's text must come from this repository's methods, which label
        it for the right controllers. Those in a folder's list get the labels here.
        """
        is_first = self.revision is None
        self.revision = self._sources.push(self.namespace, self.files(tree))
        if is_first:
            self._lab.api.create(self.source)
            self._lab.api.create(self.root)
        if wait:
            self.settle()
        return self.revision

    def reconcile(self, obj: Object, *, wait: bool = True) -> None:
        """Ask for a reconciliation, as `flux reconcile` does."""
        self._lab.api.patch(*address(obj), {"metadata": {"annotations": {REQUESTED_AT: unique("now")}}})
        if wait:
            self.settle()

    def settle(self, timeout: float = 60) -> None:
        """Wait until each Kustomization and HelmRelease has done what it can with the last commit.

        It may have failed, or wait for a dependency or a retry. Pruned objects may still be terminating.
        An install that an uninstall has overtaken is reset, as that happens by chance, guarded or not.
        """

        def is_settled() -> bool:
            places, before = set(self._places), self._deployers()
            if places != self._places or not all(map(self._progress.is_at_rest, before)):
                return False
            if failed := [
                one for one in before if _OVERTAKEN.search(condition(one, "Ready").get("message", ""))
            ]:
                request = dict.fromkeys((REQUESTED_AT, RESET_AT), unique("again"))
                self._lab.api.patch(*address(failed[0]), {"metadata": {"annotations": request}})
                return False
            # Several lists are not one snapshot: an object may have been made between two of them.
            return len(places) == 1 or _identities(before) == _identities(self._deployers())

        try:
            wait_for(is_settled, f"Flux to settle on {self.revision}", timeout)
        except TimeoutError as error:
            busy = (obj for obj in self._deployers() if not self._progress.is_at_rest(obj))
            states = "".join(f"\n{address(obj)}: {obj.get('status')}" for obj in busy)
            raise TimeoutError(f"{error}{states}") from None

    def status(self, obj: Object) -> Object:
        """Its status right now, even in the middle of a reconciliation."""
        return dict(self._lab.api.require(*address(obj)).get("status", {}))

    def ready(self, obj: Object) -> Object:
        """The Ready condition, with its `status`, `reason` and `message`, once it is not `Progressing`."""
        [live] = _between_reconciliations(lambda: [self._lab.api.require(*address(obj))])
        return condition(live, "Ready")

    def not_ready(self) -> dict[str, str]:
        """Why each unready Kustomization or HelmRelease is so, as in {"Kustomization/apps": "PruneFailed"}.

        Like `ready`, it waits until none is `Progressing`.
        """
        return {
            f"{obj['kind']}/{obj['metadata']['name']}": condition(obj, "Ready").get("reason", "")
            for obj in _between_reconciliations(self._deployers)
            if not is_ready(obj)
        }

    def inventory(self, kustomization: Object) -> list[Object]:
        """Its entries, to compare with `entry_of(manifest)`."""
        return inventory(self._lab.api.require(*address(kustomization)))

    def events(self, obj: Object) -> list[Object]:
        """What `flux events --for` shows, from any source. An Event may come a moment after its cause."""
        return events(self._lab.api, obj)

    def _claim(self, obj: Object) -> Object:
        """Label a Kustomization or a HelmRelease as this repository's, unless it is another's."""
        kind, _, namespace = address(obj)
        if kind not in _DEPLOYERS or _LABEL in obj["metadata"].get("labels", {}):
            return obj
        self._places.add((kind, namespace or self.namespace))
        return marked(obj, "labels", self._labels)

    def _deployers(self) -> list[Object]:
        labels = f"{_LABEL}={self.namespace}"
        found = [obj for place in sorted(self._places) for obj in self._lab.api.list(*place, labels=labels)]
        # A build may have put one into another namespace than its manifest names.
        for entry in (entry for obj in found for entry in inventory(obj)):
            namespace, kind = entry["id"].partition("_")[0], entry["id"].rpartition("_")[2]
            self._places |= {(known, namespace) for known in _DEPLOYERS if known.endswith(f"/{kind}")}
        return found


def _between_reconciliations(read: Callable[[], list[Object]]) -> list[Object]:
    """Read until no object is `Progressing`: Flux may reconcile once more after it has settled."""
    found: list[Object] = []

    def none_is_progressing() -> bool:
        found[:] = read()
        return all(condition(obj, "Ready").get("reason") != "Progressing" for obj in found)

    wait_for(none_is_progressing, "Flux to end its reconciliations")
    return found


def _identities(objects: list[Object]) -> list[tuple[str, int]]:
    return [(obj["metadata"]["uid"], obj["metadata"]["generation"]) for obj in objects]
