"""Stands in for a CSI driver with external-provisioner. Its disks hold bytes.

As upstream, a volume is named after its claim's UID, and has the provisioner's finalizer while it is `Bound`
under the policy `Delete`. The disk is destroyed as soon as the volume is `Released` under that policy, and
only then is the volume deleted. A volume that goes in any other way leaks its disk.
"""

import threading
from typing import ClassVar

from lab.api import Object, address
from lab.lab import Lab
from lab.standins.loop import Loop
from lab.standins.metadata import add_finalizer, has_finalizer, is_deleting, manifest, remove_finalizer

DRIVER = "disk.lab.invalid"
STORAGE_CLASS = "lab-disk"
_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_DELETION_SECRET = "volume.kubernetes.io/provisioner-deletion-secret"
_CLASS_SECRET = "csi.storage.k8s.io/provisioner-secret"


class Provisioner:
    """Serves every StorageClass that names `DRIVER`. Get it with `Provisioner.of(lab)`."""

    _running: ClassVar[dict[Lab, "Provisioner"]] = {}
    _starting = threading.Lock()

    @classmethod
    def of(cls, lab: Lab) -> "Provisioner":
        """The lab's one provisioner. The first call starts it, and creates the class `STORAGE_CLASS`."""
        with cls._starting:
            if lab not in cls._running:
                cls._running[lab] = cls(lab)
                lab.cleanup.callback(cls._running.pop, lab)
        return cls._running[lab]

    def __init__(self, lab: Lab) -> None:
        self._api = lab.api
        self.disks: dict[str, bytes] = {}  # by the name of the volume that each was created for
        lab.api.apply(manifest("storage.k8s.io/v1/StorageClass", STORAGE_CLASS, provisioner=DRIVER))
        lab.cleanup.enter_context(Loop(lab.api, "PersistentVolumeClaim", self._provision))
        lab.cleanup.enter_context(Loop(lab.api, "PersistentVolume", self._reclaim))

    def write(self, claim: Object, data: bytes) -> str:
        """Replace what is on a bound claim's disk. Returns the name of its volume."""
        volume = self._volume_of(claim)
        self.disks[volume] = data
        return volume

    def read(self, claim: Object) -> bytes:
        return self.disks[self._volume_of(claim)]

    def _volume_of(self, claim: Object) -> str:
        volume: str = self._api.require(*address(claim))["spec"]["volumeName"]
        if volume not in self.disks:
            raise LookupError(f"{address(claim)} has no disk")
        return volume

    def _provision(self, claim: Object) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        # Kubernetes sets this annotation once it has found no volume for the claim.
        is_asked = metadata.get("annotations", {}).get("volume.kubernetes.io/storage-provisioner") == DRIVER
        name = f"pvc-{metadata['uid']}"
        if spec.get("volumeName") or not is_asked or self._api.get("PersistentVolume", name):
            return
        storage_class = self._api.require("StorageClass", spec["storageClassName"])
        parameters, reference = storage_class.get("parameters", {}), ("name", "namespace", "uid")
        volume = manifest("v1/PersistentVolume", name)
        volume["metadata"]["finalizers"] = [_FINALIZER]
        volume["metadata"]["annotations"] = {_PROVISIONED_BY: DRIVER} | {
            f"{_DELETION_SECRET}-{part}": parameters.get(f"{_CLASS_SECRET}-{part}", "")
            for part in ("name", "namespace")
        }
        volume["spec"] = {
            **{field: spec[field] for field in ("accessModes", "storageClassName", "volumeMode")},
            "capacity": spec["resources"]["requests"],
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {"apiVersion": "v1", "kind": claim["kind"]}
            | {key: metadata[key] for key in reference},
        }
        self.disks.setdefault(name, b"")
        self._api.create(volume)

    def _reclaim(self, volume: Object) -> None:
        if volume["metadata"].get("annotations", {}).get(_PROVISIONED_BY) != DRIVER:
            return
        phase, has_ours = volume["status"].get("phase"), has_finalizer(volume, _FINALIZER)
        if volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete":
            remove_finalizer(self._api, volume, _FINALIZER)
        elif phase == "Bound" and not is_deleting(volume):
            add_finalizer(self._api, volume, _FINALIZER)
        elif phase == "Released" and (has_ours or not is_deleting(volume)):
            self._destroy_disk(volume)
            self._api.delete(*address(volume))
            if going := self._api.get(*address(volume)):
                remove_finalizer(self._api, going, _FINALIZER)

    def _destroy_disk(self, volume: Object) -> None:
        """Without its Secret the provisioner calls the driver all the same, and this driver refuses."""
        annotations = volume["metadata"]["annotations"]
        name, namespace = (annotations[f"{_DELETION_SECRET}-{part}"] for part in ("name", "namespace"))
        if name:
            self._api.require("Secret", name, namespace)
        self.disks.pop(volume["spec"]["csi"]["volumeHandle"], None)
