"""The records that pruneguard stores in the cluster, and their copy in memory."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from msgspec import Struct

from webhook.graph.names import Mode
from webhook.graph.refs import Ref

FORMAT_VERSION = 1
DEFER_LIMIT_SECONDS = 86400


class Identity(NamedTuple):
    """A user as the API server's authorizers see it."""

    name: str
    groups: tuple[str, ...] = ()
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()


class Stored(Struct, frozen=True, kw_only=True, rename="camel", tag_field="type"):
    """The base of all records. Their tags and field names are stored in clusters, and must not change."""

    version: int = FORMAT_VERSION

    @classmethod
    def type_name(cls) -> str:
        """The record's type, as it stands in its JSON, and in its ConfigMap's name and label."""
        return str(cls.__struct_config__.tag)

    @property
    def key(self) -> str:
        """Unique among the records of this type."""
        raise NotImplementedError


class Controller(Struct, frozen=True, rename="camel"):
    """A workload that was seen to add a finalizer. `program` identifies it again after a rename."""

    workload: Ref
    account: str
    program: str


class Observation(Stored, frozen=True, tag="observation"):
    """The controllers that were seen to add a finalizer to objects of a kind."""

    kind: str
    finalizer: str
    controllers: tuple[Controller, ...]

    @staticmethod
    def key_for(kind: str, finalizer: str) -> str:
        return f"{kind} {finalizer}"

    @property
    def key(self) -> str:
        return self.key_for(self.kind, self.finalizer)


class CascadeOverride(Stored, frozen=True, tag="passage"):
    """A root's `allow-delete`, kept for the deletes in its cascade that arrive after the root has gone."""

    root: Ref
    uid: str
    user: str
    reason: str
    covers: dict[str, Ref]  # the providers in its cascade, by UID
    at: float

    @property
    def key(self) -> str:
        return self.uid


class Confirmation(CascadeOverride, frozen=True, tag="confirmation"):
    """A root's `confirm-delete` or `allow-delete`, kept so that it accepts the losses in the root's cascade.

    Their deletes may arrive after the root has gone. `covers` has the protected objects.
    """

    annotation: str  # the one that accepted the loss; empty if the root's own controller deleted the root


class Uninstall(Stored, frozen=True, tag="uninstall"):
    """A `helm uninstall` that has begun, with what the sweep has to know once it has ended."""

    release: Ref
    uid: str  # of the release's newest Secret
    user: str
    at: float
    pods: tuple[Ref, ...] = ()
    hooks: tuple[Ref, ...] = ()
    pod_makers: tuple[Ref, ...] = ()  # the ReplicaSets and the like, after which Pods are named
    # The UIDs of its Pods' Leases, noted early because a stopping Pod may release one.
    leases: tuple[str, ...] = ()
    enforced: bool = False  # the namespace was in enforce mode; it may have gone by the time of the sweep
    identity: Identity | None = None  # of `user`: the sweep deletes only what that user may delete

    @property
    def key(self) -> str:
        return self.uid


class Deferral(Stored, frozen=True, tag="deferral"):
    """A delete that Helm was told is done, to be carried out once nothing needs the object."""

    target: Ref
    uid: str
    owner: Ref  # the release, as the object's annotations name it
    release: Ref  # the same release, in the namespace of its release record
    release_uid: str
    user: str
    at: float
    blockers: tuple[Ref, ...]
    propagation: str = "Background"
    release_version: int = 0  # the resource version of the release's Secret, to tell what was installed later
    kinds: tuple[str, ...] = ()  # the kinds that have to be readable before the delete is carried out
    limit_seconds: float = DEFER_LIMIT_SECONDS
    # The object as it was when the user sent the delete. These three are compared with the present.
    enforced: bool = False  # its own mode was enforce
    claimants: tuple[Ref, ...] = ()  # the owners, deployers and releases of it and of its cascade
    contents: tuple[str, ...] | None = None  # the UIDs in its cascade; None if there are too many

    @property
    def expires_at(self) -> float:
        return self.at + self.limit_seconds

    @property
    def key(self) -> str:
        return self.uid


class Refusal(Stored, frozen=True, tag="refusal"):
    """A denied delete whose sender may not try again: a prune, a Helm upgrade, or an attempt to uninstall.

    If it has a `user`, it is a pending delete, which the leader follows until it ends. Without one, it only
    serves to report a prune that Flux has forgotten, or marks an attempt to uninstall as failed. Version
    0.1.0 ignores the fields from `user` on, so after a rollback it reads every record in that second way.
    """

    target: Ref
    uid: str
    source: Ref  # the root, such as a Kustomization or a release, for which the delete was sent
    attempt: int  # for a release, the resource version of its Secret, which each attempt rewrites
    at: float  # of the latest denial
    user: str = ""  # set only if the deployer itself sent the delete
    source_uid: str = ""
    since: float = 0.0  # of the first denial
    mode: str = ""  # the object's mode at the latest denial
    blockers: tuple[Ref, ...] = ()
    kinds: tuple[str, ...] = ()  # as in a `Deferral`
    # The UIDs of the peers that were behind even before the prune's commit.
    behind_before: tuple[str, ...] = ()
    # The remaining fields are as in a `Deferral`. Version 0.2.0 stored `contents` only for a release.
    propagation: str = "Background"
    expires_at: float = 0.0
    claimants: tuple[Ref, ...] = ()
    contents: tuple[str, ...] | None = None

    @property
    def key(self) -> str:
        return self.uid


class Cancellation(Stored, frozen=True, tag="cancellation"):
    """A delete that pruneguard meant to carry out and gave up. It is kept for `pruneguard status`."""

    target: Ref
    uid: str
    release: Ref
    outcome: str
    reason: str
    at: float
    propagation: str = ""  # of a deferred delete; empty for a hook or a Lease that the sweep has left

    @property
    def key(self) -> str:
        return self.uid


class PruneTally(Stored, frozen=True, tag="tally"):
    """What a root has lately pruned, for the mass-prune limit. It lasts a minute, unless the limit is met."""

    root: Ref
    uid: str
    at: float  # of the first of these prunes
    mode: Mode
    own: int  # how many workloads the root had then
    # Each workload that has gone, with its UID and 1; or each root, with its workloads in another cluster.
    taken: frozenset[tuple[Ref, str, int]] = frozenset()
    uncounted: frozenset[str] = frozenset()  # the UIDs of the objects that went before the rest were counted
    has_refused: bool = False

    @property
    def key(self) -> str:
        return self.uid


class AuditEntry(Struct, frozen=True, rename="camel"):
    """All the reviews that gave one outcome for one object and user."""

    target: Ref
    user: str
    message: str  # of the latest review
    count: int
    first_at: float
    last_at: float


class SeenLabel(Struct, frozen=True, array_like=True):
    """A mode or a `protect` label that the leader has seen on an object."""

    target: Ref
    uid: str
    key: str
    value: str
    lost_at: float = 0.0  # when it was found to have gone; 0 while it is there


class AuditLog(Stored, frozen=True, tag="audit"):
    """The recent reviews with one outcome, such as the denials. The latest entry comes first."""

    outcome: str
    entries: tuple[AuditEntry, ...] = ()
    dropped_at: float = 0  # when an entry was last dropped for lack of room
    # Only in the log of lost labels, which earlier releases ignore. They would report a new type of record.
    labels: tuple[SeenLabel, ...] = ()
    # Only in the log of losses: the protected objects by UID, and when the leader last changed that list.
    protected: dict[str, Ref] = {}
    protected_at: float = 0

    @property
    def key(self) -> str:
        return self.outcome


class Creations(Stored, frozen=True, tag="creations"):
    """The objects with no owner that a Helm release's Pods have created, and that its uninstall leaves."""

    release: Ref
    objects: dict[str, Ref]  # by UID

    @property
    def key(self) -> str:
        return self.release.path


Record = (
    Observation
    | CascadeOverride
    | Confirmation
    | Uninstall
    | Deferral
    | Refusal
    | Cancellation
    | PruneTally
    | AuditLog
    | Creations
)
R = TypeVar("R", bound=Stored)


class ReleaseContents(NamedTuple):
    """A summary of Helm's release record. It is read only when a verdict depends on it, and is not stored."""

    uid: str  # of the Secret that it was read from
    members: frozenset[Ref]  # the objects that an uninstall deletes
    hook_needs: frozenset[Ref]  # what the pre-delete hooks cannot run without
    has_pre_delete_hook: bool = False
    kept: frozenset[Ref] = frozenset()  # the objects that it lists with `resource-policy: keep`
    has_post_delete_hook: bool = False
    dropped: frozenset[Ref] = frozenset()  # in an upgrade, the objects that only the earlier revision lists
    post_delete_needs: frozenset[Ref] = frozenset()


class Records:
    """The stored records in memory, by type and key."""

    def __init__(self) -> None:
        self.unreadable: dict[str, str] = {}  # why each ConfigMap, by name, holds no usable record
        self._by_type: dict[type[Stored], dict[str, Stored]] = {}

    def put(self, record: Stored) -> None:
        self._by_type.setdefault(type(record), {})[record.key] = record

    def remove(self, record: Stored) -> None:
        self._by_type.get(type(record), {}).pop(record.key, None)

    def get(self, of_type: type[R], key: str) -> R | None:
        record = self._by_type.get(of_type, {}).get(key)
        return record if isinstance(record, of_type) else None

    def all(self, of_type: type[R]) -> Iterator[R]:
        for record in tuple(self._by_type.get(of_type, {}).values()):
            if isinstance(record, of_type):
                yield record

    def pending(self, uid: str) -> Refusal | None:
        """The pending delete of the object with that UID."""
        refusal = self.get(Refusal, uid)
        return refusal if refusal and refusal.user else None

    def all_pending(self) -> list[Refusal]:
        return [refusal for refusal in self.all(Refusal) if refusal.user]
