"""Flux's kustomize-controller and helm-controller. The profile `flux` says what their objects delete."""

from collections.abc import Iterable

from webhook.deployers.base import (
    PAUSED_BY_TEARDOWN,
    Deployer,
    Suspension,
    is_kubernetes_controller,
    other_roots,
    prunes,
)
from webhook.deployers.flux.requests import HelmReleaseResender, KustomizationResender
from webhook.deployers.follow_up import Action, FollowUp
from webhook.formatting.commands import KEPT_BY_FLUX, kubectl, merge_patch
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Refusal
from webhook.graph.refs import HELM_RELEASE, KUSTOMIZATION, Ref
from webhook.profiles.core import account_named


class Kustomizations(Deployer):
    """Adds to the profile how a Kustomization is suspended, and what follows a refused prune."""

    kinds = (KUSTOMIZATION,)
    # Deleting a suspended Kustomization prunes nothing, and one that is resumed applies at once. Flux checks
    # `dependsOn` before it applies but not before it prunes. So with a dependency that is never met, a
    # resumed Kustomization applies nothing, and its deletion still prunes.
    suspension = Suspension(
        fields=(("suspend",), ("dependsOn",)),
        suspend={"suspend": True},
        before_deletion={"suspend": False, "dependsOn": [{"name": PAUSED_BY_TEARDOWN}]},
    )
    resender = KustomizationResender()

    def contents(self, graph: Graph, root: Node) -> list[Node]:
        """Also has the objects of pending deletes: they are put back into the inventory for its deletion."""
        unlisted = graph.find(_unlisted_pending(graph, root))
        return super().contents(graph, root) + [node for node in unlisted if self.deletes(graph, root, node)]

    def listed(self, graph: Graph, root: Node) -> Iterable[Ref]:
        unlisted = _unlisted_pending(graph, root) if root.deletes_inventory else []
        return [*super().listed(graph, root), *unlisted]

    def is_sender(self, graph: Graph, root: Node, user: str) -> bool:
        """Always true for kustomize-controller's own account, and never for helm-controller's.

        Flux may prune at a revision that it has applied before, as when an entry has been put back.
        """
        account = account_named(user)
        if account and account.name in ("kustomize-controller", "helm-controller"):
            return account.name == "kustomize-controller"
        return super().is_sender(graph, root, user) and not is_kubernetes_controller(user)

    def has_sent(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        """Whether this Kustomization has probably sent the delete.

        A review cannot tell a prune from `force`, nor Flux from another user of its account. A wrong guess
        does no harm: pruneguard only puts an entry back into the inventory, and Flux prunes that only if Git
        lacks it.
        """
        return self.is_sender(graph, root, user) and _likely_sender(graph, node) == root.ref

    def follow_up(self, graph: Graph, refusal: Refusal, node: Node) -> FollowUp:
        root, others = graph.get(refusal.source), other_roots(graph, refusal, node)
        trackers = node.targets(LinkType.TRACKED_BY)
        if refusal.source not in trackers or root in others:
            if trackers:
                return FollowUp(Action.WANTED, f"{trackers[0]} manages it now")
            return FollowUp(Action.KEPT, "it has lost Flux's labels")
        if others and not others[0].rollout:  # if the other is a Kustomization, the hand-over rule waits
            return FollowUp(Action.WAIT, f"{others[0].ref} lists it too")
        if root is None or root.uid != refusal.source_uid:
            return FollowUp(Action.REPORT, f"{refusal.source} has gone")
        if not any(prunes(root, inventory, node) for inventory in root.inventories):
            return FollowUp(Action.KEPT, "Flux is told not to prune it")
        if root.deleting and not self.deletes(graph, root, node):
            return FollowUp(Action.REPORT, f"{root.ref} is being deleted, and prunes nothing")
        if not any(inventory.recreates for inventory in root.inventories):
            return FollowUp(Action.WAIT, f"{root.ref} is suspended")
        return FollowUp(Action.RESEND)

    def after_denial(self, graph: Graph, root: Node) -> str:
        return "Flux is asked to try again once nothing blocks this."

    def adopt_command(self, graph: Graph, root: Ref, ref: Ref) -> str:
        group = root.kind.partition(".")[2]
        labels = f"{group}/name={root.name}", f"{group}/namespace={root.namespace}"
        return kubectl(graph, "label", ref, "--overwrite", *labels)

    def undo_deletion(self, graph: Graph, root: Node) -> Repair:
        if not root.deleting:  # its owner has gone, and the garbage collector is about to delete it
            return super().undo_deletion(graph, root)
        flags = [KEPT_BY_FLUX] if graph.listed_by.get(root.ref) else []
        return Repair(
            f"{IF_MISTAKE} end the prune, which keeps what is left, and then put {root.ref} back.",
            (merge_patch(graph, root.ref, {"spec": {"suspend": True}}, *flags),),
        )

    def undo_change(self, graph: Graph, root: Node) -> Repair | None:
        if any(inventory.forces for inventory in root.inventories):
            return Repair(
                "If a commit removed it by mistake, or made `force` replace it, revert that commit."
            )
        return super().undo_change(graph, root)


class HelmReleases(Deployer):
    """Adds to the profile how a HelmRelease is asked to repeat an upgrade or an uninstall."""

    kinds = (HELM_RELEASE,)
    resender = HelmReleaseResender()


def _likely_sender(graph: Graph, node: Node) -> Ref | None:
    """Which of the Kustomizations that list an object has sent its delete, if Flux has.

    Flux prunes what has its labels. But another may have written its own between Flux's look and the delete.
    """
    listing = [
        root
        for root in graph.find(sorted(graph.listed_by.get(node.ref)))
        if root.ref.kind in Kustomizations.kinds
    ]
    own = next((root for root in listing if any(prunes(root, one, node) for one in root.inventories)), None)
    trackers, pending = node.targets(LinkType.TRACKED_BY), graph.records.pending(node.uid)
    others = [root for root in listing if trackers and root.rollout and root.ref not in trackers]
    if not others or (pending and pending.source in trackers) or (own and _is_at_work(own)):
        return own.ref if own else None
    return (next(filter(_is_at_work, others), None) or own or others[0]).ref


def _is_at_work(root: Node) -> bool:
    return root.deleting or (root.rollout is not None and root.rollout.is_applying)


def _unlisted_pending(graph: Graph, root: Node) -> list[Ref]:
    """The objects whose prune is pending for a Kustomization, and that are out of its inventory meanwhile."""
    return [
        refusal.target
        for refusal in graph.records.all_pending()
        if refusal.source_uid == root.uid and root.ref not in graph.listed_by.get(refusal.target)
    ]
