"""Works out the state of each delete that pruneguard has deferred."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from webhook.cleanup.checks import objection
from webhook.cleanup.removal import Removal
from webhook.cli.snapshot import Snapshot
from webhook.formatting.commands import pruneguard_command
from webhook.graph.records import Deferral
from webhook.graph.refs import Ref


class DeferralState(StrEnum):
    """Where a deferred delete stands. These are the values of `state` in the JSON output."""

    WAITING = "waiting"  # something still needs the object, or cannot be read
    PAUSED = "paused"  # the mode is not enforce, or the webhook is not registered
    DUE = "due"  # the leader is about to carry out the delete, or to give it up


class Deferred(NamedTuple):
    """A deferred delete, and why it has not been carried out yet."""

    deferral: Deferral
    state: DeferralState
    reason: str
    blockers: tuple[Ref, ...]
    cancel: str  # the command that drops it


def deferred_deletes(snapshot: Snapshot, own_namespace: str) -> Iterator[Deferred]:
    """Each deferred delete, with the state that the leader's own checks give it now."""
    graph, view = snapshot.graph, snapshot.view()
    for deferral in sorted(graph.records.all(Deferral), key=lambda one: (one.release, one.target)):
        result = objection(view, Removal.deferred(deferral), graph.get(deferral.target))
        state = DeferralState.DUE
        reason = "the leader ends it in a moment, unless it is down or runs with --audit-only"
        if result and result.status.goes_on:
            state, reason = DeferralState(result.status), result.reason
        if snapshot.webhook_registered is False:
            state, reason = DeferralState.PAUSED, "pruneguard's webhook is not registered"
        # The checks stopped before the verdict, so show the recorded blockers that may still exist.
        if result and result.status.goes_on and not result.blockers:
            blockers = tuple(ref for ref in deferral.blockers if graph.get(ref) or ref.kind in graph.unread)
        else:
            blockers = result.blockers if result else ()
        cancel = pruneguard_command(graph, "cancel", deferral.target, own_namespace)
        yield Deferred(deferral, state, reason, blockers, cancel)
