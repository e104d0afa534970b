"""Compares two rendered trees. What cannot be rendered is reported as unknown, and never as removed."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from webhook.diff.render.causes import Causes
from webhook.diff.render.model import Comparison, Difference, Object, Reason, Root, Side, Unknown
from webhook.diff.render.sources import address
from webhook.diff.render.tree import Tree, TreeNode
from webhook.graph.fields import mapping, text
from webhook.graph.refs import CRD, ApiKind, Ref, group_kind

# By convention, kinds with such names have no namespace. Those of Cluster API and OLM are exceptions.
# Nor have Crossplane's definitions and packages, whose CRDs are in no chart.
_NAMED_AS_CLUSTER_SCOPED = re.compile(
    r"(?:Cluster[A-Z]\w*|\w+Class|\w+AdmissionPolicy(?:Binding)?)\.(?!.*cluster\.x-k8s\.io$|operators\.coreos)"
    r"|(?:CompositeResourceDefinition|Composition)\.apiextensions\.crossplane\.io$|\w+\.pkg\.crossplane\.io$"
)
# Nor have its managed resources, unless their group has an `m`, as in `s3.aws.m.upbound.io`.
_OF_PROVIDER = re.compile(r"(?!.*\.m\.).*\.(?:crossplane|upbound)\.io$")
_COMPOSITE_DEFINITION = "CompositeResourceDefinition.apiextensions.crossplane.io"


def is_changed(ref: Ref, base: Tree, head: Tree) -> bool:
    return (
        ref not in base.nodes or ref not in head.nodes or base.nodes[ref].job.key != head.nodes[ref].job.key
    )


def compare(base: Tree, head: Tree, kinds: Mapping[str, ApiKind]) -> Comparison:
    blobs = base.revision.blobs.items() ^ head.revision.blobs.items()
    changed_files = frozenset(path for path, _ in blobs) | (base.revision.links ^ head.revision.links)
    scoped = _cluster_scoped_kinds((base, head), kinds)
    before, after = (
        Side(
            tree.revision.commit,
            {r: _shown(n, is_changed(r, base, head), scoped) for r, n in tree.nodes.items()},
        )
        for tree in (base, head)
    )
    gone = list(_only_in(before, after, base, Causes(base, head, changed_files)))
    unknown = [
        *_touched(after, before),
        *_touched(before, after),
        *(each.doubt for each in gone if each.doubt),
        *_beyond_roots(base, head),
    ]
    distinct: dict[tuple[Ref, str], Unknown] = {}
    for each in unknown:
        distinct.setdefault((each.root, each.detail), each)
    return Comparison(
        base=before,
        head=after,
        removed=[each for each in gone if not each.doubt],
        maybe_removed=[each for each in gone if each.doubt],
        added=list(_only_in(after, before, head, Causes(head, base, changed_files))),
        unknown=list(distinct.values()),
        changed_files=changed_files,
    )


def _cluster_scoped_kinds(trees: tuple[Tree, ...], kinds: Mapping[str, ApiKind]) -> set[str]:
    """The kinds with no namespace: by `kinds`, or else by their definition, or else by the kind's name.

    The name is often all there is, as most CRDs are in charts.
    """
    found = {}
    outputs = (node.output for tree in trees for node in tree.nodes.values())
    for ref, each in (item for output in outputs for item in ((output and output.objects) or {}).items()):
        spec = mapping(each.body, "spec")
        if ref.kind not in found:
            is_managed = "forProvider" in spec and _OF_PROVIDER.match(ref.kind)
            found[ref.kind] = bool(is_managed or _NAMED_AS_CLUSTER_SCOPED.match(ref.kind))
        if ref.kind in (CRD, _COMPOSITE_DEFINITION):
            is_legacy = ref.kind != CRD and text(each.body, "apiVersion").endswith("/v1")
            scope = text(spec, "scope") or ("Cluster" if is_legacy else "Namespaced")
            found[group_kind(text(spec, "group"), text(spec, "names", "kind"))] = scope != "Namespaced"
    found |= {kind.kind: not kind.namespaced for kind in kinds.values()}
    return {kind for kind, is_cluster_scoped in found.items() if is_cluster_scoped}


def _shown(node: TreeNode, changed: bool, cluster_scoped: set[str]) -> Root:
    """The node as a `Root`, with no namespace on its cluster-scoped objects.

    kustomize gives a namespace to every kind that it does not know, and the API server drops it.
    """

    def scoped(ref: Ref) -> Ref:
        return ref._replace(namespace="") if ref.kind in cluster_scoped else ref

    objects = node.output and node.output.objects
    if objects:
        objects = {scoped(r): o if scoped(r) == r else replace(o, ref=scoped(r)) for r, o in objects.items()}
    unknown = (*(node.output.unknown if node.output else ()), *node.unknown)
    return Root(
        ref=node.job.ref,
        body=node.job.body,
        cluster=node.job.cluster,
        parent=node.parent.job.ref if node.parent else None,
        definition=node.definition,
        changed=changed,
        objects=objects,
        unknown=tuple(each._replace(object=each.object and scoped(each.object)) for each in unknown),
        chart=node.output.chart if node.output else "",
        is_chart=node.job.is_chart,
        deleted_hooks=frozenset(map(scoped, node.output.deleted_hooks if node.output else ())),
    )


def _only_in(here: Side, there: Side, tree: Tree, causes: Causes) -> Iterator[Difference]:
    for ref, own in here.roots.items():
        other = there.roots.get(ref)
        for found in (own.objects or {}).values() if own.changed else ():
            twin = other and other.objects and other.objects.get(found.ref)
            if not twin or twin.identity != found.identity:
                doubt = _doubt(found, own, here, there) or _guess(found, own, here)
                yield Difference(ref, found, causes.of(tree.nodes[ref], found), doubt)


def _doubt(found: Object, own: Root, here: Side, there: Side) -> Unknown | None:
    """Why an object that was not found on the other side may be there after all. None if it cannot be."""
    other = there.roots.get(own.ref)
    if other is None:
        if own.parent is None or own.definition is None:
            return next((each for root in there.roots.values() for each in _blockers(root)), None)
        return _doubt(own.definition, here.roots[own.parent], here, there)
    if other.objects is None:
        return other.unknown[0]
    # A remote base that both sides list cannot hold the object: this side would then have it twice.
    shared = {each.detail for each in own.unknown}
    bearing = (each for each in other.unknown if each.only_kind in ("", found.ref.short_kind))
    if new := [each for each in bearing if each.object is None and each.detail not in shared]:
        return new[0]
    for candidate in other.objects.values():
        if (found.unknown_name or candidate.unknown_name) and _may_be_same(found, candidate):
            twin = (own.objects or {}).get(candidate.ref)
            if not twin or twin.identity != candidate.identity:
                holder, ref = (other, candidate.ref) if candidate.unknown_name else (own, found.ref)
                return next(each for each in holder.unknown if each.object == ref)
    return None


def _guess(found: Object, own: Root, here: Side) -> Unknown | None:
    """Why an object that was rendered may not exist: it is a guess, or one of the roots above it is."""
    for each in own.unknown:
        if each.is_guess and each.object in (None, found.ref):
            return each
    return _guess(own.definition, here.roots[own.parent], here) if own.parent and own.definition else None


def _blockers(root: Root) -> tuple[Unknown, ...]:
    return root.unknown if root.parent is None and root.objects is None else ()


def _may_be_same(one: Object, other: Object) -> bool:
    first, second = (each.written if each.unknown_name else each.ref for each in (one, other))
    return first.kind == second.kind and all(map(_may_be_equal, first[1:], second[1:]))


def _may_be_equal(one: str, other: str) -> bool:
    """Whether two texts could be equal once their `${...}` expressions are filled in."""
    if "${" not in one + other:
        return one == other
    starts = sorted((each.partition("${")[0] for each in (one, other)), key=len)
    ends = sorted((each.rpartition("}")[2] for each in (one, other)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


def _touched(here: Side, there: Side) -> Iterator[Unknown]:
    """Those unknowns of `here` that the change can affect."""
    differing = {ref for one, other in ((here, there), (there, here)) for ref in _differing(one, other)}
    for own in here.roots.values():
        for each in own.unknown:
            if each.object:
                direct = own.changed and each.object in differing
            else:
                # What cannot be rendered may read any file: even another source may be made from this one.
                direct = own.changed or own.objects is None
            if direct and not each.only_kind:
                yield each


def _differing(here: Side, there: Side) -> Iterator[Ref]:
    for own in here.roots.values():
        other = there.roots.get(own.ref)
        for ref, found in (own.objects or {}).items() if own.changed else ():
            twin = other and other.objects and other.objects.get(ref)
            if not twin or (twin.body, twin.unknown_body) != (found.body, found.unknown_body):
                yield ref


def _beyond_roots(base: Tree, head: Tree) -> Iterator[Unknown]:
    """Changes that alter the cluster although no root renders differently."""
    root = next(iter(head.nodes))
    source = head.own_sources[0]
    old, new = base.known.get(base.own_sources[0]) if base.nodes else None, head.known.get(source)
    if old and new and address(old) != address(new):
        detail = f"{source} now follows another URL or ref, whose files may differ from the head's"
        yield Unknown(root, Reason.OTHER_SOURCE, detail, new.file, source)
