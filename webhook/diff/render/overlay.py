"""The kustomization.yaml that kustomize-controller hands to kustomize for a Flux Kustomization.

Flux edits the file in the Kustomization's folder. A kustomization.yaml around that folder would differ: its
`namePrefix` would add to the folder's, where Flux's replaces it, and its components would run too late.
"""

import json
import posixpath
from typing import Any

from webhook.diff.render.sources import Artifact
from webhook.graph.fields import Json, items, mapping, text, texts

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
ORIGINS = "originAnnotations"
_FIELDS = (
    "apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels commonAnnotations "
    "patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars sortOptions "
    "resources components crds bases configMapGenerator secretGenerator helmGlobals helmCharts "
    "helmChartInflationGenerator generatorOptions configurations generators transformers validators "
    "buildMetadata"
)
_SPELLINGS = {name.casefold(): name for name in _FIELDS.split()}


def inside(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def kustomization_files(artifact: Artifact, folder: str) -> list[str]:
    prefix = "" if folder == "." else f"{folder}/"
    return [prefix + name for name in FILE_NAMES if artifact.origin(prefix + name)]


def respelled(settings: Json) -> Json:
    """The settings with each field in its usual spelling. kustomize reads them in any letter case."""
    return {_SPELLINGS.get(key.casefold(), key): value for key, value in settings.items()}


def generated(artifact: Artifact, folder: str) -> Json:
    """The settings that Flux makes up for a folder with no kustomization.yaml.

    They list every YAML file below it. A subfolder that has a kustomization.yaml is listed as a whole.
    """
    start = 0 if folder == "." else len(folder) + 1
    files = [path[start:].split("/") for path in artifact.files_under(folder)]
    bases = {tuple(parts[:-1]) for parts in files if parts[-1] in FILE_NAMES}
    found = set()
    for parts in files:
        if base := next((above for n in range(len(parts)) if (above := tuple(parts[:n])) in bases), None):
            found.add(base)
        elif parts[-1].endswith((".yaml", ".yml")):
            found.add(tuple(parts))
    return {"resources": ["/".join((".", *parts)) for parts in sorted(found)]}


def edited(settings: Json, spec: Json, artifact: Artifact, folder: str) -> Json:
    """A folder's settings, with what the Flux Kustomization's spec adds."""
    # Unlike kustomize, Flux drops unknown fields from this one file, and takes a number for text.
    result = {key: value for key, value in settings.items() if key in _SPELLINGS.values()}
    for key in ("commonLabels", "commonAnnotations"):
        if isinstance(result.get(key), dict):
            result[key] = _as_texts(result[key])
    if labels := items(result, "labels"):
        result["labels"] = [mapping(each) | {"pairs": _as_texts(mapping(each, "pairs"))} for each in labels]
    result["buildMetadata"] = list(
        texts(spec, "buildMetadata")
        or (texts(result, "buildMetadata") if result.get("resources") else [ORIGINS])
    )
    overrides = {"namespace": "targetNamespace", "namePrefix": "namePrefix", "nameSuffix": "nameSuffix"}
    result |= {key: text(spec, name) for key, name in overrides.items() if text(spec, name)}
    additions: dict[str, list[Any]] = {
        "patches": [
            {"patch": text(patch, "patch"), "target": mapping(patch, "target") or _absent_or_empty(patch)}
            for patch in items(spec, "patches")
        ],
        "components": [
            path
            for path in texts(spec, "components")
            if not spec.get("ignoreMissingComponents") or artifact.has_folder(inside(folder, path))
        ],
    }
    result |= {key: [*items(result, key), *more] for key, more in additions.items() if more}
    if images := _images(items(result, "images"), items(spec, "images")):
        result["images"] = images
    return result


def _absent_or_empty(patch: Any) -> Json | None:
    """`{}` for a patch with an empty target, which selects every object. None if it has no target."""
    return {} if isinstance(patch, dict) and patch.get("target") == {} else None


def _images(written: list[Any], overrides: list[Any]) -> list[Json]:
    images = [_as_texts(mapping(image)) for image in written]
    for override in (_as_texts(mapping(each)) for each in overrides):
        image = next((each for each in images if each.get("name") == override.get("name")), None)
        if image is None:
            images.append(override)
            continue
        if override.get("newTag") or override.get("digest"):
            image |= {"newTag": "", "digest": ""}
        image |= {key: value for key, value in override.items() if value}
    return images


def _as_texts(values: Json) -> Json:
    return {key: json.dumps(value) if isinstance(value, int) else value for key, value in values.items()}
