"""The format of a profile. docs/profiles.md gives each field with an example."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StrictBool,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from webhook.graph import refs
from webhook.graph.fields import dig
from webhook.graph.node import Until
from webhook.profiles.expressions import (
    Condition,
    Expected,
    Path,
    Strict,
    Templates,
    as_list,
    is_met,
    steps,
    template_paths,
)

_WELL_KNOWN = (
    *(refs.NAMESPACE, refs.SECRET, refs.CONFIG_MAP, refs.SERVICE, refs.ACCOUNT, refs.CLAIM, refs.VOLUME),
    *(refs.POD, refs.JOB, "CronJob.batch", refs.REPLICA_SET, *refs.WORKLOADS, *refs.ROLES, *refs.BINDINGS),
    *(refs.LEASE, refs.CRD, refs.API_SERVICE, refs.VALIDATING_WEBHOOKS, refs.MUTATING_WEBHOOKS, refs.RELEASE),
)


def _well_spelt(kind: str) -> str:
    """Reject a well-known kind in the wrong case, in the plural or without its group: it cannot match."""
    name, _, group = kind.lower().partition(".")
    for known in _WELL_KNOWN:
        known_name, _, known_group = known.lower().partition(".")
        if kind != known and name in (known_name, f"{known_name}s") and group in ("", known_group):
            raise ValueError(f"{kind!r} would never match: write {known}")
    return kind


def _valid_kind(kind: str) -> str:
    """A kind starts with a capital. Only a vendor's may not, as with `postgresql.acid.zalan.do`."""
    if not re.fullmatch(r"[A-Z][A-Za-z0-9]*(\.[a-z0-9-]+)*|[a-z][A-Za-z0-9]*(\.[a-z0-9-]+){3,}", kind):
        raise ValueError(f"{kind!r} is not a kind such as Secret or Deployment.apps")
    return kind


Text = Annotated[str, StringConstraints(strict=True, min_length=1, max_length=300)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
KindPattern = Annotated[Text, AfterValidator(_well_spelt)]
Kind = Annotated[KindPattern, AfterValidator(_valid_kind)]
KindList = Annotated[tuple[Kind, ...], BeforeValidator(as_list)]


class Target(Strict):
    """Another object, named by templates that are filled in from the object that the rule reads."""

    group: Templates = ()  # before `kind`, whose check reads it
    kind: Templates = Field(min_length=1)
    name: Templates = Field(min_length=1)
    namespace: Templates = ()
    cluster_scoped: StrictBool = False

    @field_validator("kind")
    @classmethod
    def _literal_kinds_are_kinds(cls, kinds: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for kind in kinds:
            if "{" not in kind:
                _valid_kind(kind if info.data.get("group") else _well_spelt(kind))
        return kinds

    def paths(self) -> Iterator[tuple[str, ...]]:
        return template_paths(self.kind + self.group + self.name + self.namespace)


class Conditional(Strict):
    """A rule that applies to an object if `when` is met or absent, and `unless` is not met."""

    when: Condition = ()
    unless: Condition = ()

    def applies(self, body: Any) -> bool:
        return (not self.when or is_met(self.when, body)) and not is_met(self.unless, body)

    def paths(self) -> Iterator[tuple[str, ...]]:
        yield from super().paths()
        yield from (steps(path) for fields in self.when + self.unless for path in fields)


class KindRule(Conditional):
    """A rule that reads the objects of some kinds."""

    kind: KindList = Field(min_length=1)
    each: Path | None = None

    def reads_body(self) -> bool:
        """Whether the rule reads more of an object than its metadata."""
        return self.each is not None or any(path[0] != "metadata" for path in self.paths())

    @model_validator(mode="after")
    def _leaves_secret_data_alone(self) -> Self:
        if refs.SECRET in self.kind and self.reads_body():
            raise ValueError("a rule may read only the metadata of a Secret")
        return self


class CategoryRule(KindRule):
    """A rule that may name its kinds by a `category` of their CRDs, where no fixed list could hold them."""

    kind: KindList = ()
    category: Text | None = None

    @model_validator(mode="after")
    def _names_its_kinds(self) -> Self:
        if bool(self.kind) == bool(self.category):
            raise ValueError("give either a kind or a category")
        return self


class Provider(Target):
    """The object that is needed or used. With `besideController`, it is in that controller's namespace."""

    beside_controller: Text | None = None
    or_default_account_of: Text | None = None
    nearest_group: StrictBool = False


class UseRule(CategoryRule):
    """An entry of `uses`: whoever needs the object needs its provider too."""

    provider: Provider


class WorkaroundRule(Strict):
    """A merge patch that `why` suggests for a stuck object of this kind, when the provider is lost."""

    kind: Kind
    version: Text | None = None
    action: Text
    patch: dict[str, JsonValue] = Field(min_length=1)
    destructive: StrictBool = False


class NeedRule(UseRule):
    """An entry of `needs`: the object cannot finish being deleted without its provider."""

    reason: Text
    replaceable: StrictBool = False
    until: Until = Until.GONE
    protected_by: Annotated[Texts, BeforeValidator(lambda value: [] if value is None else value)] = ()
    admits_namespace: StrictBool = False
    yields_to_whole: StrictBool = False
    regenerated_by: Target | None = None
    parts_while_deleting: KindList = ()
    workarounds: tuple[WorkaroundRule, ...] = ()


class DeletedAfterRule(KindRule):
    """An entry of `deletedAfter`: a controller deletes the object once its claim has gone."""

    claim: Target


class VitalPieceRule(KindRule):
    """An entry of `vitalPieces`: deleting the piece destroys the object as surely as deleting the object."""

    piece: Target


class Taken(Target):
    """What a cascade deletes. For a Helm release, `installsIn` is the namespace that it installs into."""

    installs_in: Templates = ()

    def paths(self) -> Iterator[tuple[str, ...]]:
        return chain(super().paths(), template_paths(self.installs_in))


class Tracking(Strict):
    """The labels by which a deployer marks its objects, and how to tell that its inventory is incomplete."""

    name_label: Text
    namespace_label: Text
    unlisted: dict[Text, Expected] = Field(default_factory=dict)
    attempted_revision: Path | None = None
    applied_revision: Path | None = None

    def paths(self) -> Iterator[tuple[str, ...]]:
        return (steps(path) for path in (self.attempted_revision, self.applied_revision) if path)

    def is_settled(self, body: Any) -> bool:
        """Whether the last attempt to apply succeeded, as far as the rule says how to tell."""
        revisions = [dig(body, *path) for path in self.paths()]
        return revisions[:1] == revisions[-1:]


class ClaimedBy(Strict):
    """The marks that name an object's root as `name` or `namespace_name`, up to the first colon."""

    annotation: Text
    labels: Texts = ()  # older ways, which other tools write too


class Skip(Strict):
    """The objects that a cascade does not delete: by kind, or by a label or annotation."""

    kinds: KindList = ()
    marks: dict[Text, Expected] = Field(default_factory=dict)


class Force(Conditional):
    """When a deployer deletes an object in order to create it again: for the whole root, or by a mark."""

    marks: dict[Text, Expected] = Field(default_factory=dict)


class CascadeRule(CategoryRule):
    """An entry of `cascades`: deleting the object makes its controller delete the objects in `takes`."""

    takes: Taken | Literal["fluxInventoryEntry", "owned"]
    verb: Text = "deletes"
    on_delete: Conditional = Conditional()
    recreates: Conditional | None = None
    tracking: Tracking | None = None
    claimed_by: ClaimedBy | None = None
    removes_finalizers: Texts = ()
    skip: Skip = Skip()
    force: Force | None = None
    unwanted: Path | None = None
    wave: Path | None = None
    waits_until_gone: StrictBool = False
    retries: StrictBool = False


class IrreplaceableRule(CategoryRule):
    """An entry of `irreplaceable`: deleting the object destroys something that Git cannot bring back."""

    each: None = None  # the rule is about the object as a whole
    group: Texts = ()  # patterns of API groups, in place of `kind`
    except_kinds: Texts = ()  # patterns of the kinds in those groups that are no loss; `!` takes one back
    loses: Text
    size: Annotated[tuple[Path, ...], BeforeValidator(as_list)] = ()
    namespace: Templates = ()
    kept_by: Target | None = None
    copy_of: Target | None = None
    destroyed_when: Condition = ()  # for `diff`: the fields that destroy the data with no delete
    persistent_volume: Templates = ()

    @model_validator(mode="after")
    def _names_its_kinds(self) -> Self:
        if [bool(self.kind), bool(self.category), bool(self.group)].count(True) != 1:
            raise ValueError("give either a kind or a category, or else a group")
        if self.except_kinds and not self.group:
            raise ValueError("exceptKinds goes with a group")
        return self

    def destroys(self, kind: str, body: Any) -> bool:
        """Whether the object's own fields tell its operator to destroy the data."""
        return (kind in self.kind or self.covers_group_of(kind)) and is_met(self.destroyed_when, body)

    def covers_group_of(self, kind: str) -> bool:
        """Whether the rule reads this kind because of its API group. The core group never counts."""
        group = kind.partition(".")[2]
        excepted = [one[0] != "!" for one in self.except_kinds if fnmatchcase(kind, one.removeprefix("!"))]
        is_excepted = bool(excepted) and all(excepted)
        return group != "" and not is_excepted and any(fnmatchcase(group, pattern) for pattern in self.group)

    def paths(self) -> Iterator[tuple[str, ...]]:
        yield from super().paths()
        yield from map(steps, self.size)
        yield from template_paths(self.namespace + self.persistent_volume)


class Right(Strict):
    """A right as an RBAC rule gives it."""

    verb: Text
    group: Text
    resource: Text


class RoutineRule(Strict):
    """An entry of `routines`: some ServiceAccounts delete irreplaceable objects as their daily work."""

    kind: KindList = Field(min_length=1)
    reason: Text
    granted: Annotated[tuple[Right, ...], BeforeValidator(as_list)] = ()
    accounts: Texts = ()  # patterns of `namespace/name`

    @model_validator(mode="after")
    def _selects_accounts(self) -> Self:
        if not (self.granted or self.accounts):
            raise ValueError("give granted or accounts")
        return self


class WorkloadMatch(Strict):
    """Selects the Deployments, StatefulSets or DaemonSets that run a controller."""

    name: Texts = ()
    namespace: Text | None = None
    labels: dict[Text, Texts] = Field(default_factory=dict)
    image: Texts = ()

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.name or self.labels or self.image):
            raise ValueError("give a name or labels, or an image")
        return self


class ControllerRule(Strict):
    """An entry of `controllers`: the workload that removes some finalizers."""

    name: Text
    finalizers: Texts = Field(min_length=1)
    uninstall: Text | None = None  # a shell command, in which `{namespace}` is the workload's
    kinds: Annotated[tuple[KindPattern, ...], BeforeValidator(as_list)] = ("*",)
    workload: Annotated[tuple[WorkloadMatch, ...], BeforeValidator(as_list)] = ()
    shares_owner_with_crd: StrictBool = False
    outside_cluster: StrictBool = False

    @model_validator(mode="after")
    def _runs_somewhere(self) -> Self:
        if not (self.workload or self.shares_owner_with_crd or self.outside_cluster):
            raise ValueError("give a workload, or outsideCluster: true")
        return self


class PartsRule(Strict):
    """An entry of `parts`: the teardown of a `whole` works through the objects whose `label` names it."""

    whole: Kind
    label: Text
    kinds: KindList = Field(min_length=1)


class AnnotationState(Strict):
    """An entry of `states`: an object with this annotation is paused, or has been moved elsewhere."""

    state: Literal["paused", "moved"]
    annotation: Text


class FieldState(KindRule):
    """An entry of `states`: an object that meets the conditions has this state."""

    state: Literal["paused", "moved", "dispensable", "retains"]


class RunTimeRule(Conditional):
    """An entry of `runTime`: what controllers add to an applied object. `lint` and `diff` need to be told."""

    kind: KindList = Field(min_length=1)
    finalizers: Texts = ()
    creates: Kind | None = None  # an object in the same namespace, which gets the finalizers instead
    status: dict[Text, Templates] = Field(default_factory=dict)


class Profile(Strict):
    """One YAML document: all the rules for one ecosystem or operator."""

    version: Literal[1]
    name: Text
    needs: tuple[NeedRule, ...] = ()
    uses: tuple[UseRule, ...] = ()
    cascades: tuple[CascadeRule, ...] = ()
    deleted_after: tuple[DeletedAfterRule, ...] = ()
    irreplaceable: tuple[IrreplaceableRule, ...] = ()
    vital_pieces: tuple[VitalPieceRule, ...] = ()
    routines: tuple[RoutineRule, ...] = ()
    controllers: tuple[ControllerRule, ...] = ()
    parts: tuple[PartsRule, ...] = ()
    states: tuple[AnnotationState | FieldState, ...] = ()
    appliers: Texts = ()
    installers: KindList = ()
    run_time: tuple[RunTimeRule, ...] = ()
