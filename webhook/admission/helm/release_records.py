"""Reviews of Helm's record of a release: preflight, amendments, and the start of an uninstall."""

import asyncio
import logging
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from webhook.admission.helm.old_hooks import clear_leftover
from webhook.admission.helm.scope import options_in, report, settled_mode
from webhook.admission.helm.uninstalls import note_uninstall
from webhook.admission.review import ALLOW, Request, Response, decode_object
from webhook.cluster.releases import examine
from webhook.graph.fields import Json, items, text
from webhook.graph.graph import Graph
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Revision
from webhook.graph.refs import SECRET
from webhook.hooks.amend import amend, describe_changes
from webhook.hooks.harden import HARDENED, Change, annotate, json_patch, wants_before_creation
from webhook.hooks.options import HardeningOptions
from webhook.hooks.preflight.checks import check_at_install
from webhook.hooks.preflight.findings import Finding
from webhook.hooks.preflight.timing import events_during
from webhook.hooks.release.chart import DELETE_EVENTS, Chart, Hook, annotations_of
from webhook.hooks.release.documents import BadRecord
from webhook.hooks.release.record import ReleaseRecord
from webhook.profiles.metadata import bare_node
from webhook.runtime.context import Context
from webhook.telemetry import metrics
from webhook.telemetry.log import log

RECORD_TYPE = "helm.sh/release.v1"
MAX_FINDINGS = 10
MAX_NOTE = 4096


class _Reading(NamedTuple):
    amendments: list[str]
    data: str  # the record with those amendments
    findings: list[Finding]
    due: list[Hook]  # about to be created, and Helm has not deleted their leftovers


async def review_record(context: Context, request: Request, body: Json) -> Response:
    secret = bare_node(SECRET, body)
    if not isinstance(secret.details, Revision) or secret.deleting:
        return ALLOW
    status, [release] = secret.details.status, secret.targets(LinkType.RECORDS)
    creates = request.operation == "CREATE"
    old = {} if creates else decode_object(request.old_object)
    # Helm's updates carry no UID.
    secret.uid = text(old, "metadata", "uid")
    begins_uninstall = status == "uninstalling" and not creates and request.has_effects
    warnings, (mode, options) = await asyncio.gather(
        _note_uninstall(context, request, old if begins_uninstall else None),
        _mode_and_options(context, release.namespace),
    )
    # Such a review comes from a namespace that holds a provider: its uninstall may have to be deferred.
    if options is None:
        return ALLOW
    try:
        amendable = _is_amendable(request, body)
        live = context.graph if creates and status.startswith("pending-") else None
        reading = await examine(
            context.cache, body, lambda record: _read(record, status, options, amendable, mode, live)
        )
    except BadRecord as error:
        metrics.SKIPPED_RECORDS.inc()
        log("release-record-skipped", logging.WARNING, secret=secret.ref.path, cause=str(error))
        return Response(
            "warn",
            warnings=(
                *warnings,
                f"the hooks of {release} are not checked: its record is skipped, as {error}.",
            ),
        )
    warnings += map(str, reading.findings)
    if request.has_effects:
        for finding in reading.findings:
            report(context, release, mode, "HookPreflight", str(finding))
        for hook in () if creates else reading.due:
            warnings += await clear_leftover(context, secret, hook, mode, request.user_info.identity)
    note = "; ".join(reading.amendments)[:MAX_NOTE]
    # Helm saves a record many times, and once is enough to say so.
    if mode is Mode.AUDIT and note and (creates or text(old, "metadata", "labels", "status") == "deployed"):
        warnings.append(f"audit: would change the record of {release}: {note}.")
    if mode is Mode.ENFORCE and (changes := _changes(body, old, reading.data, note)):
        return Response("patch", warnings=tuple(warnings), patch=json_patch(body, changes))
    if mode is Mode.AUDIT and warnings:
        return Response("audit", warnings=tuple(warnings), audit={"release": " ".join(warnings)[:MAX_NOTE]})
    return Response("warn" if warnings else "allow", warnings=tuple(warnings))


async def _mode_and_options(context: Context, namespace: str) -> tuple[Mode, HardeningOptions | None]:
    mode = await settled_mode(context, namespace)
    return mode, None if mode is Mode.OFF else await options_in(context, namespace)


async def _note_uninstall(context: Context, request: Request, secret: Json | None) -> list[str]:
    """Returns warnings. The record is stored also if this review runs out of time."""
    if secret is None:
        return []
    noting = note_uninstall(context, secret, request.user_info.identity)
    task = context.background.start(noting, "uninstall-unrecorded", secret=request.ref(request.name).path)
    if await asyncio.shield(task):
        return []
    return ["this uninstall cannot be recorded, so nothing of it is deferred or swept. The log says why."]


def _is_amendable(request: Request, body: Json) -> bool:
    """Flux's helm-controller upgrades in a loop if its record is not the one that it wrote.

    Helm names no field manager when it saves a record, so `managedFields` has to say who is writing.
    A backup tool's copy may be one of helm-controller's, and is left alone too.
    """
    managers = [text(entry, "manager") for entry in items(body, "metadata", "managedFields")]
    writers = (*managers, request.field_manager, request.user_info.username)
    by_helm = any("helm" in manager.lower() for manager in managers)
    return by_helm and not any("helm-controller" in writer for writer in writers)


def _read(
    record: ReleaseRecord,
    status: str,
    options: HardeningOptions,
    amendable: bool,
    mode: Mode,
    live: Graph | None,
) -> _Reading:
    hooks, events = record.hooks, frozenset(events_during(status))
    amended = amend(hooks, options, record.runs_as) if amendable else hooks
    changed = [new for old, new in zip(hooks, amended, strict=True) if new is not old]
    findings: list[Finding] = []
    if live is not None and hooks:
        chart = record.chart() if any(hook.events & DELETE_EVENTS for hook in hooks) else Chart(hooks, {}, {})
        # This run goes by the weights that Helm has in memory; the uninstall will go by the record's.
        found = check_at_install(chart, events, replace(chart, hooks=amended), live)
        findings = list(dict.fromkeys(islice(found, 3 * MAX_FINDINGS)))[:MAX_FINDINGS]
    due = [
        hook
        for hook in hooks
        if hook.running_since
        and hook.events & events
        and wants_before_creation(hook)
        and options.under(hook.body).enabled
    ]
    data = record.rewritten(changed) if changed and mode is Mode.ENFORCE else ""
    return _Reading(describe_changes(hooks, amended), data, findings, due[:MAX_FINDINGS])


def _changes(body: Json, old: Json, data: str, note: str) -> list[Change]:
    changes = [Change(("data",), "release", data)] if data else []
    # Helm writes the Secret afresh each time, without its annotations.
    note = note or text(annotations_of(old), HARDENED)
    if note and note != text(annotations_of(body), HARDENED):
        changes.append(annotate(HARDENED, note))
    return changes
