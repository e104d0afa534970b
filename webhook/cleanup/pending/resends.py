"""Decides when to change a root's inventory, and when to ask its controller for a reconciliation.

While a delete is blocked, its entry stays out of the inventory. The Kustomization is then ready, and those
that depend on it go on: one of them may be about to remove the blocker. Once the delete is due, the entry is
put back. Flux may overwrite either change, so each step starts again from the status as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from webhook.cleanup.pending.standing import Standing, State
from webhook.cleanup.removal import Result, Status
from webhook.deployers.follow_up import Course, Progress, Resend
from webhook.graph.node import Node

# A delete that is due can fail all the same, as when another webhook refuses it. The pause before it is sent
# again doubles from the first of these up to the second.
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1, 300


@dataclass
class _Asked:
    """The reconciliations that have been requested for one pending delete.

    Each of the first three fields holds the time of the denial for which that request was last made. None of
    this is stored, so a new leader asks once more.
    """

    cleared: float = 0.0  # with the object taken out of the inventory
    resent: float = 0.0  # with the object in the inventory, once the delete was due
    checked: float = 0.0  # with the object in the inventory, if it has stayed there since
    pause: float = FIRST_PAUSE_SECONDS
    not_before: float = 0.0


class Step(NamedTuple):
    """What to do next for the pending deletes of one root."""

    resend: Resend
    ended: list[Standing]  # those that the root's status shows to be over
    cleared: list[Standing]
    resent: list[Standing]
    checked: list[Standing]


class Resends:
    """Plans the steps for all roots, and remembers those that were carried out."""

    def __init__(self) -> None:
        self._asked: dict[str, _Asked] = {}

    def keep_only(self, uids: set[str]) -> None:
        self._asked = {uid: asked for uid, asked in self._asked.items() if uid in uids}

    def next_step(self, root: Node, progress: Progress, standings: Sequence[Standing], now: float) -> Step:
        step = Step(Resend(), [], [], [], [])
        for standing in standings:
            if standing.course is Course.RESEND and standing.state in (State.WAITING, State.DUE):
                self._plan(step, root, progress, standing, now)
        # A root whose refused delete has ended in another way would stay stuck until its own next retry.
        states = {standing.state for standing in standings}
        # An heir may adopt the object before this root has even reported that its prune failed.
        will_fail = progress.is_applying and any(one.outcome is Status.ADOPTED for one in standings)
        is_stuck = root.deleting or progress.has_failed or will_fail
        is_freed = State.ENDED in states and State.PAUSED not in states and is_stuck
        if not (step.cleared or step.resent or step.checked or is_freed):
            return step
        return step._replace(
            resend=Resend(
                put_back=tuple(one.refusal.target for one in step.resent if not _is_listed(progress, one)),
                take_out=tuple(one.refusal.target for one in step.cleared if _is_listed(progress, one)),
                request=datetime.fromtimestamp(now, UTC).isoformat(),
            )
        )

    def _plan(self, step: Step, root: Node, progress: Progress, standing: Standing, now: float) -> None:
        """Add one pending delete to the list of `step` that it belongs in, if any."""
        asked, denied_at = self._asked.setdefault(standing.refusal.uid, _Asked()), standing.refusal.at
        is_listed, is_due = _is_listed(progress, standing), standing.state is State.DUE
        is_at_rest = not (progress.has_open_request or root.deleting)
        if not is_listed:
            asked.checked = 0.0
        if not progress.prunes:
            step.ended.append(standing.after(Result(Status.KEPT, f"{root.ref} no longer prunes")))
        elif is_listed and progress.is_ready and is_at_rest:
            # A ready root may list the object only because its entry has just been put back.
            if asked.checked == denied_at:
                step.ended.append(standing.after(Result(Status.ADOPTED, f"{root.ref} applies it again")))
            else:
                step.checked.append(standing)
        elif root.deleting and not is_listed:
            step.resent.append(standing)  # the root's last prune has to take it
        elif is_due:
            if (not is_listed or asked.resent != denied_at) and now >= asked.not_before:
                step.resent.append(standing)
        elif (
            progress.listed is not None and progress.has_failed and is_at_rest and asked.cleared != denied_at
        ):
            step.cleared.append(standing)

    def carried_out(self, step: Step, now: float) -> None:
        for standing in step.cleared:
            self._asked[standing.refusal.uid].cleared = standing.refusal.at
        for standing in (*step.resent, *step.checked):
            self._asked[standing.refusal.uid].checked = standing.refusal.at
        for standing in step.resent:
            asked = self._asked[standing.refusal.uid]
            if standing.state is State.DUE:
                asked.resent, asked.not_before = standing.refusal.at, now + asked.pause
                asked.pause = min(asked.pause * 2, MAX_PAUSE_SECONDS)


def _is_listed(progress: Progress, standing: Standing) -> bool:
    return progress.listed is None or standing.refusal.target in progress.listed
