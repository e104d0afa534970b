"""Decides when to change a root's inventory, and when to ask its controller for a reconciliation.

While a delete is blocked, its entry stays out of the inventory. The Kustomization is then ready, and those
that depend on it go on: one of them may be about to remove the blocker. Once the delete is due, the entry is
put back. Flux may overwrite either change, so each step starts again from the status as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from webhook.deployers.follow_up import Action, Resend
from webhook.graph.node import Node
from webhook.graph.progress import Progress
from webhook.postponed.checks import DeleteStatus
from webhook.postponed.states import Result, State

# A delete that is due can fail all the same, as when another webhook refuses it. The pause before it is sent
# again doubles from the first of these up to the second.
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1, 300


@dataclass
class Backoff:
    """A pause between requests that doubles each time."""

    pause: float = FIRST_PAUSE_SECONDS
    not_before: float = 0.0

    def start(self, now: float) -> None:
        self.not_before, self.pause = now + self.pause, min(self.pause * 2, MAX_PAUSE_SECONDS)


@dataclass
class _Asked(Backoff):
    """The reconciliations that have been requested for one pending delete.

    Each field holds the time of the denial for which that request was last made. None of this is stored, so
    a new leader asks once more.
    """

    cleared: float = 0.0  # with the object taken out of the inventory
    resent: float = 0.0  # with the object in the inventory, once the delete was due
    checked: float = 0.0  # with the object in the inventory, if it has stayed there since
    withdrawn: float = 0.0  # without the object, once the delete was to be dropped


@dataclass
class ResendStep:
    """What to do next for the pending deletes of one root."""

    resend: Resend = field(default_factory=Resend)
    ended: list[DeleteStatus] = field(default_factory=list)  # those that the root's status shows to be over
    # Those to be dropped that the deployer may yet send. Their records stay, so that a review refuses them.
    lingering: list[DeleteStatus] = field(default_factory=list)
    cleared: list[DeleteStatus] = field(default_factory=list)
    resent: list[DeleteStatus] = field(default_factory=list)
    checked: list[DeleteStatus] = field(default_factory=list)
    withdrawn: list[DeleteStatus] = field(default_factory=list)


class Resends:
    """Plans the steps for all roots, and remembers those that were carried out."""

    def __init__(self) -> None:
        self._asked: dict[str, _Asked] = {}

    def keep_only(self, uids: set[str]) -> None:
        self._asked = {uid: asked for uid, asked in self._asked.items() if uid in uids}

    def next_step(
        self, root: Node, progress: Progress, statuses: Sequence[DeleteStatus], now: float
    ) -> ResendStep:
        step = ResendStep()
        for status in statuses:
            if status.state.leaves_object and status.action in (Action.RESEND, Action.WAIT):
                self._plan_drop(step, progress, status)
            elif status.action is Action.RESEND and status.state in (State.WAITING, State.DUE):
                self._plan(step, root, progress, status, now)
        # A root whose refused delete has ended in another way would stay stuck until its own next retry.
        states = {status.state for status in statuses if status not in step.lingering}
        # An adopter may adopt the object before this root has even reported that its prune failed.
        is_stuck = root.deleting or progress.has_failed or (progress.is_applying and State.ADOPTED in states)
        is_freed = is_stuck and State.PAUSED not in states and not all(one.goes_on for one in states)
        if step.cleared or step.resent or step.checked or step.withdrawn or is_freed:
            out = (*step.cleared, *step.withdrawn)
            step.resend = Resend(
                put_back=tuple(one.postponed.target for one in step.resent if not _is_listed(progress, one)),
                take_out=tuple(one.postponed.target for one in out if _is_listed(progress, one)),
                request=request_at(now),
            )
        return step

    def _of(self, status: DeleteStatus) -> _Asked:
        return self._asked.setdefault(status.postponed.uid, _Asked())

    def _plan_drop(self, step: ResendStep, progress: Progress, status: DeleteStatus) -> None:
        """Have the deployer forget a delete that the checks have ended, which it would otherwise repeat."""
        is_working = status.action is Action.RESEND and progress.is_applying
        if _is_listed(progress, status) and self._of(status).withdrawn != status.postponed.stored.at:
            step.lingering.append(status)
            if not is_working:
                step.withdrawn.append(status)
        elif is_working or (progress.listed is None and not progress.is_ready):
            step.lingering.append(status)

    def _plan(
        self, step: ResendStep, root: Node, progress: Progress, status: DeleteStatus, now: float
    ) -> None:
        """Add one pending delete to the list of `step` that it belongs in, if any."""
        asked, denied_at = self._of(status), status.postponed.stored.at
        is_listed, is_due = _is_listed(progress, status), status.state is State.DUE
        # The graph may not show the deletion yet. An entry that is taken out after it is never pruned.
        is_deleting = root.deleting or progress.is_deleting
        is_at_rest = not (progress.has_open_request or is_deleting)
        if not is_listed:
            asked.checked = 0.0
        if not progress.prunes:
            step.ended.append(status.after(Result(State.KEPT, f"{root.ref} no longer prunes")))
        elif is_listed and progress.is_ready and is_at_rest:
            # A ready root may list the object only because its entry has just been put back.
            if asked.checked == denied_at:
                applied = status.after(Result(State.ADOPTED, f"{root.ref} applies it again"))
                step.ended.append(applied._replace(action=Action.WANTED))
            else:
                step.checked.append(status)
        elif is_deleting and not is_listed:
            step.resent.append(status)  # the root's last prune has to take it
        elif is_due:
            if (
                (not is_listed or asked.resent != denied_at)
                and now >= asked.not_before
                and not is_mid_prune(root)
            ):
                step.resent.append(status)
        elif (
            progress.listed is not None and progress.has_failed and is_at_rest and asked.cleared != denied_at
        ):
            step.cleared.append(status)

    def carried_out(self, step: ResendStep, now: float) -> None:
        for status in step.cleared:
            self._of(status).cleared = status.postponed.stored.at
        for status in step.withdrawn:
            self._of(status).withdrawn = status.postponed.stored.at
        for status in (*step.resent, *step.checked):
            self._of(status).checked = status.postponed.stored.at
        for status in step.resent:
            if status.state is State.DUE:
                self._of(status).resent = status.postponed.stored.at
                self._of(status).start(now)


def is_mid_prune(root: Node | None) -> bool:
    """Whether a Kustomization is applying or pruning. It overwrites its inventory afterwards."""
    return bool(root and root.rollout and root.rollout.is_applying and not root.deleting)


def request_at(now: float) -> str:
    """The text under which a reconciliation is requested. Any new value is a request."""
    return datetime.fromtimestamp(now, UTC).isoformat()


def _is_listed(progress: Progress, status: DeleteStatus) -> bool:
    return progress.listed is None or status.postponed.target in progress.listed
