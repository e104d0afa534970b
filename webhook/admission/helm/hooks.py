"""The mutating webhook: hardens a hook as it is created, and refuses one that cannot start."""

import asyncio
import logging

from webhook.admission.helm.losses import refuse_pre_delete_hook
from webhook.admission.helm.namespaces import current_mode, hardening_options_in, report
from webhook.admission.helm.release_records import RELEASE_SECRET_TYPE, review_release_record
from webhook.admission.review import ALLOW, Request, Response, decode_object
from webhook.cluster.errors import ClusterError
from webhook.cluster.releases import HookRun, fetch_release_record, hook_runs
from webhook.deployers.argocd.tracking import TRACKING_ID, is_named_like_argo_cd
from webhook.deployers.helm.chart import PRE_DELETE, TEST, Hook, annotations_of
from webhook.deployers.helm.releases import uninstall_without_hooks
from webhook.graph.fields import Json, text
from webhook.graph.names import RELEASE_STAMP, Mode
from webhook.graph.node import LinkType
from webhook.graph.refs import JOB, SECRET, Ref
from webhook.hooks.harden import (
    FieldChange,
    annotate,
    harden,
    is_reapplied,
    json_patch,
    phases_of,
    with_hardened_annotation,
)
from webhook.hooks.preflight.startup import refusal
from webhook.runtime.context import Context
from webhook.telemetry.log import log

# How many of the objects that a hook starts with are looked up. Each costs a live read.
MAX_NEEDS = 32


async def review_hook(context: Context, request: Request) -> Response:
    """Answer the `hooks` webhook, which gets the creates and updates of hooks and of release records."""
    if request.operation not in ("CREATE", "UPDATE"):
        return ALLOW
    body = decode_object(request.object)
    ref = request.ref(text(body, "metadata", "name"))
    if ref.kind == SECRET and text(body, "type") == RELEASE_SECRET_TYPE:
        return await review_release_record(context, request, body)
    hook, node = Hook.annotated(ref, body), context.cache.node(ref.kind, body)
    # An object with an owner is skipped, because charts often copy a Job's annotations to its Pods. One that
    # Flux tracks is skipped, because Flux would recreate a Job that its TTL has removed.
    if (
        not phases_of(hook)
        or node.owners
        or node.deleting
        or node.targets(LinkType.TRACKED_BY)
        or is_reapplied(body)
    ):
        return ALLOW
    run = await _release_running_hook(context, request, hook)
    uninstalled = run.release if run and run.status == "uninstalling" and PRE_DELETE in hook.events else None
    if uninstalled and (denial := await refuse_pre_delete_hook(context, request, uninstalled)):
        return denial
    namespace = ref.namespace or (run.release.namespace if run else "")
    mode = (
        context.effective_mode(node.marks.mode) if node.marks.mode else await current_mode(context, namespace)
    )
    if mode is Mode.OFF:
        return ALLOW
    if request.operation == "UPDATE" and run is None:
        restored = _restored_stamp(request, body) if mode is Mode.ENFORCE else []
        return Response.patched(json_patch(body, restored)) if restored else ALLOW
    return await _admit(context, request, hook, run, mode, namespace)


async def _admit(
    context: Context, request: Request, hook: Hook, run: HookRun | None, mode: Mode, namespace: str
) -> Response:
    """Refuse the hook if it cannot start; otherwise harden and stamp it. In audit mode, only report that."""
    starts = hook.runs and request.operation == "CREATE"
    defaults, missing = await asyncio.gather(
        hardening_options_in(context, namespace),
        _missing_objects(context, hook.start_needs if starts else []),
    )
    options = defaults.overridden_by(hook.body)
    warnings, refused = list(options.problems), ""
    if missing and run and options.enabled:
        refused = await _refusal(context, hook, run, missing)
    if refused:
        if request.has_effects:
            report(context, hook.ref, mode, "HookRefused", refused)
        if mode is Mode.ENFORCE:
            return Response.denied(refused)
        warnings.append(f"audit: would refuse {hook.ref}: {refused}")
    elif missing:
        warnings.append(
            f"{hook.ref} is a hook that cannot start until these exist: {', '.join(map(str, missing))}."
        )
    if (
        run
        and hook.ref.kind == JOB
        and await fetch_release_record(context.cache, run.secret, lambda record: record.awaits(hook.ref.name))
    ):
        # The release's Pods wait for this Job, and could not start once a TTL had removed it.
        options = options._replace(ttl=None)
    changes = harden(
        hook,
        options,
        by_argo=_is_from_argo_cd(request, hook),
        uninstalling=run is not None and run.status == "uninstalling",
        weight=run.weight if run else 0,
    )
    if mode is Mode.AUDIT:
        if changes and not refused:
            warnings.append(f"audit: would set {' '.join(map(str, changes))} on {hook.ref}.")
        if changes or refused:
            return Response.audited({"hook": warnings[-1]}, warnings)
        return Response.allowed(warnings)
    changes = with_hardened_annotation(hook.body, changes)
    if run and options.enabled and text(annotations_of(hook.body), RELEASE_STAMP) != run.release.path:
        changes.append(annotate(RELEASE_STAMP, run.release.path))
    if changes:
        return Response.patched(json_patch(hook.body, changes), warnings)
    return Response.allowed(warnings)


def _is_from_argo_cd(request: Request, hook: Hook) -> bool:
    """Argo CD names no field manager as it creates a post-delete hook, and may impersonate any account."""
    is_tracked = TRACKING_ID in annotations_of(hook.body)
    return (
        is_tracked or "argocd" in request.field_manager or is_named_like_argo_cd(request.user_info.username)
    )


async def _release_running_hook(context: Context, request: Request, hook: Hook) -> HookRun | None:
    """The release that is running this hook now, if the request comes from Helm and there is exactly one.

    Anyone can write a release record that lists someone else's hook, so a hook that two releases claim is
    attributed to neither.
    """
    if "helm" not in request.field_manager.lower() or not hook.events or not context.graph.knows(SECRET):
        return None
    try:
        runs = await hook_runs(context.cache, hook.ref, test=TEST in hook.events)
    except ClusterError as error:
        log("hook-unstamped", logging.WARNING, hook=str(hook.ref), cause=str(error))
        return None
    if len(runs) > 1:
        claims = ", ".join(run.release.path for run in runs[:5])
        log(
            "hook-unstamped",
            logging.WARNING,
            hook=str(hook.ref),
            cause=f"several releases claim it: {claims}",
        )
    return runs[0] if len(runs) == 1 else None


def _restored_stamp(request: Request, body: Json) -> list[FieldChange]:
    """The patch that undoes an added or changed stamp, in an update that Helm did not send.

    Otherwise whoever may update a hook could have it swept. Removing the stamp is allowed.
    """
    stamp = text(annotations_of(body), RELEASE_STAMP)
    before = text(annotations_of(decode_object(request.old_object)), RELEASE_STAMP) if stamp else ""
    return [annotate(RELEASE_STAMP, before)] if stamp != before else []


async def _missing_objects(context: Context, needs: list[Ref]) -> list[Ref]:
    """Those of `needs` that do not exist. They are read live: Helm may just have created or deleted them."""

    async def is_missing(ref: Ref) -> bool:
        if not context.graph.knows(ref.kind):
            return False
        kind = context.graph.kinds[ref.kind]
        return await context.api.get(kind, ref.namespace, ref.name, metadata_only=True) is None

    answers = await asyncio.gather(*map(is_missing, needs[:MAX_NEEDS]), return_exceptions=True)
    return [ref for ref, answer in zip(needs, answers, strict=False) if answer is True]


async def _refusal(context: Context, hook: Hook, run: HookRun, missing: list[Ref]) -> str:
    """The message that refuses a hook which cannot start, or "" if what is missing may still appear."""
    # The delete of a HelmRelease comes only a moment before its uninstall runs a hook.
    await context.cache.refresh(context.graph.listed_by.get(run.release))
    without_hooks = uninstall_without_hooks(context.graph, run.release)
    found = await fetch_release_record(
        context.cache,
        run.secret,
        lambda record: refusal(record.chart(), hook, run.status, missing, without_hooks),
    )
    return found or ""
