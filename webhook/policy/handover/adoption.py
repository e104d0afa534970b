"""Who has taken over the objects of a Helm release, and which HelmReleases may be about to.

Helm uninstalls by its release record, whoever has an object by then. helm-controller's installs take over the
objects that exist. So an object survives a change of its release if the old uninstall leaves it.
"""

from collections.abc import Iterable, Iterator, Set

from webhook.deployers.flux.helm_controller import (
    has_deployed,
    installers_of,
    is_at_work,
    release_installed_by,
)
from webhook.deployers.helm.releases import lists
from webhook.deployers.lookup import deployer_for
from webhook.graph.modes import mode_of, namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Observation
from webhook.graph.refs import HELM_RELEASE, RELEASE, WORKLOADS, Ref
from webhook.graph.releases import annotated, releases_named_by
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.policy.handover.applications import left_to_new_applications
from webhook.policy.handover.peers import Awaited, applies_here, is_leaving
from webhook.policy.holds import mode_of_need

# A HelmRelease whose spec was written at most this long before a delete is taken to come with its commit.
SAME_COMMIT_SECONDS = 300
# How long helm-controller's uninstall waits for its objects to go, by default.
TIMEOUT_SECONDS = 300


def adopting_release(needs: Needs, node: Node, other_than: Ref | None = None) -> Node | None:
    """The release that stays, lists the object, and is named by its annotations."""
    graph = needs.view.graph
    releases = needs.view.present(releases_named_by(graph, node))
    listing = (one for one in releases if one.ref != other_than and lists(graph, one, node))
    return next((one for one in listing if _stays(needs, one)), None)


def _stays(needs: Needs, release: Node) -> bool:
    installers = installers_of(needs.view.graph, release.ref)
    return not release.deleting and not all(is_leaving(needs, one) for one in installers or [release])


def adopter_of(needs: Needs, node: Node, release: Node | None = None) -> Node | None:
    """The other release, or the deployer's root, that stays and wants one of a release's objects."""
    graph = needs.view.graph
    # While its prune is pending, an object can be in an inventory although it has left Git.
    pending = graph.records.pending(node.uid)
    listing = (
        root for root in needs.ancestry.listed_by(node) if not (pending and pending.source == root.ref)
    )
    roots = (
        root
        for root in sorted(listing, key=lambda root: root.ref)
        if not (is_leaving(needs, root) or deployer_for(root.ref).has_dropped(graph, root, node))
    )
    return adopting_release(needs, node, release.ref if release else None) or next(roots, None)


def adopter_of_release(needs: Needs, installer: Node) -> Node | None:
    """Another HelmRelease, which stays, of the very release that this one has, if that is enforced."""
    view, ref = needs.view, release_installed_by(installer)
    release = view.get(ref) if ref else None
    if release is None:
        return None
    others = (one for one in installers_of(view.graph, release.ref) if one.ref != installer.ref)
    keeping = (one for one in others if one.installation and not one.installation.skips_uninstall)
    adopter = next((one for one in keeping if not is_leaving(needs, one)), None)
    return adopter if adopter and mode_of_release(needs, release) is Mode.ENFORCE else None


def successors_of(needs: Needs, installer: Node) -> list[Node]:
    """The HelmReleases that replace one which goes.

    Those have its release's name, are new and about to install its chart into the same namespace, or fail on
    one of its workloads.
    """
    view, own = needs.view, installer.installation
    if own is None:
        return []
    release = release_installed_by(installer)
    namesakes = (
        one
        for name in installer.targets(LinkType.INSTALLS)
        for one in view.linked(LinkType.INSTALLS, name)
        if is_at_work(one) or release_installed_by(one) == release
    )
    of_chart = (
        one
        for one in _changed_since(needs, view.now)
        if one.created_at >= view.now - SAME_COMMIT_SECONDS
        and one.installation
        and (one.installation.chart, one.installation.namespace) == (own.chart, own.namespace)
    )
    members = annotated(view.graph, release) if release else []
    obstructed = (one for member in members for one in obstructed_by(needs, member))
    found = {one.ref: one for one in (*namesakes, *of_chart, *obstructed) if one.ref != installer.ref}
    return [found[ref] for ref in sorted(found) if not is_leaving(needs, found[ref])]


def returning_predecessors(needs: Needs, installer: Node) -> list[Node]:
    """The HelmReleases that a revert may be bringing back in place of this one, and that have yet to go.

    Flux applies such a one to no effect while it is terminating, and creates it only in a later
    reconciliation. Its inventory shows whether it wants it only once this reconciliation has ended.
    """
    view, own, ref = needs.view, installer.installation, release_installed_by(installer)
    release = view.get(ref) if ref else None
    if own is None or release is None:
        return []
    is_first_try = view.graph.records.pending(installer.uid) is None

    def may_return(other: Node) -> bool:
        roots = needs.ancestry.listed_by(other)
        if any(root.deleting and root.ref in view.graph.listed_by.get(installer.ref) for root in roots):
            return False  # a deleted Kustomization prunes both
        rollouts = [root.rollout for root in roots if root.rollout and applies_here(root)]
        if not is_first_try:
            return bool(rollouts)
        return not any(one.is_applying for one in rollouts)  # or else this very commit has removed it

    found = [
        one
        for one in view.present(view.graph.of_kind(HELM_RELEASE))
        if one.deleted_at > view.now - 2 * TIMEOUT_SECONDS
        and one.installation
        and one.installation.namespace == own.namespace
        and may_return(one)
    ]
    return found if found and mode_of_release(needs, release) is Mode.ENFORCE else []


def awaited_installs(
    needs: Needs, cascade: Cascade, namespaces: Set[str], sent_at: float, known: Iterable[Node] = ()
) -> list[Awaited]:
    """The HelmReleases that may yet adopt an object in these namespaces, whose delete came at `sent_at`.

    Those are the `known` ones, and any that came with the same commit and installs into one of the
    namespaces. Each is awaited until it has deployed its spec, a known one even if it has been suspended.
    """
    graph = needs.view.graph
    nearby = (
        one
        for one in _changed_since(needs, sent_at)
        if one.installation and one.installation.namespace in namespaces
    )
    local = (one for one in (*known, *nearby) if release_installed_by(one))
    found = {one.ref: one for one in local if not has_deployed(graph, one)}
    staying = (found[ref] for ref in sorted(found) if not (ref in cascade or is_leaving(needs, found[ref])))
    return [Awaited(one, _obstacle(one)) for one in staying]


def obstructed_by(needs: Needs, node: Node) -> list[Node]:
    """The HelmReleases whose chart has a workload of this one's name, to which this one cannot be changed.

    Most often the selector differs. They can install only once the workload has gone.
    """
    others = needs.installing if node.ref.kind in WORKLOADS else []
    return [one for one in others if one.installation and node.ref in one.installation.rejected]


def _changed_since(needs: Needs, sent_at: float) -> Iterator[Node]:
    """The HelmReleases whose spec came with the commit of a delete, or later, and is not deployed yet."""
    for one in needs.installing:
        if one.installation and one.installation.changed_at >= sent_at - SAME_COMMIT_SECONDS:
            yield one


def _obstacle(installer: Node) -> str:
    if not is_at_work(installer):
        return "is suspended"
    failure = installer.installation.failure if installer.installation else ""
    return f"fails with {failure}" if failure else ""


def mode_of_release(needs: Needs, release: Node) -> Mode | None:
    """The strictest mode of a release's namespace, of its objects, and of whatever needs one of those.

    An operator's release often has no mode of its own, and is guarded for the sake of a tenant. That still
    holds once its uninstall has deleted the controller, which goes before the account and the RBAC.
    """
    view, deployer = needs.view, deployer_for(release.ref)
    listed = list(deployer.listed(view.graph, release))
    members = view.find(listed) or deployer.contents(view.graph, release)

    def modes() -> Iterator[Mode | None]:
        yield namespace_mode(view.graph, release.ref.namespace)
        yield from (mode_of(view.graph, one) for one in members)
        yield from (mode_of_need(needs, need, one) for one in members for need in needs.on(one))
        if release.deleting:
            gone = set(listed) - {one.ref for one in members}
            yield from (mode_of(view.graph, one) for one in _once_finalized_by(needs, gone))

    found = None
    for mode in modes():
        if mode is Mode.ENFORCE:
            return mode
        found = mode if mode is Mode.AUDIT else found
    return found


def _once_finalized_by(needs: Needs, workloads: Set[Ref]) -> Iterator[Node]:
    """The objects with a finalizer that one of these workloads was seen to add."""
    graph = needs.view.graph
    for seen in tuple(graph.records.all(Observation)):
        if any(one.workload in workloads for one in seen.controllers):
            yield from needs.view.find(graph.finalized.get((seen.kind, seen.finalizer)))


def without_handed_over(needs: Needs, cascade: Cascade) -> Cascade:
    """The cascade, less what its HelmReleases, Kustomizations and Applications only hand over.

    A HelmRelease with a successor takes nothing: its uninstall, if there is one, is judged object by object.
    Any other leaves those of its objects that have been adopted. A Kustomization leaves what a release has.
    """
    if len(cascade.nodes) == 1:
        return cascade
    view, left = needs.view, set(left_to_new_applications(needs, cascade))
    for node in (one for one in cascade.nodes.values() if one.release and one is not cascade.root):
        pruner = cascade.parents[node.ref]
        adopter = adopting_release(needs, node) if pruner.rollout else None
        if adopter and adopter.ref not in cascade and mode_of(view.graph, node) is Mode.ENFORCE:
            left.add((pruner.ref, node.ref))
    for ref in (ref for ref in cascade.nodes if ref.kind == RELEASE):
        release, parent = cascade.nodes[ref], cascade.parents.get(ref)
        if not installers_of(view.graph, ref):
            continue
        if parent and any(one.ref not in cascade for one in successors_of(needs, parent)):
            edges = {(parent.ref, ref)}
        else:
            members = (cascade.nodes[one] for one, above in cascade.parents.items() if above is release)
            adopters = ((one, adopter_of(needs, one, release)) for one in members)
            edges = {(ref, one.ref) for one, adopter in adopters if adopter and adopter.ref not in cascade}
        if edges and mode_of_release(needs, release):
            left |= edges
    return Cascade(view, cascade.root, orphan=cascade.orphan, left=left) if left else cascade
