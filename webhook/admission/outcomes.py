"""What follows from a verdict: the answer, and the records, Event and log line that go with it."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from webhook.admission.review import ALLOW, Answer, Request
from webhook.cluster import metrics
from webhook.cluster.errors import ClusterError
from webhook.cluster.log import log
from webhook.controllers.context import Context
from webhook.graph.modes import mode_of
from webhook.graph.names import ALLOW_DELETE, Mode
from webhook.graph.node import Node, Tie
from webhook.graph.records import Deferral, Passage, Refusal, Stored
from webhook.graph.refs import NAMESPACE
from webhook.teardown.commands import printable
from webhook.teardown.evidence import Evidence, evidence_for
from webhook.teardown.uninstall import refused_members
from webhook.teardown.verdict import Delete, Outcome, Verdict, judge, needed_in
from webhook.teardown.view import View
from webhook.teardown.wording import explain, named_holds

MAX_COVERED = 5000  # a ConfigMap holds 1 MiB
MAX_LISTED = 20
_NOT_FOUND = 404


class Assessment(NamedTuple):
    """All the pure work of a review, done under one budget."""

    verdict: Verdict
    evidence: Evidence
    lines: list[str]
    covered: list[Node]  # by the root's `allow-delete`

    @classmethod
    def of(cls, delete: Delete, *, audit_only: bool = False) -> Callable[[View], "Assessment"]:
        def assess(view: View) -> Assessment:
            verdict = judge(view, delete)
            covered = needed_in(verdict) if delete.root.override and not delete.root.deleting else []
            lines = explain(verdict)
            if verdict.refuses and (verdict.audit or audit_only):
                lines += _held_with(view, verdict)
            return cls(verdict, evidence_for(verdict), lines, covered)

        return assess


def _held_with(view: View, verdict: Verdict) -> list[str]:
    """An audited uninstall really deletes, and once a binding has gone nothing is seen to need its role."""
    members = refused_members(view, verdict.uninstall, defer=False) if verdict.uninstall else {}
    others = [str(ref) for ref in sorted(members) if ref != verdict.root.ref]
    if len(others) > MAX_LISTED:
        others[MAX_LISTED:] = [f"and {len(others) - MAX_LISTED} more"]
    return [printable(f"  These would be held too: {', '.join(others)}.")] if others else []


def unjudged(cause: str, why: str) -> Answer:
    metrics.UNJUDGED.labels(cause).inc()
    return Answer("unjudged", warnings=(f"pruneguard let this through unchecked: {why}",))


def by_failure_policy(context: Context, request: Request, cause: str, why: str) -> Answer:
    """For a delete that could not be judged in time."""
    answer, settings = unjudged(cause, why), context.settings
    if settings.failure_policy == "Ignore" or settings.audit_only:
        return answer
    root = context.graph.get(request.ref(request.name))
    if root is not None and (root.override or mode_of(context.graph, root) is Mode.AUDIT):
        return answer
    if not any(namespace.mode is Mode.ENFORCE for namespace in context.graph.of_kind(NAMESPACE)):
        return answer
    message = f"pruneguard could not judge this delete, and its failure policy is Fail: {why}"
    return Answer("unjudged", refusal=message, code=503, warnings=(message,))


async def conclude(context: Context, request: Request, assessment: Assessment) -> Answer:
    verdict, lines = assessment.verdict, assessment.lines
    if not verdict.refuses:
        return await _admit(context, request, assessment)
    message = "\n".join(lines)
    if verdict.audit or context.settings.audit_only:
        deferred = verdict.outcome is Outcome.DEFER
        _report(context, request, verdict, "audit", "DeleteWouldBeDenied", message)
        notice = f"pruneguard is in audit mode. Enforce mode would {'defer' if deferred else 'deny'} this:"
        return Answer(
            "audit", warnings=(notice, *lines), audit={"would-defer" if deferred else "would-deny": message}
        )
    if verdict.outcome is Outcome.DEFER:
        if await _defer(context, request, verdict):
            _report(context, request, verdict, "defer", "DeleteDeferred", message)
            # Helm takes "not found" as done, and goes on.
            return Answer("defer", refusal=message, code=_NOT_FOUND, warnings=(lines[0],))
        lines = [
            f"{verdict.root.ref} is still needed, and its delete could not be deferred. Uninstall again."
        ]
        message = lines[0]
    await _note_refusal(context, request, verdict)
    _report(context, request, verdict, "deny", "DeleteDenied", message)
    return Answer("deny", refusal=message, warnings=tuple(lines))


async def _admit(context: Context, request: Request, assessment: Assessment) -> Answer:
    verdict, root = assessment.verdict, assessment.verdict.root
    user = request.user_info.username
    if assessment.covered and not request.dry_run and await _is_live(context, root):
        covers = {node.uid: node.ref for node in assessment.covered[:MAX_COVERED]}
        await _store(context, Passage(root.ref, root.uid, user, root.override, covers, context.clock()), root)
    overrides = [hold.override for hold in verdict.overridden if hold.override]
    if overrides or assessment.covered:
        on, reason = overrides[0] if overrides else (root.ref, root.override)
        message = printable(f"{user} deletes {root.ref} under {ALLOW_DELETE} on {on}: {reason}")
        _report(context, request, verdict, "override", "DeleteOverridden", message)
        return Answer("override", audit={"override": message})
    if verdict.outcome is Outcome.WARN:
        _report(context, request, verdict, "warn", "", "\n".join(assessment.lines))
        return Answer("warn", warnings=tuple(assessment.lines))
    return ALLOW


async def _is_live(context: Context, root: Node) -> bool:
    """Whether the object really is as the review says. Nothing is stored on a review's word alone."""
    if context.graph.get(root.ref) is root:
        return True  # it is the watch's own copy
    await context.mirror.refresh([root.ref])
    live = context.graph.get(root.ref)
    return live is not None and all(
        getattr(live, field) == getattr(root, field)
        for field in ("uid", "override", "release", "keep", "hook")
    )


async def _defer(context: Context, request: Request, verdict: Verdict) -> bool:
    root, release = verdict.root, verdict.uninstall
    if release is None or root.release is None or not await _is_live(context, root):
        return False
    if request.dry_run:
        return True
    deferral = Deferral(
        target=root.ref,
        uid=root.uid,
        owner=root.release,
        release=release.ref,
        release_uid=release.uid,
        release_version=release.version,
        user=request.user_info.username,
        at=context.clock(),
        blockers=tuple(hold.dependent.ref for hold in named_holds(verdict.holds)),
        kinds=tuple(sorted({edge.source.ref.kind for hold in verdict.holds for edge in hold.need.edges})),
        propagation="Foreground"
        if request.options and request.options.propagation_policy == "Foreground"
        else "Background",
    )
    return await _store(context, deferral, root)


async def _note_refusal(context: Context, request: Request, verdict: Verdict) -> None:
    root, graph = verdict.root, context.graph
    pruners = [holder for holder in graph.find(root.targets(Tie.TRACKED_BY)) if not holder.deleting]
    source = verdict.uninstall or next(iter(pruners), None)
    live, noted = graph.get(root.ref), graph.records.get(Refusal, root.uid)
    if request.dry_run or source is None or live is None or live.uid != root.uid:
        return
    attempt = source.version if verdict.uninstall else 0
    if noted is None or (noted.source, noted.attempt) != (source.ref, attempt):
        await _store(context, Refusal(root.ref, root.uid, source.ref, attempt, context.clock()), root)


async def _store(context: Context, record: Stored, about: Node) -> bool:
    """A denial or an override stands even if its record cannot be written."""
    try:
        await context.store.save(record)
    except ClusterError as error:
        event = f"{type(record).__name__.lower()}-not-stored"
        log(event, logging.WARNING, object=str(about.ref), cause=str(error))
        return False
    return True


def _report(
    context: Context, request: Request, verdict: Verdict, outcome: str, reason: str, message: str
) -> None:
    root = verdict.root
    holds = verdict.holds or verdict.overridden or verdict.cautions
    log(
        "verdict",
        verdict=outcome,
        kind=root.ref.kind,
        namespace=root.ref.namespace,
        name=root.ref.name,
        user=request.user_info.username,
        dry_run=bool(request.dry_run),
        blockers=[str(hold.dependent.ref) for hold in named_holds(holds)],
        message=message,
    )
    if reason and not request.dry_run:
        context.events.emit(root.ref, root.uid, reason, message)
