"""Finds all that one source of an Application reads, without rendering it: a folder, a build or a chart."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from webhook.diff.render.charts.files import Files, NoChart, chart_in
from webhook.diff.render.charts.helm import Installation, ValuesFile
from webhook.diff.render.charts.store import InGit, Published
from webhook.diff.render.documents import searchable
from webhook.diff.render.inputs import Build, Gap, Listing, NotingReader, as_file, plan_build, shown_url
from webhook.diff.render.jobs import Surroundings
from webhook.diff.render.model import Reason
from webhook.diff.render.overlay import FILE_NAMES, inside, kustomization_files, respelled
from webhook.diff.render.sources import Artifact, git_ref
from webhook.graph.fields import Json, dig, items, mapping, merged, text, texts
from webhook.graph.refs import Ref
from webhook.manifests.documents import BadYaml, read_file

NAMES_APPLICATION = re.compile(r"""kind["']?\s*:\s*["']?Application""")
_SKIP = b"+argocd:skip-file-rendering"


class Unreadable(Exception):
    """Holds the `Gap` that stands for a whole source."""


@dataclass
class Source:
    """What one source is rendered from: `manifests`, or a `chart`, or else `kustomize` and its `inflated`."""

    build: Build
    artifact: Artifact | None = None
    manifests: list[str] = field(default_factory=list)
    chart: Installation | None = None
    kustomize: Json | None = None  # its options, as a Flux Kustomization's spec
    inflated: list[tuple[str, Installation]] = field(default_factory=list)  # each with its kustomization.yaml
    plugin: Gap | None = None  # With one, the folder is rendered as if it had none, which is a guess.


def sources_of(spec: Json) -> list[Json]:
    return [mapping(one) for one in items(spec, "sources") or [spec.get("source")] if one]


def folder_of(source: Json) -> str:
    return posixpath.normpath(text(source, "path").lstrip("/"))


def artifact_of(source: Json, around: Surroundings) -> Artifact | None:
    """The files of a source that is this repository."""
    return around.artifact(git_ref(text(source, "repoURL"), text(source, "targetRevision")))


def read_source(application: Ref, spec: Json, source: Json, around: Surroundings, *, fetch: bool) -> Source:
    """With no `repoURL`, it is the entry folder of an Application that Git does not define."""
    reader = _Reader(application, spec, source, around)
    try:
        reader.read(fetch=fetch)
    except NoChart as error:
        reader.build.blocker = Gap(Reason.CHART, str(error), "")
    except Unreadable as error:
        reader.build.blocker = error.args[0]
    return reader.found


class _Reader:
    def __init__(self, application: Ref, spec: Json, source: Json, around: Surroundings) -> None:
        self._application, self._spec, self._source, self._around = application, spec, source, around
        self._folder, self._url = folder_of(source), text(source, "repoURL")
        self.build = Build(self._folder)
        self.found = Source(self.build)

    def read(self, *, fetch: bool) -> None:
        source, folder, revision = self._source, self._folder, text(self._source, "targetRevision")
        if unresolved := next((one for one in (shown_url(self._url), revision, folder) if "${" in one), None):
            raise _gap(Reason.MISSING_VARIABLE, f"its source depends on an unknown value: {unresolved}")
        if name := text(source, "chart"):
            url = self._url if "://" in self._url else f"oci://{self._url}"
            self.found.chart = self._installation(Published(url, name, revision), None)
            return
        files = self.found.artifact = artifact_of(source, self._around) if self._url else self._around.files
        if files is None:
            self.found.chart = self._installation(self._foreign_chart(revision), None)
            return
        if place := next((one for one in files.foreign if f"{folder}/".startswith(f"{one}/")), None):
            raise _gap(Reason.OTHER_SOURCE, f"{place} is {files.foreign[place]}")
        if folder not in files.folders:
            raise _gap(Reason.BROKEN_BUILD, f"its path {folder} does not exist")
        for name in (".argocd-source.yaml", f".argocd-source-{self._application.name}.yaml"):
            if files.origin(path := inside(folder, name)):
                source = self._source = merged(source, self._settings(files, path))
        if source.get("plugin") is not None:
            detail = f"a plugin renders {folder}, and may give other objects than its files have"
            self.found.plugin = Gap(Reason.TEMPLATE, detail, "")
            for path in files.files_under(folder):
                self._copy(files, path)
        named = next((one for one in ("kustomize", "helm", "directory") if source.get(one) is not None), "")
        if named == "kustomize" or (not named and kustomization_files(files, folder)):
            self._read_build(files, fetch)
        elif named == "helm" or (not named and files.origin(inside(folder, "Chart.yaml"))):
            self.found.chart = self._installation(self._own_chart(files, folder), files)
        else:
            self._read_folder(files)

    def _foreign_chart(self, revision: str) -> Published | InGit:
        if self._source.get("helm") is None:
            where = f"{self._folder} in {shown_url(self._url)} {revision}".rstrip()
            raise _gap(Reason.OTHER_SOURCE, f"its source, {where}, is not known to be this repository")
        if self._url.startswith("oci://"):
            return Published(self._url, "", revision)
        is_range = re.search(r"[*<>~^]|\.x", revision)
        return InGit(self._url, revision or "HEAD", self._folder, revision if is_range else "")

    def _read_folder(self, files: Artifact) -> None:
        options, start = mapping(self._source, "directory"), len(self._folder) + 1
        is_recursive, manifests = options.get("recurse") or not self._url, []
        for path in sorted((*files.files_under(self._folder), *files.foreign)):
            name = path if self._folder == "." else path[start:]
            if inside(self._folder, name) != path or ("/" in name and not is_recursive):
                continue
            if _matches(text(options, "exclude"), name) or not _matches(
                text(options, "include") or "*", name
            ):
                continue
            if path in files.foreign:
                self.build.gaps.append(Gap(Reason.OTHER_SOURCE, f"{path} is {files.foreign[path]}", ""))
            elif path.endswith(".jsonnet"):
                self._copy(files, path)
                self.build.gaps.append(
                    Gap(Reason.TEMPLATE, f"{path} is Jsonnet, which is not evaluated", path)
                )
            elif path.endswith((".yaml", ".yml", ".json")) and _SKIP not in files.read(path):
                manifests.append(path)
        for path in manifests:
            if self._url or inside(path, "..") == self._folder or self._defines_applications(files, path):
                self._copy(files, path)
                self.build.listings.append(Listing("", "", path, True))
                self.found.manifests.append(path)

    def _defines_applications(self, files: Artifact, path: str) -> bool:
        """Whether a file below the entry folder counts. Any other there is probably some Application's."""
        parts = path.split("/")
        markers = (
            "/".join((*parts[:n], name)) for n in range(len(parts)) for name in (*FILE_NAMES, "Chart.yaml")
        )
        is_plain = not any(files.origin(one) and one.count("/") > self._folder.count("/") for one in markers)
        return is_plain and bool(NAMES_APPLICATION.search(searchable(files.read(path))))

    def _read_build(self, files: Artifact, fetch: bool) -> None:
        if not kustomization_files(files, self._folder):
            raise _gap(Reason.BROKEN_BUILD, f"its path {self._folder} has no kustomization.yaml")
        options = mapping(self._source, "kustomize")
        same = ("namePrefix", "nameSuffix", "patches", "components", "ignoreMissingComponents")
        spec = self.found.kustomize = {key: options[key] for key in same if key in options} | {
            "path": self._folder,
            "targetNamespace": text(options, "namespace"),
            "commonMetadata": {
                "labels": mapping(options, "commonLabels"),
                "annotations": mapping(options, "commonAnnotations"),
            },
        }
        read, self.build = self.build, plan_build(files, spec, fetch=fetch)
        if trimmed := dict(self._without_programs(files, read.gaps)):
            files = self.found.artifact = files.with_files(trimmed)
            self.build = plan_build(files, spec, fetch=fetch)
            self.build.gaps += read.gaps
        self.found.build = self.build
        self.build.originals |= read.originals
        for path in self.build.settings:
            settings = respelled(self._settings(files, path))
            for chart in map(mapping, items(settings, "helmCharts")):
                self.found.inflated.append((path, self._inflated(files, path, settings, chart)))

    def _without_programs(self, files: Artifact, gaps: list[Gap]) -> Iterator[tuple[str, bytes]]:
        """Each kustomization.yaml that has generators which run a program, such as KSOPS, without those."""
        for path in list(self.build.settings):
            settings, kept = respelled(self._settings(files, path)), []
            for entry in texts(settings, "generators"):
                file = inside(posixpath.dirname(path), entry)
                content = files.read(file) if files.origin(file) else b"builtin"
                if b"builtin" in content:
                    kept.append(entry)
                else:
                    gaps.append(Gap(Reason.TEMPLATE, f"{file} runs a program", path, b"ksops" in content))
            if len(kept) < len(texts(settings, "generators")):
                yield path, as_file(settings | {"generators": kept})

    def _inflated(self, files: Artifact, path: str, settings: Json, entry: Json) -> Installation:
        """What an entry of `helmCharts` installs. The chart's own `values.yaml` always counts."""
        folder, name = posixpath.dirname(path), text(entry, "name")
        home = inside(folder, f"{text(settings, 'helmGlobals', 'chartHome') or 'charts'}/{name}")
        url, version = text(entry, "repo"), str(entry.get("version", ""))
        chart = Published(url, name, version) if url else self._own_chart(files, home)
        first, *more = (
            self._values(files, inside(folder, one)) if one and "://" not in one else ""
            for one in (text(entry, "valuesFile"), *texts(entry, "additionalValuesFiles"))
        )
        inline, order = mapping(entry, "valuesInline"), text(entry, "valuesMerge")
        layers = [inline, first] if order == "merge" else [inline] if order == "replace" else [first, inline]
        namespace = text(entry, "namespace") or text(settings, "namespace") or "default"
        flags = [] if entry.get("includeCRDs") else ["--include-crds=false"]
        return Installation(
            chart, text(entry, "releaseName") or "release-name", namespace, [*layers, *more], flags
        )

    def _own_chart(self, files: Artifact, folder: str) -> Files:
        return chart_in(NotingReader(files, self.build), folder)

    def _installation(self, chart: Published | InGit | Files, files: Artifact | None) -> Installation:
        options = mapping(self._source, "helm")
        values = [one for name in texts(options, "valueFiles") for one in self._values_files(name, files)]
        flags = [
            f"--set{'-string' if dig(one, 'forceString') else ''}={text(one, 'name')}={self._parameter(one)}"
            for one in items(options, "parameters")
        ]
        flags += [f"--api-versions={one}" for one in texts(options, "apiVersions")]
        flags += [f"--kube-version={options['kubeVersion']}"] if options.get("kubeVersion") else []
        flags += ["--include-crds=false"] if options.get("skipCrds") else []
        return Installation(
            chart,
            text(options, "releaseName") or self._application.name,
            text(options, "namespace") or text(self._spec, "destination", "namespace") or "default",
            [*values, mapping(options, "valuesObject") or text(options, "values")],
            flags,
        )

    def _parameter(self, parameter: Json) -> str:
        """Argo CD escapes the commas in any value but a list."""
        value = self._with_environment(text(parameter, "value"))
        return value if value.startswith("{") and value.endswith("}") else re.sub(r"(?<!\\),", r"\\,", value)

    def _with_environment(self, written: str) -> str:
        values = {"NAME": self._application.name, "NAMESPACE": text(self._spec, "destination", "namespace")}
        return re.sub(r"\$\{?ARGOCD_APP_(NAME|NAMESPACE)\b\}?", lambda found: values[found[1]], written)

    def _values_files(self, name: str, files: Artifact | None) -> Iterator[ValuesFile | str]:
        is_optional = dig(self._source, "helm", "ignoreMissingValueFiles") is True
        first, _, rest = (name := self._with_environment(name)).partition("/")
        named = next((one for one in sources_of(self._spec) if first == f"${text(one, 'ref')}"), None)
        if named:
            files, name = artifact_of(named, self._around), f"/{rest}"
        if "://" in name or "${" in name or (named and files is None):
            raise NoChart("one of its values files is not in this repository")
        if files is None:
            yield ValuesFile(name, is_optional)
            return
        path = inside(self._folder, name).lstrip("/")
        matching = (one for one in files.files_under(".") if fnmatchcase(one, path))
        for one in (list(matching) if "*" in path else []) or [path]:
            if files.origin(one) or not is_optional:
                yield self._values(files, one)

    def _values(self, files: Artifact, path: str) -> str:
        if not files.origin(path):
            if any(f"{path}/".startswith(f"{one}/") for one in files.foreign):
                raise NoChart(f"its values file {path} is behind a symbolic link or in a submodule")
            raise _gap(Reason.BROKEN_BUILD, f"its values file {path} does not exist")
        return searchable(self._copy(files, path))

    def _settings(self, files: Artifact, path: str) -> Json:
        try:
            return mapping(read_file(self._copy(files, path)), "0")
        except BadYaml as error:
            raise Unreadable(Gap(Reason.BROKEN_BUILD, f"{path}: {error}", path)) from None

    def _copy(self, files: Artifact, path: str) -> bytes:
        return NotingReader(files, self.build).read(path)


def _gap(reason: Reason, detail: str) -> Unreadable:
    return Unreadable(Gap(reason, detail, ""))


def _matches(pattern: str, name: str) -> bool:
    """`{a,b}` is either, and `*` matches a slash too."""
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        return any(_matches(before + one + after, name) for one in choice[1].split(","))
    return fnmatchcase(name, pattern)
