"""The findings that keep an object which helm-controller uninstalls, because it is only changing hands.

helm-controller also uninstalls under a HelmRelease that stays: for another release name, namespace or chart
name, and to remediate a failure. It cannot recover a release that a denial has left `uninstalling`. So what
has to stay is deferred, and the next install adopts it. `postponed.purges` sees to the end of the uninstall.

The deferred delete waits until the Kustomizations of the same source have caught up, and until the
HelmReleases are ready that install into its namespace and were created or changed at most five minutes
earlier.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property

from webhook.deployers.flux.helm_controller import (
    acts_for,
    installers_of,
    may_be_helm_controller,
    release_installed_by,
)
from webhook.deployers.helm.releases import uninstall_by_helm_controller
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.records import Cancellation, Deferral, Refusal
from webhook.graph.refs import CRD, HELM_RELEASE, Ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, losses_in
from webhook.needs.view import View
from webhook.policy.confirmations import Confirmations
from webhook.policy.handover.adoption import (
    SAME_COMMIT_SECONDS,
    TIMEOUT_SECONDS,
    adopter_of,
    awaited_installs,
    mode_of_release,
    successors_of,
)
from webhook.policy.handover.peers import Awaited, Peers, applies_here
from webhook.policy.handover.waits import Wait, WaitCause
from webhook.policy.overrides import Override
from webhook.policy.protection import modes_of_losses


def flux_uninstall_of(needs: Needs, cascade: Cascade, user: str) -> "FluxUninstall | None":
    """The delete as a step of an uninstall, if helm-controller has sent it for one."""
    graph, root = needs.view.graph, cascade.root
    release = None if root.deleting else uninstall_by_helm_controller(graph, root, user)
    return FluxUninstall(needs, cascade, release, user) if release else None


class FluxUninstall:
    """One delete that helm-controller has sent in order to uninstall `release`."""

    def __init__(self, needs: Needs, cascade: Cascade, release: Node, user: str) -> None:
        self._needs, self._view, self._cascade, self._root = needs, needs.view, cascade, cascade.root
        self.release, self._user = release, user
        self.installers = self._view.present(installers_of(self._view.graph, release.ref))
        self._staying = [one for one in self.installers if not one.deleting]

    @property
    def stays(self) -> bool:
        """Whether the release has a HelmRelease that stays, which a denial would wedge."""
        return bool(self._staying)

    @cached_property
    def reinstallers(self) -> list[Node]:
        """The HelmReleases that are about to install the release's chart again."""
        return _reinstallers(self._needs, self.installers)

    @property
    def appliers(self) -> list[Ref]:
        """The Kustomizations above its HelmReleases. Their peers may adopt what it leaves."""
        ancestry, installers = self._needs.ancestry, (*self.installers, *self.reinstallers)
        above = (node for one in installers for node in ancestry.ancestors(one).values())
        return sorted({ref for node in above for ref in node.targets(LinkType.TRACKED_BY)})

    @cached_property
    def adopter(self) -> Node | None:
        return adopter_of(self._needs, self._root, self.release)

    @property
    def is_handed_over(self) -> bool:
        """Whether a new install, or an adopter, takes over what the uninstall leaves of this delete."""
        return bool(self.reinstallers or self.adopter)

    @cached_property
    def _pruners(self) -> list[Node]:
        """The Kustomizations above a deleted HelmRelease that may have pruned that a moment ago."""
        deleted = (one for one in self.installers if one.deleting)
        return _unfinished(root for one in deleted for root in self._needs.ancestry.upwards(one))

    @cached_property
    def _is_by_hand(self) -> bool:
        """Whether someone has deleted a HelmRelease that is still in Git, as people do to start afresh."""
        records = self._view.graph.records
        return any(
            root.rollout and applies_here(root) and not (root.rollout.is_applying or records.pending(one.uid))
            for one in self.installers
            for root in self._needs.ancestry.listed_by(one)
            if root not in self._pruners
        )

    @cached_property
    def losses(self) -> list[Loss]:
        """What the delete would destroy, and an install could adopt."""
        return [one for one in _losses_at_stake(self._needs, self._cascade) if not self._is_unused(one)]

    def wait(self) -> Wait | None:
        """The reason to keep the object, if there is one."""
        root = self._root
        applying = _applying_trackers(self._needs, root, self._pruners)
        if awaited := [Awaited(self.adopter, "")] if self.adopter else applying:
            mode = mode_of(self._view.graph, root) or mode_of_release(self._needs, self.release)
            return _finding(root, WaitCause.WANTED if self.adopter else WaitCause.BEHIND, mode, [], awaited)
        if not self.reinstallers and self._is_by_hand:
            return None
        return _until_installed(self._needs, self._cascade, self.losses, self._view.now, self.reinstallers)

    def _is_unused(self, loss: Loss) -> bool:
        """Whether a loss is unprotected, and was made by the failed install that this uninstall remediates.

        The next attempt may succeed only on an empty disk.
        """
        is_new = 0 < self.release.created_at <= loss.node.created_at
        return (
            is_new
            and not loss.protected
            and any(
                one.installation and one.installation.has_failed_install
                for one in self._staying
                if acts_for(self._view.graph, one, self._user)
            )
        )


def is_reinstall(needs: Needs, release: Node, user: str) -> bool:
    """Whether this user uninstalls the release as helm-controller, and an install is going to follow."""
    installers = needs.view.present(installers_of(needs.view.graph, release.ref))
    is_by_flux = any(acts_for(needs.view.graph, one, user) for one in installers)
    return is_by_flux and bool(_reinstallers(needs, installers))


def _reinstallers(needs: Needs, installers: list[Node]) -> list[Node]:
    staying = [one for one in installers if not one.deleting]
    return staying or [one for old in installers for one in successors_of(needs, old)]


def has_install_beside(view: View, release: Node) -> bool:
    """Whether another HelmRelease may install into a release's namespace while that is being uninstalled."""
    needs, own = Needs(view), installers_of(view.graph, release.ref)
    namespaces = {one.installation.namespace for one in own if one.installation}
    awaited = awaited_installs(needs, Cascade(view, release), namespaces, view.now, _reinstallers(needs, own))
    return bool({one.node.ref for one in awaited} - {one.ref for one in own})


class Ending(Enum):
    """How pruneguard ends an uninstall that it has failed."""

    PURGE = auto()  # it deletes the release's records, which is all that Helm had left to do
    SKIP_WAIT = auto()  # it has Flux repeat the uninstall with no wait, for a post-delete hook or the history


def ending_for(graph: Graph, release: Node) -> Ending | None:
    """None if the uninstall does not wait for its objects to go, or if nothing could end it once it fails."""
    contents, installers = graph.release_contents.get(release.ref), installers_of(graph, release.ref)
    # Whoever suspends a HelmRelease may work on its release by hand, and its status no longer follows that.
    at_work = [one.installation for one in installers if one.installation and one.deletes_inventory]
    if contents is None or contents.uid != release.uid or len(at_work) < len(installers):
        return None
    if any(one.is_stuck_uninstalling for one in at_work):  # as after a revert, which calls the next try off
        return Ending.PURGE
    if not all(one.may_wait for one in at_work):
        return None
    if not (contents.has_post_delete_hook or any(one.keeps_history for one in at_work)):
        return Ending.PURGE
    # A pre-delete hook would run again, and may fail for good now that the release's objects have gone.
    is_repeated = all(one.would_repeat_uninstall for one in at_work)
    return Ending.SKIP_WAIT if is_repeated and not contents.has_pre_delete_hook else None


def due_ending(view: View, ref: Ref) -> Ending | None:
    """How to end a failed uninstall now, if it is time to."""
    release = view.get(ref)
    ending = ending_for(view.graph, release) if release and release.deleting else None
    return ending if release and ending and _has_nothing_to_wait_for(Needs(view), release) else None


def _has_nothing_to_wait_for(needs: Needs, release: Node) -> bool:
    """Whether an enforced uninstall has sent all of its deletes, and only what pruneguard keeps is left."""
    view = needs.view
    contents, records = view.graph.release_contents[release.ref], view.graph.records
    members = view.find(contents.members)
    kept = [one for one in members if records.get(Deferral, one.uid) or records.get(Cancellation, one.uid)]

    def is_settled(node: Node) -> bool:
        if node.deleting:  # an install would adopt it, and then lose it
            return node.deleted_at < view.now - TIMEOUT_SECONDS
        is_made_again = node.release is None and node.version > release.version
        return node in kept or is_made_again or adopter_of(needs, node, release) is not None

    if contents.has_pre_delete_hook and not members:  # nothing shows that the hook has passed
        return False
    if refused_deletes(view, release):
        return False
    return all(map(is_settled, members)) and (bool(kept) or mode_of_release(needs, release) is Mode.ENFORCE)


def refused_deletes(view: View, release: Node) -> list[tuple[Refusal, Node]]:
    """The deletes that Helm has to repeat in this uninstall, less those since deferred or adopted."""
    graph = view.graph
    return [
        (refusal, node)
        for refusal in graph.records.all_pending()
        if refusal.source == release.ref
        and (node := graph.get_same(refusal.target, refusal.uid))
        and not ((deferral := graph.records.get(Deferral, node.uid)) and deferral.at > refusal.at)
        and not (node.deleting or adopter_of(Needs(view), node, release))
    ]


def deferred_wait(needs: Needs, cascade: Cascade, user: str) -> Wait | None:
    """The reason why a deferred delete still waits for a hand-over. Anyone else's delete does not wait."""
    view, root = needs.view, cascade.root
    if wait := _outlives_purge(needs, root, user):
        return wait
    deferral = view.graph.records.get(Deferral, root.uid)
    if deferral is None or deferral.user != user:
        return None
    if applying := _applying_trackers(needs, root, _unfinished(view.find(deferral.blockers))):
        return _finding(root, WaitCause.BEHIND, Mode.ENFORCE, [], applying)
    known = view.find(ref for ref in deferral.blockers if ref.kind == HELM_RELEASE)
    peers = [
        peer
        for applier in view.find(deferral.blockers)
        if applier.rollout and applies_here(applier)
        for peer in Peers(
            needs, applier, applier.rollout, cascade, deferral.at - SAME_COMMIT_SECONDS
        ).awaited()
    ]
    return _until_installed(needs, cascade, _losses_at_stake(needs, cascade), deferral.at, known, peers)


def _outlives_purge(needs: Needs, node: Node, user: str) -> Wait | None:
    """Keeps an adopted object from a repeated uninstall, which read the release's record before its purge."""
    graph = needs.view.graph
    if node.marks.hook or not may_be_helm_controller(graph, user):
        return None
    is_repeated = any(
        one.installation
        and one.installation.repeats_uninstall
        and node.ref.namespace in ("", one.installation.namespace)
        and acts_for(graph, one, user)
        and not graph.find(filter(None, [release_installed_by(one)]))
        for one in graph.of_kind(HELM_RELEASE)
    )
    if not (is_repeated and (adopter := adopter_of(needs, node))):
        return None
    return _finding(node, WaitCause.WANTED, mode_of(graph, node) or Mode.ENFORCE, [], [Awaited(adopter, "")])


def likely_adopter(needs: Needs, node: Node, release: Node) -> Node | None:
    """The adopter of a release's object, or the Kustomization that has labelled it and is still applying."""
    unfinished = _unfinished(needs.view.find(node.targets(LinkType.TRACKED_BY)))
    applying = (one.node for one in _applying_trackers(needs, node, unfinished))
    return adopter_of(needs, node, release) or next(applying, None)


def _unfinished(roots: Iterable[Node]) -> list[Node]:
    """Those Kustomizations whose inventories may not show their last commit yet.

    Flux reports its success, or a health check, a moment before it stores the inventory.
    """
    return [
        root
        for root in roots
        if (own := root.rollout)
        and applies_here(root)
        and not (own.failure or own.waits_for or own.attempted == own.applied == own.succeeded)
    ]


def _applying_trackers(needs: Needs, node: Node, unfinished: Sequence[Node]) -> list[Awaited]:
    """The Kustomization whose labels the object has, while that is applying and so may not list it yet."""
    trackers = needs.view.find(node.targets(LinkType.TRACKED_BY))
    return [
        Awaited(one, "")
        for one in trackers
        if one in unfinished or (one.rollout and one.rollout.is_applying and applies_here(one))
    ]


def _losses_at_stake(needs: Needs, cascade: Cascade) -> list[Loss]:
    mode_of_loss = modes_of_losses(needs.view)
    losses = [] if Flag.MOVED in cascade.root.flags else losses_in(needs.view, cascade.nodes)
    return [one for one in losses if one.protected is not False and opted_in(mode_of_loss(one))]


def _until_installed(
    needs: Needs,
    cascade: Cascade,
    losses: list[Loss],
    sent_at: float,
    known: list[Node],
    peers: Sequence[Awaited] = (),
) -> Wait | None:
    """The finding that a delete waits for adopters, if it takes a loss, or a CRD with others' instances."""
    graph, root = needs.view.graph, cascade.root
    modes = {*map(modes_of_losses(needs.view), losses)}
    if root.ref.kind == CRD and known:
        instances = (one for one in cascade.nodes.values() if one is not root and not one.deleting)
        modes.update(
            mode_of(graph, one) for one in instances if not one.release or one.release != root.release
        )
    if not any(map(opted_in, modes)):
        return None
    awaited = awaited_installs(needs, cascade, {one.namespace for one in losses}, sent_at, known)
    awaited += {one.node.ref: one for one in peers if losses or not one.obstacle}.values()
    confirmations = Confirmations(needs, cascade)
    if losses and all(confirmations.of(one.node) for one in losses):
        awaited = [one for one in awaited if not one.obstacle]
    mode = Mode.ENFORCE if Mode.ENFORCE in modes else Mode.AUDIT
    return _finding(root, WaitCause.BEHIND, mode, losses, awaited) if awaited else None


def _finding(
    root: Node, cause: WaitCause, mode: Mode | None, losses: list[Loss], awaited: list[Awaited]
) -> Wait | None:
    if mode is None or not opted_in(mode):
        return None
    return Wait(
        chain=(root,),
        mode=mode,
        override=Override(root.ref, root.marks.override) if root.marks.override else None,
        cause=cause,
        losses=tuple(losses),
        awaited=tuple(awaited),
    )
