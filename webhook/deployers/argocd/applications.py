"""Argo CD's application controller. The profile `argocd` says what an Application deletes."""

from webhook.deployers.base import Deployer, Suspension, is_kubernetes_controller
from webhook.deployers.follow_up import Action, FollowUp
from webhook.formatting.commands import merge_patch
from webhook.formatting.repair import Repair
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Refusal
from webhook.graph.refs import Ref
from webhook.profiles.core import account_named

_CASCADES = "resources-finalizer.argocd.argoproj.io"
# Argo CD 3.3 and later keep this on an Application that has PreDelete hooks, until those have succeeded.
_RUNS_HOOKS = "pre-delete-finalizer.argocd.argoproj.io"


class Applications(Deployer):
    """What the profile cannot say of an Application: which objects are its own, its hooks, its suspension."""

    kinds = ("Application.argoproj.io",)
    # An Application's deletion cascades whatever its sync policy, so nothing has to be switched back on.
    suspension = Suspension(
        fields=(("syncPolicy", "automated"),), suspend={"syncPolicy": {"automated": None}}, before_deletion={}
    )

    def contents(self, graph: Graph, root: Node) -> list[Node]:
        return [node for node in super().contents(graph, root) if _is_own(graph, root.ref, node)]

    def deletes(self, graph: Graph, root: Node, node: Node) -> bool:
        return super().deletes(graph, root, node) and _is_own(graph, root.ref, node)

    def has_cleanup_hook(self, graph: Graph, root: Node) -> bool:
        return _RUNS_HOOKS in root.finalizers

    def has_sent(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        if not root.deleting:
            return super().has_sent(graph, root, node, user)
        is_program = account_named(user) is not None and not is_kubernetes_controller(user)
        return is_program and not self.has_cleanup_hook(graph, root) and self.deletes(graph, root, node)

    def follow_up(self, graph: Graph, refusal: Refusal, node: Node) -> FollowUp:
        """Has pruneguard send the delete itself if the Application's deletion could stall without it.

        Argo CD sends no delete while one of a deleted Application's objects is terminating. That object may
        in turn wait for the refused one, as a claim does for a Deployment's Pods.
        """
        root = graph.get(refusal.source)
        if not (root and root.uid == refusal.source_uid and root.deleting):
            return super().follow_up(graph, refusal, node)
        if not self.deletes(graph, root, node):
            return FollowUp(Action.KEPT, f"{root.ref} leaves it now")
        awaited = next((one for one in self.contents(graph, root) if one.deleting), None)
        if awaited is None or self.has_cleanup_hook(graph, root):
            return FollowUp(Action.WAIT, f"{root.ref} is going to send the delete again")
        if mode_of(graph, node) is Mode.ENFORCE:  # the chart's policy lets pruneguard delete no other
            return FollowUp(Action.DELETE)
        stall = f"Argo CD sends no delete until {awaited.ref} has gone"
        return FollowUp(Action.WAIT, f"{stall}. If that waits for {node.ref}, delete {node.ref} yourself")

    def keep_contents(self, graph: Graph, root: Node) -> Repair:
        others = [name for name in root.finalizers if not name.startswith(_CASCADES)]
        return Repair(
            f"Switch off the cascade of {root.ref}, in Git too if its finalizer is there.",
            (merge_patch(graph, root.ref, {"metadata": {"finalizers": others}}),),
        )


def _is_own(graph: Graph, application: Ref, node: Node) -> bool:
    """Whether Argo CD takes a listed object for the Application's own. It never does if that has an owner.

    The tracking annotation settles it. A label may as well come from a chart, so it counts against the
    Application only if it names another that lists the object.
    """
    if node.owners or node.ref == application:
        return False
    claims = [link for link in node.links if link.relation.link_type is LinkType.CLAIMED_BY]
    for claim in claims:
        is_named = _names(claim.target, application)
        if is_named or not claim.relation.guessed:
            return is_named
    listing = graph.listed_by.get(node.ref)
    return not any(_names(claim.target, other) for claim in claims for other in listing)


def _names(claim: Ref, application: Ref) -> bool:
    """A claim leaves out the namespace of an Application that is in Argo CD's own."""
    return claim in (application, application._replace(namespace=""))
