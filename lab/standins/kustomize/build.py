"""Turns a Kustomization's folder into objects. All but plain manifests go through the real kustomize."""

import base64
import collections
import json
import posixpath
import re
import shutil
from pathlib import PurePosixPath

import yaml

from lab.api import Api, Object
from lab.binaries import binary
from lab.flux.objects import owner_labels
from lab.flux.tree import Files, write
from lab.lab import CommandFailed, Lab
from lab.standins.kustomize.entries import Entry, Failure, is_marked
from lab.standins.metadata import marked

_CONFIG_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# The fields of the spec that replace one in kustomization.yaml, and those that add to one.
_REPLACED = {"targetNamespace": "namespace", "namePrefix": "namePrefix", "nameSuffix": "nameSuffix"}
_EXTENDED = ("patches", "components", "images")
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::?[=-]([^}]*))?\}")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def folder_of(kustomization: Object, files: Files) -> Files:
    """The files under `spec.path`, by their paths from there. Git has no empty folders."""
    folder = _path(kustomization)
    paths = (path for path in map(PurePosixPath, files) if path.is_relative_to(folder))
    return {str(path.relative_to(folder)): files[str(path)] for path in paths}


def build(lab: Lab, kustomization: Object, files: Files, *, strict: bool) -> list[Object]:
    """The objects to apply, with their owner's labels. With `strict`, a variable that is not set fails."""
    spec, folder = kustomization["spec"], folder_of(kustomization, files)
    try:
        has_config = any(posixpath.basename(path) in _CONFIG_NAMES for path in folder)
        if has_config or any(spec.get(field) for field in (*_REPLACED, *_EXTENDED)):
            objects = _kustomize(lab, kustomization, files)
        else:
            objects = [obj for path in _resources(folder) for obj in _parse(folder[path])]
        counts = collections.Counter(map(Entry.of, objects))
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise Failure(f"failed to decode Kubernetes YAML: {error!r}") from error
    if twice := [entry for entry, count in counts.items() if count > 1]:
        raise Failure(f"kustomize build failed: {twice[0]} has an already registered id")
    if variables := _variables(lab.api, kustomization):
        objects = [_substitute(obj, variables, strict) for obj in objects]
    for where, values in [("labels", owner_labels(kustomization)), *spec.get("commonMetadata", {}).items()]:
        objects = [marked(obj, where, values) for obj in objects]
    return objects


def _path(kustomization: Object) -> str:
    return posixpath.normpath(f"./{kustomization['spec'].get('path', '')}")


def _parse(text: str) -> list[Object]:
    return [obj for obj in yaml.load_all(text, _Loader) if obj]


def _resources(folder: Files) -> list[str]:
    """What Flux lists where there is no kustomization.yaml: each folder that has one, and all other YAML."""
    bases = {posixpath.dirname(path) for path in folder if posixpath.basename(path) in _CONFIG_NAMES}
    candidates = bases | {path for path in folder if path.endswith((".yaml", ".yml"))}
    return sorted(path for path in candidates if not any(path.startswith(f"{base}/") for base in bases))


def _kustomize(lab: Lab, kustomization: Object, files: Files) -> list[Object]:
    spec, folder = kustomization["spec"], folder_of(kustomization, files)
    name = next((name for name in _CONFIG_NAMES if name in folder), None)
    config = (yaml.load(folder[name], _Loader) or {}) if name else {"resources": _resources(folder)}
    config |= {to: spec[field] for field, to in _REPLACED.items() if field in spec}
    config |= {field: [*config.get(field, []), *spec[field]] for field in _EXTENDED if field in spec}
    # kustomize refuses a file that says nothing, and Flux does not.
    if not config.get("resources"):
        config["buildMetadata"] = ["originAnnotations"]
    root, path = lab.sandbox.path("checkout"), _path(kustomization)
    write(files | {posixpath.normpath(f"{path}/{name or _CONFIG_NAMES[0]}"): json.dumps(config)}, root)
    try:
        built = lab.run(binary("kustomize"), "build", "--load-restrictor=LoadRestrictionsNone", root / path)
    except CommandFailed as error:
        raise Failure(f"kustomize build failed: {error.result.stderr}") from error
    finally:
        shutil.rmtree(root)
    return _parse(built.stdout)


def _variables(api: Api, kustomization: Object) -> dict[str, str]:
    post_build, variables = kustomization["spec"].get("postBuild", {}), dict[str, str]()
    for reference in post_build.get("substituteFrom", []):
        found = api.get(reference["kind"], reference["name"], kustomization["metadata"]["namespace"])
        if not (found or reference.get("optional")):
            raise Failure(f"post build failed: substitute from '{reference['kind']}/{reference['name']}'")
        for name, value in (found or {}).get("data", {}).items():
            variables[name] = base64.b64decode(value).decode() if reference["kind"] == "Secret" else value
    return variables | dict(post_build.get("substitute", {}))


def _substitute(obj: Object, variables: dict[str, str], strict: bool) -> Object:
    """Knows `${name}`, `${name:=default}` and the escape `$${name}`."""

    def value(match: re.Match[str]) -> str:
        escape, name, default = match.groups()
        if escape:
            return match[0][1:]
        if strict and name not in variables and default is None:
            raise Failure(f"post build failed for {Entry.of(obj)}: variable not set (strict mode): {name}")
        return variables.get(name) or default or ""

    if is_marked(obj, substitute="disabled"):
        return obj
    return _parse(_VARIABLE.sub(value, yaml.safe_dump(obj)))[0]
