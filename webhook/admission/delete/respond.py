"""Turns the verdict on a delete into a response, with the records, Event and log line that go with it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace as replace_fields

from webhook.admission.delete.deadlines import Deadlines
from webhook.admission.delete.pending import objection_to_repeat, put_back_pending
from webhook.admission.delete.shared_release import spare_shared_release
from webhook.admission.delete.tallies import count_admitted, count_refused
from webhook.admission.delete.traces import Trace, leave_traces, traces_of
from webhook.admission.review import ALLOW, Request, Response, ReviewOutcome
from webhook.admission.volumes import Keeping, cascade_warnings, keep_before_delete
from webhook.audit.log import AuditOutcome
from webhook.cluster.errors import ClusterError
from webhook.formatting.text import printable
from webhook.graph.names import ALLOW_DELETE, CONFIRM_DELETE
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Cancellation, CascadeOverride, Confirmation, Refusal, Stored
from webhook.graph.releases import release_of, status_of
from webhook.messages.losses import name_losses
from webhook.messages.retirement import WEBHOOKS_LEFT_BEHIND, kept_only_by_pruneguard
from webhook.messages.verdicts import explain
from webhook.needs.view import View
from webhook.policy.holds import holds_among, leading_holds
from webhook.policy.judge import judge
from webhook.policy.live_reads import LiveReads, live_reads_for
from webhook.policy.protection import losses_among
from webhook.policy.uninstall import refused_members
from webhook.policy.verdict import Delete, Outcome, Verdict, needed_in
from webhook.postponed.purges import ENDING_FOLLOWS, will_end_uninstall
from webhook.postponed.record import deferral_for, pending_delete_for
from webhook.postponed.reports import left_to_user
from webhook.runtime.background import succeeds_by
from webhook.runtime.context import Context
from webhook.telemetry.log import log
from webhook.volumes.choice import gives_up_data

MAX_COVERED = 5000  # objects that one record covers; its ConfigMap holds 1 MiB
MAX_LISTED = 20
_AUDITED = {
    ReviewOutcome.AUDIT: AuditOutcome.WOULD_REFUSE,
    ReviewOutcome.DENY: AuditOutcome.DENIED,
    ReviewOutcome.OVERRIDE: AuditOutcome.OVERRIDDEN,
    ReviewOutcome.CONFIRMED: AuditOutcome.OVERRIDDEN,
}


class Assessment(NamedTuple):
    """A verdict, and all else that a review computes from the graph, under one time budget."""

    verdict: Verdict
    live_reads: LiveReads  # what to read from the API to confirm the verdict
    lines: list[str]  # the verdict in words
    covered: list[Node]  # the providers in the cascade to which the root's `allow-delete` extends
    if_unconfirmed: "Assessment | None" = None  # what replaces an allow if the live reads do not finish
    traces: Sequence[Trace] = ()  # what the delete destroys, if it is admitted

    @classmethod
    def of(cls, delete: Delete, *, audit_only: bool = False) -> Callable[[View], "Assessment"]:
        """The function that assesses `delete` on a view of the graph, to be run by `with_view`."""

        def assess(view: View) -> Assessment:
            verdict = judge(view, delete)
            covered = needed_in(verdict) if delete.root.marks.override and not delete.root.deleting else []
            lines = explain(verdict)
            if verdict.refuses and (verdict.audit or audit_only):
                lines += _also_held_lines(view, verdict)
            traces = traces_of(verdict) if verdict.audit or audit_only or not verdict.refuses else []
            unconfirmed = _denial_if_unconfirmed(verdict)
            return cls(verdict, live_reads_for(verdict), lines, covered, unconfirmed, traces)

        return assess


def _denial_if_unconfirmed(verdict: Verdict) -> Assessment | None:
    if verdict.if_unconfirmed is None:
        return None
    denied = replace(verdict, outcome=Outcome.DENY, blocking=[verdict.if_unconfirmed])
    return Assessment(denied, LiveReads(), explain(denied), [])


def _also_held_lines(view: View, verdict: Verdict) -> list[str]:
    """In audit mode, name the other objects of the uninstall that enforce mode would hold.

    Their own reviews may not show it. An audited uninstall really deletes, and once a binding has gone,
    nothing is seen to need its role.
    """
    release = verdict.uninstalled_release
    members = refused_members(view, release, verdict.rules, defer=False) if release else {}
    others = [str(ref) for ref in sorted(members) if ref != verdict.root.ref]
    if len(others) > MAX_LISTED:
        others[MAX_LISTED:] = [f"and {len(others) - MAX_LISTED} more"]
    return [printable(f"  These would be held too: {', '.join(others)}.")] if others else []


async def respond_to_verdict(context: Context, request: Request, assessment: Assessment) -> Response:
    """Store and report what the verdict calls for, and return the response."""
    verdict, lines, settings = assessment.verdict, assessment.lines, context.settings
    deadlines = Deadlines.of(request, settings)
    try:
        async with asyncio.timeout_at(deadlines.refusal if verdict.refuses else deadlines.review):
            objection, is_dropped_for_helm = await objection_to_repeat(context, verdict)
    except (ClusterError, TimeoutError):
        unchecked = f"the delete of {verdict.root.ref} was refused earlier, and cannot be checked again now."
        objection, is_dropped_for_helm = printable(unchecked), False
    if is_dropped_for_helm and not verdict.is_adopted:
        return Response.deferred(objection, [objection])
    if not verdict.refuses:
        message = (
            objection
            or await put_back_pending(context, request, verdict, deadlines.review)
            or await spare_shared_release(context, request, verdict, deadlines.review)
        )
        if message:
            return _deny(context, request, verdict, [message])
        if await count_admitted(context, request, verdict, deadlines.review):
            keeping = await keep_before_delete(context, request, deadlines.last_write)
            if keeping.refuses:
                return await _put_off(context, request, verdict, list(keeping.lines), deadlines.answer)
            return keeping.added_to(await _admit(context, request, assessment, keeping, deadlines.last_write))
        assert verdict.limited_prune
        verdict = replace(verdict, outcome=Outcome.DENY, blocking=[verdict.limited_prune.until_counted])
        lines = explain(verdict)
    message = "\n".join(lines)
    if verdict.keeps_release_whole and not settings.audit_only:
        return Response.denied(message, lines)  # the delete that takes the loss is reported, with the advice
    if verdict.audit or settings.audit_only:
        keeping = await keep_before_delete(context, request, deadlines.last_write)
        if keeping.refuses:  # the claim is enforced, and only what it would strand is audited
            return await _put_off(context, request, verdict, list(keeping.lines), deadlines.answer)
        deferred = verdict.outcome is Outcome.DEFER
        _report(context, request, verdict, ReviewOutcome.AUDIT, "DeleteWouldBeDenied", message)
        leave_traces(context, request, verdict.root, assessment.traces, keeping.lines[:1])
        notice = f"pruneguard is in audit mode. Enforce mode would {'defer' if deferred else 'deny'} this:"
        annotations = {"would-defer" if deferred else "would-deny": message}
        return Response.audited(annotations, (notice, *lines, *keeping.lines))
    if verdict.outcome is Outcome.DEFER:
        if verdict.is_adopted or await _defer(context, request, verdict, deadlines.answer):
            _report(context, request, verdict, ReviewOutcome.DEFER, "DeleteDeferred", message)
            return await deferral_response(context, request, assessment, lines[:1])
        lines = [
            f"{verdict.root.ref} is still needed, and its delete could not be deferred. Uninstall again."
        ]
    response = _deny(context, request, verdict, lines)
    await count_refused(context, request, verdict, deadlines.review)
    return response


async def _put_off(
    context: Context, request: Request, verdict: Verdict, lines: list[str], deadline: float
) -> Response:
    """Refuse a delete that its verdict admits, in such a way that it is sent again.

    Under a HelmRelease that stays it is deferred: a denial would leave the release `uninstalling` for good.
    """
    uninstall, message = verdict.flux_uninstall, "\n".join(lines)
    if (
        uninstall
        and uninstall.stays
        and verdict.may_defer
        and await _defer(context, request, verdict, deadline)
    ):
        _report(context, request, verdict, ReviewOutcome.DEFER, "DeleteDeferred", message)
        return Response.deferred(message, lines)
    return replace_fields(_deny(context, request, verdict, lines), warnings=tuple(lines))


async def deferral_response(
    context: Context, request: Request, assessment: Assessment, warnings: Sequence[str] = ()
) -> Response:
    """Tell Helm "not found", unless helm-controller would then wait for the object in vain."""
    if await will_end_uninstall(context, assessment.verdict, Deadlines.of(request, context.settings).answer):
        return Response.denied("\n".join((*assessment.lines, ENDING_FOLLOWS)), warnings)
    return Response.deferred("\n".join(assessment.lines), warnings)


def _deny(context: Context, request: Request, verdict: Verdict, lines: list[str]) -> Response:
    """Deny the delete at once. If its sender may not try again, a record of it is stored afterwards."""
    limit, message = context.settings.defer_limit_seconds, "\n".join(lines)
    if sender := verdict.sender:
        record: Refusal | None = pending_delete_for(verdict, sender, request.propagation, limit)
    else:
        record = _refusal_record(context, verdict)
    if record and request.has_effects:
        context.store.save_soon(record, partial(_is_outdated, context, record))
    _report(context, request, verdict, ReviewOutcome.DENY, "DeleteDenied", message)
    if verdict.is_kept_from_upgrade:
        return Response.deferred(message, lines)
    return denial(context, verdict.root, lines[:1] if _repeats_advice(context, request, verdict) else lines)


def _repeats_advice(context: Context, request: Request, verdict: Verdict) -> bool:
    """Whether this `helm uninstall` has had the advice already. The object's Event still gets all of it."""
    release, holds = verdict.uninstalled_release, verdict.holds
    if release is None or verdict.flux_uninstall or verdict.sender or not request.has_effects:
        return False
    if verdict.outcome is not Outcome.DENY or len(holds) < len(verdict.blocking):
        return False
    return context.advice_given.note(release, verdict.root.ref, (hold.dependent.ref for hold in holds))


def denial(context: Context, root: Node, lines: list[str]) -> Response:
    """A denial with these lines. Helm hides why a delete failed, so for Helm they are also warnings."""
    release = release_of(context.graph, root)
    may_be_helm = release is not None and (release.deleting or status_of(release).startswith("pending"))
    return Response.denied("\n".join(lines), lines if may_be_helm else ())


async def _admit(
    context: Context, request: Request, assessment: Assessment, keeping: Keeping, deadline: float
) -> Response:
    """Allow the delete. Report its warnings or the annotation that it uses, and store what that covers."""
    verdict, root = assessment.verdict, assessment.verdict.root
    user = request.user_info.username
    records: list[Stored] = []
    if assessment.covered:
        covers = {node.uid: node.ref for node in assessment.covered[:MAX_COVERED]}
        reason = root.marks.override
        records.append(CascadeOverride(root.ref, root.uid, user, reason, covers, context.clock()))
    if confirmation := _confirmation_record(context, verdict, user):
        records.append(confirmation)
    if records and request.has_effects:  # the cascade's deletes follow at once, and may reach another replica
        await asyncio.wait(map(context.store.save_soon, records), timeout=deadline - time.monotonic())
    leave_traces(context, request, root, assessment.traces, keeping.lines[:1])
    overrides = [finding.override for finding in verdict.overridden if finding.override]
    allowing = [override for override in overrides if override.annotation == ALLOW_DELETE]
    if allowing or assessment.covered:
        on, reason = allowing[0][:2] if allowing else (root.ref, root.marks.override)
        message = printable(f"{user} deletes {root.ref} under {ALLOW_DELETE} on {on}: {reason}")
        _report(context, request, verdict, ReviewOutcome.OVERRIDE, "DeleteOverridden", message)
        others = tuple(assessment.lines) if verdict.warnings else ()
        return Response(ReviewOutcome.OVERRIDE, warnings=others, audit={"override": message})
    if confirming := next((one for one in overrides if one.annotation == CONFIRM_DELETE), None):
        losses = losses_among(verdict.overridden)
        lost = name_losses(verdict.needs.view, losses) if losses else verdict.overridden[0].chain[-1].ref
        verb = "destroys" if gives_up_data(confirming) else "takes"
        message = printable(
            f"{user} deletes {root.ref} under {CONFIRM_DELETE} on {confirming.on}, "
            f"which {verb} {lost}: {confirming.reason}"
        )
        _report(context, request, verdict, ReviewOutcome.CONFIRMED, "DeleteConfirmed", message)
        return Response(
            ReviewOutcome.CONFIRMED, warnings=tuple(assessment.lines), audit={"confirmed": message}
        )
    if verdict.outcome is Outcome.WARN:
        _report(context, request, verdict, ReviewOutcome.WARN, "", "\n".join(assessment.lines))
        return Response.allowed([*assessment.lines, *cascade_warnings(context, verdict)])
    return ALLOW


def _confirmation_record(context: Context, verdict: Verdict, user: str) -> Confirmation | None:
    """The record that lets the protected objects below the root follow it. None if there are none."""
    root, confirmed = verdict.root, [one for one in verdict.overridden if losses_among([one])]
    below = [loss.node for loss in losses_among(confirmed) if loss.node is not root]
    override = confirmed[0].override if below else None
    if override is None:
        return None
    covers = {node.uid: node.ref for node in below[:MAX_COVERED]}
    return Confirmation(
        root.ref, root.uid, user, override.reason, covers, context.clock(), override.annotation
    )


def warn_of_own_deletion(context: Context) -> Response:
    """Allow the delete of pruneguard's own Namespace, and name the webhooks and deletes that it leaves."""
    graph, home = context.graph, context.settings.namespace
    kept = kept_only_by_pruneguard(View(graph, context.cache.catalog, context.clock(), own_namespace=home))
    return Response.allowed((*WEBHOOKS_LEFT_BEHIND, *kept, *left_to_user(graph, home)))


def _refusal_record(context: Context, verdict: Verdict) -> Refusal | None:
    """The record of a denied `helm uninstall`, or of a delete that may be Flux's under an unknown identity.

    None if it is neither, if this attempt is already recorded, or if the object has a pending delete.
    """
    root, graph = verdict.root, context.graph
    deployers = [one for one in graph.find(root.targets(LinkType.TRACKED_BY)) if not one.deleting]
    source = verdict.uninstalled_release or next(iter(deployers), None)
    if source is None or graph.records.pending(root.uid):
        return None
    stored, attempt = (
        graph.records.get(Refusal, root.uid),
        source.version if verdict.uninstalled_release else 0,
    )
    if stored is not None and (stored.source, stored.attempt) == (source.ref, attempt):
        return None
    return Refusal(root.ref, root.uid, source.ref, attempt, context.clock())


def _is_outdated(context: Context, refusal: Refusal, stored: Stored | None) -> bool:
    """Whether a later denial's record, or a cancellation, came while this record waited to be stored."""
    others = (stored, context.graph.records.get(Cancellation, refusal.uid))
    return any(isinstance(one, Refusal | Cancellation) and one.at > refusal.at for one in others)


async def _defer(context: Context, request: Request, verdict: Verdict, deadline: float) -> bool:
    """Store the deferral, and return whether Helm may be told that the object has gone.

    Helm never sends that delete again, so without the record the object would stay, and nobody would know.
    If it is not stored by the deadline, a denial fails the uninstall, which shows and can be repeated. Under
    a HelmRelease that stays it cannot, so there the record may come late.
    """
    if not request.has_effects:
        return True
    deferral = deferral_for(verdict, verdict.user, request.propagation, context.settings.defer_limit_seconds)
    if verdict.flux_uninstall and verdict.flux_uninstall.stays:
        await asyncio.wait([context.store.save_soon(deferral)], timeout=deadline - time.monotonic())
        return True
    saving = context.store.save(deferral)
    task = context.background.start(saving, "deferral-not-stored", object=str(deferral.target))
    return await succeeds_by(task, deadline)


def _report(
    context: Context, request: Request, verdict: Verdict, outcome: ReviewOutcome, reason: str, message: str
) -> None:
    """Log the verdict. With a `reason`, a request that has effects also gets an Event, and is audited."""
    root = verdict.root
    holds = holds_among(verdict.blocking or verdict.overridden or verdict.warnings)
    log(
        "verdict",
        verdict=outcome,
        kind=root.ref.kind,
        namespace=root.ref.namespace,
        name=root.ref.name,
        user=request.user_info.username,
        dry_run=not request.has_effects,
        blockers=[str(hold.dependent.ref) for hold in leading_holds(holds)],
        message=message,
    )
    if reason and request.has_effects:
        context.events.emit(root.ref, root.uid, reason, message)
        if outcome in _AUDITED:
            user = request.user_info.username
            context.audit.note(_AUDITED[outcome], root.ref, user, message, context.clock())
