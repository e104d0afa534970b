"""Many small apps in one Namespace, for commits and generators that remove some or all of them."""

from lab.api import Object
from lab.lab import Lab
from lab.scenarios.helm.chartparts import deployment, pod_spec
from lab.scenarios.objects import exists, live, wait_until_present
from lab.scenarios.protection import claim_manifest, is_intact, wait_until_bound
from lab.standins.metadata import manifest
from lab.wait import wait_for


class Apps:
    """Each has a Deployment with no Pods and a ConfigMap. The first `with_data` also have a claim."""

    def __init__(self, lab: Lab, namespace: str, count: int, with_data: int = 0) -> None:
        self._lab = lab
        self.manifests: dict[str, list[Object]] = {}
        for number in range(count):
            name = f"app-{number:02}"
            workload = deployment(name, namespace, pod_spec())
            workload["spec"]["replicas"] = 0
            claims = [claim_manifest(lab, name, namespace)] if number < with_data else []
            self.manifests[name] = [workload, manifest("v1/ConfigMap", name, namespace), *claims]
        self.names = list(self.manifests)
        self._originals: dict[str, list[Object]] = {}

    def objects(self, names: list[str] | None = None) -> list[Object]:
        return [obj for name in (self.names if names is None else names) for obj in self.manifests[name]]

    def remember(self) -> None:
        """Wait until all are deployed, and note their UIDs."""
        wait_until_present(self._lab, *self.objects())
        for name, objects in self.manifests.items():
            self._originals[name] = [
                wait_until_bound(self._lab, obj) if _is_claim(obj) else live(self._lab, obj)
                for obj in objects
            ]

    def harmed(self) -> list[str]:
        """The apps of which an object has gone, is terminating or has been created anew."""
        return [
            name for name in self.names if not all(is_intact(self._lab, one) for one in self._originals[name])
        ]

    def lost_claims(self) -> int:
        claims = (one for objects in self._originals.values() for one in objects if _is_claim(one))
        return sum(not is_intact(self._lab, claim) for claim in claims)

    def wait_until_gone(self, names: list[str]) -> None:
        wait_for(lambda: not any(exists(self._lab, obj) for obj in self.objects(names)), "apps to go", 90)


def _is_claim(obj: Object) -> bool:
    return bool(obj["kind"] == "PersistentVolumeClaim")
