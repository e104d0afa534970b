"""Applies objects as Flux does: in stages, each after a dry run, and only where something has drifted."""

import contextlib
import math
import re
from collections.abc import Iterator

from lab.api import ApiError, Object
from lab.standins.kustomize.entries import Entry, Failure, is_marked
from lab.standins.kustomize.health import wait_until_healthy
from lab.standins.kustomize.target import MANAGER, Target
from lab.wait import wait_for

_DEFINITIONS = ("CustomResourceDefinition", "Namespace", "ClusterRole")
_STAGE_TIMEOUT = 60
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Flux takes over the fields of each manager whose name starts like one of these, and then drops them.
_UNDONE = {"Apply": ("kubectl",), "Update": ("kubectl", "before-first-apply", MANAGER)}


def apply(target: Target, objects: list[Object], force: bool) -> dict[Entry, str]:
    """What became of each object: "created", "configured", "unchanged" or "skipped".

    A `Failure` leaves the earlier stages applied, and nothing tells the caller which objects those were.
    """
    actions: dict[Entry, str] = {}
    ordered = sorted(objects, key=lambda obj: Entry.of(obj).rank)
    for stage in range(3):
        planned = [(obj, *_plan(target, obj, force)) for obj in ordered if _stage(obj) == stage]
        for obj, entry, action in planned:
            if action in ("created", "configured"):
                with _explained(entry, "apply failed"):
                    target.apply(obj)
            actions[entry] = action
        if stage < 2:
            wait_until_healthy(target, [entry for _, entry, _ in planned], _STAGE_TIMEOUT)
    return actions


def _stage(obj: Object) -> int:
    return 0 if obj["kind"] in _DEFINITIONS else 1 if obj["kind"].endswith("Class") else 2


def _plan(target: Target, obj: Object, force: bool) -> tuple[Entry, str]:
    entry = Entry.of(obj)
    with _explained(entry, "dry-run failed"):
        live = target.get(entry)
        is_ignored = any(is_marked(one, reconcile="disabled", ssa="ignore") for one in (obj, live))
        if is_ignored or (live and is_marked(obj, ssa="ifnotpresent")):
            return Entry.of(live or obj), "skipped"
        try:
            result = target.apply(obj, dry_run=True)
        except ApiError as error:
            may_force = force or any(is_marked(one, force="enabled") for one in (obj, live))
            if not (live and may_force and _is_about_immutability(error)):
                raise
            _remove(target, entry)
            live, result = None, target.apply(obj, dry_run=True)
    if live is None:
        return Entry.of(result), "created"
    with _explained(entry, "metadata.managedFields cleanup failed"):
        is_merged = any(is_marked(one, ssa="merge") for one in (obj, live))
        has_taken_over = not is_merged and _take_over_from_kubectl(target, live)
    return Entry.of(result), "configured" if has_taken_over or _state(live) != _state(result) else "unchanged"


def _is_about_immutability(error: ApiError) -> bool:
    """Flux takes every conflict and every invalid object for a change to an immutable field."""
    return error.code in (409, 422) or bool(re.search(r"is\simmutable|immutable\sfield", error.message))


def _remove(target: Target, entry: Entry) -> None:
    with _explained(entry, "immutable field detected, failed to delete object"):
        try:
            target.delete(entry)
        except ApiError as error:
            if error.code != 404:
                raise
        # Upstream has no timeout here either.
        wait_for(lambda: not target.get(entry), f"{entry} to go", math.inf)


def _take_over_from_kubectl(target: Target, live: Object) -> bool:
    """Make kubectl's fields Flux's own, so that the next apply removes those that are not in Git."""
    metadata, patch = live["metadata"], list[Object]()
    if _LAST_APPLIED in metadata.get("annotations", {}):
        patch.append({"op": "remove", "path": f"/metadata/annotations/{_LAST_APPLIED.replace('/', '~1')}"})
    owners = metadata.get("managedFields", [])
    undone = [
        o for o in owners if o["manager"].startswith(_UNDONE[o["operation"]]) and "subresource" not in o
    ]
    if undone:
        merged = [o for o in owners if (o["manager"], o["operation"]) == (MANAGER, "Apply")] + undone
        own = merged[0] | {"manager": MANAGER, "operation": "Apply"}
        own["fieldsV1"] = _union([owner["fieldsV1"] for owner in merged])
        value = [*(owner for owner in owners if owner not in merged), own]
        patch.append({"op": "replace", "path": "/metadata/managedFields", "value": value})
    if patch:
        target.patch(Entry.of(live), patch)
    return bool(patch)


def _union(trees: list[Object]) -> Object:
    return {key: _union([other[key] for other in trees if key in other]) for tree in trees for key in tree}


def _state(obj: Object) -> Object:
    """The part of an object in which Flux looks for drift."""
    marks = {where: obj["metadata"].get(where) for where in ("labels", "annotations")}
    return obj | {"metadata": marks, "status": None}


@contextlib.contextmanager
def _explained(entry: Entry, what: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise Failure(f"{entry} {what}: {error.message}") from error
