"""Indexes a set of profiles by kind, and uses them to turn objects into nodes."""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from webhook.graph.fields import Json, mapping, text, timestamp
from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.kept_volumes import POLICY
from webhook.graph.node import (
    Flag,
    Link,
    LinkType,
    Node,
    PruningFlag,
    Relation,
    RoleRules,
    Selector,
    Workload,
)
from webhook.graph.protection import Volume
from webhook.graph.refs import CRD, NAMESPACE, RELEASE, SECRET, WORKLOADS, ApiKind, Ref, is_kubernetes_kind
from webhook.profiles import core
from webhook.profiles.conventions import MAY_NEED, MAY_USE, conventional_links, is_intermediate_kind
from webhook.profiles.expressions import Test, Value, matches
from webhook.profiles.irreplaceable import IrreplaceableReader
from webhook.profiles.loading import built_in
from webhook.profiles.metadata import metadata_node
from webhook.profiles.podspec import images_in
from webhook.profiles.references import CascadeReader, Kinds, LinkReader, ReferenceReader
from webhook.profiles.schema import (
    AnnotationState,
    CascadeRule,
    CategoryRule,
    ClaimedBy,
    ControllerRule,
    FieldState,
    KindRule,
    NeedRule,
    PartsRule,
    Profile,
    Tracking,
    WorkloadMatch,
)

PART_OF = Relation(LinkType.PART_OF)
BELONGS_TO = Relation(LinkType.BELONGS_TO)
TRACKED_BY = Relation(LinkType.TRACKED_BY)
CLAIMED_BY = Relation(LinkType.CLAIMED_BY)
PERHAPS_CLAIMED_BY = Relation(LinkType.CLAIMED_BY, guessed=True)
CONTROLS = Relation(LinkType.CONTROLS)
DELETED_AFTER = Relation(LinkType.DELETED_AFTER)
LIVES_BY = Relation(LinkType.LIVES_BY)

Reader = ReferenceReader | CascadeReader | LinkReader | IrreplaceableReader


def controller_ref(name: str) -> Ref:
    """A made-up ref for a profile's controller rule. The workloads that match the rule link to it."""
    return Ref("Controller", "", name)


def program_ref(program: str) -> Ref:
    """A made-up ref for a program (images and executables). The workloads that run it link to it."""
    return Ref("Program", "", program)


@lru_cache(maxsize=4096)
def _shared_link(relation: Relation, kind: str, namespace: str, name: str) -> Link:
    return Link(relation, Ref(kind, namespace, name))


@lru_cache(maxsize=4096, typed=True)
def _shared(value: Any) -> Any:
    """Return an equal value that was seen recently, to save memory. A workload's Pods have much in common."""
    return value


class Catalog:
    """The built-in profiles and the user's. One of the user's replaces a built-in one of the same name."""

    def __init__(self, own: Iterable[Profile] = ()) -> None:
        added = tuple(own)
        replaced = {profile.name for profile in added}
        self.profiles = (*(profile for profile in built_in() if profile.name not in replaced), *added)
        self.controllers = [rule for profile in self.profiles for rule in profile.controllers]
        self.controllers_for = lru_cache(maxsize=4096)(self._controllers_for)
        self.appliers = [pattern for profile in self.profiles for pattern in profile.appliers]
        self.controller_refs = frozenset(controller_ref(rule.name) for rule in self.controllers)
        self.deployer_refs = frozenset(
            controller_ref(rule.name) for one in self.profiles if one.appliers for rule in one.controllers
        )
        self.installer_kinds = frozenset(kind for profile in self.profiles for kind in profile.installers)
        # A profile that lists needs has listed all those of its controllers' finalizers.
        self._with_needs = {rule.name for one in self.profiles if one.needs for rule in one.controllers}
        self.parts: list[PartsRule] = [rule for profile in self.profiles for rule in profile.parts]
        self.routines = [rule for profile in self.profiles for rule in profile.routines]
        self.root_kinds = {NAMESPACE, CRD, RELEASE}  # deleting these takes more than what they own
        self.dependent_kinds: set[str] = set()  # the kinds that have a `needs` or `uses` rule
        self.kinds_beside_controllers: set[str] = set()  # the kinds of providers with `besideController`
        # The kinds that an `irreplaceable` rule names. Copies are left out, so that no webhook fails closed
        # on them: storage has to replace its replicas even while pruneguard is down.
        self.irreplaceable_kinds: set[str] = set()
        self.added_irreplaceable_kinds = {
            kind for one in added for rule in one.irreplaceable if not rule.copy_of for kind in rule.kind
        }
        self._body_kinds = set(core.READERS)
        self._readers: dict[str, list[Reader]] = defaultdict(list)
        self._category_readers: dict[str, list[Reader]] = defaultdict(list)
        # Where a kind's categories are unknown, the conditions of these readers' rules decide alone.
        self._unknown_kind_readers: list[Reader] = []
        self._group_readers: list[IrreplaceableReader] = []
        self._readers_by_group = lru_cache(maxsize=4096)(self._find_group_readers)
        self._field_states: dict[str, list[FieldState]] = defaultdict(list)
        # For each label or annotation: the flags that it can give a node, each with the values that do so.
        self._marks: dict[str, list[tuple[Flag | PruningFlag, tuple[Value, ...]]]] = defaultdict(list)
        self._tracking: list[tuple[str, Tracking]] = []
        self._claims: list[tuple[str, ClaimedBy]] = []
        for profile in self.profiles:
            self._add(profile)
        # The kinds that needs rest on, whatever the cluster holds.
        self.essential_kinds = self._body_kinds | self.root_kinds | self.dependent_kinds | {SECRET}
        self.essential_kinds.update(kind for rule in self.parts for kind in (rule.whole, *rule.kinds))

    def _add(self, profile: Profile) -> None:
        for use in (*profile.needs, *profile.uses):
            self._add_reader(ReferenceReader(use))
            self.dependent_kinds.update(use.kind)
            if use.provider.beside_controller:
                self.kinds_beside_controllers.update(use.provider.kind)
        for number, cascade in enumerate(profile.cascades):
            skip_flag = PruningFlag(profile.name, number, "skip")
            unlisted_flag = PruningFlag(profile.name, number, "unlisted")
            self._add_reader(CascadeReader(cascade, skip_flag, unlisted_flag))
            for key, expected in cascade.force.marks.items() if cascade.force else ():
                self._marks[key].append((Flag.FORCED, expected))
            self.root_kinds.update(cascade.kind)
            for key, expected in cascade.skip.marks.items():
                self._marks[key].append((skip_flag, expected))
            if cascade.claimed_by:
                self._claims += [(kind, cascade.claimed_by) for kind in cascade.kind]
            if cascade.tracking:
                self._tracking += [(kind, cascade.tracking) for kind in cascade.kind]
                for key, expected in cascade.tracking.unlisted.items():
                    self._marks[key].append((unlisted_flag, expected))
        for after in profile.deleted_after:
            self._add_reader(LinkReader(after, DELETED_AFTER, after.claim))
        for vital in profile.vital_pieces:
            self._add_reader(LinkReader(vital, LIVES_BY, vital.piece))
        for rule in profile.irreplaceable:
            self._add_reader(reader := IrreplaceableReader(rule))
            self.irreplaceable_kinds.update(() if rule.copy_of else rule.kind)
            if rule.category and rule.when:
                self._unknown_kind_readers.append(reader)
            if rule.group:
                self._group_readers.append(reader)
        for state in profile.states:
            if isinstance(state, AnnotationState):
                self._marks[state.annotation].append((Flag(state.state), (Test(exists=True),)))
            else:
                self._note_reads(state)
                for kind in state.kind:
                    self._field_states[kind].append(state)

    def _add_reader(self, reader: Reader) -> None:
        self._note_reads(reader.rule)
        for kind in reader.rule.kind:
            self._readers[kind].append(reader)
        if isinstance(reader.rule, CategoryRule) and reader.rule.category:
            self._category_readers[reader.rule.category].append(reader)

    def _note_reads(self, rule: KindRule) -> None:
        if rule.reads_body():
            self._body_kinds.update(rule.kind)

    def reads_body(self, kind: ApiKind) -> bool:
        """Whether the node of such an object is built from more than its metadata."""
        by_category = self._readers_by_category(kind) if kind.categories else ()
        readers = (*by_category, *self._readers_by_group(kind.kind))
        return kind.kind in self._body_kinds or any(reader.rule.reads_body() for reader in readers)

    def may_be_irreplaceable(self, kind: ApiKind) -> bool:
        """Whether an `irreplaceable` rule reads the kind: by its name, its API group or its category."""
        by_category = self._readers_by_category(kind) if kind.categories else ()
        return (
            kind.kind in self.irreplaceable_kinds
            or bool(self._readers_by_group(kind.kind))
            or any(isinstance(reader, IrreplaceableReader) for reader in by_category)
        )

    def _find_group_readers(self, kind: str) -> list[IrreplaceableReader]:
        return [reader for reader in self._group_readers if reader.rule.covers_group_of(kind)]

    def conventions_for(self, node: Node, kind: ApiKind) -> list[Relation]:
        """What the conventional references in an object's spec count as: needs, uses, both or nothing.

        They count only for a custom kind of which no profile says what its deletion needs or takes.
        """
        if is_kubernetes_kind(kind.kind):
            return []
        readers = (*self._readers_by_category(kind), *self._readers.get(kind.kind, ()))
        if any(isinstance(one.rule, NeedRule | CascadeRule) for one in readers):
            return []
        is_unknown = not all(self.knows_needs_of(kind.kind, finalizer) for finalizer in node.finalizers)
        return [MAY_NEED] * is_unknown + [MAY_USE] * is_intermediate_kind(kind.kind)

    def knows_needs_of(self, kind: str, finalizer: str) -> bool:
        """Whether there is nothing to guess about a finalizer: a profile has its needs, or it has none."""
        declared = (rule.name for rule in self.controllers_for(kind, finalizer))
        is_described = kind in self.installer_kinds or not self._with_needs.isdisjoint(declared)
        return is_described or is_kubernetes_own(finalizer)

    def runs_outside(self, kind: str, finalizer: str) -> bool:
        """Whether the profiles say that the finalizer's controller is never a workload of the cluster."""
        rules = self.controllers_for(kind, finalizer)
        return bool(rules) and not any(rule.workload or rule.shares_owner_with_crd for rule in rules)

    def _readers_by_category(self, kind: ApiKind | None) -> Iterable[Reader]:
        if kind is None or kind.categories is None:
            return self._unknown_kind_readers
        return [reader for one in kind.categories for reader in self._category_readers.get(one, ())]

    def _controllers_for(self, kind: str, finalizer: str) -> list[ControllerRule]:
        """The controller rules that say who removes this finalizer from objects of this kind."""
        return [
            rule
            for rule in self.controllers
            if any(fnmatchcase(finalizer, pattern) for pattern in rule.finalizers)
            and any(fnmatchcase(kind, pattern) for pattern in rule.kinds)
        ]

    def node(self, kind: str, body: Json, kinds: Kinds) -> Node:
        """Build an object's node. `kinds` tells which of the kinds that it refers to are cluster-scoped."""
        node = metadata_node(kind, body)
        labels = mapping(body, "metadata", "labels")
        for marks in (labels, mapping(body, "metadata", "annotations")):
            for key in marks.keys() & self._marks.keys():
                node.flags += tuple(
                    flag for flag, expected in self._marks[key] if matches(marks[key], expected)
                )
        if labels:
            node.links += self._label_links(node.ref, labels)
        if not node.owners:  # controllers copy their owners' marks
            node.links += self._claim_links(mapping(body, "metadata"))
        if kind in core.READERS:
            core.READERS[kind](node, body)
        if isinstance(node.details, Volume) and node.details.kept:
            # It is deleted in the end, and needs what that takes. So the profiles see its former policy.
            body = body | {"spec": mapping(body, "spec") | {POLICY: node.details.policy}}
        if kind in WORKLOADS and isinstance(node.details, Workload):
            node.links += (_shared_link(CONTROLS, *program_ref(node.details.program)),)
            node.links += tuple(
                Link(CONTROLS, controller_ref(rule.name))
                for rule in self.controllers
                if any(_selects(match, node.ref, labels, node.details.program) for match in rule.workload)
            )
        by_category = self._readers_by_category(kinds.get(kind))
        for reader in (*by_category, *self._readers_by_group(kind), *self._readers.get(kind, ())):
            reader.read(node, body, kinds)
        if (node.finalizers or is_intermediate_kind(kind)) and "spec" in body and kind in kinds:
            for relation in self.conventions_for(node, kinds[kind]):
                node.links += conventional_links(node, body["spec"], kinds, relation)
        for state in self._field_states.get(kind, ()):
            if state.applies(body):
                node.flags += (Flag(state.state),)
        node.links, node.owners, node.finalizers = map(_shared, (node.links, node.owners, node.finalizers))
        if node.managers:
            node.managers = _shared(node.managers)
        if isinstance(node.details, RoleRules | Selector | Workload):
            node.details = _shared(node.details)
        if node.installation or (node.protection is not None and node.protection.loses):
            node.created_at = timestamp(body, "metadata", "creationTimestamp")
        if node.protection is not None:
            node.protection = _shared(node.protection)
        return node

    def _claim_links(self, metadata: Json) -> tuple[Link, ...]:
        """The links to the root that an object's annotation names, or else to those that its labels name."""
        links = []
        for kind, rule in self._claims:
            annotated = text(metadata, "annotations", rule.annotation)
            labelled = (text(metadata, "labels", key) for key in rule.labels)
            for mark in filter(None, [annotated] if annotated else labelled):
                namespace, _, name = mark.partition(":")[0].rpartition("_")
                relation = CLAIMED_BY if annotated else PERHAPS_CLAIMED_BY
                links.append(_shared_link(relation, kind, namespace, name))
        return tuple(links)

    def _label_links(self, ref: Ref, labels: Json) -> tuple[Link, ...]:
        """The links that an object's labels give: to the deployer that tracks it, and to its whole."""
        links = []
        for kind, tracking in self._tracking:
            if name := text(labels, tracking.name_label):
                links.append(_shared_link(TRACKED_BY, kind, text(labels, tracking.namespace_label), name))
        for parts in self.parts:
            if name := text(labels, parts.label):
                relation = PART_OF if ref.kind in parts.kinds else BELONGS_TO
                links.append(_shared_link(relation, parts.whole, ref.namespace, name))
        return tuple(links)


def _selects(match: WorkloadMatch, workload: Ref, labels: Json, program: str) -> bool:
    return (
        match.namespace in (None, workload.namespace)
        and (not match.name or any(fnmatchcase(workload.name, pattern) for pattern in match.name))
        and all(labels.get(key) in values for key, values in match.labels.items())
        and (
            not match.image
            or any(fnmatchcase(one, pattern) for one in images_in(program) for pattern in match.image)
        )
    )
