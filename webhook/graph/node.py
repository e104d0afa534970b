"""The slim record that stands for an object in the graph."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from msgspec import Struct

from webhook.graph.names import Mode
from webhook.graph.rbac import Rule
from webhook.graph.refs import ApiKind, Ref

PAUSED = "paused"
MOVED = "moved"
NO_REASON = "no-reason"  # its `allow-delete` still holds the placeholder, and does not count
# In a link's target: the namespace is not in the object, but follows from where a controller runs.
ANY_NAMESPACE = "*"


class LinkType(Enum):
    """What a link says of its source and its target."""

    NEEDS = auto()  # the source cannot finish being deleted without the target
    USES = auto()  # whoever needs the source needs the target too
    RUNS_AS = auto()  # a Pod or a workload, and its ServiceAccount
    MOUNTS = auto()  # a Pod or a workload, and a Secret or ConfigMap
    BINDS = auto()  # a binding, and a subject
    UPDATES = auto()  # a role, and a custom API group in which it may update something
    CALLS = auto()  # a fail-open webhook registration, and its Service
    CONVERTS = auto()  # a CRD, and the Service of its conversion webhook
    PART_OF = auto()  # the source is one of the parts that the target's teardown works through
    BELONGS_TO = auto()  # the source names that whole, but is no such part
    TRACKED_BY = auto()  # the source carries the labels of a GitOps object
    CONTROLS = auto()  # a workload, and its program or a controller rule that describes it
    RECORDS = auto()  # a Secret, and the Helm release that it is a revision of
    INSTALLS = auto()  # an object that runs Helm, and the release as its members name it

    # Enum hashes its name in Python code, which shows in a large cascade.
    __hash__ = object.__hash__


class Until(StrEnum):
    """When a need ends."""

    GONE = "gone"  # with the dependent
    PARTS_GONE = "partsGone"  # once it is being deleted, and the last part of its whole has gone
    INVENTORY_GONE = "inventoryGone"  # once all that it would prune goes with a Namespace anyway


class Workaround(NamedTuple):
    """A merge patch that lets a stuck object finish without a provider that it has lost."""

    kind: str
    version: str  # the API version that the patch is written for, or empty for all
    action: str
    patch: object
    destructive: bool


@dataclass(frozen=True, slots=True, eq=False)
class Relation:
    """What all the links that come from one rule have in common."""

    link_type: LinkType
    reason: str = ""
    replaceable: bool = False  # the target can be put back, so it is held only in a teardown
    until: Until = Until.GONE
    protected_by: str = ""  # a finalizer by which the target waits for its dependents itself
    yields_to_whole: bool = False  # never outlasts the whole that the target belongs to
    transient: bool = False  # ends by itself, with nothing deleted
    includes_uses: bool = True  # extends to what the target uses
    guessed: bool = False
    in_namespace_of: str = ""  # the controller whose namespace holds the target
    default_namespace: str = ""
    # Once the source is being deleted, only its parts of these kinds use the target. Empty means all.
    parts_while_deleting: tuple[str, ...] = ()
    workarounds: tuple[Workaround, ...] = ()


class Link(NamedTuple):
    relation: Relation
    target: Ref
    foreign: bool = False  # the source's author chose another namespace
    regenerator: Ref | None = None


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str
    blocks: bool


@dataclass(frozen=True, slots=True, eq=False)
class Pruning:
    """How a controller deletes the objects that one of its resources lists."""

    verb: str
    tracked: bool = False  # only those that carry its labels
    skip_state: str = ""
    skip_kinds: frozenset[str] = frozenset()
    unlisted_state: str = ""  # marks an object that it may leave out of the inventory, though it is wanted
    waits_until_gone: bool = False  # else it finishes once every delete has been admitted
    orderable: bool = False  # it retries a denied delete, so `teardown: ordered` works


class Inventory(NamedTuple):
    pruning: Pruning
    refs: tuple[Ref, ...]
    deleted_with_root: bool  # deleting the holder deletes them
    recreates: bool  # while the holder lives, it puts them back
    waves: dict[Ref, int] | None = None  # a wave is deleted only once the higher ones have gone
    complete: bool = True  # false while objects may have been applied that it does not list yet


class Workload(NamedTuple):
    """Of a Pod or a Pod template."""

    labels: tuple[tuple[str, str], ...]
    program: str  # image without its tag, and command: this survives a rename and an upgrade
    finished: bool  # or scaled to zero


class Selector(NamedTuple):
    labels: tuple[tuple[str, str], ...]

    def matches(self, labels: tuple[tuple[str, str], ...]) -> bool:
        return len(self.labels) > 0 and all(pair in labels for pair in self.labels)


class RoleRules(NamedTuple):
    rules: tuple[Rule, ...]
    labels: tuple[tuple[str, str], ...] = ()  # only of a ClusterRole that may update a custom kind
    aggregates: tuple[Selector, ...] = ()  # of an aggregated one


class Revision(NamedTuple):
    """Of a Helm release."""

    number: int
    status: str
    secret: str


class Node(Struct, eq=False, gc=False):
    """Never changed once it is in the graph: a newer version of the object replaces it."""

    ref: Ref
    uid: str = ""
    version: int = 0
    deleted_at: float = 0.0
    finalizers: tuple[str, ...] = ()
    owners: tuple[Owner, ...] = ()
    mode: Mode | None = None
    labelled: bool = False  # the mode is in a label, where a selector can see it
    override: str = ""
    ordered: bool = False
    release: Ref | None = None
    hook: bool = False
    stamped: bool = False  # a hook on which pruneguard wrote its release, as Helm created it
    keep: bool = False
    states: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    inventories: tuple[Inventory, ...] = ()
    details: Workload | Selector | RoleRules | Revision | ApiKind | None = None

    @property
    def deleting(self) -> bool:
        return self.deleted_at > 0

    def targets(self, link_type: LinkType) -> list[Ref]:
        return [link.target for link in self.links if link.relation.link_type is link_type]

    def __repr__(self) -> str:
        return f"<{self.ref}>"
