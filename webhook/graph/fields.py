"""Tolerant reads of decoded JSON: a field of the wrong type counts as absent."""

import re
from datetime import datetime
from typing import Any

Json = dict[str, Any]
_QUANTITY = re.compile(r"([0-9]{1,20}(?:\.[0-9]{0,9})?(?:[eE][0-9]{1,2})?)(?:([kKMGTPE])(i?))?")


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys and list indexes, or None if there is none."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def text(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def mapping(value: Any, *path: str) -> Json:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def items(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def texts(value: Any, *path: str) -> tuple[str, ...]:
    return tuple(item for item in items(value, *path) if isinstance(item, str))


def merged(value: Any, patch: Any) -> Any:
    """`value` after a JSON merge patch (RFC 7386)."""
    if not isinstance(patch, dict):
        return patch
    base = value if isinstance(value, dict) else {}
    changed = {**base, **{key: merged(base.get(key), change) for key, change in patch.items()}}
    return {key: one for key, one in changed.items() if key not in patch or one is not None}


def timestamp(value: Any, *path: str) -> float:
    """The RFC 3339 time at a path, in seconds since the epoch. 0 if it is absent or malformed."""
    found = text(value, *path)
    try:
        return datetime.fromisoformat(found).timestamp() if found else 0.0
    except ValueError:
        return 0.0


def spec_written_at(body: Json) -> float:
    """When a field manager of the object's spec last wrote to it. Failing that, when it was created."""
    writes = (
        timestamp(entry, "time")
        for entry in items(body, "metadata", "managedFields")
        if dig(entry, "fieldsV1", "f:spec") is not None
    )
    return max(writes, default=timestamp(body, "metadata", "creationTimestamp"))


def quantity(value: Any, *path: str) -> int:
    """The bytes in the Kubernetes quantity at a path, such as `100Gi` or `5G`. 0 if it is none."""
    found = _QUANTITY.fullmatch(str(dig(value, *path)))
    if found is None:
        return 0
    number, prefix, binary = found.groups()
    power = "KMGTPE".index(prefix.upper()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def namespace_and_name(body: Json) -> tuple[str, str]:
    return text(body, "metadata", "namespace"), text(body, "metadata", "name")


def condition(body: Json, name: str) -> Json:
    return next((one for one in items(body, "status", "conditions") if text(one, "type") == name), {})


def is_true(body: Json, name: str) -> bool:
    """Whether the object has a condition of this type with the status `True`."""
    conditions = items(body, "status", "conditions")
    return any((text(one, "type"), text(one, "status")) == (name, "True") for one in conditions)


def resource_version(body: Json) -> int:
    """An object's `resourceVersion` as a number, or 0. Within one kind, a higher number is newer."""
    found = text(body, "metadata", "resourceVersion")
    return int(found) if found.isdecimal() and len(found) < 40 else 0
