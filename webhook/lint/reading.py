"""The Kubernetes objects in a file, and where each was written."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.graph.fields import mapping, text
from webhook.graph.refs import kind_of
from webhook.hooks.release.kinds import BUILT_IN
from webhook.lint.syntax import parse
from webhook.lint.text import BadManifest, decode, line_at, release_namespace, without_chatter
from webhook.lint.values import Located

RENDER_FIRST = "render it first: helm template CHART | pruneguard lint -"

_ORIGIN = re.compile(r"---|# Source: (.+)")
_JSON_COMMENT = re.compile(r"(?:^|\s)/[/*]")
_CHART_ACTION = re.compile(
    r"^\{\{|\{\{[^{}\n]{0,200}(?:\.(?:Values|Release|Chart)\b|\b(?:include|toYaml) )", re.MULTILINE
)


class Manifest(NamedTuple):
    body: Located
    file: str
    template: str  # the chart's file that Helm rendered it from

    def line_of(self, field: tuple[str, ...]) -> int:
        """Of the field, or of the nearest parent that is there."""
        value, line = self.body, self.body.line
        for key in field:
            if not isinstance(value, Located) or key not in value:
                break
            value, line = value[key], value.lines[key]
        return line


class ManifestFile(NamedTuple):
    name: str
    manifests: list[Manifest]
    namespace: str  # the release's, if Helm's status is in the file
    widths: tuple[int, ...] = ()  # of its lines


def read_manifests(name: str, content: bytes) -> ManifestFile:
    """Documents that are not Kubernetes objects are passed over. Raises `BadManifest`."""
    whole = decode(content)
    if _is_commented_settings(name, whole):
        return ManifestFile(name, [], "")
    try:
        cleaned = without_chatter(whole)
        bodies = [body for document in parse(cleaned) for body in _objects(document)]
    except BadManifest as error:
        raise _as_template(whole, error.line) or error from None
    origins = [
        (number, found[1] or "")
        for number, line in enumerate(cleaned.split("\n"), 1)
        if (found := _ORIGIN.match(line))
    ]
    manifests = []
    for body in bodies:
        above = bisect_right(origins, body.line, key=lambda origin: origin[0])
        manifests.append(Manifest(body, name, origins[above - 1][1].strip() if above else ""))
    return ManifestFile(name, manifests, release_namespace(whole), tuple(map(len, whole.split("\n"))))


def _is_commented_settings(name: str, whole: str) -> bool:
    """tsconfig.json, .vscode/settings.json and the like do not parse, and hold no object."""
    return name.lower().endswith(".json") and "apiVersion" not in whole and bool(_JSON_COMMENT.search(whole))


def _as_template(whole: str, line: int) -> BadManifest | None:
    """Rendered alerts and dashboards have braces too, so they count only in a file that does not read."""
    if not line or "\n# Source: " in whole:
        return None
    if action := _CHART_ACTION.search(whole):
        line = line_at(whole, action.start())
    elif not re.search(r"\{\{[^{}]*\}\}", whole.split("\n", line)[line - 1]):
        return None
    return BadManifest(f"this is a template, not a manifest; {RENDER_FIRST}", line)


def _objects(document: Any) -> Iterator[Located]:
    if isinstance(document, list):
        for item in document:
            yield from _objects(item) if isinstance(item, Located) else ()
    elif isinstance(document, Located):
        kind = text(document, "kind")
        if kind.endswith("List") and isinstance(document.get("items"), list):
            for item in document["items"]:
                # The API server leaves the kind out of the items of a typed list.
                if kind != "List" and isinstance(item, Located):
                    item.setdefault("kind", kind.removesuffix("List"))
                    item.setdefault("apiVersion", document.get("apiVersion"))
            yield from _objects(document["items"])
        elif _is_object(document):
            yield document


def _is_object(body: Located) -> bool:
    """Chart.yaml, kustomization.yaml and the like have some of an object's fields."""
    api_version, kind, metadata = text(body, "apiVersion"), text(body, "kind"), mapping(body, "metadata")
    name = text(metadata, "name") or text(metadata, "generateName")
    if api_version and kind and not name and kind_of(api_version, kind) in BUILT_IN:
        raise BadManifest("this object has no metadata.name", body.line)
    if name and bool(api_version) != bool(kind):
        raise BadManifest(f"this object has no {'kind' if api_version else 'apiVersion'}", body.line)
    if not (api_version and kind and name) or api_version.startswith("kustomize.config.k8s.io/"):
        return False
    for key in ("name", "namespace"):
        if isinstance(metadata, Located) and "{{" in text(metadata, key):
            raise BadManifest(f"metadata.{key} is not filled in", metadata.lines[key])
    metadata["name"] = name
    return True
