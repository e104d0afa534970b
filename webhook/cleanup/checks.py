"""The checks that every one of pruneguard's own deletes has to pass. When in doubt, the object stays."""

from dataclasses import replace

from webhook.cleanup.claims import claimants_of, workloads_using
from webhook.cleanup.deferrals import change_since
from webhook.cleanup.leftover_hooks import is_inherited, why_hook_stays
from webhook.cleanup.pending.record import change_since_refusal
from webhook.cleanup.removal import Purpose, Removal, Result, Status
from webhook.cleanup.usage import is_busy
from webhook.formatting.text import listing
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of, namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import Deferral
from webhook.graph.refs import Ref, namespace_ref
from webhook.messages.losses import name_losses
from webhook.needs.view import View
from webhook.policy.verdict import Delete, judge

MAX_BLOCKERS = 5


def objection(view: View, removal: Removal, node: Node | None) -> Result | None:
    """Why the object may not be deleted now, or None if it may. `node` is the object as last read."""
    if result := absence(view.graph, removal.target, removal.uid, node):
        return result
    assert node
    # The checks that end a removal for good come before those that only pause it. So an object that has been
    # adopted is noticed even while its mode is off.
    checks = (_must_stay, _wanted_by_others, _paused_by_mode, _rests_on_unread_kinds, _still_needed)
    return next(filter(None, (check(view, removal, node) for check in checks)), None)


def absence(graph: Graph, target: Ref, uid: str, node: Node | None) -> Result | None:
    """The result if the object with that UID has gone, is going or cannot be read. None if it is live."""
    if node is None:
        return unreadable([target.kind]) if target.kind in graph.unread else Result(Status.GONE)
    if node.uid != uid:
        return Result(Status.REPLACED)
    return Result(Status.GONE) if node.deleting else None


def _must_stay(_view: View, _removal: Removal, node: Node) -> Result | None:
    if node.ref in refs.SYSTEM_NAMESPACE_REFS:
        return Result(Status.KEPT, "it is a system Namespace")
    return Result(Status.KEPT, "it is marked to be kept") if node.marks.keep else None


def _wanted_by_others(view: View, removal: Removal, node: Node) -> Result | None:
    """Stops the removal if a release, an owner or a deployer wants the object, or a sweep may not take it."""
    graph = view.graph
    if removal.deferral and removal.refusal:
        return change_since_refusal(view, removal.refusal, removal.deferral, node)
    if removal.deferral:
        return change_since(view, removal.deferral, node)
    if claimants := claimants_of(graph, node):
        return Result(Status.ADOPTED, f"{listing(claimants)} manages it")
    if removal.purpose is Purpose.SWEEP_LEASE:
        return Result(Status.ADOPTED, f"it is part of {node.release}") if node.release else None
    if removal.purpose is Purpose.SWEEP_HOOK and graph.get(removal.release):
        return Result(Status.WAITING, f"{removal.release} is installed again")
    if not _is_hook_of_release(graph, removal, node):
        return Result(Status.KEPT, "nothing on it ties it to the release")
    reason = why_hook_stays(graph, node)
    return Result(Status.KEPT, reason) if reason else None


def _is_hook_of_release(graph: Graph, removal: Removal, node: Node) -> bool:
    """Whether the object is a hook of the removal's release, by its stamp or by the release record.

    Helm's ownership annotations prove nothing here: whoever may patch an object can write them.
    """
    if not node.marks.hook:
        return False
    if node.release not in (None, removal.release):
        return removal.listed and node.marks.stamped and is_inherited(graph, node, removal.release)
    return node.marks.stamped or (removal.listed and node.ref.namespace == removal.release.namespace)


def _paused_by_mode(view: View, removal: Removal, node: Node) -> Result | None:
    """Pauses the removal unless the object is in enforce mode, or was until its release's Namespace went."""
    graph, home = view.graph, removal.release.namespace
    if reason := switched_off(graph, node, removal.release):
        return Result(Status.PAUSED, reason)
    if mode_of(graph, node) is Mode.ENFORCE:
        return None
    # The object has no mode now. It may have had one from its release's Namespace, which people often delete
    # right after the uninstall.
    home_has_gone = graph.get(namespace_ref(home)) is None
    if deferral := removal.deferral:
        # An object can also lose its mode while that Namespace is still enforced. With Flux's
        # `targetNamespace`, only the HelmRelease links the two, and that has gone.
        home_allows = home_has_gone or namespace_mode(graph, home) is Mode.ENFORCE
        # An object that never had a mode may go. Its delete was deferred for an enforced dependent elsewhere.
        may_go = not deferral.enforced or (home_allows and _inherits_mode(graph, node, deferral))
    else:
        may_go = removal.enforced and home_has_gone and not node.ref.namespace
    return None if may_go else Result(Status.PAUSED, "it is not opted in")


def _inherits_mode(graph: Graph, node: Node, deferral: Deferral) -> bool:
    """Whether the object is cluster-scoped, or is in a Namespace that is part of its release."""
    namespace = graph.get(namespace_ref(node.ref.namespace)) if node.ref.namespace else node
    return namespace is None or namespace.release == deferral.owner


def switched_off(graph: Graph, node: Node, release: Ref) -> str:
    """The reason to pause, if the object or its release's namespace is set to `off` or `audit`. Else ""."""
    if (mode := mode_of(graph, node)) in (Mode.OFF, Mode.AUDIT):
        return f"its mode is {mode}"
    if (mode := namespace_mode(graph, release.namespace)) in (Mode.OFF, Mode.AUDIT):
        return f"the mode of Namespace {release.namespace} is {mode}"
    return ""


def _rests_on_unread_kinds(view: View, removal: Removal, node: Node) -> Result | None:
    """Makes the removal wait while a kind that the checks rely on cannot be listed.

    An object of such a kind is missing from the graph, but may well exist.
    """
    kinds = {refs.NAMESPACE, refs.SECRET, *(removal.deferral.kinds if removal.deferral else [refs.POD])}
    kinds.update(kind for kind, _ in scopes_taken_by(view.graph, node))
    unread = sorted(kinds & view.graph.unread.keys())
    return unreadable(unread) if unread else None


def scopes_taken_by(graph: Graph, node: Node) -> list[tuple[str, str]]:
    """The lists to read in order to see all that goes with a Namespace or a CRD. Empty for other objects.

    Each is a kind with a namespace, or with "" for all namespaces.
    """
    if isinstance(node.details, refs.ApiKind):
        return [(node.details.kind, "")]
    if node.ref.kind != refs.NAMESPACE:
        return []
    kinds = (kind for kind in tuple(graph.kinds.values()) if kind.namespaced)
    return [(kind.kind, node.ref.name) for kind in kinds if kind.kind not in refs.UNINDEXED]


def unreadable(kinds: list[str]) -> Result:
    """The result for a removal that has to wait until these kinds can be listed."""
    return Result(Status.WAITING, f"{listing(kinds)} cannot be listed")


def _still_needed(view: View, removal: Removal, node: Node) -> Result | None:
    """Stops the removal if it would break a need or destroy something protected.

    It is judged as enforce mode would: switching a dependent off does not make its provider safe to delete.
    """
    deferral: Deferral | None = removal.deferral
    if deferral is None and is_busy(view.graph, node):
        return Result(Status.WAITING, "it is in use")
    delete = Delete(node, deferral.user, deferral.propagation == "Orphan") if deferral else Delete(node)
    verdict = judge(replace(view, enforce_all=True), delete)
    if verdict.losses:
        # A user has asked for a deferred delete, so it waits for a confirmation. Nobody has asked for a
        # sweep, so that gives up.
        reason = f"it would destroy {name_losses(view, verdict.losses)}, and that is not confirmed"
        return Result(Status.WAITING if deferral else Status.KEPT, reason)
    blockers = [hold.dependent.ref for hold in verdict.holds] if verdict.refuses else []
    if deferral and not (verdict.refuses or node.marks.override):
        # Any workload that still uses the object is being deleted too. Wait until it has gone: a reinstall
        # could yet adopt it, and it would then need the object.
        blockers = [workload.ref for workload in workloads_using(view.graph, node)]
    if not (verdict.refuses or blockers):
        return None
    named = tuple(dict.fromkeys(blockers))[:MAX_BLOCKERS]
    return Result(Status.WAITING, f"it waits for {listing(named or [removal.release])}", named)
