"""How a `helm uninstall` will end. Helm never retries a delete, so a hold has to be foreseen."""

from webhook.graph.node import Node
from webhook.graph.records import Refusal, Uninstall
from webhook.graph.refs import Ref
from webhook.graph.releases import release_of, uninstalls
from webhook.needs.cascade import Cascade, contents
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.holds import Hold
from webhook.policy.rules import final_holds


def is_kubernetes_controller(user: str) -> bool:
    """They remember a 404 as "this kind cannot be deleted", and they retry a denial anyway."""
    account = user.removeprefix("system:serviceaccount:kube-system:")
    if account != user:
        return account.endswith(("-controller", "-collector"))
    return user.startswith(("system:kube-", "system:node:"))


def uninstall_by(view: View, node: Node, user: str) -> Node | None:
    """The release, if this user has set it `uninstalling` and its uninstall deletes the object."""
    release = release_of(view.graph, node)
    if release is None or not release.deleting or not uninstalls(view.graph, release, node):
        return None
    begun = view.graph.records.get(Uninstall, release.uid)
    return release if begun and begun.user == user and not is_kubernetes_controller(user) else None


def refused_members(view: View, release: Node, *, defer: bool) -> dict[Ref, list[Hold]]:
    """The members whose blockers the uninstall does not remove; without deferral, all that are held."""
    pending = contents(view, release)
    while True:
        needs = Needs(view)
        held: dict[Ref, list[Hold]] = {}
        freed: set[Ref] = set()
        for member in pending:
            cascade = Cascade(view, member)
            holds = [hold for hold in final_holds(needs, cascade) if hold.blocks]
            if lasting := [hold for hold in holds if not (defer and _ends_unaided(needs, hold, release))]:
                held[member.ref] = lasting
            else:
                freed.update(cascade.nodes)
        if not (defer and held and freed):
            return held
        view = view.without(freed - held.keys())
        pending = [member for member in pending if member.ref in held]


def _ends_unaided(needs: Needs, hold: Hold, release: Node) -> bool:
    deletion_path = needs.ancestry.deletion_path(hold.dependent, unattended=True)
    elsewhere = deletion_path is not None and all(parent.node.ref != release.ref for parent in deletion_path)
    return hold.need.relation.transient or elsewhere


def is_hook_need(view: View, release: Node, node: Node) -> bool:
    manifest = view.graph.release_contents.get(release.ref)
    return manifest is not None and manifest.uid == release.uid and node.ref in manifest.hook_needs


def attempt_has_failed(view: View, release: Node) -> bool:
    refusals = view.graph.records.all(Refusal)
    return any(refusal.source == release.ref and refusal.attempt == release.version for refusal in refusals)
