"""How to get back when a refused or deferred delete was a mistake."""

from collections.abc import Iterable

from webhook.formatting.commands import Repair, helm, merge_patch, pruneguard_command
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.refs import RELEASE, Ref, namespace_ref
from webhook.graph.releases import release_of, status_of
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.planning.suspension import end_prune_patch

_IF = "If this is a mistake,"


def way_back(needs: Needs, node: Node) -> Repair:
    """For the object whose delete was refused. The answer depends on what sent that delete."""
    view, ancestry = needs.view, needs.ancestry
    deletion_path = ancestry.deletion_path(node)
    if view.terminating(node.ref.namespace):
        return Repair(f"{_IF} copy what you need: {namespace_ref(node.ref.namespace)} cannot be kept now.")
    if deletion_path:
        return _call_off(needs, deletion_path[-1].node)
    if deletion_path is not None and not ancestry.deferred(node):
        return Repair(f"{_IF} remove its ownerReferences, or the garbage collector will try again.")
    release = release_of(view.graph, node)
    if release and status_of(release) == "pending-upgrade":
        return _undo_upgrade(needs, release)
    if ancestry.listed_by(node) or view.find(node.targets(LinkType.TRACKED_BY)):
        return Repair("If a commit removed it by mistake, revert that commit.")
    return Repair(f"{_IF} leave it at that: a refused delete has nothing to undo.")


def undo_uninstall(needs: Needs, release: Node) -> Repair:
    """For a release that is `uninstalling`. Helm refuses to upgrade one, but rolls it back."""
    if installers := needs.ancestry.listed_by(release):
        return Repair(f"{_IF} revert the change to {installers[0].ref}, or apply it again once it has gone.")
    # With no number, Helm would go to the revision before this one.
    number = release.facts.number if isinstance(release.facts, Revision) else 0
    return Repair(
        "If the uninstall is a mistake, roll back once Helm has ended. That restores objects, but no data.",
        (f"{helm(release.ref, 'rollback')} {number}",),
    )


def undo_deferral(view: View, targets: Iterable[Ref]) -> Repair:
    """`targets` are objects whose deletes are deferred, or their release."""
    return Repair(
        "If the uninstall is a mistake, cancel what is deferred, and install the release again.",
        tuple(pruneguard_command(view.graph, "cancel", ref, view.own_namespace) for ref in targets),
    )


def _call_off(needs: Needs, origin: Node) -> Repair:
    """`origin` is the object above the refused one whose deletion has begun."""
    if origin.ref.kind == RELEASE:
        return undo_uninstall(needs, origin)
    if needs.ancestry.deferred(origin) and not origin.deleting:
        return undo_deferral(needs.view, [origin.ref])
    if origin.deleting and (patch := end_prune_patch(origin.ref)):
        return Repair(
            f"{_IF} end the prune, which keeps what is left, and then put {origin.ref} back.",
            (merge_patch(needs.view.graph, origin.ref, patch),),
        )
    return Repair(f"{_IF} put {origin.ref} back once it has gone: its deletion cannot be called off.")


def _undo_upgrade(needs: Needs, release: Node) -> Repair:
    revisions = [secret.facts for secret in needs.view.linked(LinkType.RECORDS, release.ref)]
    deployed = [one.number for one in revisions if isinstance(one, Revision) and one.status == "deployed"]
    if needs.ancestry.listed_by(release) or not deployed:
        return Repair(f"{_IF} revert the change that removed it from {release.ref}.")
    command = f"{helm(release.ref, 'rollback')} {max(deployed)}"
    return Repair("If the upgrade is a mistake, roll back once Helm has ended.", (command,))
