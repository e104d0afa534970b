"""Reviews Helm's writes of a release record: checks and hardens its hooks, and notices an uninstall."""

import asyncio
import logging
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from webhook.admission.helm.losses import refuse_upgrade
from webhook.admission.helm.namespaces import current_mode, hardening_options_in, report
from webhook.admission.helm.old_hooks import remove_old_hook
from webhook.admission.helm.uninstalls import record_uninstall
from webhook.admission.review import ALLOW, Request, Response, decode_object
from webhook.cluster.releases import read_release_record
from webhook.deployers.helm.chart import DELETE_EVENTS, Chart, Hook, annotations_of
from webhook.deployers.helm.documents import BadReleaseRecord
from webhook.deployers.helm.record import ReleaseRecord
from webhook.formatting.remarks import Remark
from webhook.graph.fields import Json, items, text
from webhook.graph.graph import Graph
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Revision
from webhook.graph.refs import SECRET
from webhook.hooks.harden import HARDENED, FieldChange, annotate, json_patch, wants_before_creation
from webhook.hooks.harden_release import describe_changes, harden_release_hooks
from webhook.hooks.options import HardeningOptions
from webhook.hooks.preflight.checks import check_at_install
from webhook.hooks.preflight.timing import events_during
from webhook.profiles.metadata import metadata_node
from webhook.runtime.context import Context
from webhook.telemetry import metrics
from webhook.telemetry.log import log

RELEASE_SECRET_TYPE = "helm.sh/release.v1"
# How many preflight warnings one review gives, and how many old hooks it removes.
MAX_FINDINGS = 10
# The longest text, in characters, of the annotation that lists what pruneguard has changed.
MAX_NOTE = 4096


class _Analysis(NamedTuple):
    """What the review learns from decoding one release record."""

    changes: list[str]  # one line for each hook whose weight or delete policy changes
    data: str  # the Secret's new `data.release`, or "" to leave it as it is
    findings: list[Remark]
    about_to_run: list[Hook]  # the hooks that Helm creates next, without deleting their old objects


async def review_release_record(context: Context, request: Request, body: Json) -> Response:
    """Answer the create or update of a release's Secret, `body`."""
    secret = metadata_node(SECRET, body)
    if not isinstance(secret.details, Revision) or secret.deleting:
        return ALLOW
    status, [release] = secret.details.status, secret.targets(LinkType.RECORDS)
    creates = request.operation == "CREATE"
    # A rollback is not stopped: it is how people recover. Only its delete of a protected object is refused.
    if (
        creates
        and status == "pending-upgrade"
        and (denial := await refuse_upgrade(context, request, release, body))
    ):
        return denial
    old = {} if creates else decode_object(request.old_object)
    # Helm's updates carry no UID.
    secret.uid = text(old, "metadata", "uid")
    begins_uninstall = status == "uninstalling" and not creates and request.has_effects
    warnings, (mode, options) = await asyncio.gather(
        _record_uninstall(context, request, old if begins_uninstall else None),
        _mode_and_options(context, release.namespace),
    )
    # The namespace's mode is off, so its hooks are left alone. The review has come only because the namespace
    # holds a provider. For that, recording the uninstall above is enough: its deletes can now be deferred.
    if options is None:
        return ALLOW
    try:
        may_change = _may_change(request, body)
        live = context.graph if creates and status.startswith("pending-") else None
        analysis = await read_release_record(
            context.cache, body, lambda record: _analyse(record, status, options, may_change, mode, live)
        )
    except BadReleaseRecord as error:
        metrics.SKIPPED_RELEASE_RECORDS.inc()
        log("release-record-skipped", logging.WARNING, secret=secret.ref.path, cause=str(error))
        warnings.append(f"the hooks of {release} are not checked: its record is skipped, as {error}.")
        return Response.allowed(warnings)
    warnings += map(str, analysis.findings)
    if request.has_effects:
        for finding in analysis.findings:
            report(context, release, mode, "HookPreflight", str(finding))
        for hook in () if creates else analysis.about_to_run:
            warnings += await remove_old_hook(context, secret, hook, mode, request.user_info.identity)
    note = "; ".join(analysis.changes)[:MAX_NOTE]
    # Helm saves a release record many times in one operation. Warn only on the first save.
    if mode is Mode.AUDIT and note and (creates or text(old, "metadata", "labels", "status") == "deployed"):
        warnings.append(f"audit: would change the record of {release}: {note}.")
    if mode is Mode.ENFORCE and (changes := _secret_changes(body, old, analysis.data, note)):
        return Response.patched(json_patch(body, changes), warnings)
    if mode is Mode.AUDIT and warnings:
        return Response.audited({"release": " ".join(warnings)[:MAX_NOTE]}, warnings)
    return Response.allowed(warnings)


async def _mode_and_options(context: Context, namespace: str) -> tuple[Mode, HardeningOptions | None]:
    mode = await current_mode(context, namespace)
    return mode, None if mode is Mode.OFF else await hardening_options_in(context, namespace)


async def _record_uninstall(context: Context, request: Request, secret: Json | None) -> list[str]:
    """Store an `Uninstall` record, even if this review runs out of time. Returns warnings.

    `secret` is None unless this write is part of an uninstall.
    """
    if secret is None:
        return []
    recording = record_uninstall(context, secret, request.user_info.identity)
    task = context.background.start(recording, "uninstall-unrecorded", secret=request.ref(request.name).path)
    if await asyncio.shield(task):
        return []
    return ["this uninstall cannot be recorded, so nothing of it is deferred or swept. The log says why."]


def _may_change(request: Request, body: Json) -> bool:
    """Whether Helm itself, and not Flux's helm-controller or a backup tool, is writing the release record.

    helm-controller upgrades in a loop if a release record differs from what it wrote, and a backup tool may
    be restoring one of helm-controller's. Helm names no field manager in its request, so the writer is taken
    from `managedFields`.
    """
    managers = [text(entry, "manager") for entry in items(body, "metadata", "managedFields")]
    writers = (*managers, request.field_manager, request.user_info.username)
    by_helm = any("helm" in manager.lower() for manager in managers)
    return by_helm and not any("helm-controller" in writer for writer in writers)


def _analyse(
    record: ReleaseRecord,
    status: str,
    options: HardeningOptions,
    may_change: bool,
    mode: Mode,
    live: Graph | None,
) -> _Analysis:
    """Harden the release record's hooks, and find those that are about to run.

    `live` is the cluster's graph. It is given only when an operation begins, and then preflight runs too.
    """
    hooks, events = record.hooks, frozenset(events_during(status))
    hardened = harden_release_hooks(hooks, options, record.runs_as) if may_change else hooks
    changed = [new for old, new in zip(hooks, hardened, strict=True) if new is not old]
    findings: list[Remark] = []
    if live is not None and hooks:
        chart = record.chart() if any(hook.events & DELETE_EVENTS for hook in hooks) else Chart(hooks, {}, {})
        # The running operation uses the weights in Helm's memory. The uninstall will use the hardened ones.
        found = check_at_install(chart, events, replace(chart, hooks=hardened), live)
        findings = list(dict.fromkeys(islice(found, 3 * MAX_FINDINGS)))[:MAX_FINDINGS]
    about_to_run = [
        hook
        for hook in hooks
        if hook.running_since
        and hook.events & events
        and wants_before_creation(hook)
        and options.overridden_by(hook.body).enabled
    ]
    data = record.rewritten(changed) if changed and mode is Mode.ENFORCE else ""
    return _Analysis(describe_changes(hooks, hardened), data, findings, about_to_run[:MAX_FINDINGS])


def _secret_changes(body: Json, old: Json, data: str, note: str) -> list[FieldChange]:
    """The changes to the Secret: the hardened release record, and the annotation that says what changed."""
    changes = [FieldChange(("data",), "release", data)] if data else []
    # Each of Helm's saves drops the Secret's annotations, so carry the earlier note over.
    note = note or text(annotations_of(old), HARDENED)
    if note and note != text(annotations_of(body), HARDENED):
        changes.append(annotate(HARDENED, note))
    return changes
