"""Guesses which objects an uninstalled release has left, where the webhook did not see who created them."""

from collections.abc import Iterator

from webhook.diagnosis.leftovers.created import KINDS, is_unwanted
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref
from webhook.graph.releases import release_of

_RUNNING_KINDS = refs.WORKLOADS | {refs.POD, refs.JOB, refs.RELEASE, "CronJob.batch"}
# Kubernetes, OpenShift and Istio publish these in every namespace.
_PUBLISHED = ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert")


def probably_left(graph: Graph) -> Iterator[tuple[Node, str]]:
    """The unused Secrets, ConfigMaps and Services of each deserted namespace, each with its release's name.

    A namespace is deserted if nothing runs in it, and it has a trace of an uninstalled release: a hook, an
    object that Helm kept, or a release record.
    """
    if not all(map(graph.knows, (refs.SECRET, refs.POD, *refs.WORKLOADS))):
        return
    in_use = {
        node.ref.namespace
        for kind in _RUNNING_KINDS
        for node in graph.of_kind(kind)
        if kind in refs.WORKLOADS or not node.has_finished
    }
    in_use |= {ref.name for ref in refs.SYSTEM_NAMESPACE_REFS}
    deployed_to = {ref.namespace for ref in graph.listed_by.entries}  # a hook there may be Argo CD's
    releases: dict[str, Ref | None] = {}  # by namespace; None if a hook does not name its release
    for node in graph.everything():
        if node.ref.namespace in in_use and node.ref.namespace:
            continue
        for release in filter(None, (node.release, *node.targets(LinkType.RECORDS))):
            if release_of(graph, node) is None:
                releases[release.namespace] = release
            else:
                in_use.add(release.namespace)  # still installed: Flux may keep its record elsewhere
        if node.marks.hook and node.ref.namespace and node.ref.namespace not in deployed_to:
            releases.setdefault(node.ref.namespace, None)
    for namespace in sorted(releases.keys() - in_use):
        for node in (node for kind in KINDS for node in graph.of_kind(kind, namespace)):
            is_record = bool(node.targets(LinkType.RECORDS))
            if not is_record and node.ref.name not in _PUBLISHED and is_unwanted(graph, node):
                yield node, str(releases[namespace] or "a Helm release")
