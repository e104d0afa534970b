"""The Flux Operator. The profile `flux-operator` says what a ResourceSet and a FluxInstance delete."""

from webhook.deployers.base import PAUSED_BY_TEARDOWN, Deployer, Suspension, is_kubernetes_controller, prunes
from webhook.deployers.follow_up import Action, FollowUp
from webhook.formatting.commands import kubectl
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, Readiness
from webhook.graph.records import Refusal
from webhook.graph.refs import RESOURCE_SET
from webhook.profiles.core import account_named


class ResourceSets(Deployer):
    """Adds to the profile how a ResourceSet is suspended, and how it is made to leave its objects."""

    kinds = (RESOURCE_SET,)
    # The annotation `reconcile: disabled` would also stop the prune. `dependsOn` stops only the applying.
    suspension = Suspension(
        fields=(("dependsOn",),),
        suspend={"dependsOn": [{"apiVersion": "v1", "kind": "Namespace", "name": PAUSED_BY_TEARDOWN}]},
        before_deletion={},
    )

    def has_sent(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        """Also true for a prune. A set does not say which of the objects that it lists it has dropped."""
        if root.deleting or is_kubernetes_controller(user):
            return super().has_sent(graph, root, node, user)
        account = account_named(user)
        is_operator = account is not None and account.name.endswith("flux-operator")
        is_sender = is_operator or self.is_sender(graph, root, user)
        return is_sender and any(prunes(root, inventory, node) for inventory in root.inventories)

    def follow_up(self, graph: Graph, refusal: Refusal, node: Node) -> FollowUp:
        """Also name the objects that a deleted set has left without trying to delete them.

        Once the delete of a Kustomization or a HelmRelease is refused, the operator skips all other kinds.
        """
        root = graph.get_same(refusal.source, refusal.source_uid)
        if root and not root.deleting and root.ref in node.targets(LinkType.TRACKED_BY):
            # A set lists a refused object, and fails, until that has gone or is wanted again.
            if not (isinstance(root.details, Readiness) and root.details.since >= int(refusal.at)):
                return FollowUp(Action.WAIT, "the Flux Operator is going to send the delete again")
            if root.ref not in graph.listed_by.get(node.ref):
                return FollowUp(Action.KEPT, f"{root.ref} no longer prunes it")
        follow_up = super().follow_up(graph, refusal, node)
        if follow_up.action is not Action.REPORT or not node.inventories or graph.get(refusal.source):
            return follow_up
        unsent = sorted(
            one.ref
            for one in self.marked_objects(graph, refusal.source)
            if not (one.deleting or graph.records.pending(one.uid))
        )
        reason = f"{refusal.source}, which has also left {listing(unsent)}, has gone"
        return follow_up._replace(reason=reason) if unsent else follow_up

    def keep_contents(self, graph: Graph, root: Node) -> Repair:
        disable = ("fluxcd.controlplane.io/reconcile=disabled", "--overwrite", "--field-manager=pruneguard")
        return Repair(
            f"Disable {root.ref}, so that it goes without pruning.",
            (kubectl(graph, "annotate", root.ref, *disable),),
        )
