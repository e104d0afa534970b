"""Stopping a GitOps controller from putting back what a teardown deletes, as merge patches."""

import json
from typing import Any

from webhook.deployers.base import Suspension
from webhook.deployers.lookup import deployer_for
from webhook.graph.fields import Json, dig, text
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.profiles.catalog import Catalog
from webhook.profiles.references import Kinds

# Holds `{"version": 1, "spec": {...}}`: the merge patch that undoes the suspension.
SUSPENDED = "pruneguard.io/suspended"
FORMAT_VERSION = 1


def can_suspend(ref: Ref) -> bool:
    return deployer_for(ref).suspension is not None


def _suspension(kind: str) -> Suspension:
    suspension = deployer_for(Ref(kind, "", "")).suspension
    assert suspension, "`can_suspend` comes first"
    return suspension


def _remembered(body: Json) -> Json | None:
    try:
        record = json.loads(text(body, "metadata", "annotations", SUSPENDED))
    except (ValueError, RecursionError):
        return None
    spec = dig(record, "spec")
    return spec if dig(record, "version") == FORMAT_VERSION and isinstance(spec, dict) else None


def _original(kind: str, body: Json) -> Json:
    """Only the switch's own fields are taken from the annotation, which anyone may have written."""
    source = _remembered(body) or body.get("spec")
    spec: Json = {}
    for *path, last in _suspension(kind).fields:
        place = spec
        for step in path:
            place = place.setdefault(step, {})
        place[last] = dig(source, *path, last)
    return spec


def suspend_patch(kind: str, body: Json) -> Json:
    """One write both suspends and remembers, so no interruption falls between the two."""
    record = json.dumps({"version": FORMAT_VERSION, "spec": _original(kind, body)})
    return {"metadata": {"annotations": {SUSPENDED: record}}, "spec": _suspension(kind).suspend}


def deletion_patch(kind: str) -> Json:
    """After it the object still applies nothing, but its deletion takes what it has applied."""
    return {"spec": _suspension(kind).before_deletion}


def undo_patch(kind: str, body: Json) -> Json:
    return {"metadata": {"annotations": {SUSPENDED: None}}, "spec": _original(kind, body)}


def merged(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = value if isinstance(value, dict) else {}
    changed = {**base, **{key: merged(base.get(key), change) for key, change in patch.items()}}
    return {key: one for key, one in changed.items() if key not in patch or one is not None}


class UnsuspendedCatalog(Catalog):
    """Reads what an earlier teardown has suspended as it was before, so that the plan stays the same."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog.profiles)
        self.undo: dict[Ref, Json] = {}

    def node(self, kind: str, body: Json, kinds: Kinds) -> Node:
        if not can_suspend(Ref(kind, "", "")) or _remembered(body) is None:
            return super().node(kind, body, kinds)
        patch = undo_patch(kind, body)
        node = super().node(kind, merged(body, patch), kinds)
        self.undo[node.ref] = patch
        return node
