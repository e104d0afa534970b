"""Which teardown has sent a delete, and which finalizers are worth a delay.

Only a teardown's own deletes are delayed: they are sent again, or can be deferred. A controller that deletes
its own children is never kept waiting.
"""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.deployers.base import is_kubernetes_controller, may_be_garbage_collector
from webhook.deployers.lookup import deployer_for
from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.modes import opted_in
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.records import Deferral, Uninstall
from webhook.graph.refs import Ref, is_kubernetes_kind, namespace_ref
from webhook.graph.releases import release_of
from webhook.needs.cascade import FOREGROUND
from webhook.needs.controllers.lost import was_removed
from webhook.needs.finalizers import Certainty
from webhook.needs.index import Need, Needs
from webhook.policy.holds import Hold, mode_of_need
from webhook.policy.verdict import Case
from webhook.profiles.core import account_named


class Teardown(NamedTuple):
    """An uninstall, or the deletion of a Namespace or of a deployer's root, which has begun."""

    since: float
    members: Iterable[Ref] = ()  # what a deployer deletes in it
    namespace: str = ""  # set for a Namespace's deletion


def deployers_teardown(case: Case) -> Teardown | None:
    """The uninstall or the root's deletion that has sent the delete. In a preview, any that takes it."""
    view, root, user = case.needs.view, case.root, case.user
    graph, deferral = view.graph, view.graph.records.get(Deferral, root.uid)
    release = case.uninstalled_release or (None if user else release_of(graph, root))
    members = graph.by_release.get(root.release) if root.release else ()
    if release and release.deleting:
        begun = graph.records.get(Uninstall, release.uid)
        return Teardown(begun.at if begun else view.now, members)
    # The leader's check counts, which enforces all. A new delete does not, even from whoever ran Helm.
    if deferral and (view.enforce_all or not user):
        return Teardown(deferral.at, members)
    for above in case.needs.ancestry.listed_by(root):
        deployer = deployer_for(above.ref)
        is_sender = not user or (
            deployer.is_sender(graph, above, user) and not is_kubernetes_controller(user)
        )
        if above.deleting and is_sender and deployer.can_be_ordered(above):
            return Teardown(above.deleted_at, deployer.listed(graph, above))
    return None


def namespace_teardown(case: Case) -> Teardown | None:
    """The deletion of the object's Namespace, if Kubernetes sends the delete and no owner waits for it."""
    view, root, user = case.needs.view, case.root, case.user
    namespace = view.get(namespace_ref(root.ref.namespace))
    if namespace is None or not namespace.deleting or (user and not is_kubernetes_controller(user)):
        return None
    owners = view.graph.owners(root) if may_be_garbage_collector(user) else ()
    is_awaited = any(FOREGROUND in owner.finalizers for owner in owners)
    return None if is_awaited else Teardown(namespace.deleted_at, namespace=namespace.ref.name)


def working_controllers(needs: Needs, node: Node) -> list[Node] | None:
    """The workloads that are going to finalize a custom resource; none if those run outside the cluster.

    None if it has no such finalizer, or if its controller has gone or is stopped: a delay helps nobody then.
    Rights alone show neither: a needless delay ends, and a missing one strands the resource for good.
    """
    if is_kubernetes_kind(node.ref.kind) or Flag.MOVED in node.flags:
        return None
    finalizers, found = needs.edges.finalizers, None
    for name in (one for one in node.finalizers if not is_kubernetes_own(one)):
        controllers = finalizers.controllers(node, name)
        running = [one for one in controllers.workloads if not one.has_finished]
        is_known = controllers.certainty is not Certainty.GUESSED and controllers.workloads
        if running or not (is_known or was_removed(needs.view, finalizers, node, name)):
            found = [*(found or ()), *running]
    return found


def delay_for(case: Case, need: Need, since: float, seconds: float) -> Hold | None:
    """The hold for a guessed need. It ends `seconds` after `since`, or after the dependent's own delete."""
    needs, dependent, view = case.needs, need.dependent, case.needs.view
    controllers = working_controllers(needs, dependent)
    if controllers is None or view.now >= min(since, dependent.deleted_at or since) + seconds:
        return None
    # An operator's account can look like a deployer's, which may impersonate any.
    if any(account_named(case.user) in one.targets(LinkType.RUNS_AS) for one in controllers):
        return None
    return hold_if_opted_in(case, need)


def hold_if_opted_in(case: Case, need: Need) -> Hold | None:
    """The hold on the deleted object for a need, unless the need's dependent is not opted in."""
    needs = case.needs
    mode = Mode.ENFORCE if needs.view.enforce_all else mode_of_need(needs, need, case.root)
    return Hold.of(needs, need, (case.root,), mode) if mode and opted_in(mode) else None
