"""The graph of a cluster as far as Git shows it, before and after a change."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from webhook.deployers.helm.chart import is_kept
from webhook.diff.predict.applications import managed_namespaces
from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.stateful_sets import STATEFUL_SET, claims_of
from webhook.diff.render.change import Change
from webhook.diff.render.model import OWN, Comparison, Object, Root, Side
from webhook.diff.render.release_inputs import release_of
from webhook.diff.render.releases import is_in_release
from webhook.graph import refs
from webhook.graph.fields import Json
from webhook.graph.graph import Graph
from webhook.graph.kinds import BUILT_IN
from webhook.graph.node import LinkType, Node
from webhook.graph.protection import Volume
from webhook.graph.records import ReleaseContents
from webhook.graph.refs import HELM_RELEASE, KUSTOMIZATION, Ref
from webhook.lint.applied import Applied
from webhook.needs.index import may_be_needed
from webhook.profiles.catalog import Catalog
from webhook.profiles.core import COMPOSITE_DEFINITION, defined_kinds


def render_around(change: Change, going: list[Ref], catalog: Catalog) -> Comparison:
    """Renders the unchanged roots that bear on the deletes of these objects.

    That is all of them if a delete takes other objects along, or if its object may be needed.
    """
    # Storage and modes decide on a loss, and a profile can derive a provider's name from its dependent's.
    kinds = {refs.VOLUME, refs.STORAGE_CLASS, refs.NAMESPACE, refs.CRD, COMPOSITE_DEFINITION}
    kinds |= catalog.dependent_kinds
    # Flux's own objects name what they need.
    short_kinds = {kind.partition(".")[0] for kind in kinds - {KUSTOMIZATION, HELM_RELEASE}}
    near = change.render_mentions(going, short_kinds)
    is_remote = any(each.cluster != OWN for each in near.base.roots.values() if each.changed)
    graph, gone = graph_of(near.base, OWN, catalog), near.base.roots.keys() - near.head.roots.keys()
    takes_more = any(ref.kind in catalog.root_kinds - {HELM_RELEASE} and ref not in gone for ref in going)
    if is_remote or takes_more or any(may_be_needed(graph, catalog, ref) for ref in going):
        return change.render_all()
    return near


def graph_of(side: Side, cluster: str, catalog: Catalog) -> Graph:
    """What one revision applies to a cluster, with what Kubernetes and the known controllers add to that."""
    objects = list(side.objects(cluster))
    defined = (kind for each in objects for kind in defined_kinds(each.ref.kind, each.body))
    applied = Applied(graph := Graph((*BUILT_IN.values(), *defined)), catalog)
    for ref, body in managed_namespaces(side, cluster):
        graph.put(applied.node(ref, body))
    # The entry's root may not be in Git, and a remote one is no object of its cluster.
    for own in side.roots_in(cluster):
        graph.put(applied.node(own.ref, _as_live(own.ref, own.body, side, cluster)))
    for each in objects:
        node = applied.node(each.ref, _as_live(each.ref, each.body, side, cluster))
        # Roots that apply one object take its labels in turn, so each of them may prune it.
        if twin := graph.get(each.ref):
            node.links += tuple(one for one in twin.links if one.relation.link_type is LinkType.TRACKED_BY)
            node.release = node.release or twin.release
        graph.put(node)
    for own in side.roots_in(cluster):
        if own.ref.kind == HELM_RELEASE and own.objects is not None:
            _add_release(graph, own)
    for each in objects:
        for ref, body in claims_of(each) if each.ref.kind == STATEFUL_SET else ():
            if graph.get(ref) is None:
                graph.put(applied.node(ref, body))
    applied.guess_finalizers()
    applied.add_implied()
    return graph


def _add_release(graph: Graph, helm_release: Root) -> None:
    """Add the release of a rendered HelmRelease, with what its release record would say."""
    name, _, namespace = release_of(helm_release.ref, helm_release.body)
    ref = Ref(refs.RELEASE, namespace, name)
    listed = [each for each in (helm_release.objects or {}).values() if is_in_release(each)]
    kept = frozenset(each.ref for each in listed if is_kept(each.body))
    members = frozenset(each.ref for each in listed) - kept
    graph.put(Node(ref, str(ref)))
    graph.release_contents[ref] = ReleaseContents(str(ref), members, frozenset(), kept=kept)


def apply_changes(
    graph: Graph, catalog: Catalog, head: Side, cluster: str, changed: Iterable[Object]
) -> None:
    """Put the head's version of these objects into the graph. Flux applies before it prunes."""
    # What controllers would create for them goes into a scratch graph: it does not exist yet.
    applied = Applied(Graph(graph.kinds.values()), catalog)
    for each in changed:
        node = applied.node(each.ref, _as_live(each.ref, each.body, head, cluster))
        if old := graph.get(each.ref):
            node = _updated(old, node)
        graph.kinds.setdefault(each.ref.kind, applied.graph.kinds[each.ref.kind])
        graph.put(node)


def drop_retention(graph: Graph, catalog: Catalog, changed: Iterable[Object]) -> None:
    """Let the volumes that the change stops retaining count as such. Flux applies before it prunes."""
    applied = Applied(Graph(graph.kinds.values()), catalog)
    for each in changed:
        old = graph.get(each.ref)
        if old and isinstance(old.details, Volume):
            new = applied.node(each.ref, each.body | {"status": {}})
            if old.details.retained and isinstance(new.details, Volume) and not new.details.retained:
                details = old.details._replace(policy=new.details.policy)
                graph.put(replace(old, details=details, protection=new.protection))


def _updated(old: Node, new: Node) -> Node:
    """The object with its new references and Pod template. An apply leaves what others have written."""
    is_storage = old.ref.kind in (refs.CLAIM, refs.VOLUME)
    return replace(old, links=new.links, details=old.details if is_storage else new.details)


def changed_objects(base: Side, head: Side, cluster: str) -> Iterator[Object]:
    """The head's objects that are new, or differ from the base's."""
    for each in head.roots_in(cluster):
        earlier = base.roots.get(each.ref)
        before: Mapping[Ref, Object] = (earlier and earlier.objects) or {}
        for ref, found in (each.objects or {}).items() if each.changed else ():
            if ref not in before or before[ref].body != found.body:
                yield found


def _as_live(ref: Ref, body: Json, side: Side, cluster: str) -> Json:
    """The body as the cluster would have it: with no status, apart from a root's inventory."""
    root = side.roots.get(ref)
    return PRUNERS[ref.kind].as_live(root, body, cluster) if root else body | {"status": {}}
