"""The merge patches that keep a volume, free it, reserve it for its claim, and end its keeping.

Each names the version that it was worked out from, so it fails if anyone has changed the volume since. The
order in which they are safe follows from one fact: a provisioner destroys the disk as soon as it sees the
volume `Released` under the policy `Delete`.
"""

import msgspec

from webhook.formatting.text import timestamp
from webhook.graph import names
from webhook.graph.fields import Json, mapping, namespace_and_name, text
from webhook.graph.kept_volumes import KEPT, KEPT_RECORD, POLICY, RESTORED, KeptRecord, KeptVolume

# All of a volume's annotations share 256 KiB. The largest of a claim's marks are left out beyond this.
MAX_MARKS_BYTES = 16384
# A claim that is created with these is taken for bound already, and is `Lost`, or is provisioned anew.
_OF_ONE_BINDING = (
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
)
_OF_ONE_DELETE = (names.ALLOW_DELETE, names.CONFIRM_DELETE, names.CONFIRMED_FOR)


def claim_manifest(claim: Json) -> Json:
    """What to create a claim from again. It has no owners: those may have gone, and would take it along."""
    return {"metadata": _lasting_metadata(claim), "spec": mapping(claim, "spec")}


def new_record(claim: Json, namespace: Json, user: str, now: float, seconds: int) -> KeptRecord:
    return KeptRecord(
        version=1,
        policy="Delete",
        at=now,
        seconds=seconds,
        user=user,
        claim_uid=text(claim, "metadata", "uid"),
        claim=claim_manifest(claim),
        namespace={"metadata": _lasting_metadata(namespace)},
    )


def _lasting_metadata(body: Json) -> Json:
    namespace, name = namespace_and_name(body)
    metadata: Json = {"name": name, "namespace": namespace}
    for field in ("labels", "annotations"):
        marks, room = mapping(body, "metadata", field), MAX_MARKS_BYTES
        metadata[field] = {}
        for size, key in sorted((len(msgspec.json.encode([key, marks[key]])), key) for key in marks):
            if size <= room and not key.startswith((*_OF_ONE_BINDING, *_OF_ONE_DELETE)):
                metadata[field][key], room = marks[key], room - size
    return metadata


def keeping(uid: str, version: int, record: KeptRecord) -> Json:
    """Safe while the claim exists. It always changes the volume, so it voids an `ending` on its way."""
    marks = {"labels": {KEPT: uid}, "annotations": {KEPT_RECORD: msgspec.json.encode(record).decode()}}
    return _patch(version, marks, {POLICY: "Retain"})


def freeing(kept: KeptVolume) -> Json:
    """The marks stay, so that a disk which its provisioner fails to delete is still reported.

    A volume that is reserved would never be `Released`, so it is pointed at its deleted claim again.
    """
    deleted = {"namespace": kept.claim.namespace, "name": kept.claim.name, "uid": kept.claim_uid}
    return _patch(kept.version, {}, {POLICY: kept.policy} | ({} if kept.bound_uid else {"claimRef": deleted}))


def reserving(kept: KeptVolume, record: KeptRecord, now: float) -> Json:
    """Makes the volume available to a claim of its former name, and to no other."""
    annotations = {
        KEPT_RECORD: msgspec.json.encode(record).decode(),
        RESTORED: timestamp(now),
        # With this one, Kubernetes would offer the volume to anyone if the claim were bound elsewhere.
        "pv.kubernetes.io/bound-by-controller": None,
    }
    name = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": kept.claim.namespace}
    reference = name | {"name": kept.claim.name, "uid": None, "resourceVersion": None}
    return _patch(kept.version, {"annotations": annotations}, {"claimRef": reference})


def ending(kept: KeptVolume) -> Json:
    """Gives the volume its former policy, and removes the marks. Safe once a claim that stays has it."""
    marks = {"labels": {KEPT: None}, "annotations": {KEPT_RECORD: None}}
    return _patch(kept.version, marks, {POLICY: kept.policy})


def _patch(version: int, metadata: Json, spec: Json) -> Json:
    return {"metadata": {"resourceVersion": str(version), **metadata}, "spec": spec}
