"""The findings that make a prune wait, because what it takes may only be changing hands.

When a Kustomization or an Application is renamed, or files move between two, the delete can come first.

A renamed Kustomization goes once the new one has labelled all that both list. The objects of one that is
deleted by hand wait only for new Kustomizations, and for those that list them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from webhook.deployers.base import prunes
from webhook.deployers.lookup import deployer_for, sender_of
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.refs import CRD, HELM_RELEASE, RELEASE
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, losses_in
from webhook.needs.wholes import whole_broken_by
from webhook.policy.confirmations import Confirmations
from webhook.policy.findings import Finding
from webhook.policy.handover.adoption import (
    adopter_of_release,
    adopting_release,
    awaited_installs,
    returning_predecessors,
)
from webhook.policy.handover.applications import (
    ApplicationPeers,
    has_had_its_turn,
    lateness,
    obstacle_to_tracking,
)
from webhook.policy.handover.peers import Awaited, Peers, applies_here, is_leaving
from webhook.policy.overrides import Override
from webhook.policy.protection import modes_of_losses
from webhook.profiles.conventions import MAY_NEED


class WaitCause(Enum):
    """Why a delete waits."""

    WANTED = auto()  # another root has the object, or one that the object would prune in turn
    BEHIND = auto()  # others have not applied the commit yet
    WHOLE = auto()  # the object is a piece of a whole, and goes only after that
    UNSEEN = auto()  # the others could not be read in time


@dataclass(frozen=True, slots=True, kw_only=True)
class Wait(Finding):
    """The finding that a delete has to wait. It ends by itself, unless one of `awaited` has an obstacle."""

    cause: WaitCause
    reason: str = "may be changing hands"
    losses: tuple[Loss, ...]  # what is at stake
    whole: Node | None = None  # set if the object is a piece of that
    awaited: tuple[Awaited, ...] = ()
    # With WANTED: the deployer prunes by its marks, and the one that is awaited has yet to write its own.
    needs_labels: bool = False

    @property
    def is_stuck(self) -> bool:
        return any(one.obstacle for one in self.awaited)


def waits_among(findings: Iterable[Finding]) -> list[Wait]:
    return [finding for finding in findings if isinstance(finding, Wait)]


def prune_of(needs: Needs, cascade: Cascade, user: str) -> "Prune | None":
    """The delete as a prune, if a root that `hands_over` has sent it and something is at stake."""
    root = cascade.root
    sender = sender_of(needs.view.graph, root, user) if user and not root.deleting else None
    if sender is None or not sender.hands_over or Flag.MOVED in root.flags:
        return None
    prune = Prune(needs, cascade, sender)
    is_adopted = prune.adopter is not None and mode_of(needs.view.graph, root) is Mode.ENFORCE
    is_pending = needs.view.graph.records.pending(root.uid) is not None
    is_at_stake = (
        prune.losses or prune.takes_instances or prune.resources or prune.predecessors or prune.is_moving
    )
    return prune if is_at_stake or is_adopted or is_pending else None


def wait_cut_short_by(needs: Needs, cascade: Cascade) -> Wait | None:
    """The wait that a delete by hand would end, as it takes a root whose prune is waiting."""
    if cascade.root.deleting:
        return None
    for source in sorted({one.source for one in needs.view.graph.records.all_pending()}):
        sender = cascade.nodes.get(source)
        if sender and sender.hands_over and (wait := Prune(needs, cascade, sender).wait_below()):
            return wait
    return None


def _peers_of(needs: Needs, sender: Node, cascade: Cascade) -> Peers | ApplicationPeers:
    if sender.rollout:
        return Peers(needs, sender, sender.rollout, cascade)
    return ApplicationPeers(needs, sender, cascade)


class Prune:
    """One delete that a Kustomization, an Application or an ApplicationSet has sent."""

    def __init__(self, needs: Needs, cascade: Cascade, sender: Node) -> None:
        self._needs, self._view, self._cascade, self._root = needs, needs.view, cascade, cascade.root
        self.sender, self._deployer = sender, deployer_for(sender.ref)
        self._whole = whole_broken_by(needs.view, cascade)
        at_stake = cascade.nodes | {self._whole.ref: self._whole} if self._whole else cascade.nodes
        mode_of_loss = modes_of_losses(self._view)
        modes = {loss: mode_of_loss(loss) for loss in losses_in(self._view, at_stake)}
        self.losses = tuple(loss for loss, mode in modes.items() if opted_in(mode))
        # With no loss, the delete is pending: enforce mode has refused it for another reason.
        self._mode = Mode.ENFORCE if Mode.ENFORCE in modes.values() or not self.losses else Mode.AUDIT

    @cached_property
    def peers(self) -> Peers | ApplicationPeers:
        return _peers_of(self._needs, self.sender, self._cascade)

    @property
    def is_moving(self) -> bool:
        """Whether another Application is about to take over this enforced object, whatever its kind."""
        others = self._other_listers(self._root, self.sender) if self.sender.sync else []
        is_wanted = any(not obstacle_to_tracking(one) for one in others)
        return is_wanted and mode_of(self._view.graph, self._root) is Mode.ENFORCE

    @property
    def needs_whole_review(self) -> bool:
        """True of a first try, as the graph may not show yet that the commit is a hand-over.

        Also of a HelmRelease whose release another one has: its review calls the uninstall off.
        """
        own = self._root.installation
        is_shared = own and not own.skips_uninstall and adopter_of_release(self._needs, self._root)
        return bool(is_shared) or self._view.graph.records.pending(self._root.uid) is None

    @cached_property
    def adopter(self) -> Node | None:
        """The Helm release that has taken the object over. Helm leaves Flux's labels on it."""
        return adopting_release(self._needs, self._root)

    @cached_property
    def predecessors(self) -> list[Node]:
        return returning_predecessors(self._needs, self._root)

    @cached_property
    def takes_instances(self) -> bool:
        """Whether the object is a CRD with enforced instances. A new CRD would not bring those back."""
        below = self._cascade.nodes.values() if self._root.ref.kind == CRD else ()
        live = (one for one in below if one is not self._root and not one.deleting)
        return any(mode_of(self._view.graph, one) is Mode.ENFORCE for one in live)

    @cached_property
    def resources(self) -> list[Node]:
        """The enforced objects that it takes with a finalizer that no profile knows, and so may lose."""
        graph, catalog = self._view.graph, self._view.catalog
        finalized = (one for one in self._cascade.nodes.values() if one.finalizers and not one.deleting)
        return [
            one
            for one in finalized
            if (kind := graph.kinds.get(one.ref.kind))
            and MAY_NEED in catalog.conventions_for(one, kind)
            and mode_of(graph, one) is Mode.ENFORCE
        ]

    def wait(self) -> Wait | None:
        """The most important reason to wait, if there is one."""
        if self._is_replacement():
            return self.finding(WaitCause.WHOLE) if self._waits_for_whole() else None
        behind = self.peers.awaited()
        if wanted := next(self._wanted(), None):
            return wanted
        if self.predecessors:
            return self.finding(
                WaitCause.BEHIND, awaited=tuple(Awaited(one, "") for one in self.predecessors)
            )
        if not self.losses:
            # With no loss to confirm, nothing would end the wait for one that fails.
            others = (*behind, *self._installs()) if self.takes_instances or self.resources else ()
            awaited = tuple(one for one in others if not one.obstacle)
            return self.finding(WaitCause.BEHIND, awaited=awaited) if awaited else None
        failing = (one for one in self._adopters_below() if one.obstacle)
        behind = list({one.node.ref: one for one in (*behind, *failing, *self._installs())}.values())
        # A confirmation ends only the wait for peers that fail. It may be old, and the object only moving.
        if awaited := tuple(one for one in behind if not (one.obstacle and self.is_confirmed)):
            return self.finding(WaitCause.BEHIND, awaited=awaited)
        return self.finding(WaitCause.WHOLE) if self._waits_for_whole() else None

    def finding(
        self,
        cause: WaitCause,
        about: Node | None = None,
        awaited: tuple[Awaited, ...] = (),
        *,
        needs_labels: bool = False,
    ) -> Wait:
        root, sender = self._root, self.sender
        allowing = (
            root if root.marks.override else sender if sender.deleting and sender.marks.override else None
        )
        return Wait(
            chain=self._cascade.path((about or root).ref),
            mode=self._mode,
            override=Override(allowing.ref, allowing.marks.override) if allowing else None,
            cause=cause,
            losses=self.losses,
            whole=self._whole,
            awaited=awaited,
            needs_labels=needs_labels,
        )

    def _installs(self) -> list[Awaited]:
        """The HelmReleases that may adopt what is at stake. An uninstall's deletes wait in their turn."""
        cascade, pending = self._cascade, self._view.graph.records.pending(self._root.uid)
        homes = {loss.node.ref: loss.namespace for loss in self.losses}
        homes |= {one.ref: one.ref.namespace for one in self.resources}
        namespaces = {
            home
            for ref, home in homes.items()
            if ref not in cascade or all(one.ref.kind != RELEASE for one in cascade.path(ref))
        }
        if self.takes_instances:  # any chart of the same commit may have the CRD
            namespaces.update(self._namespaces_of_charts())
        return awaited_installs(
            self._needs, cascade, namespaces, pending.since if pending else self._view.now
        )

    def _namespaces_of_charts(self) -> Iterator[str]:
        """Where the HelmReleases install that come from the sender's source."""
        view = self._view
        for one in view.present(view.graph.of_kind(HELM_RELEASE)):
            appliers = view.find(one.targets(LinkType.TRACKED_BY))
            sources = (root.rollout.source for root in appliers if root.rollout)
            if one.installation and self.sender.rollout and self.sender.rollout.source in sources:
                yield one.installation.namespace

    def _is_replacement(self) -> bool:
        """Whether `force` deletes the object in order to create it again, so that it is not moving.

        The first such delete looks like a prune, and may wait. Flux's failure then names the object.
        """
        peers = self._view.graph.of_kind(self.sender.ref.kind)
        return any(one.rollout and one.rollout.is_replacing(self._root.ref) for one in peers)

    def wait_below(self) -> Wait | None:
        """The wait of an earlier prune by `sender`, for a delete by someone else that takes `sender`."""
        awaited = {
            one.node.ref: one for one in self._adopters_below() if not (one.obstacle and self.is_confirmed)
        }
        return self.finding(WaitCause.BEHIND, awaited=tuple(awaited.values())) if awaited else None

    def _adopters_below(self) -> Iterator[Awaited]:
        """The peers that an earlier prune waits for, if this delete takes that prune's object.

        To a later commit, one that fails was failing before. But the removal of the emptied Kustomization
        must not end a move that has yet to succeed.
        """
        view = self._view
        for pending in view.graph.records.all_pending():
            node, sender = self._cascade.nodes.get(pending.target), view.get(pending.source)
            if node is None or node is self._root or node.uid != pending.uid:
                continue
            if sender and sender.hands_over and self._takes_loss(node):
                peers = _peers_of(self._needs, sender, Cascade(view, node))
                yield from (one for one in peers.awaited() if one.node.ref not in self._cascade)

    def _wanted(self) -> Iterator[Wait]:
        """The findings on what a release or another root has taken over, or lists."""
        view, root = self._view, self._root
        if self.adopter:
            yield self.finding(WaitCause.WANTED, awaited=(Awaited(self.adopter, ""),))
        # The labels may have changed since the deployer looked at them: its delete has no precondition.
        for adopter in view.find(self._deployer.trackers(view.graph, root)):
            if adopter.ref != self.sender.ref and not adopter.deleting:
                yield self.finding(WaitCause.WANTED, awaited=(Awaited(adopter, ""),))
        for adopter in self._other_listers(root, self.sender):
            yield self._until_relabelled(root, adopter)
        # A renamed root goes once the new one has written its marks on all that both list.
        listed = view.graph.listed_by.entries
        for ref, parent in self._cascade.parents.items():
            if ref in listed and parent.hands_over:
                node = self._cascade.nodes[ref]
                for adopter in self._other_listers(node, parent):
                    if is_leaving(self._needs, adopter) or has_had_its_turn(adopter):
                        continue
                    wait = self._until_relabelled(node, adopter)
                    if not wait.is_stuck or self._takes_loss(node):
                        yield wait

    def _other_listers(self, node: Node, pruner: Node) -> list[Node]:
        """The roots of the pruner's kind that stay, and want the object."""
        return [
            root
            for root in sorted(self._needs.ancestry.listed_by(node), key=lambda root: root.ref)
            if root.ref.kind == pruner.ref.kind
            and not (root.deleting or root.ref in self._cascade or root.ref == self.sender.ref)
            and not deployer_for(root.ref).has_dropped(self._view.graph, root, node)
        ]

    def _until_relabelled(self, node: Node, adopter: Node) -> Wait:
        if adopter.sync:
            obstacle = obstacle_to_tracking(adopter) or lateness(self._view, self._root)
        elif not applies_here(adopter):
            obstacle = "is suspended"
        else:
            obstacle = self.peers.obstacle(adopter) if isinstance(self.peers, Peers) else ""
        if any(inventory.pruning.unlisted_flag in node.flags for inventory in adopter.inventories):
            obstacle = "does not change an object that is marked IfNotPresent"
        return self.finding(WaitCause.WANTED, node, (Awaited(adopter, obstacle),), needs_labels=True)

    def _takes_loss(self, node: Node) -> bool:
        taken = Cascade(self._view, node)
        return any(loss.node.ref in taken for loss in self.losses)

    @cached_property
    def is_confirmed(self) -> bool:
        """Whether every loss is confirmed, protected or not."""
        confirmations = Confirmations(self._needs, self._cascade)
        return bool(self.losses) and all(confirmations.of(loss.node) for loss in self.losses)

    def _waits_for_whole(self) -> bool:
        """Whether this piece waits, because the same commit may remove its whole.

        Flux prunes a Cluster's control plane and workers before the Cluster, whose own delete may yet be
        refused.
        """
        whole, sender, graph = self._whole, self.sender, self._view.graph
        loss = next((one for one in self.losses if one.node is whole), None)
        if loss is None or not any(prunes(sender, inventory, loss.node) for inventory in sender.inventories):
            return False
        if sender.ref not in self._deployer.trackers(graph, loss.node):
            return False
        is_dropped = (
            graph.records.pending(loss.node.uid)
            or sender.ref not in graph.listed_by.get(loss.node.ref)
            or self._deployer.has_dropped(graph, sender, loss.node)
        )
        # Flux has yet to show whether it prunes the whole too. So the first try waits; the next will know.
        may_be_dropped = sender.deleting or graph.records.pending(self._root.uid) is None
        # A whole that goes needs its vital pieces to the end. In a deletion, the owner's turn sees to that.
        is_vital = not sender.deleting and self._root.ref in loss.node.targets(LinkType.LIVES_BY)
        return bool(
            is_dropped or (may_be_dropped and (is_vital or (loss.protected and not self.is_confirmed)))
        )
