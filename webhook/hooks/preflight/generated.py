"""Secrets and ConfigMaps that no chart lists, because an operator creates them for a custom resource."""

import re
from typing import Any

from webhook.deployers.helm.chart import Chart, Hook
from webhook.graph.refs import CONFIG_MAP, SECRET, Ref, is_kubernetes_kind
from webhook.hooks.preflight.timing import Presence, presence

# Kinds whose operators create no Secret or ConfigMap. Charts name them after the release, so their names
# would match by chance.
_CREATES_NOTHING = re.compile(r"(?:Monitor|Probe|Rule|Route|Policy|Dashboard|Middleware|ScaledObject)$")


def may_be_generated(chart: Chart, hook: Hook, event: str, need: Ref) -> bool:
    """Whether an operator may create the Secret or ConfigMap `need` for one of the chart's custom resources.

    The resource has to exist before the hook runs. Either its spec names the object, as a Certificate's does,
    or its own name is part of the object's: a database `db` gets a Secret `db-app` or `owner.db.credentials`.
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
