"""What the graph keeps of the status of Argo CD's Applications and ApplicationSets."""

from enum import Enum, auto
from typing import NamedTuple

from webhook.graph.refs import Ref

APPLICATION = "Application.argoproj.io"
APPLICATION_SET = "ApplicationSet.argoproj.io"


class Phase(Enum):
    """How far a sync has got."""

    NONE = auto()  # the Application has never been synced
    RUNNING = auto()
    RETRYING = auto()  # an attempt has failed, and Argo CD pauses before the next
    FAILED = auto()  # also by the controller's timeout
    TERMINATED = auto()  # by a person
    SUCCEEDED = auto()


class Operation(NamedTuple):
    """An Application's running sync, or else its last one."""

    phase: Phase = Phase.NONE
    revisions: tuple[str, ...] = ()
    prunes: bool = False
    is_dry_run: bool = False
    forces: bool = False  # it deletes and recreates what it cannot update
    is_own: bool = False  # pruneguard has started it
    is_automated: bool = False  # the automated policy has started it, or the one that it continues
    selected: frozenset[Ref] = frozenset()  # its objects, if it names them. It then runs no hooks.
    started_at: float = 0.0
    awaits_health: bool = False  # it waits for a wave to get healthy, and runs no hook
    can_be_repeated: bool = False  # it got far enough to record its revisions and sources
    # The rest is known only between two attempts, and at the end.
    denied: frozenset[Ref] = frozenset()  # the prunes that pruneguard has refused
    skipped: frozenset[Ref] = frozenset()  # those that it left out, because it does not prune
    kept: frozenset[Ref] = frozenset()  # those that it left out for `Prune=false`
    applied: frozenset[Ref] = frozenset()  # what it has applied although Git lacks that now, as in a rollback

    @property
    def is_open(self) -> bool:
        return self.phase in (Phase.RUNNING, Phase.RETRYING)

    @property
    def has_failed(self) -> bool:
        """Whether its latest attempt has failed."""
        return self.phase in (Phase.RETRYING, Phase.FAILED)

    @property
    def was_cut_short(self) -> bool:
        """Whether a refused prune has ended its latest attempt."""
        return self.has_failed and self.prunes and bool(self.denied) and self.can_be_repeated

    @property
    def leaves_prunes(self) -> bool:
        """Whether it was meant to prune, and pruneguard has had it run again without."""
        return self.is_own and not self.prunes


class Sync(NamedTuple):
    """The details of an Application: what Argo CD has compared it with, and what it has synced."""

    controller_namespace: str
    is_automated: bool
    heals: bool  # its automated policy has `selfHeal`
    brake: str  # what has been set against pruning since its last sync, as in "has Prune=false now"; or empty
    is_skipped: bool  # its annotation `skip-reconcile` has Argo CD leave it alone
    changed_at: float  # when its spec was last written, if Argo CD has not compared that yet; else 0
    repositories: frozenset[str]  # the Git repositories in its spec
    charts: frozenset[str]  # the Helm charts in its spec, each with its repository
    revisions: tuple[str, ...]  # one for each source, as last compared
    commits: frozenset[tuple[str, str]]  # each Git repository with its revision, as last compared
    compared_at: float  # when Argo CD last asked the sources for news; 0 if it never has
    is_refresh_requested: bool
    # Whether `status.resources` is about the operation's revisions and spec, or later ones. A sync can begin
    # before Argo CD has stored its comparison with those.
    is_current: bool
    failure: str  # the condition that keeps Argo CD from comparing it, or empty
    failing_since: float
    deployed_at: float  # when its last whole sync succeeded
    to_prune: frozenset[Ref]  # the objects that have left Git, or that a rollback removes
    unapplied: tuple[Ref, ...]  # the Applications and ApplicationSets in it that are out of sync
    operation: Operation

    @property
    def has_attempted(self) -> bool:
        """Whether a sync of the compared revisions has ended."""
        return not self.operation.is_open and self.operation.revisions == self.revisions


class Generation(NamedTuple):
    """The details of an ApplicationSet: what its Applications depend on, and when they were last made."""

    repositories: frozenset[str]  # those that its Git generators read
    changed_at: float  # when its spec was last written
    requested_at: float  # when pruneguard last asked for a refresh, or 0
    is_refresh_requested: bool
    has_failed: bool
