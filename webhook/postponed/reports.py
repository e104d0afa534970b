"""What pruneguard says about a postponed delete that is not done."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.deployers.follow_up import Action
from webhook.deployers.lookup import deployer_for
from webhook.formatting.commands import command_line, kubectl, pruneguard_command, target_word
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.formatting.text import printable
from webhook.graph.graph import Graph
from webhook.graph.names import ALLOW_DELETE, REASON_PLACEHOLDER
from webhook.graph.records import Deferral
from webhook.graph.refs import CRD, NAMESPACE, Ref
from webhook.messages.losses import how_to_confirm
from webhook.messages.verdicts import explain, repair_lines
from webhook.needs.view import View
from webhook.policy.verdict import Outcome
from webhook.postponed.checks import DeleteStatus, verdict_on
from webhook.postponed.record import Postponed
from webhook.postponed.states import Result, State

# With these outcomes nobody is known to want the object, so deleting it is left to the user.
YOURS_TO_DELETE = (State.ABANDONED, State.UNLISTED)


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
        return command_line("pruneguard", "teardown", target_word(graph, target))
    flags = [] if propagation == "Background" else [f"--cascade={propagation.lower()}"]
    return kubectl(graph, "delete", target, *flags)


def command_for(view: View, status: DeleteStatus) -> str:
    """What the user runs to finish a delete that is left to them, or ""."""
    postponed = status.postponed
    if status.state is not State.LEFT:
        return ""
    if not status.is_refused:
        return status.command or command_to_finish(view.graph, postponed.target, postponed.stored.propagation)
    # A plain delete would be refused too. `teardown` shows what has to go first, and asks. But it would not
    # finish a root that has a command of its own.
    teardown = pruneguard_command(view.graph, "teardown", postponed.target, view.own_namespace)
    return "" if status.command else teardown


def command_to_keep(view: View, status: DeleteStatus) -> str:
    """What the user runs to keep the object. Empty if only a revert does that."""
    postponed = status.postponed
    if _comes_again(status):
        return deployer_for(postponed.source).keep_command(view.graph, postponed.target)
    return pruneguard_command(view.graph, "cancel", postponed.target, view.own_namespace)


def _comes_again(status: DeleteStatus) -> bool:
    """Whether the deployer would send the delete again even if it were cancelled."""
    is_open = status.action in (Action.RESEND, Action.WAIT)
    return is_open and not deployer_for(status.postponed.source).can_forget


def waiting_event(view: View, status: DeleteStatus) -> Event:
    """The Event that says why a delete is not done yet. If it would be denied again, it is that denial."""
    graph, postponed = view.graph, status.postponed
    node = graph.get(postponed.target)
    if postponed.is_deferred and not status.awaits_confirmation:
        return _event(graph, postponed, "DeferralOverdue", [f"is overdue: {status.reason}."])
    if node and status.state is State.WAITING and status.action is not Action.DELETE:
        verdict = verdict_on(view, postponed, node)
        if verdict.outcome is Outcome.DENY:
            # Say what the check has found. The awaited root may have begun a retry since, which hides its
            # failure, and no further Event is written while the check's result stays the same.
            if (checked := status.wait) and (current := verdict.wait):
                verdict.blocking = [checked if one is current else one for one in verdict.blocking]
            return Event(*_place(graph, postponed), "DeletePending", _text(explain(verdict)))
    keep = command_to_keep(view, status)
    other_way = ", or mark the object to stay" if _comes_again(status) else ", or drop the delete"
    undo = f"{IF_MISTAKE} revert the change that removed it{other_way if keep else ''}."
    repairs = [Repair(undo, (keep,) if keep else ())]
    if _comes_again(status) and status.state is State.WAITING and status.is_objected_to:
        marked_by = f"{ALLOW_DELETE}={REASON_PLACEHOLDER}"
        allow = kubectl(graph, "annotate", postponed.target, "--overwrite", marked_by)
        repairs.append(Repair("To go ahead regardless, give a reason on the live object.", (allow,)))
    elif node and status.awaits_confirmation:
        repairs.append(how_to_confirm(view, node))
    elif command := command_for(view, status):
        repairs.append(Repair("If it is meant, finish it yourself.", (command,)))
    elif status.state is State.LEFT:
        why = pruneguard_command(graph, "why", postponed.source, view.own_namespace)
        repairs.append(Repair("If it is meant, see what it takes to finish.", (why,)))
    advice = [f"  {line}" for repair in repairs for line in repair_lines(repair)]
    return _event(graph, postponed, "DeletePending", [f"is pending: {status.reason}.", *advice])


def dropped_event(graph: Graph, postponed: Postponed, result: Result) -> Event:
    """The Event for a delete that has ended, and has left its object."""
    if not postponed.is_deferred:
        return _event(graph, postponed, "PendingDeleteDropped", [f"is dropped: {result.reason}."])
    is_abandoned = result.state is State.ABANDONED
    said = f"is {'given up' if is_abandoned else 'cancelled'}: {result.reason}."
    if result.state in YOURS_TO_DELETE:
        command = command_to_finish(graph, postponed.target, postponed.stored.propagation)
        said += f" Once nothing needs it, it is yours to delete: {command}"
    return _event(graph, postponed, "DeferralAbandoned" if is_abandoned else "DeferralCancelled", [said])


def _event(graph: Graph, postponed: Postponed, reason: str, lines: list[str]) -> Event:
    """An Event whose first line goes on from the delete as its subject."""
    how = "deferred" if postponed.is_deferred else "sent"
    first = f"The delete of {postponed.target}, {how} for {postponed.source}, {lines[0]}"
    return Event(*_place(graph, postponed), reason, _text([first, *lines[1:]]))


def _text(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))


def _place(graph: Graph, postponed: Postponed) -> tuple[Ref, str]:
    """What an Event is about: a pending delete's root, such as its Kustomization, or else the object.

    `flux events` shows only the Events whose `involvedObject` is one of Flux's objects, from any source.
    """
    source, deployer = postponed.source, deployer_for(postponed.source)
    root = deployer.asked_through(graph, source) if deployer.stored_as else graph.get(source)
    return (root.ref, root.uid) if root and not postponed.is_deferred else (postponed.target, postponed.uid)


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
