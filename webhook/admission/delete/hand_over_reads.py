"""The live reads that show whether an object is changing hands, under Flux or Argo CD."""

import asyncio

from webhook.cluster.cache import Cache
from webhook.cluster.releases import MAX_RELEASE_CONTENTS, load_release_contents
from webhook.deployers.argocd.tracking import applications_listing, may_be_argo_cd, tracking_applications
from webhook.deployers.flux.helm_controller import has_deployed, may_be_helm_controller, release_installed_by
from webhook.deployers.helm.releases import uninstall_by_helm_controller
from webhook.deployers.lookup import deployer_for
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import HELM_RELEASE, Ref
from webhook.graph.releases import release_ref, releases_named_by
from webhook.policy.judge import may_change_hands

# Any HelmRelease that is not ready may have begun an uninstall. The releases of this many are read for that.
MAX_UNINSTALLS = 8


async def read_hand_over(cache: Cache, node: Node, user: str) -> None:
    """Read the releases and the deployer that have the object, and the release whose uninstall deletes it."""
    graph = cache.graph
    if may_be_argo_cd(user):  # only its Application shows that a sync has just begun
        applications = (*applications_listing(graph, node), *tracking_applications(graph, node))
        await cache.refresh(one.ref for one in applications)
    is_from_flux = not node.marks.hook and may_be_helm_controller(graph, user)
    if not (is_from_flux or (node.release and may_change_hands(graph, node, user))):
        return
    installers = graph.linked(LinkType.INSTALLS, node.release) if node.release else []
    meant = filter(None, (release_ref(graph, node), *map(release_installed_by, installers)))
    unsure = [ref for ref in meant if not any(one.deleting for one in graph.find([ref]))]
    await cache.refresh([*unsure, *node.targets(LinkType.TRACKED_BY)])
    named = releases_named_by(graph, node)
    if len(named) == 1 and named[0].deleting:
        return
    await asyncio.gather(*(load_release_contents(cache, one.ref) for one in named))
    is_upgrade = any(deployer_for(one.ref).has_dropped(graph, one, node) for one in named)
    if not is_from_flux or is_upgrade:
        return
    await _read_uninstalls(cache, _perhaps_uninstalling(graph))
    release = uninstall_by_helm_controller(graph, node, user)
    if not (release and deployer_for(release.ref).confirms(graph, release, node)):
        # The watch of HelmReleases may be behind, or a commit may have removed many.
        await cache.shared_read(
            "helm-releases", lambda: cache.refresh(scopes=[(HELM_RELEASE, "")]), keep=False
        )
        await _read_uninstalls(cache, [*_perhaps_uninstalling(graph), *_leaving(graph)])


async def _read_uninstalls(cache: Cache, releases: list[Ref]) -> None:
    """Find the uninstall whose record lists an object that names another release by now."""
    graph = cache.graph
    await cache.refresh(releases)
    await asyncio.gather(
        *(load_release_contents(cache, one.ref) for one in graph.find(releases) if one.deleting)
    )


def _perhaps_uninstalling(graph: Graph) -> list[Ref]:
    """The releases of the HelmReleases that are being deleted, and then of those that changed last."""
    busy = [one for one in graph.of_kind(HELM_RELEASE) if one.deleting or not has_deployed(graph, one)]
    busy.sort(
        key=lambda one: (one.deleted_at, one.installation and one.installation.changed_at), reverse=True
    )
    return [*filter(None, map(release_installed_by, busy))][:MAX_UNINSTALLS]


def _leaving(graph: Graph) -> list[Ref]:
    """The releases that Flux is known to be uninstalling, and then those whose HelmReleases are deleted."""
    installers = graph.of_kind(HELM_RELEASE)
    releases = graph.find(filter(None, map(release_installed_by, installers)))
    begun = sorted((one for one in releases if one.deleting), key=lambda one: one.version, reverse=True)
    due = filter(None, (release_installed_by(one) for one in installers if one.deleting))
    return [*dict.fromkeys([*(one.ref for one in begun), *due])][:MAX_RELEASE_CONTENTS]
