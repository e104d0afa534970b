"""The claims that Kubernetes creates for a StatefulSet, and when it deletes them."""

from collections.abc import Iterator

from webhook.diff.render.model import Object
from webhook.graph.fields import Json, dig, items, mapping, text
from webhook.graph.refs import CLAIM, Ref

STATEFUL_SET = "StatefulSet.apps"
_POLICY = "persistentVolumeClaimRetentionPolicy"
_MAX_REPLICAS = 100


def owns_claims(spec: Json) -> bool:
    return text(spec, _POLICY, "whenDeleted") == "Delete" and bool(items(spec, "volumeClaimTemplates"))


def claims_of(stateful_set: Object) -> Iterator[tuple[Ref, Json]]:
    """Each claim with its manifest. The StatefulSet owns them only if its policy says so."""
    ref, spec = stateful_set.ref, mapping(stateful_set.body, "spec")
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": ref.name, "uid": str(ref)}
    ordinals = _ordinals(spec)
    # One that is scaled to zero has usually run before.
    for claim, template in _claims(stateful_set, ordinals or range(ordinals.start, ordinals.start + 1)):
        metadata = mapping(template, "metadata") | {"name": claim.name}
        metadata |= {"ownerReferences": [owner]} if owns_claims(spec) else {}
        yield claim, {"metadata": metadata, "spec": mapping(template, "spec")}


def scaled_away(old: Object, new: Object) -> list[Ref]:
    """The claims that Kubernetes deletes because an edit takes their replicas away."""
    before, after = mapping(old.body, "spec"), mapping(new.body, "spec")
    is_unknown = isinstance(after.get("replicas"), str)  # a variable
    if new.ref.kind != STATEFUL_SET or text(after, _POLICY, "whenScaled") != "Delete" or is_unknown:
        return []
    kept = {claim for claim, _ in _claims(old, _ordinals(after))}
    return [claim for claim, _ in _claims(old, _ordinals(before)) if claim not in kept]


def _ordinals(spec: Json) -> range:
    first, replicas = dig(spec, "ordinals", "start"), spec.get("replicas")
    first = first if isinstance(first, int) else 0
    return range(first, first + (min(replicas, _MAX_REPLICAS) if isinstance(replicas, int) else 1))


def _claims(stateful_set: Object, ordinals: range) -> Iterator[tuple[Ref, Json]]:
    _, namespace, name = stateful_set.ref
    for template in items(stateful_set.body, "spec", "volumeClaimTemplates"):
        for number in ordinals:
            yield Ref(CLAIM, namespace, f"{text(template, 'metadata', 'name')}-{name}-{number}"), template
