"""The marks on a volume that pruneguard keeps after its claim's delete, and what they say.

The marks are a label and an annotation. Some provisioners copy a claim's metadata to its new volume, so a
tenant could write both. They count only if the label holds the volume's own UID, which nobody knows
beforehand. That also voids them on a copy of the volume from a backup.
"""

from enum import StrEnum
from typing import Literal, NamedTuple

import msgspec

from webhook.graph.fields import Json, namespace_and_name, quantity, resource_version, text, timestamp
from webhook.graph.refs import CLAIM, Ref

KEPT = "pruneguard.io/kept"
KEPT_RECORD = "pruneguard.io/kept-record"
RESTORED = "pruneguard.io/restored"  # stays on a volume that `pruneguard restore` has given back
POLICY = "persistentVolumeReclaimPolicy"
KEEP_SECONDS = 7 * 86400
MAX_KEEP_SECONDS = 3650 * 86400


class KeptRecord(msgspec.Struct, rename="camel", frozen=True):
    """The annotation's value, as JSON. It is a stored format, which every later release has to read."""

    version: Literal[1]
    policy: Literal["Delete"]  # the volume's reclaim policy before it was kept
    at: float  # when the claim's delete was admitted
    seconds: int  # how long the volume is kept once its claim has gone
    user: str  # who sent that delete
    claim_uid: str
    claim: Json  # a manifest from which to create the claim again
    namespace: Json  # the same for its Namespace


class KeptState(StrEnum):
    """How far a kept volume has got. The values appear in `-o json`."""

    BOUND = "bound"  # a claim still has it
    KEPT = "kept"  # its claim has gone
    RESERVED = "reserved"  # it waits for a new claim, as in a restore
    FREED = "freed"  # it has its former policy again


class KeptVolume(NamedTuple):
    """What a node keeps of a volume with pruneguard's marks."""

    name: str
    version: int  # the volume's `resourceVersion`
    state: KeptState
    policy: str
    claim: Ref  # the one that was deleted
    claim_uid: str
    bound_uid: str  # the UID in the volume's `claimRef`. After a restore it is that of a new claim.
    user: str
    size: int  # in bytes
    at: float
    until: float  # when it is freed. While its claim is still there, it is the earliest possible time.
    lived: float  # the seconds from the volume's creation to `at`


def record_on(volume: Json) -> KeptRecord | None:
    """A volume's record, or None if it has no marks that count."""
    uid = text(volume, "metadata", "uid")
    if not uid or text(volume, "metadata", "labels", KEPT) != uid:
        return None
    try:
        record = msgspec.json.decode(text(volume, "metadata", "annotations", KEPT_RECORD), type=KeptRecord)
    except (msgspec.DecodeError, RecursionError):
        return None
    return record if 0 < record.seconds <= MAX_KEEP_SECONDS and 0 < record.at < 2**36 else None


def read_kept(volume: Json) -> KeptVolume | None:
    record = record_on(volume)
    if record is None:
        return None
    state = _state(volume)
    # A Pod can hold a deleted claim for weeks, and goes on writing. So the time runs from the release.
    is_released = text(volume, "status", "phase") != "Bound"
    released_at = timestamp(volume, "status", "lastPhaseTransitionTime") if is_released else 0
    return KeptVolume(
        name=text(volume, "metadata", "name"),
        version=resource_version(volume),
        state=state,
        policy=record.policy,
        claim=Ref(CLAIM, *namespace_and_name(record.claim)),
        claim_uid=record.claim_uid,
        bound_uid=text(volume, "spec", "claimRef", "uid"),
        user=record.user,
        size=quantity(volume, "spec", "capacity", "storage"),
        at=record.at,
        until=max(record.at, released_at) + record.seconds,
        lived=record.at - timestamp(volume, "metadata", "creationTimestamp"),
    )


def _state(volume: Json) -> KeptState:
    """The spec counts before the phase, which Kubernetes updates a moment later."""
    if text(volume, "spec", POLICY) != "Retain":
        return KeptState.FREED
    if not text(volume, "spec", "claimRef", "uid"):
        return KeptState.RESERVED
    return KeptState.KEPT if text(volume, "status", "phase") in ("Released", "Failed") else KeptState.BOUND
