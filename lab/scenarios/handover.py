"""Commits that only hand objects from one Kustomization to another: a rename, and a move."""

import contextlib
from collections.abc import Sequence
from typing import Self

from lab.api import ApiError, Object, address
from lab.flux.objects import FINALIZER
from lab.flux.repository import Repository
from lab.flux.tree import Tree
from lab.lab import MODE_LABEL, Lab, unique
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import live
from lab.scenarios.protection import PROTECT, is_intact
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for


def kustomization(repo: Repository, name: str, **spec: object) -> Object:
    """A manifest that has Flux's finalizer already. A real controller waits a moment after it adds that."""
    obj = repo.kustomization(name, None, **spec)
    obj["metadata"]["finalizers"] = [FINALIZER]
    return obj


def rename(repo: Repository, objects: Sequence[Object]) -> tuple[Tree, Tree]:
    """The trees before and after the commit."""
    old, new = (kustomization(repo, name, path="./app") for name in ("old", "new"))
    return {"root": [old], "app": objects}, {"root": [new], "app": objects}


def move(repo: Repository, objects: Sequence[Object], **spec: object) -> tuple[Tree, Tree]:
    """The trees before and after the commit. `spec` is for the Kustomization that takes over."""
    both = [kustomization(repo, "old"), kustomization(repo, "new", **spec)]
    return {"root": both, "old": objects, "new": []}, {"root": both, "old": [], "new": objects}


class Tenant:
    """The manifests of a Namespace with a Cluster in it, and what a commit has done to them."""

    def __init__(self, lab: Lab, mode: str) -> None:
        self._lab = lab
        self.namespace = marked(manifest("v1/Namespace", unique("tenant")), "labels", {MODE_LABEL: mode})
        self.cluster = WorkloadCluster(lab, self.namespace["metadata"]["name"])
        self.cluster.create_prerequisites()
        self.manifests = [self.namespace, *self.cluster.manifests]
        self._originals: list[Object] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Take the Namespace's labels off, so that it refuses nothing in later scenarios."""
        with contextlib.suppress(ApiError):
            self._lab.api.patch(
                *address(self.namespace), {"metadata": {"labels": {PROTECT: None, MODE_LABEL: None}}}
            )

    def remember(self, *others: Object) -> None:
        """Wait until the Cluster runs, and note the UIDs of the manifests, the Machines and `others`."""
        self.cluster.wait_until_running()
        objects = (*self.manifests, *others)
        self._originals = [*(live(self._lab, obj) for obj in objects), *self.cluster.machines()]

    def lost(self) -> list[str]:
        """The kinds of the remembered objects that have gone, are terminating or have been created anew."""
        return sorted({obj["kind"] for obj in self._originals if not is_intact(self._lab, obj)})


def wait_until_done(lab: Lab, repo: Repository, *gone: Object) -> None:
    """Wait until these have gone, and all of the repository is ready."""

    def is_done() -> bool:
        if any(lab.api.get(*address(obj)) for obj in gone):
            return False
        repo.settle()
        return not repo.not_ready()

    wait_for(is_done, "the commit to be carried out", timeout=90)
