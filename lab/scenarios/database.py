"""A database on a disk of the stand-in provisioner, as a Deployment or a StatefulSet."""

from lab.api import Object, address
from lab.lab import Lab, unique
from lab.scenarios.helm.chartparts import deployment, pod_spec
from lab.scenarios.objects import live
from lab.standins.metadata import is_deleting, manifest
from lab.standins.provisioner import STORAGE_CLASS, Provisioner
from lab.wait import wait_for


def disk_claim(lab: Lab, name: str, namespace: str) -> Object:
    """A claim that is not created yet. The provisioner is started for it."""
    Provisioner.of(lab)
    size = {"requests": {"storage": "10Gi"}}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": STORAGE_CLASS, "resources": size}
    return manifest("v1/PersistentVolumeClaim", name, namespace, spec=spec)


def database_on(claim: Object) -> Object:
    return deployment("db", claim["metadata"]["namespace"], pod_spec(mounts=[claim]))


def stateful_database(lab: Lab, namespace: str, **spec: object) -> Object:
    """The StatefulSet `db`, whose claims are `data-db-0` and so on."""
    found: Object = deployment("db", namespace, pod_spec()) | {"kind": "StatefulSet"}
    template = {"metadata": {"name": "data"}, "spec": disk_claim(lab, "data", namespace)["spec"]}
    found["spec"] |= {"podManagementPolicy": "Parallel", "volumeClaimTemplates": [template], **spec}
    return found


def wait_for_disk(lab: Lab, claim: Object) -> str:
    """Wait until a claim exists and is bound, and return the name of its volume."""

    def volume() -> str | None:
        found = lab.api.get(*address(claim))
        is_bound = found and found["status"]["phase"] == "Bound" and not is_deleting(found)
        return found["spec"]["volumeName"] if found and is_bound else None

    return wait_for(volume, f"{address(claim)} to be bound")


def fill(lab: Lab, claim: Object, data: bytes | None = None) -> tuple[str, bytes]:
    """Write to a claim's disk once it has one. Returns the name of its volume, and the data."""
    wait_for_disk(lab, claim)
    data = data or unique("data").encode()
    return Provisioner.of(lab).write(claim, data), data


def running_pods(lab: Lab, namespace: str, count: int = 1) -> set[str]:
    """Wait until that many Pods run in the namespace, and return their UIDs."""

    def running() -> set[str] | None:
        pods = [pod for pod in lab.api.list("Pod", namespace) if not is_deleting(pod)]
        found = {pod["metadata"]["uid"] for pod in pods if pod["status"]["phase"] == "Running"}
        return found if len(found) == count else None

    return wait_for(running, f"{count} Pods to run in {namespace}")


def volume_named(name: str) -> Object:
    return manifest("v1/PersistentVolume", name)


def policy_and_phase(lab: Lab, volume: str) -> tuple[str, str]:
    found = live(lab, volume_named(volume))
    return found["spec"]["persistentVolumeReclaimPolicy"], found["status"]["phase"]


def wait_until_kept(lab: Lab, volume: str) -> None:
    wait_for(lambda: policy_and_phase(lab, volume) == ("Retain", "Released"), f"{volume} to be kept")


def wait_until_destroyed(lab: Lab, volume: str) -> None:
    """Wait until both the disk and the volume have gone."""
    disks = Provisioner.of(lab).disks
    wait_for(lambda: not (volume in disks or lab.api.get("PersistentVolume", volume)), f"{volume} to go")
