"""What a Flux HelmRelease hands to Helm: its chart, its values and its release's name, as Git shows them."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

from webhook.diff.render.charts.files import NoChart
from webhook.diff.render.charts.helm import ValuesFile
from webhook.diff.render.charts.store import InGit, Published
from webhook.diff.render.inputs import Gap
from webhook.diff.render.jobs import Surroundings
from webhook.diff.render.model import (
    GIT_REPOSITORY,
    HELM_CHART,
    HELM_REPOSITORY,
    OCI_REPOSITORY,
    Object,
    Reason,
)
from webhook.diff.render.sources import Artifact, source_ref
from webhook.diff.render.substitution import ENCRYPTED, data_of
from webhook.graph.fields import Json, items, mapping, text, texts
from webhook.graph.refs import Ref
from webhook.manifests.documents import BadYaml, read_printed

_MAX_NAME = 53
# A single hidden value is mostly a password. At such a path it may decide on an object instead.
_SHAPES_OBJECTS = re.compile(r"persist|storage|volume|claim|enabled|nameoverride", re.IGNORECASE)


class Release(NamedTuple):
    """helm-controller uninstalls and installs if any of these changes."""

    name: str
    namespace: str
    storage_namespace: str


class InRepository(NamedTuple):
    """A chart in this repository."""

    artifact: Artifact
    path: str


class Values(NamedTuple):
    """A HelmRelease's `valuesFrom` and `values`."""

    layers: list[Json | str]
    flags: list[str]
    gaps: list[Gap]
    ciphertexts: list[str]  # These show that hidden values have changed.

    def outcome(self) -> list[object]:
        """What is equal for values that merge to the same result, for which Flux runs no upgrade."""
        try:
            merged: object = reduce(_overlaid, map(_parsed, self.layers))
        except BadYaml:  # Helm may still read it, as it does several documents.
            merged = self.layers
        return [merged, self.flags, self.gaps, self.ciphertexts]


def _parsed(layer: Json | str) -> Json:
    return mapping(read_printed(layer)) if isinstance(layer, str) else layer


def _overlaid(under: Any, over: Any) -> Any:
    """Unlike in a merge patch a null stays, as it takes away a default of the chart's."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _overlaid(under.get(key), one) for key, one in over.items()}


def release_of(ref: Ref, body: Json) -> Release:
    spec = mapping(body, "spec")
    target = text(spec, "targetNamespace")
    name = text(spec, "releaseName") or (f"{target}-{ref.name}" if target else ref.name)
    if len(name) > _MAX_NAME:
        name = f"{name[: _MAX_NAME - 13]}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:12]}"
    return Release(name, target or ref.namespace, text(spec, "storageNamespace") or ref.namespace)


class ChartRequest(NamedTuple):
    """The spec of a HelmRelease's HelmChart, and the sources that lead to its chart."""

    spec: Json
    sources: tuple[Ref, ...]  # The last one has the chart.

    @classmethod
    def of(cls, ref: Ref, body: Json, known: Mapping[Ref, Object]) -> "ChartRequest":
        if not (reference := mapping(body, "spec", "chartRef")):
            spec = mapping(body, "spec", "chart", "spec")
            return cls(spec, (source_ref(mapping(spec, "sourceRef"), ref.namespace),))
        source = source_ref(reference, ref.namespace)
        if source.kind != HELM_CHART or source not in known:
            return cls({}, (source,))
        spec = mapping(known[source].body, "spec")
        return cls(spec, (source, source_ref(mapping(spec, "sourceRef"), source.namespace)))

    @property
    def values_files(self) -> list[ValuesFile]:
        """Outside a HelmRepository, their paths are written from the root of the source."""
        is_packaged = self.sources[-1].kind == HELM_REPOSITORY
        folder = posixpath.normpath(f"/{'' if is_packaged else text(self.spec, 'chart').lstrip('/')}")
        paths = filter(None, (text(self.spec, "valuesFile"), *texts(self.spec, "valuesFiles")))
        optional = bool(self.spec.get("ignoreMissingValuesFiles"))
        return [ValuesFile(posixpath.relpath(f"/{path.lstrip('/')}", folder), optional) for path in paths]

    def written_name(self, known: Mapping[Ref, Object]) -> str:
        """The chart's name, if its address shows that. `helm push` ends an OCI URL with it."""
        source = self.sources[-1]
        if source.kind == OCI_REPOSITORY and source in known:
            name = text(known[source].body, "spec", "url")
        else:
            name = text(self.spec, "chart") if source.kind == HELM_REPOSITORY else ""
        return "" if "${" in name else name.rstrip("/").rpartition("/")[2]

    def location(self, around: Surroundings) -> Published | InGit | InRepository | NoChart:
        source, chart = self.sources[-1], text(self.spec, "chart")
        if source.kind != HELM_REPOSITORY and (artifact := around.artifact(source)):
            return InRepository(artifact, chart)
        if source not in around.known:
            return NoChart(f"the source of its chart, {source}, is not in Git")
        spec = mapping(around.known[source].body, "spec")
        url, pin, plain_http = text(spec, "url"), mapping(spec, "ref"), spec.get("insecure") is True
        found: Published | InGit
        if source.kind == HELM_REPOSITORY:
            found = Published(url, chart, str(self.spec.get("version") or ""), plain_http)
        elif source.kind == OCI_REPOSITORY and not pin.get("semverFilter"):
            version = text(pin, "digest") or text(pin, "semver") or text(pin, "tag") or "latest"
            found = Published(url, "", version, plain_http)
        elif source.kind == GIT_REPOSITORY:
            exact = text(pin, "commit") or text(pin, "name")
            tag, branch = text(pin, "tag"), text(pin, "branch") or "master"
            revision = exact or (f"refs/tags/{tag}" if tag else f"refs/heads/{branch}")
            found = InGit(url, revision, chart, "" if exact else text(pin, "semver"))
        else:
            return NoChart(f"its chart cannot be fetched as {source} does it: {pin.get('semver', '')}")
        if "${" in str(found) or ENCRYPTED in str(found):
            return NoChart(f"the address of its chart in {source} is encrypted, or has an unknown variable")
        return found


def holders_of(ref: Ref, body: Json) -> Iterator[Ref]:
    for each in items(body, "spec", "valuesFrom"):
        yield Ref(text(each, "kind"), ref.namespace, text(each, "name"))


def values_of(ref: Ref, body: Json, known: Mapping[Ref, Object]) -> Values:
    """`values` wins over `valuesFrom`, apart from an entry with a `targetPath`."""
    found = Values([], [], [], [])
    for holder, entry in zip(holders_of(ref, body), items(body, "spec", "valuesFrom"), strict=True):
        key, path = text(entry, "valuesKey") or "values.yaml", text(entry, "targetPath")
        data = text(data_of(known[holder]), key) if holder in known else None
        if data is not None and ENCRYPTED not in data:
            if not path:
                found.layers.append(data)
            elif data:
                found.flags.append(_assignment(path, data, is_literal=mapping(entry).get("literal") is True))
            continue
        found.ciphertexts.append(data or "")
        if path:
            found.flags.append(f"--set-string={path}=unknown")
        if not path or _SHAPES_OBJECTS.search(path):
            reason, state = (
                (Reason.ENCRYPTED, "encrypted") if data else (Reason.ABSENT_VARIABLES, "not in Git")
            )
            found.gaps.append(Gap(reason, f"its values in {holder} are {state}", ""))
    found.layers.append(mapping(body, "spec", "values"))
    return found


def _assignment(path: str, value: str, *, is_literal: bool) -> str:
    if is_literal:
        return f"--set-string={path}=" + re.sub(r"[\\,\[\]{}]", r"\\\g<0>", value)
    if value[0] == value[-1] and value[0] in "'\"":
        return f"--set-string={path}=" + value.strip("'\"")
    return f"--set={path}={value}"
