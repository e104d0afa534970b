"""The interface of a deployer: what it deletes, in which order, and what it does after a denial."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from webhook.deployers.follow_up import Action, FollowUp, Resender
from webhook.formatting.commands import kubectl
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.graph.fields import Json
from webhook.graph.graph import Graph
from webhook.graph.node import Flag, Inventory, LinkType, Node
from webhook.graph.records import Refusal
from webhook.graph.refs import Ref
from webhook.profiles.core import account_named

# Stands in a suspended root for something that does not exist, and tells its owner why it does not apply.
PAUSED_BY_TEARDOWN = "pruneguard-teardown-in-progress"


class Words(NamedTuple):
    """How reports speak of deleting a root."""

    delete: str = "Delete"
    deleting: str = "Deleting"
    state: str = "terminating"
    drop: str = "Remove it from Git first."  # how to have the root stop applying an object
    mark: str = "labels"  # what says on an object that it is the root's


class Suspension(NamedTuple):
    """Merge patches for a root's `spec`, so that its deployer does not put back what a teardown deletes."""

    fields: tuple[tuple[str, ...], ...]  # all the fields that the two patches change
    suspend: Json
    before_deletion: Json  # after it the root still applies nothing, but its deletion takes what it applied


class Deployer:
    """The behaviour of one program, such as Flux. A `root` is one of its objects, such as a Kustomization.

    This class answers from the inventories that a profile's `cascades` rule has put on the root's node, so it
    also serves every kind that has no subclass. A subclass adds what a profile cannot express.
    """

    kinds: ClassVar[tuple[str, ...]] = ()
    words: ClassVar[Words] = Words()
    # The kind of API object from which a root is derived, if the root is no API object itself.
    stored_as: ClassVar[str] = ""
    # Whether a root's deletion sends a denied delete again and again, with nobody's help.
    retries: ClassVar[bool] = True
    # Whether a root's deletion leaves its hooks behind, and the Leases that its Pods held.
    leaves_hooks: ClassVar[bool] = False
    suspension: ClassVar[Suspension | None] = None
    resender: ClassVar[Resender | None] = None  # set if a root can be asked to send a delete again
    # Whether a root learns of a commit only minutes after another, unless its `resender` asks it to look.
    polls: ClassVar[bool] = False
    # Whether a root can be made to forget a prune. If not, it sends that for as long as Git lacks the object.
    can_forget: ClassVar[bool] = True

    # What it deletes.

    def contents(self, graph: Graph, root: Node) -> list[Node]:
        """The objects that the deployer deletes when the root is deleted."""
        return [
            node
            for inventory in root.inventories
            if inventory.deleted_with_root
            for node in graph.find(inventory.refs)
            if prunes(root, inventory, node)
        ]

    def deletes(self, graph: Graph, root: Node, node: Node) -> bool:
        """Whether a root that lists or claims the object has it among its `contents`."""
        inventories = root.inventories
        return any(
            inventory.deleted_with_root
            and prunes(root, inventory, node)
            and (len(inventories) == 1 or node.ref in inventory.refs)
            for inventory in inventories
        )

    def listed(self, graph: Graph, root: Node) -> Iterable[Ref]:
        """What the root itself says that its deletion takes. Those objects need not be in the graph."""
        return (
            ref for inventory in root.inventories if inventory.deleted_with_root for ref in inventory.refs
        )

    def deletes_unchecked(self, graph: Graph, root: Node) -> Iterable[Ref]:
        """What the deployer deletes with the root even if another has taken it over since."""
        return ()

    def claimed_root(self, graph: Graph, node: Node) -> Node | None:
        """The root that an object's own metadata names, for a deployer whose roots have no inventory."""
        return None

    def marked_objects(self, graph: Graph, root: Ref) -> list[Node]:
        """The objects whose labels or annotations name the root. They can be found after it has gone."""
        return [node for node in graph.everything() if root in node.targets(LinkType.TRACKED_BY)]

    def trackers(self, graph: Graph, node: Node) -> list[Ref]:
        """The roots of this deployer that the object's labels or annotations name."""
        return node.targets(LinkType.TRACKED_BY)

    def confirms(self, graph: Graph, root: Node, node: Node) -> bool:
        """Whether the root agrees that the object is its own. An inventory does; an annotation may not."""
        return True

    # In which order.

    def deletes_first(self, root: Node, earlier: Ref, later: Ref) -> bool:
        """Whether the deployer waits for `earlier` to go before it deletes `later`, as between sync waves."""
        return any(
            inventory.waves and inventory.waves.get(earlier, 0) > inventory.waves.get(later, 0)
            for inventory in root.inventories
        )

    def waits_until_gone(self, root: Node) -> bool:
        """Whether the root stays until its contents have gone, not only until their deletes are admitted."""
        return all(inventory.pruning.waits_until_gone for inventory in root.inventories)

    def has_cleanup_hook(self, graph: Graph, root: Node) -> bool:
        """Whether a hook runs before the deletes, and so may remove a dependent first."""
        return False

    def hook_needs(self, graph: Graph, root: Node) -> frozenset[Ref]:
        """Those of the root's contents without which such a hook cannot run."""
        return frozenset()

    # After a denial.

    def can_be_ordered(self, root: Node) -> bool:
        """Whether `teardown: ordered` works on the root, because each held delete is sent again."""
        return any(
            inventory.deleted_with_root and inventory.pruning.orderable for inventory in root.inventories
        )

    def deletion_begun_by(self, graph: Graph, node: Node, user: str) -> Node | None:
        """The root for whose deletion this user deletes the object, if that delete is never sent again."""
        return None

    def is_changing(self, graph: Graph, root: Node) -> bool:
        """Whether a delete of one of the root's objects may be part of an update, and not of a teardown."""
        return not root.deleting

    def is_sender(self, graph: Graph, root: Node, user: str) -> bool:
        """Whether a delete by this user probably comes from the root's deployer, and not from a person.

        A deployer can impersonate any ServiceAccount. So one counts if it is in the root's namespace, or if
        the root is in the middle of applying a revision.
        """
        account = account_named(user)
        is_applying = not all(inventory.complete for inventory in root.inventories)
        is_near = account is not None and (is_applying or account.namespace == root.ref.namespace)
        return is_near and bool(root.inventories)

    def has_dropped(self, graph: Graph, root: Node, node: Node) -> bool:
        """Whether the root itself says that it no longer wants one of its objects."""
        return any(node.ref in (inventory.unwanted or ()) for inventory in root.inventories)

    def is_pruning(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        """Whether this user's delete is the deployer's, for an object that it will not create again."""
        if any(inventory.unwanted is not None for inventory in root.inventories):
            return self.has_dropped(graph, root, node)
        is_forced = Flag.FORCED in node.flags or any(inventory.forces for inventory in root.inventories)
        return not is_forced and self.is_sender(graph, root, user)

    # Pending deletes.

    def has_sent(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        """Whether this user's delete is the deployer's own, and has to be remembered if it is refused."""
        if account_named(user) is None or is_kubernetes_controller(user):
            return False
        if root.deleting:
            return self.deletes(graph, root, node) and not self.can_be_ordered(root)
        return self.has_dropped(graph, root, node)

    def unlisted_sender(self, graph: Graph, node: Node, user: str) -> Node | None:
        """The root for which this user deletes the object, if none that has the object `has_sent` it."""
        return None

    def follow_up(self, graph: Graph, refusal: Refusal, node: Node) -> FollowUp:
        """What becomes of a delete that the deployer sent and was refused. Its root may have gone since."""
        if others := other_roots(graph, refusal, node):
            return FollowUp(Action.WANTED, f"{others[0].ref} lists it now")
        root = graph.get(refusal.source)
        if root is None or root.uid != refusal.source_uid:
            return FollowUp(Action.REPORT, f"{refusal.source} has gone")
        if root.deleting:
            return FollowUp(Action.WAIT, f"{root.ref} is still being deleted")
        if root.ref in graph.listed_by.get(node.ref) and not self.has_dropped(graph, root, node):
            return FollowUp(Action.WANTED, f"{root.ref} applies it again")
        return FollowUp(Action.REPORT, f"{root.ref} repeats a refused prune only a few times")

    def asked_through(self, graph: Graph, root: Ref) -> Node | None:
        """The API object, with a `resender`, through which the deployer can be asked to try again."""
        return graph.get(root) if self.resender else None

    def after_denial(self, graph: Graph, root: Node) -> str:
        """For a denial, a sentence on what becomes of a delete that the deployer has sent."""
        return "`pruneguard status` lists this delete until it is done."

    # Advice.

    def delete_command(self, graph: Graph, root: Ref) -> str:
        return kubectl(graph, "delete", root)

    def keep_contents(self, graph: Graph, root: Node) -> Repair:
        """How to have the root's deletion leave what it has deployed."""
        return Repair(f"Set {root.ref} to leave what it has deployed.")

    def adopt_command(self, graph: Graph, root: Ref, ref: Ref) -> str:
        """The command that marks an object as the root's own, for a deployer that prunes by such marks."""
        return ""

    def keep_command(self, graph: Graph, ref: Ref) -> str:
        """The command that marks an object to stay, for a deployer that cannot forget a prune."""
        return ""

    def undo_deletion(self, graph: Graph, root: Node) -> Repair:
        """How to get back once the root's deletion has begun."""
        return Repair(
            f"{IF_MISTAKE} put {root.ref} back once it has gone: its deletion cannot be called off."
        )

    def undo_change(self, graph: Graph, root: Node) -> Repair | None:
        """How to get back from an update that deletes one of the root's objects, if one can be under way."""
        return Repair("If a commit removed it by mistake, revert that commit.")


def prunes(root: Node, inventory: Inventory, node: Node) -> bool:
    """Whether the root's deployer would delete an object that the inventory lists."""
    pruning = inventory.pruning
    if pruning.skip_flag in node.flags or node.ref.kind in pruning.skip_kinds:
        return False
    return not pruning.tracked or root.ref in node.targets(LinkType.TRACKED_BY)


def other_roots(graph: Graph, refusal: Refusal, node: Node) -> list[Node]:
    """The live roots that list the object, apart from the one for which its delete was sent."""
    roots = graph.find(sorted(graph.listed_by.get(node.ref)))
    return [root for root in roots if root.uid != refusal.source_uid and not root.deleting]


def is_kubernetes_controller(user: str) -> bool:
    """Whether the user is one of Kubernetes' own controllers, whose deletes are never deferred or pending.

    They retry a denial anyway, and would remember a deferral's 404 as "this kind cannot be deleted".
    """
    account = user.removeprefix("system:serviceaccount:kube-system:")
    if account != user:
        return account.endswith(("-controller", "-collector"))
    return user.startswith(("system:kube-", "system:node:"))


def may_be_garbage_collector(user: str) -> bool:
    """Without `--use-service-account-credentials`, all of Kubernetes' controllers share the second name."""
    return user in (
        "system:serviceaccount:kube-system:generic-garbage-collector",
        "system:kube-controller-manager",
    )
