"""The node that stands for an object in the graph, and the values that it is made of."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

from msgspec import Struct

from webhook.graph.names import Mode
from webhook.graph.protection import Claim, Protection, StorageClass, Volume
from webhook.graph.rbac import Rule
from webhook.graph.refs import ApiKind, Ref
from webhook.graph.syncs import Generation, Sync

# Stands for the namespace of a link's target, if that is wherever a controller runs. See
# `Relation.in_namespace_of`.
ANY_NAMESPACE = "*"
# Stands for the name of an account, if a controller's flag gives that. See `Relation.default_account_of`.
DEFAULT_ACCOUNT = "*"


class Flag(StrEnum):
    """Something that holds for few objects. A profile's `states` name some of these by their values."""

    PAUSED = "paused"  # its controller does not work on it
    MOVED = "moved"  # it has been copied to another cluster, so it neither holds nor is held
    FORCED = "forced"  # its deployer deletes and recreates it if an update is not possible
    DISPENSABLE = "dispensable"  # it is a ServiceAccount that its Pods can stop without, so it is not held
    NO_REASON = "no-reason"  # its `allow-delete` says only `<reason>`, and so does not count
    UNFILLED_CONFIRMATION = "unfilled-confirmation"  # the same for its `confirm-delete`
    UNSTARTED = "unstarted"  # it is a Pod in which nothing has run yet, or a Job that has got no Pod
    RETAINS = "retains"  # it keeps the data when its claim is deleted, as a VolumeSnapshotContent may


class PruningFlag(NamedTuple):
    """Says that an object has a label or an annotation which one rule under `cascades` looks for."""

    profile: str
    rule: int
    field: Literal["skip", "unlisted"]


class LinkType(Enum):
    """What a link says of its source and its target."""

    NEEDS = auto()  # the source cannot finish being deleted without the target
    USES = auto()  # whoever needs the source needs the target too
    RUNS_AS = auto()  # a Pod or a workload, and its ServiceAccount
    MOUNTS = auto()  # a Pod or a workload, and a Secret or ConfigMap
    STORES_IN = auto()  # a workload, and a claim that its Pod template mounts
    BINDS = auto()  # a binding, and a subject
    UPDATES = auto()  # a role, and an API group or a resource that it may update
    CALLS = auto()  # a fail-open webhook registration, and its Service
    CONVERTS = auto()  # a CRD, and the Service of its conversion webhook
    PART_OF = auto()  # a part and its whole, such as a Machine and its Cluster
    BELONGS_TO = auto()  # an object that has a whole's label but is no part, and that whole
    LIVES_BY = auto()  # a whole, and a vital piece of it, such as a Cluster and its control plane
    TRACKED_BY = auto()  # an object, and the root whose tracking labels it carries
    CLAIMED_BY = auto()  # an object, and the Application that its annotation or label names
    CONTROLS = auto()  # a workload, and the program that it runs or a profile's rule that matches it
    RECORDS = auto()  # a Secret, and the Helm release that it is a revision of
    INSTALLS = auto()  # a HelmRelease or an App, and its release as named in Helm's ownership annotations
    INSTALLED_WITH = auto()  # a CRD, and a ClusterServiceVersion with which OLM installed it
    DELETED_AFTER = auto()  # a controller deletes the source once the target has gone: a volume and its claim

    # Enum's own hash is written in Python, and measurably slows a large cascade.
    __hash__ = object.__hash__


class Until(StrEnum):
    """When a need ends."""

    GONE = "gone"  # once the dependent has gone
    PARTS_GONE = "partsGone"  # once the dependent is being deleted and its whole has no part left
    INVENTORY_GONE = "inventoryGone"  # once a Namespace's deletion takes all that the dependent would prune


class Workaround(NamedTuple):
    """A merge patch that lets a stuck object finish without a provider that it has lost."""

    kind: str  # of the stuck object
    version: str  # the API version that the patch is written for, or empty for all
    action: str  # what the patch does, in words
    patch: object
    destructive: bool


@dataclass(frozen=True, slots=True, eq=False)
class Relation:
    """The meaning of a link. All the links that come from one rule share one relation."""

    link_type: LinkType
    reason: str = ""  # why the target is needed; a message puts it after "<target>, which"
    replaceable: bool = False  # the target can be put back, so it is held only in a teardown
    until: Until = Until.GONE
    protected_by: tuple[str, ...] = ()  # finalizers by which the target itself waits for its dependents
    admits_namespace: bool = False  # a Namespace with both source and target may go; the target is held later
    # The need ends once the target's whole, such as a Cluster, is being deleted.
    yields_to_whole: bool = False
    transient: bool = False  # the need ends by itself, as when a Pod has stopped or a hook has finished
    includes_uses: bool = True  # the source also needs whatever the target uses
    guessed: bool = False  # the need is only guessed from RBAC, so it never refuses a delete
    conventional: bool = False  # the need is a guess, as from a field's name, so it only delays a delete
    in_namespace_of: str = ""  # the target is in the namespace where this controller runs
    default_namespace: str = ""  # the target's namespace if that controller runs nowhere
    default_account_of: str = (
        ""  # the controller whose `--default-service-account` is the target if none is named
    )
    # Once the source is being deleted, only its parts of these kinds use the target. Empty means all.
    parts_while_deleting: tuple[str, ...] = ()
    workarounds: tuple[Workaround, ...] = ()


class Link(Struct, frozen=True, gc=False):
    """A reference from a node, its source, to a target that may not exist."""

    relation: Relation
    target: Ref
    foreign: bool = False  # the source names a target in another namespace
    regenerator: Ref | None = None  # the object whose controller recreates the target


class Owner(Struct, frozen=True, gc=False):
    """One of an object's ownerReferences."""

    kind: str
    name: str
    uid: str
    blocks: bool  # `blockOwnerDeletion`


class Author(NamedTuple):
    """A field manager that has written what an object declares."""

    manager: str
    writes_status: bool


@dataclass(frozen=True, slots=True, eq=False)
class Pruning:
    """How a deployer deletes the objects in an inventory. It comes from a profile's `cascades` rule."""

    verb: str  # for messages, such as "prunes"
    tracked: bool = False  # it deletes only the objects that carry the root's tracking labels
    skip_flag: PruningFlag | None = None  # it does not delete an object with this flag
    skip_kinds: frozenset[str] = frozenset()
    unlisted_flag: PruningFlag | None = None  # an object with this flag may be wanted although it is unlisted
    waits_until_gone: bool = False  # if false, the root goes as soon as every delete has been admitted
    orderable: bool = False  # it retries a denied delete, so `teardown: ordered` works
    owns: bool = False  # the root lists nothing: its objects are those that name it as their owner
    removes_finalizers: tuple[str, ...] = ()  # it takes these off all objects before it deletes any


class Inventory(NamedTuple):
    """The objects that a deployer's root, such as a Kustomization, lists as deployed."""

    pruning: Pruning
    refs: tuple[Ref, ...]
    deleted_with_root: bool  # false if deleting the root leaves them, as with `prune: false`
    recreates: bool  # while the root exists, its deployer puts back what is deleted
    waves: dict[Ref, int] | None = None  # Argo CD's sync waves; the highest is deleted first
    complete: bool = True  # false while objects may have been applied that it does not list yet
    forces: bool = False  # the deployer treats every object as `Flag.FORCED`
    unwanted: frozenset[Ref] | None = None  # the listed objects that have left Git, if the root says which


class Watched(NamedTuple):
    """The namespaces to which a controller's variables or flags limit it. Empty means no known limit."""

    namespaces: tuple[str, ...] = ()
    is_certain: bool = False  # false for `--namespace`, which may also be where the controller itself runs

    def leaves_out(self, namespace: str) -> bool:
        return bool(self.namespaces and namespace) and namespace not in self.namespaces


class Workload(NamedTuple):
    """The details of a Pod, or of an object with a Pod template."""

    labels: tuple[tuple[str, str], ...]
    program: str  # image without its tag, and command: this survives a rename and an upgrade
    finished: bool  # it has run to its end, or is scaled to zero
    settings: int = 0  # a hash of its arguments and variables
    watched: Watched = Watched()
    default_account: str = ""  # its `--default-service-account`


class Selector(NamedTuple):
    """A label selector, such as a Service's. An empty one matches nothing."""

    labels: tuple[tuple[str, str], ...]

    def matches(self, labels: tuple[tuple[str, str], ...]) -> bool:
        return len(self.labels) > 0 and all(pair in labels for pair in self.labels)


class RoleRules(NamedTuple):
    """The details of a Role or a ClusterRole."""

    rules: tuple[Rule, ...]
    labels: tuple[tuple[str, str], ...] = ()  # kept only for a ClusterRole that may update a custom kind
    aggregates: tuple[Selector, ...] = ()  # the selectors in a ClusterRole's `aggregationRule`


class Revision(NamedTuple):
    """The details of a Helm release, and of each Secret that stores one of its revisions."""

    number: int
    status: str
    secret: str  # the Secret's name


class Outage(NamedTuple):
    """The details of an APIService that is not available."""

    message: str  # from its condition


class Readiness(NamedTuple):
    """The details of a ResourceSet that is ready."""

    since: float


class Rollout(NamedTuple):
    """The details of a Kustomization: how far it has got with its source."""

    source: Ref
    attempted: str  # the revision that it last began to apply
    applied: str  # the last revision that it has applied under its present spec, or empty
    succeeded: str  # the last revision with which it became ready
    succeeded_at: float  # 0 if unknown
    created_at: float
    is_ready: bool
    is_applying: bool  # it is building, applying or pruning now
    failure: str  # why it is not ready; empty if it is, or if the cause ends by itself
    waits_for: tuple[Ref, ...]  # its `dependsOn`, while one of those is not ready
    generation: int
    replacing: str  # `Kind/namespace/name` of the object that `force` could not delete, or empty

    def is_replacing(self, ref: Ref) -> bool:
        return self.replacing == f"{ref.short_kind}/{ref.path}"

    def after(self, earlier: "Rollout") -> "Rollout":
        """This, with what is being replaced: Flux clears its message as it tries the same apply again."""
        is_retry = self.is_applying and (self.attempted, self.generation) == (
            earlier.attempted,
            earlier.generation,
        )
        return self._replace(replacing=earlier.replacing) if is_retry else self


class Installation(NamedTuple):
    """The details of a HelmRelease: what its spec installs, and how far it has got."""

    chart: str
    namespace: str  # of the release
    account: str  # the ServiceAccount that helm-controller impersonates for it, if the spec names one
    changed_at: float  # when the spec was last written
    is_ready: bool  # with its present spec
    failure: str  # why it is not ready; empty if it is, or if it is still at work
    has_failed_install: bool
    has_failed_uninstall: bool
    repeats_uninstall: bool  # it does after a failure, unless that was a remediation's
    would_repeat_uninstall: bool  # the same, known before the uninstall has failed
    is_stuck_uninstalling: bool  # it has failed to uninstall a release, and now wants to keep that
    keeps_history: bool
    orphans: bool  # an uninstall leaves what the release's objects own
    disables_wait: bool  # its spec has an uninstall go on without waiting for the objects to go
    wait_disabled_for: str  # if pruneguard has set that, the UID of the release
    may_wait: bool  # also while an uninstall may be running that began before pruneguard set that
    has_release: bool
    skips_uninstall: bool  # it has a release, but no `status.storageNamespace`
    rejected: tuple[Ref, ...]  # the objects whose change the API server called invalid, in its last attempt


class Marks(Struct, frozen=True, gc=False):
    """What an object's labels and annotations say. Most objects have none of these, and share one value."""

    mode: Mode | None = None  # only on a cluster-scoped object; `mode_of` gives the one that applies
    labelled: bool = False  # the mode comes from a label, which a webhook's selector can see
    override: str = ""  # the reason in its `allow-delete` annotation
    ordered: bool = False  # it is annotated `teardown: ordered`
    hook: bool = False  # it is a hook of Helm or Argo CD
    stamped: bool = False  # a hook on which pruneguard wrote its release, as Helm created it
    keep: bool = False  # it is annotated `helm.sh/resource-policy: keep`


class Node(Struct, eq=False, gc=False):
    """What pruneguard keeps of one object. There is one for nearly every object, so it has to stay small.

    A node is never changed once it is in the graph: a newer version of the object replaces it.
    """

    ref: Ref
    uid: str = ""
    version: int = 0  # `resourceVersion`
    deleted_at: float = 0.0  # `deletionTimestamp`, or 0
    created_at: float = 0.0  # kept only for a release's revision, a HelmRelease, and for what can be a loss
    finalizers: tuple[str, ...] = ()
    managers: tuple[str, ...] = ()  # the field manager that added each finalizer, or ""; empty if none did
    owners: tuple[Owner, ...] = ()
    authors: tuple[Author, ...] = ()  # kept only for a custom resource with no owner
    marks: Marks = Marks()
    release: Ref | None = None  # the Helm release that its annotations name; anyone can write those
    flags: tuple[Flag | PruningFlag, ...] = ()
    links: tuple[Link, ...] = ()
    inventories: tuple[Inventory, ...] = ()
    remote_workloads: int = 0  # how many workloads in another cluster go with this root
    protection: Protection | None = None
    # What else is kept for some kinds. For a CRD, it is the `ApiKind` that the CRD defines.
    details: (
        Workload
        | Selector
        | RoleRules
        | Revision
        | ApiKind
        | Claim
        | Volume
        | StorageClass
        | Outage
        | Readiness
        | Rollout
        | Installation
        | Sync
        | Generation
        | None
    ) = None

    @property
    def deleting(self) -> bool:
        return self.deleted_at > 0

    @property
    def has_finished(self) -> bool:
        """Whether a Pod or a Job has run to its end, or a workload is scaled to zero."""
        return isinstance(self.details, Workload) and self.details.finished

    @property
    def deletes_inventory(self) -> bool:
        """Whether this is a root whose deletion takes objects that it lists."""
        return any(inventory.deleted_with_root for inventory in self.inventories)

    @property
    def rollout(self) -> Rollout | None:
        return self.details if isinstance(self.details, Rollout) else None

    @property
    def installation(self) -> Installation | None:
        return self.details if isinstance(self.details, Installation) else None

    @property
    def sync(self) -> Sync | None:
        return self.details if isinstance(self.details, Sync) else None

    @property
    def hands_over(self) -> bool:
        """Whether this is a root whose prunes wait for another of its deployer that may adopt the object."""
        return isinstance(self.details, Rollout | Sync | Generation)

    def manager_of(self, finalizer: str) -> str:
        """The field manager that added one of the object's finalizers, or "" if that is not known."""
        if not self.managers:
            return ""
        return dict(zip(self.finalizers, self.managers, strict=False)).get(finalizer, "")

    @property
    def removed_finalizers(self) -> list[str]:
        """The finalizers that this root's deletion takes off other objects, as a FluxInstance's does."""
        deleted = (inventory for inventory in self.inventories if inventory.deleted_with_root)
        return [name for inventory in deleted for name in inventory.pruning.removes_finalizers]

    def selects(self, workload: "Node") -> bool:
        """Whether this Service's selector matches a workload's Pods."""
        own, other = self.details, workload.details
        return isinstance(own, Selector) and isinstance(other, Workload) and own.matches(other.labels)

    def targets(self, link_type: LinkType) -> list[Ref]:
        """The targets of the node's links of that type."""
        return [link.target for link in self.links if link.relation.link_type is link_type]

    def __repr__(self) -> str:
        return f"<{self.ref}>"
