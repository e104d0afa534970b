"""Finds the Argo CD Applications and ApplicationSets that may be about to adopt what another one deletes.

Those are the Applications, and the sets with a Git generator, that read the same repository and have not seen
the commit: they are asked to refresh. Also awaited are new and changed Applications, and the app-of-apps that
has yet to apply them, if they or their parents share a repository with the old one or its parents. An
Application that lists the object is awaited until it has synced it, for any enforced object.

After `POLL_SECONDS`, whichever is still awaited counts as one that fails. The delete then goes ahead if it
loses nothing that is irreplaceable or that another lists. Otherwise its Event says how to end the wait.
"""

from collections.abc import Iterator

from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.graph.syncs import APPLICATION, APPLICATION_SET, Generation, Phase, Sync
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.handover.peers import Awaited, applies_here, is_leaving
from webhook.profiles.argocd_status import CANNOT_RENDER

# Argo CD looks at a repository every three minutes, with up to one of jitter. A peer that has not been
# compared after this long never will be, and one that has failed for this long did so before the commit.
POLL_SECONDS = 300
# A set does not report what it has read. Unless it answers a refresh sooner, it is taken to have read a
# commit after `POLL_SECONDS`, and its own new spec after this long.
GENERATE_SECONDS = 30


def obstacle_to_adoption(sync: Sync) -> str:
    """What keeps an Application from applying an object that it lists, with nobody's help. Or ""."""
    operation = sync.operation
    if sync.is_skipped:
        return "is marked skip-reconcile"
    if sync.failure:
        return f"has a {sync.failure}"
    if operation.phase is Phase.RUNNING or operation.was_cut_short:
        return ""
    if not (sync.is_automated or operation.is_open):
        return "is not synced automatically"
    is_failing = operation.phase is not Phase.SUCCEEDED and (operation.is_open or sync.has_attempted)
    return "has failed to sync" if is_failing else ""


def obstacle_to_tracking(adopter: Node) -> str:
    """What keeps an Application that lists an object from writing its tracking annotation on it. Or ""."""
    sync = adopter.sync
    assert sync
    if obstacle := obstacle_to_adoption(sync):
        return obstacle
    is_done = sync.has_attempted and not (sync.changed_at or applies_here(adopter))
    return "has synced already, and does not self-heal" if is_done else ""


def lateness(view: View, deleted: Node) -> str:
    """The obstacle of whatever a delete still waits for after `POLL_SECONDS`. Until then, ""."""
    pending = view.graph.records.pending(deleted.uid)
    is_late = pending is not None and view.now > pending.since + POLL_SECONDS
    return f"is not done, and this delete has waited over {POLL_SECONDS // 60} minutes" if is_late else ""


def has_had_its_turn(adopter: Node) -> bool:
    """Whether the new Application in a rename has synced, so that the old one may be deleted.

    While both self-heal they take the objects from each other, and only its deletion stops the old one. Each
    of its deletes then waits until the new one has the object.
    """
    sync = adopter.sync
    return bool(
        sync and sync.deployed_at and not sync.changed_at and sync.operation.revisions == sync.revisions
    )


def _applications_wanting(needs: Needs, node: Node, cascade: Cascade) -> list[Node]:
    """The Applications that stay, and have the object in Git."""
    return [
        one
        for one in sorted(needs.ancestry.listed_by(node), key=lambda one: one.ref)
        if one.sync and not (one.deleting or one.ref in cascade or node.ref in one.sync.to_prune)
    ]


def left_to_new_applications(needs: Needs, cascade: Cascade) -> Iterator[tuple[Ref, Ref]]:
    """Each Application in the cascade, with each of its objects that its successor is going to take back."""
    for ref, parent in cascade.parents.items():
        for one in _applications_wanting(needs, cascade.nodes[ref], cascade) if parent.sync else ():
            if has_had_its_turn(one) and not (obstacle_to_tracking(one) or is_leaving(needs, one)):
                yield parent.ref, ref


class ApplicationPeers:
    """The other Applications and sets, as one delete by `sender` sees them. `cascade` is what that takes."""

    def __init__(self, needs: Needs, sender: Node, cascade: Cascade) -> None:
        view = needs.view
        self._needs, self._view, self._sender, self._cascade = needs, view, sender, cascade
        pending = view.graph.records.pending(cascade.root.uid)
        pending = pending if pending and pending.source_uid == sender.uid else None
        self._since = pending.since if pending else view.now
        self._lateness = lateness(view, cascade.root) if pending else ""
        # A deleted Application deletes for no commit, so there is no revision to catch up with.
        is_for_commit = not sender.deleting or self._since < sender.deleted_at
        related = (one.sync for one in (sender, *cascade.nodes.values()) if is_for_commit)
        self._repositories = {name for sync in related if sync for name in sync.repositories}
        self._commits = sender.sync.commits if sender.sync and sender.sync.is_current else frozenset()
        self._origins = {name for one in (sender, *cascade.nodes.values()) for name in self._origins_of(one)}
        self._applications = [
            (node, sync)
            for node in view.present(view.graph.of_kind(APPLICATION))
            if (sync := node.sync)
            and node.inventories
            and not sync.is_skipped
            and not (node.deleting or node.ref in cascade)
            and (node.ref == sender.ref or self._is_related(node))
        ]
        # The sender's last deployment moves on after a denial, so the pending delete keeps what was found.
        self.behind_before = frozenset(pending.behind_before) if pending else self._find_failing_before()

    def awaited(self) -> list[Awaited]:
        """Those that have yet to show whether they list the object, unless they are leaving themselves."""
        behind = (*self._applications_behind(), *self._sets_behind())
        found = (Awaited(node, obstacle or self._lateness) for node, obstacle in behind)
        staying = (one for one in found if not (one.obstacle and is_leaving(self._needs, one.node)))
        return sorted(staying, key=lambda one: one.node.ref)

    def _origins_of(self, node: Node) -> set[str]:
        """The repositories and charts of an Application or a set, and of those that apply or generate it."""
        graph, found = self._view.graph, set[str]()
        queue = [node] if node.ref.kind in (APPLICATION, APPLICATION_SET) else []
        for one in queue:
            if isinstance(one.details, Sync | Generation):
                found.update(one.details.repositories, one.sync.charts if one.sync else ())
            above = (*self._needs.ancestry.listed_by(one), *graph.owners(one))
            queue += [parent for parent in above if parent not in queue]
        return found

    def _is_related(self, node: Node) -> bool:
        """Whether the same commit can have changed it. What goes on in other repositories delays nothing."""
        return not self._origins.isdisjoint(self._origins_of(node))

    def _find_failing_before(self) -> frozenset[str]:
        own = self._sender.sync
        before = max(own.deployed_at if own else 0, self._since - POLL_SECONDS)
        return frozenset(
            node.uid for node, sync in self._applications if sync.failure and sync.failing_since < before
        )

    def _applications_behind(self) -> Iterator[Awaited]:
        for node, sync in self._applications:
            reads_commit = not self._repositories.isdisjoint(sync.repositories)
            if self._is_to_be_compared(node, sync) and sync.failure in ("", CANNOT_RENDER):
                yield Awaited(node, "")
            elif sync.failure:
                is_new = sync.changed_at > self._since - POLL_SECONDS
                if (
                    (reads_commit or is_new)
                    and node.uid not in self.behind_before
                    and node.ref != self._sender.ref
                ):
                    yield Awaited(node, obstacle_to_adoption(sync))
            elif self._is_to_apply_children(sync, reads_commit) and not self._is_idle(node, sync):
                yield Awaited(node, obstacle_to_adoption(sync))

    def _is_to_be_compared(self, node: Node, sync: Sync) -> bool:
        """Whether the Application's list of objects may be from before the commit."""
        if node.ref == self._sender.ref:
            return not (sync.is_current or sync.failure)
        if sync.changed_at > self._since - POLL_SECONDS and sync.compared_at <= sync.changed_at:
            return True
        shared = self._repositories & sync.repositories
        has_commit = shared <= {repository for repository, _ in sync.commits & self._commits}
        # One that is old and has never been compared has no controller.
        return not has_commit and 0 < sync.compared_at <= self._since

    def _is_idle(self, node: Node, sync: Sync) -> bool:
        """Whether another Application is synced only by hand, and nobody has tried that for this commit.

        Like a suspended Kustomization, it is awaited only for what it lists.
        """
        operation = sync.operation
        has_just_failed = operation.has_failed and operation.started_at > self._since - POLL_SECONDS
        is_at_work = operation.is_open or operation.was_cut_short or has_just_failed
        return not (sync.is_automated or is_at_work or node.ref == self._sender.ref)

    def _is_to_apply_children(self, sync: Sync, reads_commit: bool) -> bool:
        """Whether an app-of-apps has yet to create or change an Application that may be the adopter."""
        operation = sync.operation
        # A sync that prunes the sender may wait for it to go. One that has long hung is not of this commit.
        waits_for_sender = self._sender.deleting and self._sender.ref in sync.to_prune
        if waits_for_sender or (operation.is_open and 0 < operation.started_at < self._since - POLL_SECONDS):
            return False
        if operation.is_own and operation.prunes and operation.is_open:
            return False  # this is the prune being sent again, and some children are never in sync
        is_at_work = operation.phase is Phase.RUNNING or operation.was_cut_short
        if sync.unapplied and (is_at_work or (sync.is_automated and not sync.has_attempted)):
            return True
        return reads_commit and any(self._view.get(ref) is None for ref in sync.unapplied)

    def _sets_behind(self) -> Iterator[Awaited]:
        """The sets that may yet generate the adopter. The sender has created its own before it deletes."""
        for node in self._view.present(self._view.graph.of_kind(APPLICATION_SET)):
            is_other = not (node.deleting or node.ref == self._sender.ref or node.ref in self._cascade)
            if is_other and self._is_related(node) and self._is_to_generate(node):
                yield Awaited(node, "")

    def _is_to_generate(self, node: Node) -> bool:
        generation, now = node.details, self._view.now
        assert isinstance(generation, Generation)
        # A set that is refused a delete leaves the request standing, but has generated before that.
        denials = (one.at for one in self._view.graph.records.all_pending() if one.source_uid == node.uid)
        is_answered = not generation.is_refresh_requested or any(
            at > generation.requested_at for at in denials
        )
        refreshed_at, changed_at = generation.requested_at if is_answered else 0, generation.changed_at
        if now < changed_at + GENERATE_SECONDS and refreshed_at < changed_at + 1:
            return True
        reads_commit = not self._repositories.isdisjoint(generation.repositories)
        return reads_commit and refreshed_at <= self._since and now < self._since + POLL_SECONDS
