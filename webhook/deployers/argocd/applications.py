"""Argo CD's application controller. The profile `argocd` says what an Application deletes.

A sync prunes before it applies, and any answer to a prune but success, even "not found", skips every apply.
So after a denial pruneguard has the sync run again without pruning: see `postponed.syncs`.
"""

from webhook.deployers.argocd.requests import ApplicationResender
from webhook.deployers.argocd.tracking import (
    TRACKING_ID,
    annotated_application,
    applications_listing,
    is_argo_cd,
    is_own,
    may_be_argo_cd,
    remote_application,
    tracking_applications,
)
from webhook.deployers.base import Deployer, Suspension, Words, other_roots
from webhook.deployers.follow_up import Action, FollowUp
from webhook.formatting.commands import kubectl, merge_patch
from webhook.formatting.repair import Repair
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Flag, Node
from webhook.graph.records import Refusal
from webhook.graph.refs import BINDINGS, Ref
from webhook.graph.syncs import APPLICATION, Phase, Sync

_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
_CASCADES = "resources-finalizer.argocd.argoproj.io"
# Argo CD 3.3 and later keep this on an Application that has PreDelete hooks, until those have succeeded.
_RUNS_HOOKS = "pre-delete-finalizer.argocd.argoproj.io"


class Applications(Deployer):
    """What the profile cannot say of an Application: which objects are its own, its syncs, its suspension."""

    kinds = (APPLICATION,)
    words = Words(mark="tracking annotation")
    # An Application's deletion cascades whatever its sync policy, so nothing has to be switched back on.
    suspension = Suspension(
        fields=(("syncPolicy", "automated"),), suspend={"syncPolicy": {"automated": None}}, before_deletion={}
    )
    resender = ApplicationResender()
    polls = True
    can_forget = False

    def contents(self, graph: Graph, root: Node) -> list[Node]:
        return [node for node in super().contents(graph, root) if is_own(graph, root.ref, node)]

    def deletes(self, graph: Graph, root: Node, node: Node) -> bool:
        return super().deletes(graph, root, node) and is_own(graph, root.ref, node)

    def trackers(self, graph: Graph, node: Node) -> list[Ref]:
        return [one.ref for one in tracking_applications(graph, node)]

    def has_cleanup_hook(self, graph: Graph, root: Node) -> bool:
        return _RUNS_HOOKS in root.finalizers

    def is_sender(self, graph: Graph, root: Node, user: str) -> bool:
        return is_argo_cd(graph, user) or super().is_sender(graph, root, user)

    def has_dropped(self, graph: Graph, root: Node, node: Node) -> bool:
        return root.sync is not None and node.ref in root.sync.to_prune

    def is_pruning(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        """Also true if the status cannot tell, and the delete comes during a sync that prunes.

        If that was `Force` instead, the sync sends it once more when it runs without pruning. While the
        sources cannot be rendered, a pending delete shows what has left them.
        """
        pending = graph.records.pending(node.uid)
        if root.sync and root.sync.failure and pending and pending.source_uid == root.uid:
            return True
        is_unknown = root.sync is not None and not root.sync.is_current and not _may_replace(root, node)
        return self.has_dropped(graph, root, node) or (
            is_unknown and _is_pruning(root) and is_argo_cd(graph, user)
        )

    def has_sent(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        if not (may_be_argo_cd(user) and is_own(graph, root.ref, node)):
            return False
        if root.deleting and not _is_pruning(root):
            return not self.has_cleanup_hook(graph, root) and self.deletes(graph, root, node)
        return (_is_pruning(root) or is_argo_cd(graph, user)) and self.is_pruning(graph, root, node, user)

    def unlisted_sender(self, graph: Graph, node: Node, user: str) -> Node | None:
        """An Application on a hub, of which only the name is known, or one that has just lost the object.

        Argo CD's delete has no precondition. So another Application may have taken the object over since
        Argo CD decided on it, and the sender's status may have dropped it.
        """
        if remote := remote_application(graph, node, user):
            return Node(remote)
        trackers = tracking_applications(graph, node) if is_argo_cd(graph, user) else []
        # To change a binding's role, Argo CD deletes the binding and creates it again.
        if not trackers or node.ref.kind in BINDINGS or any(_may_replace(one, node) for one in trackers):
            return None
        pending = graph.records.pending(node.uid)
        if pending and any(one.uid == pending.source_uid for one in trackers):
            return None  # the record names the sender
        candidates = (*applications_listing(graph, node), *graph.of_kind(APPLICATION))
        return next(
            (
                one
                for one in candidates
                if (one not in trackers or one.ref not in graph.listed_by.get(node.ref))
                and (_is_pruning(one) or (one.deleting and one.deletes_inventory))
            ),
            None,
        )

    def follow_up(self, graph: Graph, refusal: Refusal, node: Node) -> FollowUp:
        root, trackers = graph.get(refusal.source), self.trackers(graph, node)
        if trackers and refusal.source not in trackers:
            return FollowUp(Action.WANTED, f"{trackers[0]} manages it now")
        if not refusal.source_uid:
            return _follow_up_on_spoke(refusal, node)
        if root is None or root.sync is None or root.uid != refusal.source_uid:
            return super().follow_up(graph, refusal, node)
        if not is_own(graph, root.ref, node):
            return FollowUp(Action.KEPT, f"{root.ref} no longer tracks it")
        if root.deleting:
            return self._follow_up_in_deletion(graph, root, node)
        sync, operation = root.sync, root.sync.operation
        if operation.is_dry_run and operation.revisions != sync.revisions:
            # Its result says nothing of the cluster, and a sync of pruneguard's would have its revision.
            return FollowUp(Action.WAIT, f"the last sync of {root.ref} was only a dry run. Sync it again")
        if node.ref in operation.kept:
            return FollowUp(Action.KEPT, "it has the sync option Prune=false")
        if sync.failure:
            return FollowUp(Action.WAIT, f"{root.ref} has a {sync.failure}")
        if not sync.is_current:
            return FollowUp(Action.WAIT, f"Argo CD has yet to refresh {root.ref}")
        if node.ref not in sync.to_prune or node.ref in operation.applied:
            return FollowUp(Action.WANTED, f"{root.ref} applies it again")
        if others := [one for one in other_roots(graph, refusal, node) if one.ref.kind != APPLICATION]:
            return FollowUp(Action.WAIT, f"{others[0].ref} lists it too")
        if obstacle := _obstacle_to_a_sync(root.ref, sync):
            return FollowUp(Action.WAIT, obstacle)
        return FollowUp(Action.RESEND)

    def _follow_up_in_deletion(self, graph: Graph, root: Node, node: Node) -> FollowUp:
        """Has pruneguard send the delete itself if the Application's deletion could stall without it.

        Argo CD sends no delete while one of a deleted Application's objects is terminating. That object may
        in turn wait for the refused one, as a claim does for a Deployment's Pods.
        """
        if not self.deletes(graph, root, node):
            return FollowUp(Action.KEPT, f"{root.ref} leaves it now")
        if self.has_cleanup_hook(graph, root):
            return FollowUp(Action.WAIT, f"{root.ref} is going to send the delete again")
        awaited = next((one for one in self.contents(graph, root) if one.deleting), None)
        # Nothing waits for an irreplaceable object to go, and pruneguard may not delete one.
        if awaited is None or (node.protection and node.protection.loses):
            return FollowUp(Action.RESEND)
        if mode_of(graph, node) is Mode.ENFORCE:  # the chart's policy lets pruneguard delete no other
            return FollowUp(Action.DELETE)
        stall = f"Argo CD sends no delete until {awaited.ref} has gone"
        return FollowUp(Action.WAIT, f"{stall}. If that waits for {node.ref}, delete {node.ref} yourself")

    def after_denial(self, graph: Graph, root: Node) -> str:
        if not root.uid:
            return (
                f"If Argo CD has stopped retrying by then, sync {root.ref} again. "
                "The next attempt passes if only objects that stay in that Application need this. "
                "With the sync option PruneLast=true, the rest of a commit is applied first."
            )
        if root.deleting:
            return "Argo CD sends the delete again once nothing blocks it."
        return (
            "If pruneguard may patch Applications, the sync goes on, "
            "and Argo CD prunes this once nothing blocks it."
        )

    def adopt_command(self, graph: Graph, root: Ref, ref: Ref) -> str:
        # Argo CD reads `<namespace>_<name>` only for an Application outside its own namespace.
        sync = next((one.sync for one in graph.find([root])), None)
        is_at_home = sync is None or sync.controller_namespace == root.namespace
        name = root.name if is_at_home else f"{root.namespace}_{root.name}"
        identity = f"{name}:{graph.kinds[ref.kind].group}/{ref.short_kind}:{ref.namespace}/{ref.name}"
        return kubectl(graph, "annotate", ref, "--overwrite", f"{TRACKING_ID}={identity}")

    def keep_command(self, graph: Graph, ref: Ref) -> str:
        return kubectl(graph, "annotate", ref, "--overwrite", f"{_SYNC_OPTIONS}=Prune=false,Delete=false")

    def keep_contents(self, graph: Graph, root: Node) -> Repair:
        others = [name for name in root.finalizers if not name.startswith(_CASCADES)]
        return Repair(
            f"Switch off the cascade of {root.ref}, in Git too if its finalizer is there.",
            (merge_patch(graph, root.ref, {"metadata": {"finalizers": others}}),),
        )

    def undo_change(self, graph: Graph, root: Node) -> Repair | None:
        return Repair(
            "If a commit removed it by mistake, revert that commit. With Prune=confirm, Argo CD asks first."
        )


def _obstacle_to_a_sync(application: Ref, sync: Sync) -> str:
    """Why pruneguard may start no sync that prunes until someone else has synced the Application. Or ""."""
    operation = sync.operation
    if sync.brake:
        return f"{application} {sync.brake}. If the prune is meant, sync it again"
    if operation.phase is Phase.TERMINATED and operation.is_own:
        return f"the last sync of {application} was terminated. Sync it again"
    is_unfinished = operation.phase in (Phase.FAILED, Phase.TERMINATED) and not operation.selected
    is_repeated_whole = operation.was_cut_short or operation.leaves_prunes
    if sync.heals and is_unfinished and not is_repeated_whole:
        # Argo CD would take the success of the prune for that of the whole revision.
        return (
            f"the last sync of {application} has failed, and after a prune self-healing would apply that "
            "revision without its hooks. Repair it, or sync it again"
        )
    return ""


def _is_pruning(application: Node) -> bool:
    """Whether the Application is for this cluster, and in a sync that prunes."""
    sync = application.sync
    return bool(application.inventories and sync and sync.operation.is_open and sync.operation.prunes)


def _may_replace(application: Node, node: Node) -> bool:
    """Whether the Application's running sync deletes the object in order to create it again."""
    operation = application.sync.operation if application.sync else None
    if operation is None or not operation.is_open:
        return False
    return operation.forces or Flag.FORCED in node.flags or node.marks.hook


def _follow_up_on_spoke(refusal: Refusal, node: Node) -> FollowUp:
    """A revert leaves no trace on a spoke, so pruneguard never sends the delete itself."""
    tracker = annotated_application(node)
    if tracker is None:
        return FollowUp(Action.KEPT, "it has lost Argo CD's tracking annotation")
    if tracker != refusal.source:
        return FollowUp(Action.WANTED, f"{tracker} manages it now")
    return FollowUp(Action.REPORT, "Argo CD retries only a few times, and cannot be asked from this cluster")
