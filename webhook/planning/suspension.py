"""The merge patches that stop a deployer from putting back what a teardown deletes, and that undo that."""

import json

from webhook.deployers.base import Suspension
from webhook.deployers.lookup import deployer_for
from webhook.graph.fields import Json, dig, merged, text
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.profiles.catalog import Catalog
from webhook.profiles.references import Kinds

# The annotation on a suspended root. It holds `{"version": 1, "spec": {...}}`: the fields as they were.
SUSPENDED = "pruneguard.io/suspended"
FORMAT_VERSION = 1


def can_suspend(ref: Ref) -> bool:
    return deployer_for(ref).suspension is not None


def _suspension(kind: str) -> Suspension:
    suspension = deployer_for(Ref(kind, "", "")).suspension
    assert suspension, "`can_suspend` comes first"
    return suspension


def _saved_spec(body: Json) -> Json | None:
    """The `spec` fields in the annotation, or None if that is absent or malformed."""
    try:
        saved = json.loads(text(body, "metadata", "annotations", SUSPENDED))
    except (ValueError, RecursionError):
        return None
    spec = dig(saved, "spec")
    return spec if dig(saved, "version") == FORMAT_VERSION and isinstance(spec, dict) else None


def _original_spec(kind: str, body: Json) -> Json:
    """The fields that a suspension changes, as they were before any teardown suspended the root.

    No other field is taken from the annotation, because anyone may have written it.
    """
    source = _saved_spec(body) or body.get("spec")
    spec: Json = {}
    for *path, last in _suspension(kind).fields:
        place = spec
        for step in path:
            place = place.setdefault(step, {})
        place[last] = dig(source, *path, last)
    return spec


def suspend_patch(kind: str, body: Json) -> Json:
    """Suspends a root and saves its old fields in one write, so no interruption falls between the two."""
    saved = json.dumps({"version": FORMAT_VERSION, "spec": _original_spec(kind, body)})
    return {"metadata": {"annotations": {SUSPENDED: saved}}, "spec": _suspension(kind).suspend}


def deletion_patch(kind: str) -> Json:
    """Readies a suspended root for deletion: it still applies nothing, but its deletion prunes again."""
    return {"spec": _suspension(kind).before_deletion}


def undo_patch(kind: str, body: Json) -> Json:
    """Restores the root's fields, and removes the annotation."""
    return {"metadata": {"annotations": {SUSPENDED: None}}, "spec": _original_spec(kind, body)}


class UnsuspendedCatalog(Catalog):
    """Reads a root that an earlier teardown suspended as it was before, so that the plan stays the same."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog.profiles)
        self.undo: dict[Ref, Json] = {}  # each such root, with the patch that undoes its suspension

    def node(self, kind: str, body: Json, kinds: Kinds) -> Node:
        if not can_suspend(Ref(kind, "", "")) or _saved_spec(body) is None:
            return super().node(kind, body, kinds)
        patch = undo_patch(kind, body)
        node = super().node(kind, merged(body, patch), kinds)
        self.undo[node.ref] = patch
        return node
