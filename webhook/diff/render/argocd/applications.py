"""Renders an Argo CD Application: from its sources to the objects that it applies."""

import hashlib
import json
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from webhook.diff.render.argocd.sources import Source, Unreadable, read_source, sources_of
from webhook.diff.render.charts.files import NoChart
from webhook.diff.render.charts.helm import Charts, Installation, Rendered
from webhook.diff.render.charts.store import Published
from webhook.diff.render.documents import objects_in, ref_of
from webhook.diff.render.inputs import Build, Gap, as_file, plan_build
from webhook.diff.render.jobs import Job, Output, Surroundings, TextMatches
from webhook.diff.render.kustomizations import KustomizationRenderer
from webhook.diff.render.mentions import ASKS_FOR_ROOTS, matches_of
from webhook.diff.render.model import OWN, Object, Reason, Unknown
from webhook.diff.render.overlay import inside, respelled
from webhook.diff.render.releases import helm_marks
from webhook.graph.fields import Json, items, mapping, text
from webhook.graph.names import ARGO_HOOK
from webhook.graph.refs import JOB, POD, Ref
from webhook.manifests.documents import BadYaml, read_file

IN_CLUSTER = {"name": "in-cluster"}
_SYNC_PHASES = {"PreSync", "Sync", "PostSync"}
_HELM_PHASES = {"pre-install", "pre-upgrade", "post-install", "post-upgrade"}
_Results = Sequence[Rendered | NoChart]


class _Plan(NamedTuple):
    key: tuple[object, ...]
    sources: list[Source]
    build: Build  # all that the sources read
    matches: TextMatches


def is_hook(body: Json) -> bool:
    phases = text(body, "metadata", "annotations", ARGO_HOOK)
    return phases != "Skip" if phases else bool(helm_marks(body, "hook") - {"crd-install"})


def delete_policies(hook: Json) -> set[str]:
    """In Argo CD's words, but in lower case. It heeds Helm's annotation too."""
    own = text(hook, "metadata", "annotations", f"{ARGO_HOOK}-delete-policy").lower().split(",")
    words = {one.strip().replace("-", "") for one in (*own, *helm_marks(hook, "hook-delete-policy"))}
    return words & {"beforehookcreation", "hooksucceeded", "hookfailed"} or {"beforehookcreation"}


def destination_of(spec: Json) -> str:
    """`OWN`, or the name or URL of the cluster that an Application deploys to."""
    named = text(spec, "destination", "name") or text(spec, "destination", "server")
    return OWN if named in (IN_CLUSTER["name"], "https://kubernetes.default.svc") else named


class ApplicationRenderer:
    """The `Renderer` of Applications."""

    def __init__(self, kustomizations: KustomizationRenderer, charts: Charts, *, fetch: bool) -> None:
        self._kustomizations, self._charts, self._fetch = kustomizations, charts, fetch
        self.outputs: dict[tuple[object, ...], Output] = {}
        self._plans: dict[object, _Plan] = {}
        self._inputs: dict[tuple[object, ...], tuple[list[Source], Object | None]] = {}

    def job(self, ref: Ref, body: Json, definition: Object | None, around: Surroundings) -> Job:
        spec = mapping(body, "spec")
        written = json.dumps([sources_of(spec), spec.get("destination")], sort_keys=True)
        if (ref, written, around.files) not in self._plans:
            self._plans[ref, written, around.files] = self._plan(ref, spec, written, around)
        key, sources, build, matches = self._plans[ref, written, around.files]
        self._inputs.setdefault(key, (sources, definition))
        is_chart = bool(definition) and all(one.chart for one in sources) and not matches.may_extend_tree
        file = definition.file if definition else around.entry
        return Job(ref, body, file, key, build, matches, destination_of(spec), is_chart=is_chart)

    def _plan(self, ref: Ref, spec: Json, written: str, around: Surroundings) -> _Plan:
        # One with only a `ref` lends its files to the others.
        rendered = (
            one for one in sources_of(spec) if one.get("path") or one.get("chart") or "ref" not in one
        )
        sources = [read_source(ref, spec, one, around, fetch=self._fetch) for one in rendered]
        whole = Build(sources[0].build.folder if sources else "")
        for one in sources:
            whole.originals |= one.build.originals
            whole.listings += one.build.listings
            whole.gaps += [*one.build.gaps, *filter(None, [one.build.blocker])]
        whole.files = whole.originals
        whole.blocker = next((one.build.blocker for one in sources if one.build.blocker), None)
        digest = hashlib.sha256(repr((whole.gaps, sorted(whole.files.items()))).encode()).hexdigest()
        values = repr([one.values for source in sources for one in _installations(source)])
        matches = matches_of(whole)
        if ASKS_FOR_ROOTS.search(values):
            matches = matches._replace(may_extend_tree=True)
        return _Plan((ref, written, digest), sources, whole, matches)

    def render(self, jobs: Iterable[Job]) -> None:
        distinct = {job.key: job for job in jobs}.values()
        parts = [(job, source) for job in distinct for source in self._inputs[job.key][0]]
        results = iter(self._charts.render(one for _, source in parts for one in _installations(source)))
        charts = [[next(results) for _ in _installations(source)] for _, source in parts]
        builds = [self._build(job, source, own) for (job, source), own in zip(parts, charts, strict=True)]
        self._kustomizations.render(filter(None, builds))
        outputs: dict[Job, list[Output]] = {job: [] for job in distinct}
        for (job, source), own, build in zip(parts, charts, builds, strict=True):
            outputs[job].append(_under_plugin(job, source, self._output(job, source, own, build)))
        for job, found in outputs.items():
            releases = (one for source in self._inputs[job.key][0] for one in _installations(source))
            self.outputs[job.key] = _joined(job, found)._replace(chart=" ".join(map(_described, releases)))

    def _build(self, job: Job, source: Source, charts: _Results) -> Job | None:
        """The job of a Kustomize source, with what its `helmCharts` give as files among its resources."""
        if source.kustomize is None or source.artifact is None:
            return None
        build, failures = source.build, []
        if charts:
            files: dict[str, bytes] = {}
            for number, ((path, _), result) in enumerate(zip(source.inflated, charts, strict=True)):
                if isinstance(result, NoChart):
                    failures.append(Gap(Reason.CHART, str(result), path))
                else:
                    files |= _with_chart(path, files.get(path, build.originals[path]), number, result)
            if failures:
                build = replace(
                    build, gaps=[*failures, *(g for g in build.gaps if g.reason is not Reason.CHART)]
                )
            else:
                build = plan_build(source.artifact.with_files(files), source.kustomize, fetch=self._fetch)
        body = {"spec": source.kustomize}
        return Job(job.ref, body, job.file, (job.ref, json.dumps(body), build.digest), build, job.matches)

    def _output(self, job: Job, source: Source, charts: _Results, build: Job | None) -> Output:
        if source.build.blocker:
            return Output(None, [job.unknown(source.build.blocker)])
        definition = self._inputs[job.key][1]
        if build:
            output = self._kustomizations.outputs[build.key]
            from_charts = {
                ref: replace(one, file=source.inflated[0][0], file_content=b"")
                for ref, one in (output.objects or {}).items()
                if source.inflated and one.file not in source.build.originals
            }
            return output._replace(objects=output.objects and output.objects | from_charts)
        try:
            found = list(_in_chart(job, charts[0], definition) if charts else _in_files(source))
        except Unreadable as error:
            return Output(None, [job.unknown(error.args[0])])
        return Output({one.ref: one for one in found}, list(map(job.unknown, source.build.gaps)))


def _installations(source: Source) -> list[Installation]:
    if source.build.blocker:
        return []
    return [source.chart] if source.chart else [installation for _, installation in source.inflated]


def _described(release: Installation) -> str:
    """One word that changes with the release's name or its chart's, but not with a version or a mirror."""
    chart = release.chart
    name = (chart.name or posixpath.basename(chart.repository)) if isinstance(chart, Published) else ""
    return f"{release.name}/{name}"


def _with_chart(path: str, content: bytes, number: int, chart: Rendered) -> dict[str, bytes]:
    """A kustomization.yaml that lists a file of the chart's objects instead of its charts, and that file."""
    settings, name = respelled(mapping(read_file(content), "0")), f"pruneguard-chart{number}.yaml"
    settings |= {"helmCharts": [], "resources": [*items(settings, "resources"), name]}
    bodies = {ref_of(one.body): as_file(one.body) for one in chart.manifests}
    return {path: as_file(settings), inside(posixpath.dirname(path), name): b"\n---\n".join(bodies.values())}


def _in_chart(job: Job, chart: Rendered | NoChart, definition: Object | None) -> Iterator[Object]:
    """The place in Git of such an object is its template, or else its Application."""
    if isinstance(chart, NoChart):
        raise Unreadable(Gap(Reason.CHART, str(chart), ""))
    for body, template in chart.manifests:
        file, ref = inside(job.build.folder, template.partition("/")[2]), ref_of(body)
        if file in job.build.originals or not definition:
            yield Object(ref, body, file, ref, "", "", b"")
        else:
            yield Object(ref, body, definition.file, definition.written, "", "", definition.file_content)


def _in_files(source: Source) -> Iterator[Object]:
    """Argo CD skips a file that it cannot read, unless that looks like a manifest."""
    for file in source.manifests:
        content = source.build.originals[file]
        try:
            documents = read_file(content)
        except BadYaml as error:
            if all(word in content for word in (b"apiVersion:", b"kind:", b"metadata:")):
                raise Unreadable(Gap(Reason.BROKEN_BUILD, f"{file}: {error}", file)) from None
            continue
        for document in documents:
            for body in objects_in(document):
                if text(body, "kind") and (ref := ref_of(body)).name:
                    yield Object(ref, body, file, ref, "", "", content)


def _under_plugin(job: Job, source: Source, output: Output) -> Output:
    if not source.plugin:
        return output
    guess = job.unknown(source.plugin)._replace(is_guess=True)
    return Output(output.objects, [guess, *(output.unknown if output.objects is not None else ())])


def _joined(job: Job, outputs: list[Output]) -> Output:
    """If one source is broken, Argo CD syncs none. Where two have an object, the last one counts."""
    unknown: list[Unknown] = [one for output in outputs for one in output.unknown]
    broken = [one for one in unknown if one.reason is Reason.BROKEN_BUILD]
    if broken or (outputs and all(output.objects is None for output in outputs)):
        return Output(None, broken or unknown)
    namespace = text(job.body, "spec", "destination", "namespace")
    placed = [_placed(one, namespace) for output in outputs for one in (output.objects or {}).values()]
    deleted = frozenset(one.ref for one in placed if _is_deleted_hook(one))
    return Output({one.ref: one for one in placed if not _is_passing(one)}, unknown, deleted_hooks=deleted)


def _placed(found: Object, namespace: str) -> Object:
    return found if found.ref.namespace else replace(found, ref=found.ref._replace(namespace=namespace))


def _is_passing(found: Object) -> bool:
    """Whether it is a hook that only runs, or that is not there after a sync, as Helm's tests are not."""
    if not is_hook(found.body):
        return False
    return not _runs_in_sync(found) or found.ref.kind in (JOB, POD) or _is_deleted_hook(found)


def _runs_in_sync(hook: Object) -> bool:
    phases = set(text(hook.body, "metadata", "annotations", ARGO_HOOK).replace(",", " ").split())
    return bool(phases & _SYNC_PHASES if phases else helm_marks(hook.body, "hook") & _HELM_PHASES)


def _is_deleted_hook(found: Object) -> bool:
    return is_hook(found.body) and _runs_in_sync(found) and "hooksucceeded" in delete_policies(found.body)
