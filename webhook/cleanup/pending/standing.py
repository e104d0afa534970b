"""Works out where a pending delete stands, from the graph alone. The leader and `status` both use it."""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from webhook.cleanup.checks import MAX_BLOCKERS, absence, objection, unreadable
from webhook.cleanup.pending.record import takes_what_was_kept
from webhook.cleanup.removal import Removal, Result, Status
from webhook.cleanup.reports import command_to_finish
from webhook.deployers.follow_up import Course, FollowUp
from webhook.deployers.lookup import deployer_for, stored_kind
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.text import listing
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import Refusal
from webhook.graph.refs import Ref
from webhook.messages.handover import wait_reason
from webhook.messages.losses import name_losses
from webhook.needs.view import View
from webhook.policy.handover.waits import Wait
from webhook.policy.verdict import Delete, Outcome, Verdict, judge


class State(StrEnum):
    """The state of a pending delete. All but the last are public, in `status -o json` and in a metric."""

    WAITING = "waiting"  # the verdict still refuses it, or its deployer cannot go on yet
    PAUSED = "paused"  # pruneguard is switched off for the object
    DUE = "due"  # nothing blocks it, so it is about to be sent again
    LEFT = "left"  # nobody is going to send it again
    ENDED = "ended"  # the object has gone, or is to stay


class Standing(NamedTuple):
    """Where one pending delete stands."""

    refusal: Refusal
    state: State
    reason: str = ""  # completes "The object is not deleted, because ..."
    course: Course = Course.WAIT
    blockers: tuple[Ref, ...] = ()
    command: str = ""  # with LEFT, what the user runs to finish it
    outcome: Status | None = None  # with ENDED
    wait: Wait | None = None  # set while it waits for a hand-over

    def after(self, result: Result) -> "Standing":
        """This pending delete, once a check or a delete has had that result."""
        if result.status.goes_on:
            return self._replace(state=State(result.status), reason=result.reason, blockers=result.blockers)
        return self._replace(state=State.ENDED, reason=result.reason, outcome=result.status)


def standing_of(view: View, refusal: Refusal, switched_off: str = "") -> Standing:
    """Judge a pending delete again. `switched_off`, if set, says why pruneguard is off in the cluster."""
    graph, node = view.graph, view.graph.get(refusal.target)
    standing = Standing(refusal, State.DUE, "nothing blocks it any more")
    if result := absence(graph, refusal.target, refusal.uid, node):
        return standing.after(result)
    assert node
    # An object of a kind that cannot be listed is missing from the graph, but may well exist.
    if unread := sorted({stored_kind(refusal.source), *refusal.kinds} & graph.unread.keys()):
        return standing.after(unreadable(unread)._replace(blockers=refusal.blockers))
    follow_up = deployer_for(refusal.source).follow_up(graph, refusal, node)
    if follow_up.course in (Course.WANTED, Course.KEPT):
        outcome = Status.ADOPTED if follow_up.course is Course.WANTED else Status.KEPT
        return standing.after(Result(outcome, follow_up.reason))
    if result := takes_what_was_kept(view, refusal, node):
        return standing.after(result)
    if follow_up.course is Course.DELETE and view.now > refusal.expires_at:
        follow_up = FollowUp(Course.REPORT, "it has waited too long for pruneguard to send it itself")
    verdict = verdict_on(view, refusal, node)
    standing, blocked = standing._replace(course=follow_up.course, wait=verdict.wait), _blocked(view, verdict)
    if follow_up.course is Course.REPORT:
        return _left(view, standing, follow_up, blocked)
    if paused := switched_off or why_paused(graph, refusal, node):
        return standing.after(Result(Status.PAUSED, paused, blocked.blockers if blocked else ()))
    if follow_up.course is Course.WAIT:
        return standing.after(blocked or Result(Status.WAITING, follow_up.reason))
    if follow_up.course is Course.DELETE:
        blocked = objection(view, Removal.pending(refusal), node)
    return standing.after(blocked) if blocked else standing


def verdict_on(view: View, refusal: Refusal, node: Node) -> Verdict:
    """The verdict that the delete would get now. Switching a dependent off does not make the delete safe."""
    delete = Delete(node, refusal.user, refusal.propagation == "Orphan")
    return judge(replace(view, enforce_all=True), delete)


def _blocked(view: View, verdict: Verdict) -> Result | None:
    """Why the delete would be denied again, whichever rule says so. One that would be deferred may go on."""
    if verdict.outcome is not Outcome.DENY or not verdict.blocking:
        return None
    if wait := verdict.wait:
        awaited = tuple(one.node.ref for one in wait.awaited[:MAX_BLOCKERS])
        return Result(Status.WAITING, wait_reason(view, wait), awaited)
    if verdict.losses:
        lost = name_losses(view, verdict.losses)
        return Result(Status.WAITING, f"it would destroy {lost}, and that is not confirmed")
    if blockers := tuple(dict.fromkeys(hold.dependent.ref for hold in verdict.holds))[:MAX_BLOCKERS]:
        return Result(Status.WAITING, f"it waits for {listing(blockers)}", blockers)
    finding = verdict.blocking[0]
    return Result(Status.WAITING, f"it would remove {finding.chain[-1].ref}, which {finding.reason}")


def why_paused(graph: Graph, refusal: Refusal, node: Node) -> str:
    """Why the delete is paused, or "": the object is `off`, or since the denial is `audit` or unlabelled."""
    mode = mode_of(graph, node)
    if mode is Mode.OFF or (mode is Mode.AUDIT and refusal.mode != mode):
        return f"its mode is {mode}"
    return "it is no longer opted in" if mode is None and refusal.mode == Mode.ENFORCE else ""


def _left(view: View, standing: Standing, follow_up: FollowUp, blocked: Result | None) -> Standing:
    refusal, left = standing.refusal, standing._replace(state=State.LEFT, reason=follow_up.reason)
    if blocked is None:
        command = follow_up.command or command_to_finish(view.graph, refusal.target, refusal.propagation)
        return left._replace(command=command)
    # A plain delete would be refused too. `teardown` shows what has to go first, and asks.
    teardown = pruneguard_command(view.graph, "teardown", refusal.target, view.own_namespace)
    return left._replace(
        reason=f"{left.reason}, and {blocked.reason}",
        blockers=blocked.blockers,
        command="" if follow_up.command else teardown,  # to delete the object would not finish its root
    )
