"""Helm, whose roots are the releases that the graph derives from Secrets. It never repeats a delete."""

from collections.abc import Iterable

from webhook.deployers.base import Deployer, Words, is_kubernetes_controller
from webhook.deployers.flux.helm_controller import acts_for, installers_of, may_be_helm_controller
from webhook.deployers.follow_up import Action, FollowUp
from webhook.formatting.commands import helm, kubectl, unquoted
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.records import Refusal, ReleaseContents, Uninstall
from webhook.graph.refs import RELEASE, SECRET, Ref
from webhook.graph.releases import annotated, release_of, release_ref, releases_named_by, status_of
from webhook.profiles.flux_status import REQUESTED_AT

_NOT_READ = ReleaseContents("", frozenset(), frozenset())


class Releases(Deployer):
    """An uninstall deletes what the release record lists. Until that is read, annotations stand in for it."""

    kinds = (RELEASE,)
    words = Words("Uninstall", "Uninstalling", "uninstalling")
    stored_as = SECRET
    retries = False
    leaves_hooks = True

    def contents(self, graph: Graph, root: Node) -> list[Node]:
        return [node for node in annotated(graph, root.ref) if self.deletes(graph, root, node)]

    def deletes(self, graph: Graph, root: Node, node: Node) -> bool:
        # Helm goes by its release record alone, so `keep` on the live object does not stop it.
        if (recorded := _recorded(graph, root)) is not _NOT_READ:
            return node.ref in recorded.members
        return not node.marks.keep and lists(graph, root, node)

    def listed(self, graph: Graph, root: Node) -> Iterable[Ref]:
        return sorted(_recorded(graph, root).members)

    def deletes_unchecked(self, graph: Graph, root: Node) -> Iterable[Ref]:
        """Helm 3 deletes all that its release record lists, without looking at who owns it now."""
        return self.listed(graph, root)

    def claimed_root(self, graph: Graph, node: Node) -> Node | None:
        return release_of(graph, node)

    def marked_objects(self, graph: Graph, root: Ref) -> list[Node]:
        return annotated(graph, root)

    def confirms(self, graph: Graph, root: Node, node: Node) -> bool:
        """True only if the release record lists the object: anyone can write Helm's annotations."""
        return node.ref in _recorded(graph, root).members

    def waits_until_gone(self, root: Node) -> bool:
        return False

    def has_cleanup_hook(self, graph: Graph, root: Node) -> bool:
        return _recorded(graph, root).has_pre_delete_hook

    def hook_needs(self, graph: Graph, root: Node) -> frozenset[Ref]:
        return _recorded(graph, root).hook_needs

    def deletion_begun_by(self, graph: Graph, node: Node, user: str) -> Node | None:
        """The release, if this user has set it `uninstalling` and its uninstall deletes the object."""
        if release := uninstall_by_helm_controller(graph, node, user):
            return release
        release = release_of(graph, node)
        if release is None or not release.deleting or not self.deletes(graph, release, node):
            return None
        begun = graph.records.get(Uninstall, release.uid)
        return release if begun and begun.user == user and not is_kubernetes_controller(user) else None

    def is_changing(self, graph: Graph, root: Node) -> bool:
        return status_of(root) in ("pending-upgrade", "pending-rollback")

    def has_dropped(self, graph: Graph, root: Node, node: Node) -> bool:
        """Whether the revision that Helm is putting in place lacks the object."""
        recorded = _recorded(graph, root)
        is_listed = recorded is _NOT_READ or node.ref in recorded.members or node.ref in recorded.kept
        return self.is_changing(graph, root) and not is_listed

    def is_pruning(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        return self.has_dropped(graph, root, node)

    def has_sent(self, graph: Graph, root: Node, node: Node, user: str) -> bool:
        """True in an upgrade, and in a HelmRelease's uninstall. A person sees their own uninstall fail."""
        if root.deleting:
            return bool(_helm_release(graph, root.ref) and self.deletion_begun_by(graph, node, user))
        is_dropped = not (node.marks.hook or node.owners or node.ref in _recorded(graph, root).members)
        return self.is_changing(graph, root) and is_dropped and not is_kubernetes_controller(user)

    def follow_up(self, graph: Graph, refusal: Refusal, node: Node) -> FollowUp:
        """What becomes of a delete that was refused in an upgrade, or in a HelmRelease's uninstall.

        In an upgrade, Helm 3 forgets the object and succeeds. Helm 4 fails, and tries again in its next one.
        """
        release, installer = graph.get(refusal.source), _helm_release(graph, refusal.source)
        # Once the release and its HelmRelease have gone, only the name still ties the object to the release.
        owner = release_ref(graph, node)
        if (
            owner is None
            or owner.name != refusal.source.name
            or (owner != refusal.source and graph.get(owner))
        ):
            return FollowUp(Action.WANTED, f"it belongs to {owner or 'no release'} now")
        if release is None:
            return FollowUp(Action.DELETE)
        recorded, status = _recorded(graph, release), status_of(release)
        if recorded is _NOT_READ:
            return FollowUp(Action.WAIT, f"the record of {release.ref} has not been read")
        is_listed = node.ref in recorded.members or node.ref in recorded.kept
        if status == "deployed" and not is_listed:
            return FollowUp(Action.DELETE)
        if status.startswith("pending-") or (release.deleting and not is_listed):
            return FollowUp(Action.WAIT, f"{release.ref} is {status}")
        if release.deleting and not (installer and installer.deleting):
            reason = f"{release.ref} stays uninstalling until the uninstall is repeated"
            return FollowUp(Action.REPORT, reason, self.delete_command(graph, release.ref))
        if installer and not all(inventory.deleted_with_root for inventory in installer.inventories):
            return FollowUp(Action.WAIT, f"{installer.ref} is suspended")
        if installer:  # also after a rollback that remediates the failure, as Git still has the upgrade
            return FollowUp(Action.RESEND)
        if is_listed:
            return FollowUp(Action.WANTED, f"{release.ref} lists it again")
        return FollowUp(Action.WAIT, f"the upgrade of {release.ref} has failed: upgrade again, or roll back")

    def asked_through(self, graph: Graph, root: Ref) -> Node | None:
        return _helm_release(graph, root)

    def after_denial(self, graph: Graph, root: Node) -> str:
        installer = _helm_release(graph, root.ref)
        if installer and (installer.deleting or not root.deleting):
            return f"{installer.ref} tries again by itself once nothing blocks this."
        if root.deleting:
            return super().after_denial(graph, root)
        return "If Helm reports success, pruneguard deletes it once nothing blocks that."

    def delete_command(self, graph: Graph, root: Ref) -> str:
        return helm(root, "uninstall")

    def undo_deletion(self, graph: Graph, root: Node) -> Repair:
        """Helm refuses to upgrade a release that is `uninstalling`, but rolls it back."""
        if installers := graph.find(graph.listed_by.get(root.ref)):
            installer = installers[0].ref
            return Repair(
                f"{IF_MISTAKE} revert the change to {installer}, or apply it again once it has gone."
            )
        # With no number, Helm would go to the revision before this one.
        number = root.details.number if isinstance(root.details, Revision) else 0
        return Repair(
            "If the uninstall is a mistake, roll back once Helm has ended. "
            "That restores objects, but no data.",
            (f"{helm(root.ref, 'rollback')} {number}",),
        )

    def undo_change(self, graph: Graph, root: Node) -> Repair | None:
        if status_of(root) != "pending-upgrade":
            return None
        revisions = [secret.details for secret in graph.linked(LinkType.RECORDS, root.ref)]
        deployed = [one.number for one in revisions if isinstance(one, Revision) and one.status == "deployed"]
        if graph.listed_by.get(root.ref) or not deployed:
            return Repair(f"{IF_MISTAKE} revert the change that removed it from {root.ref}.")
        command = f"{helm(root.ref, 'rollback')} {max(deployed)}"
        return Repair("If the upgrade is a mistake, roll back once Helm has ended.", (command,))


def lists(graph: Graph, release: Node, node: Node) -> bool:
    """Whether an object that names a release is part of it. Its own marks decide until the record is read."""
    if (recorded := _recorded(graph, release)) is not _NOT_READ:
        return node.ref in recorded.members or node.ref in recorded.kept
    # Controllers copy annotations to what they create, as a Deployment does to its ReplicaSets.
    return not (node.marks.hook or any(owner.release == node.release for owner in graph.owners(node)))


def uninstall_by_helm_controller(graph: Graph, node: Node, user: str) -> Node | None:
    """The release for whose uninstall this user, as Flux's helm-controller, deletes the object.

    The object need not name that release. Another may have adopted it, or the install may have failed early.
    """
    if not may_be_helm_controller(graph, user):
        return None
    read = [ref for ref, recorded in tuple(graph.release_contents.items()) if node.ref in recorded.members]
    recording = [one for one in graph.find(read) if _recorded(graph, one) is not _NOT_READ]
    named = releases_named_by(graph, node)
    unread = (
        [] if any(Releases().is_changing(graph, one) for one in named) else _unread_uninstalls(graph, node)
    )
    for release in (*recording, *named, *unread):
        is_sender = any(acts_for(graph, one, user) for one in installers_of(graph, release.ref))
        if release.deleting and is_sender and Releases().deletes(graph, release, node):
            return release
    return None


def _unread_uninstalls(graph: Graph, node: Node) -> list[Node]:
    """The releases being uninstalled from an object's namespace, whose unread records may list it.

    A busy review may have to answer before it has read them, and a denial could never be taken back.
    """
    return [
        release
        for release in graph.of_kind(RELEASE)
        if release.deleting
        and _recorded(graph, release) is _NOT_READ
        and any(
            one.installation and node.ref.namespace in ("", one.installation.namespace)
            for one in installers_of(graph, release.ref)
        )
    ]


def uninstall_again(graph: Graph, release: Node) -> str:
    """The command that repeats an uninstall. A deleted HelmRelease does that itself, if it is asked to."""
    installer = _helm_release(graph, release.ref)
    if installer is None or not installer.deleting:
        return helm(release.ref, "uninstall")
    # Any new value is a request, and each attempt to uninstall changes the release's version.
    return kubectl(graph, "annotate", installer.ref, "--overwrite", f"{REQUESTED_AT}={release.version}")


def uninstall_without_hooks(graph: Graph, release: Ref) -> str:
    """The command that lets an uninstall skip its hooks. A commit cannot reach a deleted HelmRelease."""
    installer = _helm_release(graph, release)
    if installer is None or not installer.deleting:
        return helm(release, "uninstall", "--no-hooks")
    patch = unquoted({"uninstall": {"disableHooks": True}})
    return kubectl(graph, "patch", installer.ref, "--type=merge", "-p", f"spec: {patch}")


def _recorded(graph: Graph, release: Node) -> ReleaseContents:
    """The summary of the newest release record, or `_NOT_READ`: it is read only when a verdict needs it."""
    contents = graph.release_contents.get(release.ref)
    return contents if contents is not None and contents.uid == release.uid else _NOT_READ


def _helm_release(graph: Graph, release: Ref) -> Node | None:
    """The Flux HelmRelease that installs a release."""
    return next(iter(installers_of(graph, release)), None)
