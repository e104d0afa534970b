"""What a pending delete meant when its deployer sent it, and what has changed since."""

from webhook.cleanup.claims import claimants_of
from webhook.cleanup.deferrals import contents_of, is_listed, kinds_of, new_claimants, newcomers
from webhook.cleanup.removal import Result, Status
from webhook.deployers.follow_up import Course
from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.formatting.text import listing
from webhook.graph.modes import mode_of
from webhook.graph.node import Node
from webhook.graph.records import Cancellation, Deferral, Refusal
from webhook.needs.cascade import Cascade
from webhook.needs.view import View
from webhook.policy.holds import leading_holds
from webhook.policy.verdict import Verdict


def pending_delete_for(verdict: Verdict, sender: Node, propagation: str, limit_seconds: float) -> Refusal:
    """The record of a delete that the deployer of `sender` has sent, and that is denied."""
    view, root = verdict.needs.view, verdict.root
    earlier, is_release = view.graph.records.pending(root.uid), not is_api_object(sender.ref)
    return Refusal(
        target=root.ref,
        uid=root.uid,
        source=sender.ref,
        attempt=sender.version if is_release else 0,
        at=view.now,
        user=verdict.user,
        source_uid=sender.uid,
        since=earlier.since if earlier and earlier.source == sender.ref else view.now,
        mode=mode_of(view.graph, root) or "",
        blockers=tuple(hold.dependent.ref for hold in leading_holds(verdict.holds)),
        kinds=kinds_of(verdict),
        behind_before=tuple(sorted(verdict.prune.peers.behind_before)) if verdict.prune else (),
        propagation=propagation,
        expires_at=view.now + limit_seconds,
        claimants=tuple(claimants_of(view.graph, root)),
        contents=contents_of(verdict) if is_release else None,
    )


def takes_what_was_kept(view: View, refusal: Refusal, node: Node) -> Result | None:
    """Ends the delete if it would take an object whose own pending delete a user has cancelled since."""
    graph = view.graph
    kept = [
        one.target
        for one in graph.records.all(Cancellation)
        if (one.release, one.outcome) == (refusal.source, Status.CANCELLED)
        and one.at >= refusal.since
        and one.uid != node.uid
        and not graph.records.pending(one.uid)
    ]
    cascade = Cascade(view, node).nodes if kept else {}
    inside = [ref for ref in kept if ref in cascade]
    return Result(Status.OCCUPIED, f"it would take {listing(inside)}, which stays") if inside else None


def change_since_refusal(view: View, refusal: Refusal, sent: Deferral, node: Node) -> Result | None:
    """What has happened since the denial that keeps pruneguard from sending the delete itself."""
    graph = view.graph
    follow_up = deployer_for(refusal.source).follow_up(graph, refusal, node)
    if follow_up.course is not Course.DELETE:
        return Result(Status.WAITING, follow_up.reason or f"{refusal.source} has just changed")
    if staying := new_claimants(graph, sent, node):
        return Result(Status.ADOPTED, f"{listing(staying)} manages it now")
    cascade = Cascade(view, node, orphan=refusal.propagation == "Orphan")
    # The release has been written since, so only its record tells which of its objects it still wants.
    wanted = {ref for ref in cascade.nodes if is_listed(graph, refusal.source, ref)}
    if taken := sorted(wanted.union(newcomers(graph, sent, cascade)) - {refusal.source}):
        return Result(Status.OCCUPIED, f"it would now take {listing(taken)} with it")
    return None
