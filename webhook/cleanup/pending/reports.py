"""The Events about a pending delete."""

from webhook.cleanup.pending.standing import Standing, State, verdict_on
from webhook.cleanup.reports import Event
from webhook.deployers.follow_up import Course
from webhook.deployers.lookup import deployer_for
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.repair import IF_MISTAKE, Repair
from webhook.formatting.text import printable
from webhook.graph.graph import Graph
from webhook.graph.records import Refusal
from webhook.messages.verdicts import explain, repair_lines
from webhook.needs.view import View
from webhook.policy.verdict import Outcome


def pending_event(view: View, standing: Standing) -> Event:
    """The Event that says why a delete is still pending. If it would be denied again, it is that denial."""
    graph, refusal = view.graph, standing.refusal
    node = graph.get(refusal.target)
    if node and standing.state is State.WAITING and standing.course is not Course.DELETE:
        verdict = verdict_on(view, refusal, node)
        if verdict.outcome is Outcome.DENY:
            return _event(graph, refusal, "DeletePending", explain(verdict))
    cancel = pruneguard_command(graph, "cancel", refusal.target, view.own_namespace)
    repairs = [Repair(f"{IF_MISTAKE} revert the change that removed it, or drop the delete.", (cancel,))]
    if standing.command:
        repairs.append(Repair("If it is meant, finish it yourself.", (standing.command,)))
    elif standing.state is State.LEFT:
        why = pruneguard_command(graph, "why", refusal.source, view.own_namespace)
        repairs.append(Repair("If it is meant, see what it takes to finish.", (why,)))
    advice = [f"  {line}" for repair in repairs for line in repair_lines(repair)]
    return _event(
        graph, refusal, "DeletePending", [f"{_subject(refusal)} is pending: {standing.reason}.", *advice]
    )


def given_up_event(graph: Graph, refusal: Refusal, reason: str) -> Event:
    """For a pending delete that has ended, and has left its object."""
    return _event(graph, refusal, "PendingDeleteDropped", [f"{_subject(refusal)} is dropped: {reason}."])


def _subject(refusal: Refusal) -> str:
    return f"The delete of {refusal.target}, sent for {refusal.source},"


def _event(graph: Graph, refusal: Refusal, reason: str, lines: list[str]) -> Event:
    """An Event on the Kustomization, HelmRelease or other root, or on the object if there is none.

    `flux events` shows only the Events whose `involvedObject` is one of Flux's objects, from any source.
    """
    deployer = deployer_for(refusal.source)
    root = deployer.asked_through(graph, refusal.source) if deployer.stored_as else graph.get(refusal.source)
    about = (root.ref, root.uid) if root else (refusal.target, refusal.uid)
    return Event(*about, reason, "\n".join(map(printable, lines)))
