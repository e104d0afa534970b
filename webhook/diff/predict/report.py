"""A prediction, as plain values. It imports no profile, so a change that removes nothing stays quick."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from webhook.diff.render.model import Unknown
from webhook.formatting.remarks import Location
from webhook.graph.fields import Json
from webhook.graph.names import DEFAULT_OWN_NAMESPACE
from webhook.graph.refs import Ref

if TYPE_CHECKING:
    from webhook.needs.losses import Loss
    from webhook.planning.tree import Branch


class Trigger(StrEnum):
    """Why a deployer sends a delete. The values are public: the JSON gives them."""

    PRUNED = "pruned"
    ON_RESUME = "on-resume"  # its root is suspended, and prunes it once that ends
    RACE = "race"  # its root changes too, and Flux may read the files before or after that
    FORCED = "forced"  # the API server refuses an edit under `force`
    SCALED_DOWN = "scaled-down"  # a StatefulSet with `whenScaled: Delete` loses a replica
    EDITED = "edited"  # nothing is deleted, but a field now tells an operator to destroy the data
    REINSTALLED = "reinstalled"  # a HelmRelease now names another release or chart
    HOOK = "hook"  # Helm or Argo CD deletes a hook before it creates it again
    REPLACED = "replaced"  # Argo CD deletes and creates it in each sync, under `Replace` and `Force`


class Kept(StrEnum):
    """Why an object that leaves Git stays in the cluster. The values are public."""

    NO_PRUNE = "prune-false"
    POLICY = "deletion-policy"
    SUSPENDED = "suspended"
    MARKED = "marked"
    PARENT_STAYS = "kustomization-stays"
    UNTRACKED = "untracked"
    LEFT_BEHIND = "left-behind"  # its HelmRelease gets another target namespace
    NOT_IN_RELEASE = "not-in-release"  # a chart's hook, or a CRD from its folder `crds`
    HOOK = "hook"  # Argo CD prunes none
    EMPTY = "empty"  # its Application has nothing left, and lacks `allowEmpty`
    DEFINITION = "definition"  # an Application's deletion leaves CRDs


class Deleted(NamedTuple):
    """An object that merging deletes."""

    object: Ref
    parent: Ref  # what takes it: the root that prunes it, its Namespace, its owner or the like
    trigger: Trigger  # of the delete that starts its cascade
    cause: Location
    cluster: str  # empty, or as in `Root`


class Consent(NamedTuple):
    """What has accepted a loss or an unchecked delete, and what could."""

    takers: tuple[Ref, ...]  # the object, and the deleted ones that take it. A confirmation may name any.
    reason: str = ""  # the one in an annotation, or where the change confirms it; empty if nothing does
    is_asked_for: bool = False  # it is protected and has no such annotation, so the webhook wants its own


class Keep(NamedTuple):
    """An object that must not be pruned, and the annotation that tells its root so."""

    object: Ref
    mark: str


class Lost(NamedTuple):
    """A loss that merging causes, or that a move may cause."""

    loss: Loss
    path: tuple[Ref, ...]  # from the object that Flux deletes down to this one
    trigger: Trigger
    keep: tuple[Keep, ...]  # if this one is to stay
    consent: Consent
    cause: Location
    cluster: str

    @property
    def object(self) -> Ref:
        return self.loss.node.ref


class Unchecked(NamedTuple):
    """An object that merging deletes or may delete, and that may take data which `diff` cannot see."""

    unknown: Unknown
    keep: tuple[Keep, ...]  # in a move, what moves
    consent: Consent
    cause: Location
    cluster: str

    @property
    def object(self) -> Ref:
        return self.unknown.subject


class Moved(NamedTuple):
    """An object that leaves one root, and that another applies, or the same with a new spec."""

    object: Ref
    old: Ref
    new: Ref
    pruned: bool  # the old root may delete it before the new one has adopted it
    risks: tuple[Lost, ...]  # what would be lost then
    enforced: bool  # pruneguard sees to the hand-over of all of `risks`
    cause: Location
    cluster: str

    @property
    def fails(self) -> bool:
        return not self.enforced and not all(risk.consent.reason for risk in self.risks)


class Orphaned(NamedTuple):
    """An object that leaves Git, and stays in the cluster."""

    object: Ref
    root: Ref
    why: Kept
    takes: tuple[Ref, ...]  # what is irreplaceable or unchecked in its cascade, should someone delete it
    cause: Location
    cluster: str


class Broken(NamedTuple):
    """A need that merging breaks, or a `dependsOn` or source that it leaves dangling."""

    dependent: Ref
    path: tuple[Ref, ...]  # from the object that Flux deletes down to the provider
    reason: str  # completes "... that object, which"
    needed: Ref  # what `reason` is about: the provider, or a controller that uses it
    allowed_because: str | None  # as in `plan`
    dangling: bool
    dependent_goes: bool  # the change deletes the dependent too
    cause: Location
    cluster: str

    @property
    def provider(self) -> Ref:
        return self.path[-1]


class HeldPrune(NamedTuple):
    """A root whose prunes meet the mass-prune limit."""

    root: Ref
    words: str  # the webhook's own
    workloads: int
    own_workloads: int  # that it has before
    cause: Location


class Review(NamedTuple):
    """What the webhook would answer to one of the deletes that Flux sends."""

    object: Ref
    verdict: str  # allow, warn, defer or deny
    message: list[str]


@dataclass
class Report:
    """What merging a change would do."""

    base: str
    head: str | None  # None for the working tree
    deletes: list[Deleted] = field(default_factory=list)
    loses: list[Lost] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    moves: list[Moved] = field(default_factory=list)
    orphans: list[Orphaned] = field(default_factory=list)
    breaks: list[Broken] = field(default_factory=list)
    mass_prunes: list[HeldPrune] = field(default_factory=list)
    unknown: list[Unknown] = field(default_factory=list)
    trees: dict[str, Branch] = field(default_factory=dict)  # of `deletes`, by cluster
    reviews: list[Review] | None = None  # None without a live cluster
    webhook_registered: bool | None = None  # None if that is not known
    partial: list[Json] = field(default_factory=list)  # what the user may not read in the cluster
    may_miss_something: bool = False  # kinds that the user may not list could change the report
    own_namespace: str = DEFAULT_OWN_NAMESPACE  # where pruneguard is installed
    no_answer: str = ""  # why too little was rendered for the change to pass
    unused_confirmations: list[str] = field(default_factory=list)  # a sentence on each
    namesakes: set[Ref] = field(default_factory=set)  # a confirmation tells these apart only by their groups
    parts: dict[str, Report] = field(default_factory=dict)  # by entry folder, if it sums up several

    def add_doubts(self, doubts: Iterable[Unchecked | Unknown]) -> None:
        """Add these. An unchecked delete replaces the other unknowns about its object."""
        for each in doubts:
            if isinstance(each, Unknown):
                self.unknown.append(each)
            elif not any((one.object, one.cluster) == (each.object, each.cluster) for one in self.unchecked):
                self.unchecked.append(each)
        told = {each.object for each in self.unchecked}
        self.unknown = [each for each in self.unknown if each.subject not in told]

    @property
    def untold(self) -> list[Unknown]:
        """The unknowns that no finding tells."""
        return [each for each in dict.fromkeys(self.unknown) if not each.warns]

    @property
    def fails(self) -> bool:
        return (
            any(not each.consent.reason for each in self.loses)
            or any(not each.consent.reason for each in self.unchecked)
            or any(move.fails for move in self.moves)
            or any(not broken.allowed_because for broken in self.breaks)
        )
