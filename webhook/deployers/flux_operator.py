"""The Flux Operator. The profile `flux-operator` says what a ResourceSet and a FluxInstance delete."""

from webhook.deployers.base import PAUSED_BY_TEARDOWN, Deployer, Suspension
from webhook.formatting.commands import kubectl
from webhook.formatting.repair import Repair
from webhook.graph.graph import Graph
from webhook.graph.node import Node


class ResourceSets(Deployer):
    """Adds to the profile how a ResourceSet is suspended, and how it is made to leave its objects."""

    kinds = ("ResourceSet.fluxcd.controlplane.io",)
    # The annotation `reconcile: disabled` would also stop the prune. `dependsOn` stops only the applying.
    suspension = Suspension(
        fields=(("dependsOn",),),
        suspend={"dependsOn": [{"apiVersion": "v1", "kind": "Namespace", "name": PAUSED_BY_TEARDOWN}]},
        before_deletion={},
    )

    def keep_contents(self, graph: Graph, root: Node) -> Repair:
        disable = ("fluxcd.controlplane.io/reconcile=disabled", "--overwrite", "--field-manager=pruneguard")
        return Repair(
            f"Disable {root.ref}, so that it goes without pruning.",
            (kubectl(graph, "annotate", root.ref, *disable),),
        )
