"""A Helm release in the lab: what to do with it, what is left of it, and how to be rid of it."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from lab.api import ApiError, Object, UnknownKind, address
from lab.lab import MODE_LABEL, CommandFailed, Lab, Result
from lab.sandbox import Child
from lab.scenarios.helm.chart import build_chart
from lab.scenarios.helm.chartparts import manifest
from lab.standins.kubelet.node import Kubelet
from lab.standins.metadata import is_deleting
from lab.wait import wait_for

# To fetch and parse the API's schemas is about a third of what an install or an upgrade costs.
_NO_SCHEMAS = "--disable-openapi-validation"


def fixed_namespace(lab: Lab, name: str, mode: str | None) -> str:
    """Create a Namespace whose name a chart dictates, in place of an earlier one."""
    if (earlier := lab.api.get("Namespace", name)) and not is_deleting(earlier):
        lab.api.delete(*address(earlier))
    wait_for(lambda: not lab.api.get("Namespace", name), f"the earlier Namespace {name} to go")
    namespace = manifest("v1", "Namespace", name)
    namespace["metadata"]["labels"] = {MODE_LABEL: mode} if mode else {}
    lab.api.create(namespace)
    wait_for(lambda: lab.api.get("ServiceAccount", "default", name), f"the default account of {name}")
    return name


def names(objects: Iterable[Object]) -> set[str]:
    """Each object as `Kind/name`."""
    return {f"{obj['kind']}/{obj['metadata']['name']}" for obj in objects}


@dataclass
class Release:
    """A release of a chart that is built from `manifests`.

    Leaving a `with` removes the release by force, however stuck it is.
    """

    lab: Lab
    helm: int
    name: str
    namespace: str
    manifests: list[Object]
    crds: Sequence[Object] = ()
    # Objects that belong to the scenario, though not to the chart.
    extras: list[Object] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.kubelet = Kubelet.of(self.lab)
        self.chart = build_chart(self.lab, self.name, self.manifests, self.crds)
        self._children: list[Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clean_up()

    def run(self, verb: str, *args: str, check: bool = True) -> Result:
        """Any Helm command that takes the release's name, such as `test`, `rollback` or `history`."""
        return self.lab.helm(self.helm, verb, self.name, *args, "-n", self.namespace, check=check)

    def install(self, *args: str, check: bool = True) -> Result:
        """Install, and keep Helm's output, warnings included, in `installation`."""

        def attempt() -> Result | None:
            result = self.run("install", str(self.chart), _NO_SCHEMAS, *args, check=False)
            # Helm waits until the CRDs in `crds/` are established, but discovery can lag behind that.
            return None if self.crds and "ensure CRDs are installed first" in result.stderr else result

        self.installation = wait_for(attempt, f"the CRDs of release {self.name} to be served")
        if check and self.installation.returncode:
            raise CommandFailed(self.installation)
        return self.installation

    def upgrade(self, manifests: list[Object] | None = None, *args: str, check: bool = True) -> Result:
        if manifests is not None:
            self.extras += [obj for obj in self.manifests if obj not in manifests]
            self.manifests = manifests
            self.chart = build_chart(self.lab, self.name, manifests, self.crds)
        return self.run("upgrade", str(self.chart), _NO_SCHEMAS, *args, check=check)

    def uninstall(self, *args: str, check: bool = True) -> Result:
        return self.run("uninstall", *args, check=check)

    def start_uninstall(self, *args: str) -> Child:
        child = self.lab.start_helm(self.helm, "uninstall", self.name, "-n", self.namespace, *args)
        self._children.append(child)
        return child

    def status(self) -> str | None:
        """The status of the newest release record, or None if there is none."""
        records = self._records()
        labels = sorted((record["metadata"]["labels"] for record in records), key=lambda x: int(x["version"]))
        return str(labels[-1]["status"]) if labels else None

    def remaining(self) -> list[Object]:
        """The chart's objects, hooks included, that exist now."""
        return list(self._live(self.manifests))

    def pods(self) -> list[Object]:
        return [pod for namespace in self._namespaces() for pod in self.lab.api.list("Pod", namespace)]

    def wait_for_running_pod(self, job: str) -> None:
        def is_running() -> bool:
            pods = self.lab.api.list("Pod", self.namespace, labels=f"job-name={job}")
            return any(pod["status"]["phase"] == "Running" for pod in pods)

        wait_for(is_running, f"a Pod of Job {job} to run")

    def events(self, reason: str) -> list[str]:
        events = self.lab.api.list("Event", self.namespace, fields=f"reason={reason}")
        return [event["message"] for event in events]

    def wait_until_available(self) -> None:
        def is_available(obj: Object) -> bool:
            status, wanted = obj.get("status", {}), obj["spec"]["replicas"]
            counts = [status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")]
            return (
                status.get("observedGeneration") == obj["metadata"]["generation"] and counts == [wanted] * 3
            )

        deployments = [obj for obj in self.manifests if obj["kind"] == "Deployment"]
        wait_for(lambda: all(map(is_available, self._live(deployments))), f"the Deployments of {self.name}")

    def stuck_on(self, namespace: str) -> str | None:
        """What the namespace controller says about the finalizers that keep a Namespace, if any do."""
        conditions = (self.lab.api.get("Namespace", namespace) or {}).get("status", {}).get("conditions", [])
        holding = (
            c for c in conditions if (c["type"], c["status"]) == ("NamespaceFinalizersRemaining", "True")
        )
        return next((str(condition["message"]) for condition in holding), None)

    def clean_up(self) -> None:
        """Remove the release's objects and records by force, and start to delete the chart's Namespaces.

        Other Namespaces stay, with the mode off: to empty one takes Kubernetes hundreds of requests.
        """
        for child in self._children:
            child.kill()
        wait_for(self._try_to_remove, f"the objects of {self.name} to be deleted")

    def _records(self) -> list[Object]:
        return self.lab.api.list("Secret", self.namespace, labels=f"owner=helm,name={self.name}")

    def _namespaces(self) -> list[str]:
        own = [obj["metadata"]["name"] for obj in self.manifests + self.extras if obj["kind"] == "Namespace"]
        return [self.namespace, *own]

    def _live(self, objects: Iterable[Object]) -> Iterator[Object]:
        for kind, name, namespace in map(address, objects):
            with contextlib.suppress(UnknownKind):
                if obj := self.lab.api.get(kind, name, namespace or self.namespace):
                    yield obj

    def _try_to_remove(self) -> bool:
        """One attempt at `clean_up`. pruneguard may refuse deletes until it has seen that the mode is off."""
        api = self.lab.api
        namespaces = list(self._live(manifest("v1", "Namespace", name) for name in self._namespaces()))
        of_chart = [obj for obj in namespaces if names([obj]) <= names(self.manifests)]
        objects = [obj for obj in self._live(self.manifests + self.extras) if obj["kind"] != "Namespace"]
        others = [obj for obj in objects if obj["kind"] != "CustomResourceDefinition"]
        try:
            for namespace in namespaces:
                api.patch(*address(namespace), {"metadata": {"labels": {MODE_LABEL: "off"}}})
            for obj in sorted(others, key=lambda obj: obj["kind"] != "Deployment") + self.pods():
                api.delete(*address(obj), grace=0)
                if obj["metadata"].get("finalizers"):
                    api.patch(*address(obj), {"metadata": {"finalizers": None}})
            # CRDs go last: one that still has instances takes 5 s to go.
            for obj in [] if others else objects:
                api.delete(*address(obj))
            for record in self._records():
                api.delete(*address(record))
            for namespace in of_chart:
                if not is_deleting(namespace):
                    api.delete(*address(namespace))
        except ApiError as error:
            if error.code not in (403, 404, 409):
                raise
            return False
        return not objects and all(map(is_deleting, of_chart))
