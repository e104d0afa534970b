"""Flux's kustomize-controller. The profile `flux` says what a Kustomization prunes."""

from webhook.deployers.base import PAUSED_BY_TEARDOWN, Deployer, Suspension
from webhook.formatting.commands import merge_patch
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.graph.graph import Graph
from webhook.graph.node import Node


class Kustomizations(Deployer):
    """Adds to the profile how a Kustomization is suspended, and how its prune is stopped."""

    kinds = ("Kustomization.kustomize.toolkit.fluxcd.io",)
    # Deleting a suspended Kustomization prunes nothing, and one that is resumed applies at once. Flux checks
    # `dependsOn` before it applies but not before it prunes, so a dependency that is never met gives both.
    suspension = Suspension(
        fields=(("suspend",), ("dependsOn",)),
        suspend={"suspend": True},
        before_deletion={"suspend": False, "dependsOn": [{"name": PAUSED_BY_TEARDOWN}]},
    )

    def undo_deletion(self, graph: Graph, root: Node) -> Repair:
        if not root.deleting:  # its owner has gone, and the garbage collector is about to delete it
            return super().undo_deletion(graph, root)
        return Repair(
            f"{IF_MISTAKE} end the prune, which keeps what is left, and then put {root.ref} back.",
            (merge_patch(graph, root.ref, {"spec": {"suspend": True}}),),
        )
