"""Resolves what a Pod takes from Secrets, ConfigMaps and its own fields, as the kubelet does."""

import base64
import re
from collections.abc import Iterator, Mapping

from lab.api import Api, Object


class MissingConfig(Exception):
    """A Secret or ConfigMap that is not optional, or a key of it, does not exist."""


def check_volumes(api: Api, pod: Object) -> None:
    for kind, reference in _volume_sources(pod):
        _read(api, pod, kind, reference)


def mounts_token(pod: Object) -> bool:
    return any(
        "serviceAccountToken" in source
        for volume in pod["spec"].get("volumes", [])
        for source in volume.get("projected", {}).get("sources", [])
    )


def environment(api: Api, pod: Object, container: Object) -> dict[str, str]:
    env: dict[str, str] = {}
    for source in container.get("envFrom", []):
        for kind, field in (("Secret", "secretRef"), ("ConfigMap", "configMapRef")):
            data = _read(api, pod, kind, source[field]) if field in source else {}
            env |= {source.get("prefix", "") + key: value for key, value in data.items()}
    for variable in container.get("env", []):
        if "valueFrom" not in variable:
            env[variable["name"]] = expand(variable.get("value", ""), env)
        elif (value := _value_from(api, pod, variable["valueFrom"])) is not None:
            env[variable["name"]] = value
    return env


def expand(text: str, env: Mapping[str, str]) -> str:
    """Replace each `$(NAME)` that is defined; `$$` is a dollar sign."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text)


def _volume_sources(pod: Object) -> Iterator[tuple[str, Object]]:
    for volume in pod["spec"].get("volumes", []):
        for source in (volume, *volume.get("projected", {}).get("sources", [])):
            if secret := source.get("secret"):
                yield "Secret", {"name": secret.get("secretName"), **secret}
            if config_map := source.get("configMap"):
                yield "ConfigMap", config_map


def _read(api: Api, pod: Object, kind: str, reference: Object) -> dict[str, str]:
    obj = api.get(kind, reference["name"], pod["metadata"]["namespace"])
    if obj is None and not reference.get("optional"):
        raise MissingConfig(f'{kind.lower()} "{reference["name"]}" not found')
    data: dict[str, str] = (obj or {}).get("data", {})
    if kind == "Secret":
        return {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}
    return data


def _value_from(api: Api, pod: Object, source: Object) -> str | None:
    for kind, field in (("Secret", "secretKeyRef"), ("ConfigMap", "configMapKeyRef")):
        if reference := source.get(field):
            value = _read(api, pod, kind, reference).get(reference["key"])
            if value is None and not reference.get("optional"):
                raise MissingConfig(f"couldn't find key {reference['key']} in {kind} {reference['name']}")
            return value
    if "fieldRef" in source:
        part, field, key = re.findall(r"(\w+)\.(\w+)(?:\['(.*)'\])?", source["fieldRef"]["fieldPath"])[0]
        found = pod.get(part, {}).get(field)
        return str(((found or {}).get(key) if key else found) or "")
    return None
