"""Turns a chart, values and a release name into objects, with `helm template`."""

import hashlib
import json
import os
import posixpath
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from webhook.diff.render.charts.files import Files, NoChart, is_inside, settings_in
from webhook.diff.render.charts.programs import Failed, run
from webhook.diff.render.charts.store import InGit, Published, Store
from webhook.diff.render.documents import objects_in
from webhook.graph.fields import Json, mapping, text
from webhook.manifests.documents import BadYaml, read_printed

_RANDOM = re.compile(rb"\b(?:rand[A-Z]\w+|uuidv4|shuffle|now)\b")
_LOOKUP = re.compile(rb"\{\{[^}]*\blookup\s")
_KIND = re.compile(rb"""^kind:\s*["']?(\w+)""", re.MULTILINE)
_ASKED_API = re.compile(rb'APIVersions\.Has\s+"([a-z0-9-]+\.[a-z0-9.-]+/[\w/]+)"')
# Kubernetes' own, which Helm knows, and those by which a chart tells a distribution.
_NOT_ASSUMED = re.compile(r"(?<!gateway\.networking)\.k8s\.io/|openshift|gke\.io|cloud\.google")
_SOURCE = re.compile(r"^# Source: (.*)", re.MULTILINE)
_IN_CRDS = re.compile(r"(?:[^/]+/(?:charts/[^/]+/)*)?crds/(?!templates/)")
_PLACE = re.compile(r"[\w./-]*templates/[\w./-]+(?::\d+)?")


class ValuesFile(NamedTuple):
    """A file of values that comes with the chart."""

    path: str  # from the chart's folder
    optional: bool = False


class Installation(NamedTuple):
    """All that decides what one release holds."""

    chart: Published | InGit | Files
    name: str
    namespace: str
    values: Sequence[ValuesFile | Json | str] = ()  # merged in this order; a string is YAML
    flags: Sequence[str] = ()  # more for `helm template`, such as `--set=a=b` or `--kube-version=1.30`
    replaces_defaults: bool = False  # the chart's values.yaml counts only if `values` names it


class Manifest(NamedTuple):
    """One object as the chart writes it, so perhaps with no namespace. The body must not be changed."""

    body: Json
    template: str

    @property
    def is_in_crds(self) -> bool:
        """Whether it is from a folder `crds`, and so in no release."""
        return bool(_IN_CRDS.match(self.template))


class Lookup(NamedTuple):
    """A template that asks the cluster, and so may give other objects of a kind there."""

    template: str
    kind: str  # without its group
    digest: str  # of the template's text


class Rendered(NamedTuple):
    """What a chart gives, hooks and CRDs included."""

    chart_name: str
    manifests: list[Manifest]
    lookups: list[Lookup]


class Charts:
    """Renders charts. `fetch` allows the network."""

    def __init__(self, *, fetch: bool) -> None:
        self._store = Store(fetch=fetch)

    def render(self, installations: Iterable[Installation]) -> list[Rendered | NoChart]:
        """The result for each, in their order. Raises `MissingProgram` if `helm` is needed and absent."""
        with ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as pool:
            return list(pool.map(self._attempt, installations))

    def _attempt(self, installation: Installation) -> Rendered | NoChart:
        paths = tuple(each.path for each in installation.values if isinstance(each, ValuesFile))
        try:
            return _render(installation, self._store.files(installation.chart, paths))
        except NoChart as error:
            return error


def _render(installation: Installation, files: Files) -> Rendered:
    templates = {path: content for path, content in files.items() if "templates/" in path}
    whole = b"\n".join(templates.values())
    try:
        with tempfile.TemporaryDirectory(prefix="pruneguard-") as name:
            folder = Path(name)
            arguments = [
                *("template", "--include-crds", f"--namespace={installation.namespace}"),
                "--skip-schema-validation",  # A schema may name a URL, and rejects what is encrypted.
                *(f"--api-versions={api}" for api in _assumed_apis(whole)),
                *_write(folder, installation, files),
                *(*installation.flags, "--", installation.name, "./chart"),
            ]
            manifests = list(_manifests(run(folder, "helm", *arguments)))
            if _RANDOM.search(whole):
                manifests = list(_steadied(manifests, list(_manifests(run(folder, "helm", *arguments)))))
    except Failed as error:
        # Helm's message can quote any value, so only the place is passed on.
        known = (one for one in _PLACE.findall(str(error)) if _is_template(one.partition(":")[0], templates))
        place = next((f", at {one}" for one in known), "")
        raise NoChart(f"helm cannot render its chart with the values in Git{place}") from None
    except OSError as error:
        raise NoChart(f"its chart cannot be written to a temporary folder: {error.strerror}") from None
    lookups = [
        Lookup(path, kind.decode(), hashlib.sha256(content).hexdigest()[:8])
        for path, content in templates.items()
        if _LOOKUP.search(content)
        for kind in sorted(set(_KIND.findall(content)))
    ]
    return Rendered(text(settings_in(files, "Chart.yaml"), "name"), manifests, lookups)


def _is_template(path: str, templates: Files) -> bool:
    return any(each.endswith(path[path.rindex("templates/") :]) for each in templates)


def _assumed_apis(templates: bytes) -> list[str]:
    """The custom APIs that the chart asks for. The cluster is taken to have them, so no object is missed."""
    asked = {api.decode() for api in _ASKED_API.findall(templates)}
    return sorted(api for api in asked if not _NOT_ASSUMED.search(api))


def _write(folder: Path, installation: Installation, files: Files) -> Iterator[str]:
    """Write the chart and the values, and give the flags that name the values."""
    for path, content in files.items():
        if is_inside(path) and not (installation.replaces_defaults and path == "values.yaml"):
            (folder / "chart" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "chart" / path).write_bytes(content)
    for number, layer in enumerate(installation.values):
        if not isinstance(layer, ValuesFile):
            written = layer if isinstance(layer, str) else json.dumps(layer, ensure_ascii=False)
            content = written.encode(errors="replace")
        elif (path := posixpath.normpath(layer.path)) in files or layer.optional:
            content = files.get(path, b"")
        else:
            raise NoChart(f"its chart has no values file {layer.path}")
        (folder / f"values{number}").write_bytes(content)
        yield f"--values=values{number}"


def _manifests(printed: bytes) -> Iterator[Manifest]:
    template = ""
    for document in re.split(r"^---(?:\s.*)??$", printed.decode(errors="replace"), flags=re.MULTILINE):
        template = source[1] if (source := _SOURCE.search(document)) else template
        try:
            body = _parsed(document)
        except BadYaml:
            raise NoChart(f"{template} of its chart does not give valid YAML") from None
        for each in objects_in(body):
            if text(each, "kind") and text(each, "metadata", "name"):
                yield Manifest(each, template)


@lru_cache(maxsize=1024)
def _parsed(document: str) -> Json:
    """Most of a chart's documents are the same at both revisions."""
    return mapping(read_printed(document))


def _steadied(first: list[Manifest], second: list[Manifest]) -> Iterator[Manifest]:
    """The manifests of one run. One that another run names differently is named after its template."""
    names = {text(each.body, "metadata", "name") for each in second}
    seen: Counter[tuple[str, str]] = Counter()
    for body, template in first:
        if text(body, "metadata", "name") not in names:
            seen[key := (template, text(body, "kind"))] += 1
            name = f"random-name-{seen[key]}-in-{posixpath.basename(template)}"
            yield Manifest(body | {"metadata": body["metadata"] | {"name": name}}, template)
        else:
            yield Manifest(body, template)
