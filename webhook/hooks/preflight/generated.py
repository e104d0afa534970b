"""Secrets and ConfigMaps that no chart lists, because an operator creates them for a custom resource."""

import re
from typing import Any

from webhook.graph.refs import CONFIG_MAP, SECRET, Ref, is_kubernetes_kind
from webhook.hooks.preflight.timing import Presence, presence
from webhook.hooks.release.chart import Chart, Hook

# Charts name such resources after their release, but the operators only read them.
_CREATES_NOTHING = re.compile(r"(?:Monitor|Probe|Rule|Route|Policy|Dashboard|Middleware|ScaledObject)$")


def may_be_generated(chart: Chart, hook: Hook, event: str, need: Ref) -> bool:
    """Whether a custom resource is there before the hook, and names the object or is named in it.

    A Certificate names its Secret. A database `db` gets one such as `db-app` or `owner.db.credentials`.
    """
    return need.kind in (SECRET, CONFIG_MAP) and any(
        ref.namespace in (need.namespace, "")
        and not (is_kubernetes_kind(ref.kind) or _CREATES_NOTHING.search(ref.short_kind))
        and (_is_named_in(ref.name, need.name) or _has_value(body.get("spec"), need.name))
        and presence(chart, hook, event, ref) is Presence.PRESENT
        for ref, body in chart.bodies()
    )


def _is_named_in(part: str, name: str) -> bool:
    return f"-{part.replace('.', '-')}-" in f"-{name.replace('.', '-')}-"


def _has_value(field: Any, value: str) -> bool:
    if isinstance(field, dict | list):
        return any(_has_value(one, value) for one in (field.values() if isinstance(field, dict) else field))
    return bool(field == value)
