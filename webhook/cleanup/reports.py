"""What pruneguard says about a delete that it has not carried out."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.cleanup.removal import Removal, Result, Status
from webhook.formatting.commands import kubectl, pruneguard_command, shell_word, target_word
from webhook.formatting.text import printable
from webhook.graph.graph import Graph
from webhook.graph.records import Deferral
from webhook.graph.refs import CRD, NAMESPACE, Ref

# With these outcomes nobody is known to want the object, so deleting it is left to the user.
YOURS_TO_DELETE = (Status.ABANDONED, Status.UNLISTED)


class Event(NamedTuple):
    """The content of a Kubernetes Event: the object that it is about, its reason and its message."""

    about: Ref
    uid: str
    reason: str
    message: str


def command_to_finish(graph: Graph, target: Ref, propagation: str) -> str:
    """What the user runs in place of a deferred delete.

    A Namespace or a CRD may gain contents before the command is pasted. For those it is `teardown`, which
    shows what it would take and asks first.
    """
    if target.kind in (NAMESPACE, CRD):
        return f"pruneguard teardown {shell_word(target_word(graph, target))}"
    flags = [] if propagation == "Background" else [f"--cascade={propagation.lower()}"]
    return kubectl(graph, "delete", target, *flags)


def event_for(graph: Graph, removal: Removal, result: Result) -> Event:
    """The Event for a removal that has ended without deleting its object, or for an overdue deferral."""
    target, release = removal.target, removal.release
    if removal.deferral is None:
        message = f"left after the uninstall of {release}: {target} ({result.reason})"
        return Event(release, "", "LeftoversKept", printable(message))
    reason, state = "DeferralCancelled", "is cancelled"
    if result.status.goes_on:
        reason, state = "DeferralOverdue", "is overdue"
    elif result.status is Status.ABANDONED:
        reason, state = "DeferralAbandoned", "is given up"
    message = f"The delete of {target}, deferred for {release}, {state}: {result.reason}."
    if result.status in YOURS_TO_DELETE:
        command = command_to_finish(graph, target, removal.deferral.propagation)
        message += f" Once nothing needs it, it is yours to delete: {command}"
    return Event(target, removal.uid, reason, printable(message))


def left_to_user(graph: Graph, home: str) -> Iterator[str]:
    """Lines that name the deletes which nobody carries out once pruneguard has gone from namespace `home`."""
    deferrals = sorted(graph.records.all(Deferral), key=lambda one: one.at)
    if deferrals:
        yield "These deletes are still deferred. Once pruneguard has gone, they are yours to carry out:"
    for deferral in deferrals:
        blockers = ", ".join(map(str, deferral.blockers))
        yield printable(f"  {deferral.target} of {deferral.release}, once these have gone: {blockers}")
        yield f"    {command_to_finish(graph, deferral.target, deferral.propagation)}"
    pending = sorted(graph.records.all_pending(), key=lambda one: one.since)
    if pending:
        yield "These deletes were refused, and are still pending. Their deployers may not send them again:"
    for refusal in pending:
        yield printable(f"  {refusal.target} of {refusal.source}")
        yield f"    {pruneguard_command(graph, 'teardown', refusal.target, home)}"
    yield from unreadable_records(graph, home)


def unreadable_records(graph: Graph, home: str) -> Iterator[str]:
    """A line for each ConfigMap in pruneguard's namespace, `home`, whose record cannot be read."""
    for name, cause in sorted(graph.records.unreadable.items()):
        yield printable(f"ConfigMap {home}/{name} may hold a deferred delete, but is ignored: {cause}.")
