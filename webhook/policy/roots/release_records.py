"""Holds a release's records in a terminating Namespace, until the HelmRelease there has uninstalled it.

helm-controller takes a release with no record to be uninstalled, and would leave all that it has elsewhere.
"""

from collections.abc import Iterator

from webhook.deployers.flux.helm_controller import installers_of
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.policy.controllers.impersonation import installs_elsewhere
from webhook.policy.holds import Hold

READS_RECORD = Relation(LinkType.NEEDS, "Flux reads to uninstall; without it the release is orphaned")


def holds_on_record(needs: Needs, secret: Node) -> Iterator[Hold]:
    graph, home = needs.view.graph, secret.ref.namespace
    for release in secret.targets(LinkType.RECORDS) if needs.is_terminating(home) else ():
        for one in installers_of(graph, release):
            is_uninstalled = one.ref.namespace == home and one.deletes_inventory
            mode = mode_of(graph, one) if is_uninstalled and installs_elsewhere(needs, one) else None
            if mode and opted_in(mode):
                yield Hold.of(needs, Need((Edge(one, Link(READS_RECORD, secret.ref)),)), (secret,), mode)
