"""Stands in for the operator of a report: its finalizer takes a moment, and needs what the report says."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from lab.api import Api, Object, address
from lab.lab import Lab, unique
from lab.scenarios.helm.chartparts import account, deployment, pod_spec, rule
from lab.standins.fluxruntime import Client
from lab.standins.kubelet.container import Container
from lab.standins.kubelet.node import Kubelet
from lab.standins.loop import Loop
from lab.standins.metadata import add_finalizer, is_deleting, remove_finalizer

CLEAN_UP_SECONDS = 5


@dataclass
class Operator:
    """It works under its Pod's token, so it stops with the Pod, the ServiceAccount or the RBAC."""

    kind: str  # as `group/version/Kind`
    plural: str
    finalizers: Sequence[str]
    # It cannot finalize without these objects. If it `gives_up`, it then skips the clean-up and leaks.
    needs: Sequence[Object] = ()
    gives_up: bool = False
    # Its clean-up deletes these objects.
    deletes: Sequence[Object] = ()
    # Whether each object stands for something outside the cluster, which only the clean-up removes.
    external: bool = True
    # It watches only this namespace, and has a Role there if that is its own.
    watches: str | None = None
    labels: str | None = None
    # Its field manager, which is the name of its executable. This is Kubebuilder's.
    manager: str = "manager"
    # What exists outside the cluster: the address of each object that it was made for, by that one's UID.
    made: dict[str, tuple[str, str, str | None]] = field(default_factory=dict)
    _started: dict[str, float] = field(default_factory=dict)

    def manifests(self, lab: Lab, name: str, namespace: str) -> list[Object]:
        """Its ServiceAccount, role, binding and Deployment."""
        image = f"lab.invalid/{unique(name)}"
        Kubelet.of(lab).register(image, self._run)
        rules = [rule(_group(self.kind), self.plural, "get", "list", "watch", "update", "patch")]
        for objects, verbs in ((self.needs, ("get", "list", "watch")), (self.deletes, ("get", "delete"))):
            kinds = sorted({address(obj)[0] for obj in objects})
            rules += [rule(_group(kind), lab.api.discovery.resolve(kind).plural, *verbs) for kind in kinds]
        rights = account(name, namespace, *rules, cluster_wide=self.watches != namespace)
        return [*rights, deployment(name, namespace, pod_spec(name, image=image))]

    def _run(self, container: Container) -> int:
        api = Client(container.lab.api, container.token, {"User-Agent": self.manager}, threading.Event())
        with Loop(
            api, self.kind, lambda obj: self._reconcile(api, obj), namespace=self.watches, labels=self.labels
        ):
            return container.run_until_stopped()

    def _reconcile(self, api: Api, obj: Object) -> float | None:
        uid = obj["metadata"]["uid"]
        if not is_deleting(obj):
            self.made |= {uid: address(obj)} if self.external else {}
            for finalizer in self.finalizers:
                add_finalizer(api, obj, finalizer)
            return None
        if all(api.get(*address(needed)) for needed in self.needs):
            for child in self.deletes:
                api.delete(*address(child))
            if time.monotonic() < self._started.setdefault(uid, time.monotonic()) + CLEAN_UP_SECONDS:
                return CLEAN_UP_SECONDS
            self.made.pop(uid, None)
        elif not self.gives_up:
            return CLEAN_UP_SECONDS
        for finalizer in self.finalizers:
            remove_finalizer(api, obj, finalizer)
        return None


def _group(kind: str) -> str:
    return "".join(kind.split("/")[:-2])
