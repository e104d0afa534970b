"""Hardens a hook as it is created: gives it a TTL, a deadline, a weight and a delete policy."""

from typing import Any, NamedTuple

from webhook.deployers.argocd import annotations as argo
from webhook.deployers.helm.chart import (
    BEFORE_CREATION,
    DELETE_EVENTS,
    DISPOSABLE,
    POLICY,
    WEIGHT,
    Hook,
    annotations_of,
    is_kept,
    lacks_before_creation,
)
from webhook.graph import refs
from webhook.graph.fields import Json, dig, mapping, text
from webhook.graph.names import ARGO_HOOK
from webhook.hooks.options import MAX_SECONDS, HardeningOptions
from webhook.hooks.preflight.timing import EARLIER_EVENTS

HARDENED = "pruneguard.io/hardened"


class FieldChange(NamedTuple):
    """One field to set on an object: `key`, in the mapping at the path `parent`."""

    parent: tuple[str, ...]
    key: str
    value: str | int

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


def annotate(key: str, value: str) -> FieldChange:
    return FieldChange(("metadata", "annotations"), key, value)


def phases_of(hook: Hook) -> frozenset[str]:
    """The events at which Helm or Argo CD runs the hook. Empty if neither treats it as a hook."""
    return (hook.events & EARLIER_EVENTS.keys()) | argo.hook_phases(hook.body)


def harden(
    hook: Hook,
    options: HardeningOptions,
    *,
    by_argo: bool = False,
    uninstalling: bool = False,
    weight: int = 0,
) -> list[FieldChange]:
    """The fields to set on a hook. What its author has set stays, except a TTL too short for Argo CD.

    `weight` is the hook's weight in the release record, which is the one that Helm uses.
    """
    if not options.enabled:
        return []
    changes = []
    if hook.ref.kind == refs.JOB and mapping(hook.body, "spec"):
        by_argo = by_argo or ARGO_HOOK in annotations_of(hook.body)
        changes += _ttl_and_deadline(hook, options, by_argo, uninstalling)
    if weight and WEIGHT not in annotations_of(hook.body):
        changes.append(annotate(WEIGHT, str(weight)))
    if wants_before_creation(hook):
        changes.append(annotate(POLICY, ",".join((*hook.policies, BEFORE_CREATION))))
    return changes


def is_reapplied(body: Json) -> bool:
    """Whether kapp or Config Sync manages the object. They treat a hook as any object, and recreate it."""
    return "kapp.k14s.io/app" in mapping(body, "metadata", "labels") or (
        text(annotations_of(body), "configmanagement.gke.io/managed") == "enabled"
    )


def wants_before_creation(hook: Hook) -> bool:
    """Whether the hook lacks the policy `before-hook-creation`, and deleting its old object is safe."""
    return hook.ref.kind in DISPOSABLE and lacks_before_creation(hook.policies) and not is_kept(hook.body)


def _ttl_and_deadline(
    hook: Hook, options: HardeningOptions, by_argo: bool, uninstalling: bool
) -> list[FieldChange]:
    spec, changes = mapping(hook.body, "spec"), []
    if options.ttl is not None and spec.get("ttlSecondsAfterFinished") is None and not is_kept(hook.body):
        ttl = min(max(options.ttl, argo.MIN_HOOK_TTL if by_argo else 0), MAX_SECONDS)
        changes.append(FieldChange(("spec",), "ttlSecondsAfterFinished", ttl))
    elif by_argo and isinstance(own := spec.get("ttlSecondsAfterFinished"), int) and own < argo.MIN_HOOK_TTL:
        changes.append(FieldChange(("spec",), "ttlSecondsAfterFinished", argo.MIN_HOOK_TTL))
    # A Job that also runs on upgrades may take hours there, so it gets a deadline only in an uninstall. A Job
    # that has started gets none, because a deadline counts from the start.
    deleting = uninstalling or phases_of(hook) <= DELETE_EVENTS | argo.DELETE_PHASES
    limited = any(part.get("activeDeadlineSeconds") is not None for part in (spec, hook.pod_spec))
    if options.deadline and deleting and not limited and not dig(hook.body, "status", "startTime"):
        changes.append(FieldChange(("spec",), "activeDeadlineSeconds", options.deadline))
    return changes


def with_hardened_annotation(body: Json, changes: list[FieldChange]) -> list[FieldChange]:
    """The changes, plus the `hardened` annotation that lists them together with any earlier ones."""
    earlier = text(annotations_of(body), HARDENED).split()
    entries = dict(entry.partition("=")[::2] for entry in (*earlier, *map(str, changes)))
    note = " ".join(f"{key}={value}" for key, value in entries.items())
    return [*changes, annotate(HARDENED, note)] if changes else []


def without_added_ttl(job: Json) -> Json | None:
    """The merge patch that takes back the TTL which pruneguard gave a Job. None if its TTL is not that."""
    added = f"ttlSecondsAfterFinished={dig(job, 'spec', 'ttlSecondsAfterFinished')}"
    entries = text(annotations_of(job), HARDENED).split()
    if added not in entries:
        return None
    note = " ".join(entry for entry in entries if entry != added) or None
    metadata = {"resourceVersion": text(job, "metadata", "resourceVersion"), "annotations": {HARDENED: note}}
    return {"metadata": metadata, "spec": {"ttlSecondsAfterFinished": None}}


def json_patch(body: Json, changes: list[FieldChange]) -> list[dict[str, Any]]:
    """The JSON Patch that makes the changes to `body`, and adds any parent mapping that is missing."""
    absent = dict.fromkeys(change.parent for change in changes if dig(body, *change.parent) is None)
    steps: list[tuple[tuple[str, ...], object]] = [(parent, {}) for parent in absent]
    steps += [((*change.parent, change.key), change.value) for change in changes]
    return [
        {"op": "add", "path": "".join(f"/{step.replace('/', '~1')}" for step in path), "value": value}
        for path, value in steps
    ]
