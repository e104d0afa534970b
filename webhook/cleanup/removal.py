"""A delete that pruneguard means to carry out itself, and how that can end."""

from enum import StrEnum
from typing import NamedTuple, Self

from webhook.graph.names import Mode
from webhook.graph.records import Cancellation, Deferral, Identity, Refusal
from webhook.graph.refs import Ref


class Purpose(StrEnum):
    """Why pruneguard deletes. The last three are label values of `pruneguard_swept_objects_total`."""

    DEFERRED = "deferred"  # a user sent this delete, and pruneguard postponed it
    SWEEP_HOOK = "hook"  # the hook's release has been uninstalled
    SWEEP_LEASE = "lease"  # a Pod of an uninstalled release held the Lease
    REPLACE_HOOK = "leftover"  # Helm is about to create a hook of the same name


class Removal(NamedTuple):
    """One delete for pruneguard to carry out: the object, the release that it is for, and why."""

    purpose: Purpose
    target: Ref
    uid: str
    release: Ref
    deferral: Deferral | None = None
    refusal: Refusal | None = None  # for a pending delete, the record from which `deferral` is derived
    # The rest is for objects whose delete no user has sent.
    user: Identity | None = None  # who ran Helm, and has to have the right to delete the object
    listed: bool = False  # the release record lists the object as a hook
    enforced: bool = False  # the release's namespace was enforced when Helm ran
    version: int | None = None  # delete only this version of the object

    @classmethod
    def deferred(cls, deferral: Deferral) -> Self:
        return cls(Purpose.DEFERRED, deferral.target, deferral.uid, deferral.release, deferral)

    @classmethod
    def pending(cls, refusal: Refusal) -> Self:
        """A pending delete has to pass the checks of a deferred one, so it is put into that form."""
        deferral = Deferral(
            target=refusal.target,
            uid=refusal.uid,
            owner=refusal.source,
            release=refusal.source,
            release_uid=refusal.source_uid,
            release_version=refusal.attempt,
            user=refusal.user,
            at=refusal.at,
            blockers=refusal.blockers,
            kinds=refusal.kinds,
            propagation=refusal.propagation,
            enforced=refusal.mode == Mode.ENFORCE,
            claimants=refusal.claimants,
            contents=refusal.contents,
        )
        return cls.deferred(deferral)._replace(refusal=refusal)

    @property
    def record(self) -> Deferral | Refusal | None:
        """The stored record that calls for the delete."""
        return self.refusal or self.deferral


class Status(StrEnum):
    """Where a removal stands after its checks.

    All but the first two end the removal, and are label values of `pruneguard_deferrals_ended_total`.
    """

    WAITING = "waiting"  # something needs the object, or cannot be read
    PAUSED = "paused"  # the mode is not enforce
    DELETED = "deleted"
    GONE = "gone"  # someone else has deleted the object
    REPLACED = "replaced"  # someone else has deleted it, and there is a new object of that name
    ADOPTED = "adopted"  # a release, an owner or a deployer wants the object now
    OCCUPIED = "occupied"  # the delete would take something that it would not have taken when it was sent
    UNLISTED = "unlisted"  # the release is installed again, without the object
    KEPT = "kept"  # the object is marked to be kept, or is not pruneguard's to delete
    CANCELLED = "cancelled"  # by `pruneguard cancel`
    ABANDONED = "abandoned"  # it has waited for too long

    @property
    def goes_on(self) -> bool:
        return self in (Status.WAITING, Status.PAUSED)

    @property
    def leaves_object(self) -> bool:
        return not self.goes_on and self not in (Status.DELETED, Status.GONE, Status.REPLACED)


class Result(NamedTuple):
    """The status of a removal, with the reason and the dependents that it waits for."""

    status: Status
    reason: str = ""  # completes "The object is not deleted, because ..."
    blockers: tuple[Ref, ...] = ()


def cancellation_of(removal: Removal, result: Result, at: float) -> Cancellation:
    """The record to store when a removal has ended without deleting its object."""
    propagation = removal.deferral.propagation if removal.deferral else ""
    target, uid, release = removal.target, removal.uid, removal.release
    return Cancellation(target, uid, release, result.status, result.reason, at, propagation)
