"""A hook or a Lease that pruneguard means to delete, and the checks for that. When in doubt, it stays."""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from webhook.formatting.text import listing
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_against, mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import Identity
from webhook.graph.refs import Ref, namespace_ref
from webhook.hooks.sweep.leftovers import is_inherited, why_hook_stays
from webhook.hooks.sweep.usage import is_busy
from webhook.messages.losses import name_losses
from webhook.needs.view import View
from webhook.policy.judge import judge
from webhook.policy.verdict import Delete
from webhook.postponed.checks import absence, must_stay, unreadable, waiting_for
from webhook.postponed.claims import claimants_of
from webhook.postponed.states import Result, State


class Purpose(StrEnum):
    """Why pruneguard deletes. These are the label values of `pruneguard_swept_objects_total`."""

    SWEEP_HOOK = "hook"  # the hook's release has been uninstalled
    SWEEP_LEASE = "lease"  # a Pod of an uninstalled release held the Lease
    REPLACE_HOOK = "leftover"  # Helm is about to create a hook of the same name


class Cleanup(NamedTuple):
    """One delete that no user has sent: the object, the release that it is for, and why."""

    purpose: Purpose
    target: Ref
    uid: str
    release: Ref
    user: Identity  # who ran Helm, and has to have the right to delete the object
    listed: bool = False  # the release record lists the object as a hook
    enforced: bool = False  # the release's namespace was enforced when Helm ran
    version: int | None = None  # delete only this version of the object


def objection(view: View, removal: Cleanup, node: Node | None) -> Result | None:
    """Why the object may not be deleted now, or None if it may. `node` is the object as last read."""
    graph = view.graph
    if result := absence(graph, removal.target, removal.uid, node):
        return result
    assert node
    return (
        must_stay(node)
        or _wanted_by_others(graph, removal, node)
        or _paused_by_mode(graph, removal, node)
        or unreadable(graph, [refs.NAMESPACE, refs.SECRET, refs.POD])
        or _still_needed(view, removal, node)
    )


def _wanted_by_others(graph: Graph, removal: Cleanup, node: Node) -> Result | None:
    """Stops the removal if a release, an owner or a deployer wants the object, or a sweep may not take it."""
    if claimants := claimants_of(graph, node):
        return Result(State.ADOPTED, f"{listing(claimants)} manages it")
    if removal.purpose is Purpose.SWEEP_LEASE:
        return Result(State.ADOPTED, f"it is part of {node.release}") if node.release else None
    if removal.purpose is Purpose.SWEEP_HOOK and graph.get(removal.release):
        return Result(State.WAITING, f"{removal.release} is installed again")
    if not _is_hook_of_release(graph, removal, node):
        return Result(State.KEPT, "nothing on it ties it to the release")
    reason = why_hook_stays(graph, node)
    return Result(State.KEPT, reason) if reason else None


def _is_hook_of_release(graph: Graph, removal: Cleanup, node: Node) -> bool:
    """Whether the object is a hook of the removal's release, by its stamp or by the release record.

    Helm's ownership annotations prove nothing here: whoever may patch an object can write them.
    """
    if not node.marks.hook:
        return False
    if node.release not in (None, removal.release):
        return removal.listed and node.marks.stamped and is_inherited(graph, node, removal.release)
    return node.marks.stamped or (removal.listed and node.ref.namespace == removal.release.namespace)


def _paused_by_mode(graph: Graph, removal: Cleanup, node: Node) -> Result | None:
    """Pauses the removal unless the object is in enforce mode, or was until its release's Namespace went."""
    if reason := mode_against(graph, node, removal.release):
        return Result(State.PAUSED, reason)
    home_has_gone = graph.get(namespace_ref(removal.release.namespace)) is None
    was_enforced = removal.enforced and home_has_gone and not node.ref.namespace
    may_go = was_enforced or mode_of(graph, node) is Mode.ENFORCE
    return None if may_go else Result(State.PAUSED, "it is not opted in")


def _still_needed(view: View, removal: Cleanup, node: Node) -> Result | None:
    """Stops the removal if it would break a need or destroy something protected."""
    if is_busy(view.graph, node):
        return Result(State.WAITING, "it is in use")
    verdict = judge(replace(view, enforce_all=True), Delete(node))
    if verdict.losses:  # nobody has asked for this delete, so nobody is asked to confirm it
        lost = name_losses(view, verdict.losses)
        return Result(State.KEPT, f"it would destroy {lost}, and that is not confirmed")
    blockers = [hold.dependent.ref for hold in verdict.holds] or [removal.release]
    return waiting_for(blockers) if verdict.refuses else None
