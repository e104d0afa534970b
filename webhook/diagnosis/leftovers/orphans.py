"""Finds the Leases and hooks that have outlived their Pod or release, so that commands can report them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from webhook.deployers.helm.chart import DISPOSABLE
from webhook.graph import refs
from webhook.graph.fields import Json, dig, items, resource_version, text, timestamp
from webhook.graph.graph import Graph
from webhook.graph.names import HELM_RELEASE_NAME, HELM_RESOURCE_POLICY
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref
from webhook.graph.releases import release_of
from webhook.hooks.sweep.usage import is_busy, owned_data, users_of

SYSTEM_NAMESPACES = frozenset({"kube-system", "kube-node-lease", "kube-public"})
# The form of a generated Pod name: it ends in five random characters, or in a StatefulSet's ordinal. A
# Lease's holder with any other name may be a host, or anything else.
_POD_NAME = re.compile(r"[a-z0-9.-]+-(?:[bcdfghjklmnpqrstvwxz2456789]{5}|[0-9]+)")


class Lease(NamedTuple):
    """The fields of a Lease that show who holds it, and whether it is still renewed."""

    ref: Ref
    uid: str
    version: int
    holder: str  # the Pod's name, if a Pod holds it
    renewed_at: float
    seconds: float
    claimed: bool  # it has an owner or is part of a chart, so it is not pruneguard's to remove

    @property
    def expires_at(self) -> float:
        return self.renewed_at + self.seconds


def read_lease(body: Json) -> Lease:
    """Decode a Lease. Leader election writes its holder as `<pod>_<uuid>` or `<pod>`."""
    metadata, seconds = body.get("metadata"), dig(body, "spec", "leaseDurationSeconds")
    marks = (HELM_RELEASE_NAME, HELM_RESOURCE_POLICY)
    return Lease(
        Ref(refs.LEASE, text(metadata, "namespace"), text(metadata, "name")),
        text(metadata, "uid"),
        resource_version(body),
        text(body, "spec", "holderIdentity").partition("_")[0],
        timestamp(body, "spec", "renewTime") or timestamp(metadata, "creationTimestamp"),
        seconds if isinstance(seconds, int) else 0,
        bool(items(metadata, "ownerReferences")) or any(text(metadata, "annotations", key) for key in marks),
    )


def orphaned_leases(leases: Iterable[Json], graph: Graph, now: float) -> list[Lease]:
    """The Leases whose holder is a Pod that runs in no namespace, and that have not been renewed lately."""
    if not graph.knows(refs.POD):
        return []
    pods = {pod.ref.name for pod in graph.of_kind(refs.POD) if not pod.has_finished}
    return [
        lease
        for lease in map(read_lease, leases)
        if lease.ref.namespace not in SYSTEM_NAMESPACES
        and not lease.claimed
        and _POD_NAME.fullmatch(lease.holder)
        and lease.holder not in pods
        # The holder may run outside the cluster. Its renewals are then the only sign of it.
        and now > min(lease.expires_at, lease.renewed_at + 60)
    ]


def orphaned_hooks(graph: Graph) -> list[Node]:
    """The hook Jobs, Pods, accounts and RBAC whose release has gone, and that nothing uses.

    A hook that names no release could be anyone's. So it counts only in a namespace that has no release, and
    no object that a deployer manages. `helm template`, and an Argo CD in another cluster, leave no release
    record. So nor does it count if a workload has the same instance label or tracking annotation.
    """
    if not graph.knows(refs.SECRET) or not graph.knows(refs.POD):
        return []
    managed = {node.ref.namespace for node in graph.of_kind(refs.RELEASE)}
    managed |= {ref.namespace for ref in graph.listed_by.entries}
    for release in graph.by_release.entries:
        members = graph.find(graph.by_release.get(release))
        if members and release_of(graph, members[0]):
            managed |= {node.ref.namespace for node in members}
    running = {
        (workload.ref.namespace, instance)
        for kind in refs.WORKLOADS
        for workload in graph.of_kind(kind)
        for instance in workload.targets(LinkType.CLAIMED_BY)
    }

    def is_orphan(node: Node) -> bool:
        if not node.marks.hook or node.marks.keep or node.owners or node.deleting or owned_data(graph, node):
            return False
        if is_busy(graph, node) or any(users_of(graph, ref) for ref in node.targets(LinkType.BINDS)):
            return False
        if node.ref.kind in refs.ROLES and not all(map(is_orphan, graph.linked(LinkType.USES, node.ref))):
            return False
        if node.release is not None:
            return release_of(graph, node) is None
        return bool(node.ref.namespace) and node.ref.namespace not in managed

    return [
        hook
        for kind in sorted(DISPOSABLE)
        for hook in filter(is_orphan, graph.of_kind(kind))
        if hook.release
        or running.isdisjoint((hook.ref.namespace, one) for one in hook.targets(LinkType.CLAIMED_BY))
    ]
