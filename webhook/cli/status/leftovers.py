"""Finds the leftovers that `status` lists, each with the command that deals with it."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.cli.snapshot import Snapshot
from webhook.cli.status.row import Row
from webhook.cli.terminal import ref_json
from webhook.deployers.lookup import delete_command
from webhook.diagnosis.leftovers.created import DELETE_OR_KEEP, left_by_gone_releases
from webhook.diagnosis.leftovers.orphans import orphaned_hooks, orphaned_leases
from webhook.formatting.commands import kubectl, merge_patch, pruneguard_command
from webhook.formatting.text import listing
from webhook.graph.fields import Json
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.node import Node
from webhook.graph.refs import RELEASE, Ref
from webhook.messages.losses import name_losses
from webhook.messages.plans import steps_by_hand
from webhook.planning.forgotten_prunes import forgotten_by


class Leftover(NamedTuple):
    """An object that an uninstall, a prune or a teardown has left behind, or has left suspended."""

    ref: Ref
    reason: str
    command: str

    @property
    def row(self) -> Row:
        fields = {"object": ref_json(self.ref), "reason": self.reason, "command": self.command}
        return Row(f"{self.ref}: {self.reason}", [self.command], fields, is_finding=True)


def leftovers(snapshot: Snapshot, leases: list[Json], suspended: dict[Ref, Json]) -> Iterator[Leftover]:
    """What uninstalls have left, what Flux failed to prune, and what `teardown` left suspended.

    `suspended` has, for each object that an unfinished teardown has suspended, the patch that resumes it.
    """
    graph = snapshot.graph
    for lease in orphaned_leases(leases, graph, snapshot.view().now):
        yield Leftover(
            lease.ref, f"its holder, Pod {lease.holder}, is gone", delete_command(graph, lease.ref)
        )
    for node in orphaned_hooks(graph):
        yield Leftover(node.ref, "a hook whose release is gone", delete_command(graph, node.ref))
    for node, release in left_by_gone_releases(graph):
        maker = "a hook of" if node.marks.hook else "created by a Pod of"
        reason = f"{maker} {release}, which is gone. {DELETE_OR_KEEP}"
        yield Leftover(node.ref, reason, kubectl(graph, "describe", node.ref))
    for node in graph.everything():
        # Skip an object with an owner: its controller may have copied the deployer's labels to it.
        if not node.owners and (deployer := forgotten_by(graph, node)):
            yield _forgotten(snapshot, node, deployer)
    for node in graph.of_kind(RELEASE):
        if node.deleting and opted_in(mode_of(graph, node)):
            reason = "it is `uninstalling`. Unless Helm is still at work, that has stopped half-way"
            yield Leftover(
                node.ref, reason, pruneguard_command(graph, "why", node.ref, snapshot.own_namespace)
            )
    for ref, patch in suspended.items():
        yield Leftover(ref, "suspended by a teardown that has not finished", merge_patch(graph, ref, patch))


def _forgotten(snapshot: Snapshot, node: Node, deployer: Node) -> Leftover:
    """The leftover for an object that its deployer failed to prune, and no longer lists.

    Whatever refused the prune would refuse `kubectl delete` too. So if something needs the object, or it
    takes something irreplaceable, the command is `teardown`, which shows the consequences and asks first.
    """
    graph, plan = snapshot.graph, snapshot.plan_of(node)
    reason = f"{deployer.ref} did not prune it, and no longer lists it"
    if blockers := list(dict.fromkeys(hold.dependent.ref for hold in plan.verdict.holds)):
        reason += f"; deleting it would strand {listing(blockers)}"
    if plan.losses:
        reason += f"; deleting it destroys {name_losses(plan.view, plan.losses)}"
    reason += ". If it should stay, see that it is in Git"
    if len(plan.steps) == 1 and not (blockers or plan.losses or steps_by_hand(plan)):
        return Leftover(node.ref, reason, delete_command(graph, node.ref))
    return Leftover(node.ref, reason, pruneguard_command(graph, "teardown", node.ref, snapshot.own_namespace))
