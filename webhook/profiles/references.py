"""Follows a profile's field paths from one object to the objects that it names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from sys import intern

from webhook.graph.fields import Json, dig, items, text
from webhook.graph.node import (
    ANY_NAMESPACE,
    DEFAULT_ACCOUNT,
    Inventory,
    Link,
    LinkType,
    Node,
    Pruning,
    PruningFlag,
    Relation,
    Workaround,
)
from webhook.graph.refs import HELM_RELEASE, WORKLOADS, ApiKind, Ref, group_kind
from webhook.profiles.expressions import fill, steps
from webhook.profiles.schema import CascadeRule, KindRule, NeedRule, Provider, Taken, Target, UseRule

INSTALLS = Relation(LinkType.INSTALLS)
Kinds = Mapping[str, ApiKind]


def _template_inputs(rule: KindRule, body: Json) -> list[Json]:
    """What templates are filled from: the object, with `item` for each entry of the rule's list."""
    if not rule.applies(body):
        return []
    return [body] if rule.each is None else _with_each_item(rule.each, body)


def _with_each_item(path: str, body: Json) -> list[Json]:
    return [{**body, "item": item} for item in items(body, *steps(path))]


def is_foreign(source: Ref, target: Ref) -> bool:
    """Whether a namespaced object names one in another namespace."""
    return source.namespace != "" and target.namespace not in ("", source.namespace)


def nearest_kind(source: Ref, name: str, kinds: Kinds) -> str:
    """The served kind of that name in the source's API group, or else in the nearest parent of that group."""
    group = source.kind.partition(".")[2]
    while "." in group:
        if f"{name}.{group}" in kinds:
            return group_kind(group, name)
        group = group.partition(".")[2]
    return ""


def resolve(target: Target, fields: Json, source: Ref, kinds: Kinds) -> Ref | None:
    """The object that a rule's target names, or None if its kind or name comes out empty."""
    kind, name = fill(target.kind, fields), fill(target.name, fields)
    if isinstance(target, Provider) and target.or_default_account_of:
        name = name or DEFAULT_ACCOUNT
    if not kind or not name:
        return None
    group = fill(target.group, fields).partition("/")[0]  # an apiVersion serves as well
    kind = group_kind("" if group == "v1" else group, kind)
    if isinstance(target, Provider) and target.nearest_group:
        kind = nearest_kind(source, kind, kinds)
        if not kind:
            return None
    if target.cluster_scoped or (kind in kinds and not kinds[kind].namespaced):
        return Ref(kind, "", name)
    return Ref(kind, intern(fill(target.namespace, fields)) or source.namespace, name)


class ReferenceReader:
    """Applies one rule under `needs` or `uses`: links a node to the providers that its object names."""

    def __init__(self, rule: UseRule) -> None:
        self.rule = rule
        beside = rule.provider.beside_controller or ""
        default = fill(rule.provider.namespace, {}) if beside else ""
        account_of = rule.provider.or_default_account_of or ""
        self.relation = Relation(
            LinkType.USES, in_namespace_of=beside, default_namespace=default, default_account_of=account_of
        )
        if isinstance(rule, NeedRule):
            self.relation = replace(
                self.relation,
                link_type=LinkType.NEEDS,
                reason=rule.reason,
                replaceable=rule.replaceable,
                until=rule.until,
                protected_by=rule.protected_by,
                admits_namespace=rule.admits_namespace,
                yields_to_whole=rule.yields_to_whole,
                parts_while_deleting=rule.parts_while_deleting,
                workarounds=tuple(
                    Workaround(one.kind, one.version or "", one.action, one.patch, one.destructive)
                    for one in rule.workarounds
                ),
            )

    def read(self, node: Node, body: Json, kinds: Kinds) -> None:
        source = node.ref
        regenerated_by = self.rule.regenerated_by if isinstance(self.rule, NeedRule) else None
        links = []
        for fields in _template_inputs(self.rule, body):
            target = resolve(self.rule.provider, fields, source, kinds)
            if target is None or target == source:
                continue
            foreign = is_foreign(source, target)
            if self.relation.in_namespace_of:
                target = target._replace(namespace=ANY_NAMESPACE)
            regenerator = resolve(regenerated_by, fields, source, kinds) if regenerated_by else None
            links.append(Link(self.relation, target, foreign, regenerator))
        node.links += tuple(links)


class LinkReader:
    """Applies one rule under `deletedAfter` or `vitalPieces`: links a node to the object that it names."""

    def __init__(self, rule: KindRule, relation: Relation, target: Target) -> None:
        self.rule, self._relation, self._target = rule, relation, target

    def read(self, node: Node, body: Json, kinds: Kinds) -> None:
        inputs = _template_inputs(self.rule, body)
        targets = (resolve(self._target, fields, node.ref, kinds) for fields in inputs)
        node.links += tuple(Link(self._relation, target) for target in targets if target)


class CascadeReader:
    """Applies one rule under `cascades`: gives a node the inventory of the objects that it deletes."""

    def __init__(self, rule: CascadeRule, skip_flag: PruningFlag, unlisted_flag: PruningFlag) -> None:
        self.rule = rule
        self.pruning = Pruning(
            rule.verb,
            tracked=rule.tracking is not None,
            skip_flag=skip_flag,
            skip_kinds=frozenset(rule.skip.kinds),
            unlisted_flag=unlisted_flag,
            waits_until_gone=rule.waits_until_gone,
            orderable=rule.retries,
            owns=rule.takes == "owned",
            removes_finalizers=rule.removes_finalizers,
        )

    def read(self, node: Node, body: Json, kinds: Kinds) -> None:
        rule, taken = self.rule, self.rule.takes
        found = []
        waves: dict[Ref, int] = {}
        unwanted = set()
        for fields in _template_inputs(rule, body):
            if taken == "fluxInventoryEntry":
                found.append(inventory_entry(text(fields, "item", "id")))
            elif isinstance(taken, Taken) and (target := resolve(taken, fields, node.ref, kinds)):
                found.append(target)
                if rule.wave and isinstance(wave := dig(fields, *steps(rule.wave)), int):
                    waves[target] = wave
                if rule.unwanted and dig(fields, *steps(rule.unwanted)) is True:
                    unwanted.add(target)
                if namespace := fill(taken.installs_in, fields):
                    node.links += (Link(INSTALLS, target._replace(namespace=namespace)),)
        if rule.applies(body):
            recreates = rule.recreates is not None and rule.recreates.applies(body)
            listed = tuple(ref for ref in found if ref)
            takes = rule.on_delete.applies(body)
            complete = rule.tracking is None or rule.tracking.is_settled(body)
            inventory = Inventory(self.pruning, listed, takes, recreates, waves or None, complete)
            forces = rule.force is not None and bool(rule.force.when) and rule.force.applies(body)
            dropped = frozenset(unwanted) if rule.unwanted else None
            node.inventories += (inventory._replace(forces=forces, unwanted=dropped),)
        elif rule.each and rule.on_delete.applies(body):  # what it lists is in another cluster
            node.remote_workloads += count_workloads(
                resolve(taken, one, node.ref, kinds)
                if isinstance(taken, Taken)
                else inventory_entry(text(one, "item", "id"))
                for one in _with_each_item(rule.each, body)
            )


def count_workloads(listed: Iterable[Ref | None]) -> int:
    """How many workloads a list of another cluster's objects stands for. A HelmRelease counts as one."""
    return sum(ref is not None and (ref.kind in WORKLOADS or ref.kind == HELM_RELEASE) for ref in listed)


def inventory_entry(identifier: str) -> Ref | None:
    """Parse a Flux inventory id: `<namespace>_<name>_<group>_<Kind>`, with `__` for a colon in the name."""
    namespace, _, rest = identifier.partition("_")
    parts = rest.rsplit("_", 2)
    if len(parts) != 3:
        return None
    return Ref(group_kind(parts[1], parts[2]), intern(namespace), parts[0].replace("__", ":"))
