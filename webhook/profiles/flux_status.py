"""Reads how far Flux has got with a Kustomization or a HelmRelease. A profile's paths cannot say that."""

import re
from sys import intern

from webhook.graph.fields import Json, condition, dig, items, spec_written_at, text, timestamp
from webhook.graph.names import DENIAL_MARK, WAIT_DISABLED_FOR
from webhook.graph.node import Installation, Node, Readiness, Rollout
from webhook.graph.progress import Progress
from webhook.graph.refs import KUSTOMIZATION, Ref
from webhook.profiles.references import count_workloads, inventory_entry

REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
# The reasons for not being ready that come after all objects have been applied.
_AFTER_APPLY = ("PruneFailed", "HealthCheckFailed", "HealthCheckCanceled")
# Those that end with nobody's help. pruneguard sees a refused prune through.
_PASSING = ("DependencyNotReady", "PruneFailed", "HealthCheckCanceled")
# Flux's message when `force` cannot delete what it replaces. Nothing else tells that delete from a prune.
_REPLACING = re.compile(r"(\S+) immutable field detected, failed to delete object")
# A HelmRelease's reasons for not being ready that lie between an uninstall and the install which follows it.
_REINSTALLING = ("UninstallFailed", "UninstallSucceeded")
# How the API server refuses a change, as of a Deployment's selector. Helm quotes that.
_INVALID = re.compile(r'([\w.]+) "([^"]+)" is invalid')


def read_rollout(node: Node, body: Json) -> None:
    source, ready = dig(body, "spec", "sourceRef"), condition(body, "Ready")
    if not text(source, "name"):
        return
    reason = text(ready, "reason") if text(ready, "status") == "False" else ""
    dependencies = items(body, "spec", "dependsOn") if reason == "DependencyNotReady" else []
    replacing = _REPLACING.search(text(ready, "message")) if reason == "ReconciliationFailed" else None
    successes = (
        timestamp(one, "lastReconciled")
        for one in items(body, "status", "history")
        if text(one, "lastReconciledStatus") == "ReconciliationSucceeded"
    )
    node.details = Rollout(
        source=_named(node, f"{text(source, 'kind')}.source.toolkit.fluxcd.io", source),
        attempted=intern(text(body, "status", "lastAttemptedRevision")),
        applied=intern(_applied_revision(body)),
        succeeded=intern(text(body, "status", "lastAppliedRevision")),
        succeeded_at=max(successes, default=0.0),
        created_at=timestamp(body, "metadata", "creationTimestamp"),
        is_ready=text(ready, "status") == "True",
        is_applying=text(ready, "status") == "Unknown" and not _checks_health(body),
        failure="" if reason in _PASSING or not _is_current(body, ready) else reason,
        waits_for=tuple(_named(node, KUSTOMIZATION, one) for one in dependencies),
        generation=dig(body, "metadata", "generation") or 0,
        replacing=replacing[1] if replacing and _is_current(body, ready) else "",
    )


def read_installation(node: Node, body: Json) -> None:
    spec, ready, stalled = body.get("spec"), condition(body, "Ready"), condition(body, "Stalled")
    status = text(ready, "status") if _is_current(body, ready) else ""
    failure = text(ready, "reason") if status == "False" else ""
    if failure in _REINSTALLING:
        failure = text(stalled, "reason")
    released, namespace = (
        condition(body, "Released"),
        intern(text(spec, "targetNamespace") or node.ref.namespace),
    )
    rejections = _INVALID.findall(text(released, "message")) if _is_current(body, released) else []
    outcomes, uninstall = (released, condition(body, "Remediated")), dig(spec, "uninstall")
    has_failed_uninstall = any(text(one, "reason") == "UninstallFailed" for one in outcomes)
    disables_wait = bool(dig(uninstall, "disableWait"))
    disabled_for = text(body, "metadata", "annotations", WAIT_DISABLED_FOR)
    has_release = bool(items(body, "status", "history"))
    if has_release and dig(spec, "kubeConfig") and not dig(spec, "suspend"):
        # Older versions of helm-controller list no objects.
        node.remote_workloads = count_workloads(map(ref_of_entry, inventory_entries(body))) or 1
    node.details = Installation(
        chart=intern(text(spec, "chart", "spec", "chart") or text(spec, "chartRef", "name")),
        namespace=namespace,
        account=intern(text(spec, "serviceAccountName")),
        changed_at=spec_written_at(body),
        is_ready=status == "True",
        failure=failure,
        has_failed_install=text(released, "reason") == "InstallFailed",
        has_failed_uninstall=has_failed_uninstall,
        repeats_uninstall=text(released, "reason") == "UninstallFailed",
        would_repeat_uninstall=node.deleting or _is_before_its_actions(body),
        is_stuck_uninstalling=has_failed_uninstall and failure == "StateError",
        keeps_history=bool(dig(uninstall, "keepHistory")),
        orphans=text(uninstall, "deletionPropagation") == "orphan",
        disables_wait=disables_wait,
        wait_disabled_for=disabled_for,
        may_wait=not disables_wait or bool(disabled_for and not _is_current(body, released)),
        has_release=has_release,
        skips_uninstall=has_release and not text(body, "status", "storageNamespace"),
        rejected=tuple(Ref(kind, namespace, name) for kind, name in rejections),
    )


def read_readiness(node: Node, body: Json) -> None:
    if text(ready := condition(body, "Ready"), "status") == "True":
        node.details = Readiness(timestamp(ready, "lastTransitionTime"))


def kustomization_progress(body: Json) -> Progress:
    ready, spec = condition(body, "Ready"), body.get("spec")
    # Flux writes the conditions first. The inventory follows, with the applied revision.
    attempted, applied = (text(body, "status", f"last{one}Revision") for one in ("Attempted", "Applied"))
    is_ending = text(ready, "status") == "True" and attempted != applied
    is_busy = text(ready, "status") == "Unknown" or is_ending or _has_open_request(body)
    has_failed = text(ready, "reason") == "PruneFailed"
    is_deleting = bool(text(body, "metadata", "deletionTimestamp"))
    return Progress(
        is_ready=text(ready, "status") == "True",
        # A health check can last for minutes, but comes after Flux has stored the inventory.
        is_applying=is_busy and not _checks_health(body),
        has_open_request=_has_open_request(body),
        has_failed=has_failed,
        is_deleting=is_deleting,
        prunes=(is_deleting or dig(spec, "prune") is True) and dig(spec, "kubeConfig") is None,
        denials=text(ready, "message").count(DENIAL_MARK) if has_failed else 0,
        failed_at=timestamp(ready, "lastTransitionTime"),
        listed=frozenset(filter(None, map(ref_of_entry, inventory_entries(body)))),
    )


def helm_release_progress(body: Json) -> Progress:
    ready = text(condition(body, "Ready"), "status")
    return Progress(
        is_ready=ready == "True",
        is_applying=ready == "Unknown",
        has_open_request=_has_open_request(body),
        has_failed=ready == "False",
    )


def _is_before_its_actions(body: Json) -> bool:
    """Whether helm-controller has yet to act on a HelmRelease's spec, and is not at work on an earlier one.

    An uninstall is then for another release name, namespace or chart name, and is no remediation.
    """
    is_new = dig(body, "status", "lastAttemptedGeneration") != dig(body, "metadata", "generation")
    return bool(is_new) and not text(condition(body, "Reconciling"), "message").startswith("Running '")


def _has_open_request(body: Json) -> bool:
    """Whether a requested reconciliation has yet to end. Flux notes its end as it stores the inventory."""
    requested = text(body, "metadata", "annotations", REQUESTED_AT)
    return requested not in ("", text(body, "status", "lastHandledReconcileAt"))


def inventory_entries(body: Json) -> list[Json]:
    return items(body, "status", "inventory", "entries")


def ref_of_entry(entry: Json) -> Ref | None:
    return inventory_entry(text(entry, "id"))


def _applied_revision(body: Json) -> str:
    """The revision whose objects Flux has applied, even if its prune or health check has not passed.

    `lastAppliedRevision` moves only once those have succeeded too.
    """
    ready, status = condition(body, "Ready"), body.get("status")
    if _is_current(body, ready) and (text(ready, "reason") in _AFTER_APPLY or _checks_health(body)):
        return text(status, "lastAttemptedRevision")
    return text(status, "lastAppliedRevision") if _is_current(body, status) else ""


def _checks_health(body: Json) -> bool:
    """Whether a health check is running. Flux then gives `Healthy` and `Reconciling` the same message.

    `Healthy` alone does not show it: a check that was cut short leaves that as it was.
    """
    healthy, reconciling = condition(body, "Healthy"), condition(body, "Reconciling")
    return text(healthy, "status") == "Unknown" and text(healthy, "message") == text(reconciling, "message")


def _is_current(body: Json, part: object) -> bool:
    """Whether a condition, or the whole status, is about the object's present spec."""
    return bool(dig(part, "observedGeneration") == dig(body, "metadata", "generation"))


def _named(node: Node, kind: str, reference: object) -> Ref:
    return Ref(intern(kind), text(reference, "namespace") or node.ref.namespace, text(reference, "name"))
