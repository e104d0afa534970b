"""The Event and the audit entry that every admitted loss leaves, whatever has let it through."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.admission.review import Request
from webhook.audit.log import AuditOutcome
from webhook.formatting.text import printable
from webhook.graph.modes import opted_in
from webhook.graph.names import PROTECT
from webhook.graph.node import Node
from webhook.messages.losses import describe_loss, largest_first, name_losses
from webhook.needs.losses import Loss
from webhook.policy.confirmations import Confirmations
from webhook.policy.overrides import Override
from webhook.policy.protection import losses_of, modes_of_losses
from webhook.policy.verdict import Verdict
from webhook.runtime.context import Context
from webhook.volumes.choice import kept_among

MAX_NAMED = 10


class Trace(NamedTuple):
    """What one delete takes that Git cannot bring back, in words."""

    outcome: AuditOutcome  # `LOST` or `EXEMPTED`
    message: str


def traces_of(verdict: Verdict) -> list[Trace]:
    """The traces of the delete's opted-in losses, for the case that it is admitted.

    Exempted losses have one of their own: they are daily work, and would crowd out the rest.
    """
    view, root = verdict.needs.view, verdict.root
    if root.deleting:
        return []
    mode_of_loss = modes_of_losses(view)
    confirmations = Confirmations(verdict.needs, verdict.cascade, verdict.user)
    groups: dict[AuditOutcome, list[tuple[Loss, str]]] = {}
    for loss in largest_first(losses_of(view, verdict.cascade, verdict.user)):
        if opted_in(mode_of_loss(loss)):
            outcome, why = _why_admitted(loss, confirmations.of(loss.node))
            groups.setdefault(outcome, []).append((loss, why))
    traces = []
    for outcome, group in groups.items():
        losses = [loss for loss, _ in group]
        kept = kept_among(view, losses, confirmations)
        verb = "takes" if kept else "destroys"
        lines = [f"{verdict.user} deletes {root.ref}, which {verb} {name_losses(view, losses)}."]
        for loss, why in group[:MAX_NAMED]:
            is_kept_later = loss.node.ref in kept and loss.node is not root
            lines.append(
                f"  {describe_loss(view, loss)}. {why}{' Its volume is to be kept.' * is_kept_later}"
            )
        traces.append(Trace(outcome, "\n".join(map(printable, lines))))
    return traces


def _why_admitted(loss: Loss, override: Override | None) -> tuple[AuditOutcome, str]:
    if loss.protected is False:
        return AuditOutcome.EXEMPTED, f"It is exempt by {PROTECT}=false."
    if override is None:
        return AuditOutcome.LOST, "It is only audited." if loss.protected else "It is not protected."
    if override.annotation:
        return AuditOutcome.LOST, f"It is confirmed on {override.on}: {override.reason}"
    return AuditOutcome.EXEMPTED, f"It is exempt for {override.on}: {override.reason}."


def leave_traces(
    context: Context, request: Request, root: Node, traces: Sequence[Trace], on_volume: Sequence[str]
) -> None:
    """`on_volume` says what has become of the volume, if the root is a claim."""
    for outcome, said in traces if request.has_effects else ():
        is_lost, message = outcome is AuditOutcome.LOST, "\n  ".join((said, *on_volume))
        reason = "LossAdmitted" if is_lost else "LossExempted"
        context.events.emit(root.ref, root.uid, reason, message, warning=is_lost)
        context.audit.note(outcome, root.ref, request.user_info.username, message, context.clock())
