"""Argo CD's ApplicationSet controller. The profile `argocd` says what a set deletes."""

from webhook.deployers.argocd.requests import SetResender
from webhook.deployers.argocd.tracking import is_set_controller
from webhook.deployers.base import PAUSED_BY_TEARDOWN, Deployer, Suspension, Words
from webhook.deployers.follow_up import Action, FollowUp
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Refusal
from webhook.graph.syncs import APPLICATION_SET


class ApplicationSets(Deployer):
    """A set creates and updates the Applications that it generates, and then deletes its other ones."""

    kinds = (APPLICATION_SET,)
    words = Words(drop="Take it out of the set's generators, or tear down the set.")
    # A set overwrites the spec of its Applications and recreates them, so a teardown has to pause it too. It
    # has no switch, and the controller's `--policy` overrules `applicationsSync`. But while its
    # `templatePatch` is invalid, it creates, changes and deletes nothing.
    suspension = Suspension(
        fields=(("templatePatch",),), suspend={"templatePatch": PAUSED_BY_TEARDOWN}, before_deletion={}
    )
    resender = SetResender()
    polls = True
    can_forget = False

    def unlisted_sender(self, graph: Graph, node: Node, user: str) -> Node | None:
        owners = graph.owners(node) if is_set_controller(graph, user) else []
        return next((one for one in owners if one.ref.kind == APPLICATION_SET and not one.deleting), None)

    def follow_up(self, graph: Graph, refusal: Refusal, node: Node) -> FollowUp:
        """Only the set's status shows that it generates the Application again, by having no error."""
        if all(owner.uid != refusal.source_uid for owner in node.owners):
            return FollowUp(Action.KEPT, f"{refusal.source} no longer owns it")
        root = graph.get(refusal.source)
        if root is None or root.deleting:
            return FollowUp(Action.WAIT, "the garbage collector is going to send the delete")
        return FollowUp(Action.RESEND)

    def after_denial(self, graph: Graph, root: Node) -> str:
        return f"If pruneguard may patch {root.ref}, it asks that to try again once nothing blocks this."
