"""Finds the Kubernetes objects in a file, and the line on which each was written."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.graph.fields import mapping, text
from webhook.graph.kinds import BUILT_IN
from webhook.graph.refs import kind_of
from webhook.manifests.syntax import parse
from webhook.manifests.text import BadManifest, decode, line_at, release_namespace, without_tool_output
from webhook.manifests.values import MAX_VALUES, TOO_MANY, LocatedMapping

RENDER_FIRST = "render it first: helm template CHART | pruneguard lint -"

_ORIGIN = re.compile(r"---|# Source: (.+)")
# A script inside another tool's file may hold a manifest too, but that is indented further.
_OBJECT_FIELD = re.compile(
    rb"""(?:^|\r)[^\w\n]{0,4}(?:apiVersion|kind)['"]?\s*:|"apiVersion"\s*:|^Error: """, re.MULTILINE
)
_JSON_COMMENT = re.compile(r"(?:^|\s)/[/*]")
_CHART_ACTION = re.compile(
    r"^\{\{|\{\{[^{}\n]{0,200}(?:\.(?:Values|Release|Chart)\b|\b(?:include|toYaml) )", re.MULTILINE
)


class Manifest(NamedTuple):
    """One Kubernetes object, and the file that it was read from."""

    body: LocatedMapping
    file: str
    template: str  # the chart's file that Helm rendered it from

    def line_of(self, field: tuple[str, ...]) -> int:
        """The line of a field, or of its nearest parent that exists."""
        value, line = self.body, self.body.line
        for key in field:
            if not isinstance(value, LocatedMapping) or key not in value:
                break
            value, line = value[key], value.lines[key]
        return line


class ManifestFile(NamedTuple):
    """The objects in one file."""

    name: str
    manifests: list[Manifest]
    namespace: str  # the release's, if Helm's status is in the file
    widths: tuple[int, ...] = ()  # the length of each line, for SARIF's regions


def read_manifests(name: str, content: bytes) -> ManifestFile:
    """Parse a file, and skip the documents that are not Kubernetes objects. Raises `BadManifest`."""
    source = decode(content)
    if _is_commented_settings(name, source):
        return ManifestFile(name, [], "")
    # Counting the values takes seconds. A file that is mostly separators is plainly over the limit.
    if source.count("\n") > MAX_VALUES or source.count(",") > 2 * MAX_VALUES:
        raise BadManifest(TOO_MANY)
    try:
        cleaned = without_tool_output(source)
        bodies = [body for document in parse(cleaned) for body in _objects(document)]
    except BadManifest as error:
        raise _template_error(source, error.line) or error from None
    origins = [
        (number, found[1] or "")
        for number, line in enumerate(cleaned.split("\n"), 1)
        if (found := _ORIGIN.match(line))
    ]
    manifests = []
    for body in bodies:
        above = bisect_right(origins, body.line, key=lambda origin: origin[0])
        manifests.append(Manifest(body, name, origins[above - 1][1].strip() if above else ""))
    return ManifestFile(name, manifests, release_namespace(source), tuple(map(len, source.split("\n"))))


def resembles_manifest(content: bytes) -> bool:
    """Whether a file that cannot be read was meant to hold objects, unlike a Taskfile or a playbook."""
    return bool(_OBJECT_FIELD.search(content.replace(b"\0", b"")))  # UTF-16 has a zero beside each letter


def _is_commented_settings(name: str, source: str) -> bool:
    """Whether this is JSON with comments and no object, such as tsconfig.json, which would not parse."""
    return (
        name.lower().endswith(".json") and "apiVersion" not in source and bool(_JSON_COMMENT.search(source))
    )


def _template_error(source: str, line: int) -> BadManifest | None:
    """A clearer error for a file that failed to parse at `line`, if it is an unrendered template.

    Rendered alerts and dashboards contain `{{` too, so braces count only in a file that does not parse.
    """
    if not line or "\n# Source: " in source:
        return None
    if action := _CHART_ACTION.search(source):
        line = line_at(source, action.start())
    elif not re.search(r"\{\{[^{}]*\}\}", source.split("\n", line)[line - 1]):
        return None
    return BadManifest(f"this is a template, not a manifest; {RENDER_FIRST}", line)


def _objects(document: Any) -> Iterator[LocatedMapping]:
    """The objects in a document: the document itself, or the items of a list."""
    if isinstance(document, list):
        for item in document:
            yield from _objects(item) if isinstance(item, LocatedMapping) else ()
    elif isinstance(document, LocatedMapping):
        kind = text(document, "kind")
        if kind.endswith("List") and isinstance(document.get("items"), list):
            for item in document["items"]:
                # The API server leaves the kind out of the items of a typed list.
                if kind != "List" and isinstance(item, LocatedMapping):
                    item.setdefault("kind", kind.removesuffix("List"))
                    item.setdefault("apiVersion", document.get("apiVersion"))
            yield from _objects(document["items"])
        elif _is_object(document):
            yield document


def _is_object(body: LocatedMapping) -> bool:
    """Whether a document is a Kubernetes object, unlike Chart.yaml or kustomization.yaml.

    Raises `BadManifest` for one that is plainly meant as an object, but is incomplete.
    """
    api_version, kind, metadata = text(body, "apiVersion"), text(body, "kind"), mapping(body, "metadata")
    name = text(metadata, "name") or text(metadata, "generateName")
    if api_version and kind and not name and kind_of(api_version, kind) in BUILT_IN:
        raise BadManifest("this object has no metadata.name", body.line)
    if name and bool(api_version) != bool(kind):
        raise BadManifest(f"this object has no {'kind' if api_version else 'apiVersion'}", body.line)
    if not (api_version and kind and name) or api_version.startswith("kustomize.config.k8s.io/"):
        return False
    for key in ("name", "namespace"):
        if isinstance(metadata, LocatedMapping) and "{{" in text(metadata, key):
            raise BadManifest(f"metadata.{key} is not filled in", metadata.lines[key])
    metadata["name"] = name
    return True
