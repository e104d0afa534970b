"""A Git repository that Argo CD follows: a scenario commits whole trees to it, and sees what Argo CD does."""

import contextlib
from collections.abc import Iterator
from typing import Self

from lab.api import ApiError, Object, address
from lab.argocd.objects import (
    APPLICATION,
    APPLICATION_SET,
    FINALIZER,
    IN_CLUSTER,
    INSTANCE,
    PROJECT,
    REFRESH,
    REFRESH_SET,
    SKIP,
    annotation,
    compared_revision,
    listed,
    operation_state,
)
from lab.argocd.progress import has_generated, is_at_rest, trouble
from lab.flux.progress import events
from lab.flux.repository import ROOT
from lab.flux.tree import Files, Tree, files_of
from lab.lab import Lab
from lab.standins.argocd.git import Git
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for

AUTOMATED = {"prune": True, "selfHeal": True, "allowEmpty": True}
# As upstream's default, which takes over five minutes, it gives up after five retries.
RETRY = {"limit": 5, "backoff": {"duration": "1s", "factor": 1}}
_LABEL = "lab.pruneguard.io/repository"


def project(name: str, home: str) -> Object:
    """The manifest of an AppProject that permits everything."""
    spec = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    return manifest(PROJECT, name, home, spec=spec)


class Repository:
    """It has a Namespace of its own to deploy to, whose name starts the names of its objects in `home`.

    Repositories share nothing but the controllers, so several threads can each drive one.
    """

    def __init__(self, lab: Lab, home: str, git: Git, server: str, namespace: str) -> None:
        self._lab, self._git, self._server = lab, git, server
        self.home, self.namespace = home, namespace
        self._labels = {INSTANCE: home, _LABEL: namespace}
        self._folder = lab.sandbox.path("fleet.git")
        lab.run("git", "init", "--quiet", "--bare", "--template=", "--initial-branch=main", self._folder)
        self.url = self._folder.as_uri()
        self.revision: str | None = None
        # The app of apps. It is created with the first commit that has its folder.
        self.root = self.application(ROOT, destination={"server": IN_CLUSTER, "namespace": home})
        self._has_root = False
        self._announced: str | None = None  # the last revision of which Argo CD was told

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Pause its sets and Applications, so that no failure is retried for the lab's life."""
        for obj in self._list(APPLICATION_SET):
            self._patch(obj, {"spec": {"syncPolicy": {"applicationsSync": "create-only"}}})
        for obj in self.applications():
            self._patch(obj, {"metadata": {"annotations": {SKIP: "true"}}})

    def application(
        self,
        name: str,
        path: str | None = None,
        *,
        automated: Object | None = AUTOMATED,
        options: tuple[str, ...] = (),
        finalizer: str | None = FINALIZER,
        **spec: object,
    ) -> Object:
        """The manifest of an Application of the folder `path`, or else `name`. `options` are sync options."""
        policy: Object = {"retry": RETRY} | ({"syncOptions": list(options)} if options else {})
        defaults = {
            "project": "default",
            "source": {"repoURL": self.url, "path": path or name, "targetRevision": "HEAD"},
            "destination": {"server": self._server, "namespace": self.namespace},
            "syncPolicy": policy if automated is None else policy | {"automated": automated},
        }
        created = manifest(APPLICATION, f"{self.namespace}-{name}", self.home, spec=defaults | spec)
        created["metadata"] |= {"finalizers": [finalizer]} if finalizer else {}
        return marked(created, "labels", self._labels)

    def project(self, name: str) -> Object:
        return project(f"{self.namespace}-{name}", self.home)

    def application_set(self, name: str, generator: Object, template: Object, **spec: object) -> Object:
        """The manifest of a set, whose template is such as `application("{{path.basename}}", "{{path}}")`."""
        metadata = {field: value for field, value in template["metadata"].items() if field != "namespace"}
        spec |= {"generators": [generator], "template": {"metadata": metadata, "spec": template["spec"]}}
        created = manifest(APPLICATION_SET, f"{self.namespace}-{name}", self.home, spec=spec)
        return marked(created, "labels", self._labels)

    def directories(self, pattern: str) -> Object:
        """A set's generator, of the folders that match a pattern such as `apps/*`."""
        return {"git": {"repoURL": self.url, "revision": "HEAD", "directories": [{"path": pattern}]}}

    def commit(self, tree: Tree, *, wait: bool = True, refresh: bool = True) -> str:
        """Replace the whole tree, tell Argo CD as a Git host's webhook does, and wait for it to settle.

        Without `refresh`, nobody is told and nothing is waited for. The result is the new revision.
        """
        files = files_of(tree)
        self.revision = self._store(files)
        self._git.push(self.url, self.revision, files)
        if refresh:
            self._announced = self.revision
            self.refresh(*self._list(APPLICATION_SET), *self.applications())
        if ROOT in tree and not self._has_root:
            self._has_root = True
            self._lab.api.create(self.root)
        if wait and refresh:
            self.settle()
        return self.revision

    def refresh(self, *objects: Object) -> None:
        """Make these Applications or sets look for a new commit. It does not wait."""
        for obj in objects:
            request = {REFRESH: "normal"} if obj["kind"] == "Application" else {REFRESH_SET: "true"}
            self._patch(obj, {"metadata": {"annotations": request}})

    def sync(self, application: Object, *, wait: bool = True, **request: object) -> Object:
        """Start a sync as `argocd app sync` does, with such as `prune=True`, and return its state."""
        wait_for(lambda: "operation" not in self._live(application), "the running sync to end")
        live = self._live(application)
        options = live["spec"].get("syncPolicy", {}).get("syncOptions")
        sync = {"revision": self.revision, "syncOptions": options, "syncStrategy": {"hook": {}}} | request
        operation = {"initiatedBy": {"username": "admin"}, "sync": sync}
        self._lab.api.patch(*address(live), {"operation": operation, "status": {"operationState": None}})
        return self.wait_for_sync(application) if wait else {}

    def wait_for_sync(self, application: Object, *phases: str) -> Object:
        """Wait until a sync of the last commit has ended, or is in one of `phases`, and return its state."""

        def state() -> Object | None:
            found = operation_state(self._lab.api.get(*address(application)) or {})
            is_current = found.get("syncResult", {}).get("revision") == self.revision
            return (
                found
                if is_current and found["phase"] in (phases or ("Succeeded", "Failed", "Error"))
                else None
            )

        return wait_for(state, f"a sync of {address(application)[1]} {' or '.join(phases)}")

    def settle(self, timeout: float = 60) -> None:
        """Wait until each Application and set has done what it can with the last commit.

        A sync may have failed, after all its retries. Pruned objects and Applications may be terminating.
        """
        # A set's status does not say which generation it is about, so a changed set is asked once more.
        asked: set[tuple[str, int]] = set()

        def is_settled() -> bool:
            sets = self._list(APPLICATION_SET)
            if not all(map(has_generated, sets)):
                return False
            if busy := [obj for obj in self.applications() if not is_at_rest(obj, self.revision)]:
                self.refresh(*filter(self._has_missed_commit, busy))
                return False
            sets = self._list(APPLICATION_SET)
            changed = [obj for obj in sets if _generation(obj) not in asked]
            asked.update(map(_generation, changed))
            self.refresh(*changed)
            return not changed

        with self._explained():
            wait_for(is_settled, f"Argo CD to settle on {self.revision}", timeout)

    def wait_until_ready(self, timeout: float = 60) -> None:
        """Wait until each Application is synced to the last commit and healthy, and none is being deleted."""
        self.settle(timeout)
        with self._explained():
            wait_for(lambda: not self.not_ready(), f"Argo CD to be ready on {self.revision}", timeout)

    def not_ready(self) -> dict[str, str]:
        """Why each unready Application is so right now, by the name that `application` was given."""
        prefix = f"{self.namespace}-"
        troubles = {obj["metadata"]["name"]: trouble(obj, self.revision) for obj in self.applications()}
        return {name.removeprefix(prefix): why for name, why in troubles.items() if why}

    def applications(self) -> list[Object]:
        return self._list(APPLICATION)

    def status(self, obj: Object) -> Object:
        return dict(self._live(obj).get("status", {}))

    def resources(self, application: Object) -> dict[str, Object]:
        """The entries of `status.resources`, by `Kind/name`."""
        return {f"{one['kind']}/{one['name']}": one for one in listed(self._live(application))}

    def events(self, obj: Object) -> list[Object]:
        return events(self._lab.api, obj)

    def _has_missed_commit(self, application: Object) -> bool:
        """A request for a refresh is lost if it comes during another, which pruneguard may have asked for."""
        is_behind = compared_revision(application) not in ("", self.revision)
        return self._announced == self.revision and is_behind and not annotation(application, REFRESH)

    def _store(self, files: Files) -> str:
        stream = "commit refs/heads/main\ncommitter Lab <lab@lab.invalid> now\ndata 0\n"
        stream += f"from {self.revision}\ndeleteall\n" if self.revision else ""
        for path, text in files.items():
            stream += f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n"
        self._lab.run("git", "-C", self._folder, "fast-import", "--quiet", "--date-format=now", input=stream)
        return (self._folder / "refs" / "heads" / "main").read_text().strip()

    def _list(self, kind: str) -> list[Object]:
        return self._lab.api.list(kind, self.home, labels=f"{_LABEL}={self.namespace}")

    def _live(self, obj: Object) -> Object:
        return self._lab.api.require(*address(obj))

    def _patch(self, obj: Object, patch: Object) -> None:
        try:
            self._lab.api.patch(*address(obj), patch)
        except ApiError as error:
            if error.code != 404:
                raise

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            states = "".join(f"\n{name}: {why}" for name, why in self.not_ready().items())
            raise TimeoutError(f"{error}{states}") from None


def _generation(obj: Object) -> tuple[str, int]:
    return obj["metadata"]["uid"], obj["metadata"]["generation"]
