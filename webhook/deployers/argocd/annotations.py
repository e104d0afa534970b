"""What a manifest's annotations tell Argo CD: whether it is a hook, and its sync wave."""

import re

from webhook.deployers.helm.chart import annotation_values, annotations_of
from webhook.graph.fields import Json
from webhook.graph.names import ARGO_HOOK

# Before version 3, Argo CD waits for ever for a hook Job that has gone before it looked.
MIN_HOOK_TTL = 3600
DELETE_PHASES = frozenset({"predelete", "postdelete"})


def hook_phases(body: Json) -> frozenset[str]:
    """The phases in which Argo CD runs the object as a hook of its own, in lower case."""
    return frozenset(annotation_values(body, ARGO_HOOK)) - {"skip"}


def is_deleted_on_success(body: Json) -> bool:
    return "hooksucceeded" in annotation_values(body, f"{ARGO_HOOK}-delete-policy")


def sync_wave(body: Json) -> int:
    """Argo CD deletes the highest wave first, and waits for it to go."""
    wave = str(annotations_of(body).get("argocd.argoproj.io/sync-wave"))
    return int(wave) if re.fullmatch(r"[-+]?[0-9]{1,18}", wave) else 0
