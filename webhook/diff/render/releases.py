"""Renders a Flux HelmRelease: from its chart and values to the objects that helm-controller installs.

The release's own objects get Helm's annotations. CRDs from a folder `crds`, and hooks that stay after they
have run, are listed without those: Helm creates them, but no upgrade or uninstall removes them.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.diff.render.charts.files import Files, NoChart, chart_in
from webhook.diff.render.charts.helm import Charts, Installation, Rendered
from webhook.diff.render.charts.store import InGit, Published
from webhook.diff.render.documents import ref_of
from webhook.diff.render.inputs import Build, Gap, NotingReader, as_file
from webhook.diff.render.jobs import Job, Output, Surroundings, TextMatches
from webhook.diff.render.kustomizations import cluster_of
from webhook.diff.render.kustomize import Kustomize
from webhook.diff.render.mentions import ASKS_FOR_ROOTS, may_make_roots
from webhook.diff.render.model import Object, Reason, Unknown, one_line
from webhook.diff.render.release_inputs import ChartRequest, InRepository, holders_of, release_of, values_of
from webhook.diff.render.sources import address
from webhook.graph import names, refs
from webhook.graph.fields import Json, dig, items, mapping, text
from webhook.graph.refs import Ref
from webhook.manifests.documents import read_printed

# Hooks of these kinds are made anew in each run, and nothing is lost with them.
PASSING_HOOKS = {refs.JOB, refs.POD, refs.ACCOUNT, refs.CONFIG_MAP, refs.SECRET, *refs.ROLES, *refs.BINDINGS}


class _Plan(NamedTuple):
    installation: Installation | NoChart
    gaps: list[Gap]
    written_name: str
    definition: Object
    matches: TextMatches


def helm_marks(body: Json, name: str) -> set[str]:
    """The words in an object's annotation `helm.sh/NAME`."""
    words = text(body, "metadata", "annotations", f"helm.sh/{name}").lower().split(",")
    return set(filter(None, map(str.strip, words)))


def is_in_release(found: Object) -> bool:
    """Whether the release record lists an object of a rendered chart, so that Helm deletes it."""
    return names.HELM_RELEASE_NAME in mapping(found.body, "metadata", "annotations")


class ReleaseRenderer:
    """The `Renderer` of Flux's HelmReleases."""

    def __init__(self, charts: Charts) -> None:
        self._charts, self._kustomize = charts, Kustomize(fetch=False)
        self.outputs: dict[tuple[object, ...], Output] = {}
        self._plans: dict[tuple[object, ...], _Plan] = {}
        self._own_charts: dict[tuple[InRepository, tuple[str, ...]], tuple[Files | NoChart, Build, str]] = {}

    def job(self, ref: Ref, body: Json, definition: Object | None, around: Surroundings) -> Job:
        assert definition
        spec, release = mapping(body, "spec"), release_of(ref, body)
        request, values = ChartRequest.of(ref, body, around.known), values_of(ref, body, around.known)
        location, files, build = request.location(around), request.values_files, Build("")
        chart: Published | InGit | Files | NoChart
        if isinstance(location, InRepository):
            chart, build, identity = self._own_chart(location, tuple(each.path for each in files))
        else:
            chart, identity = location, str(location)
        # What only says when and how the release is made, such as `interval`, does not count.
        shaping = [spec.get(name) for name in ("postRenderers", "postRenderStrategy", "commonMetadata")]
        written = [request.spec.get(name) for name in ("chart", "version")]
        written += address(around.known.get(request.sources[-1]))
        cluster = cluster_of(ref, spec)
        settings = json.dumps([written, files, values.outcome(), shaping], sort_keys=True)
        key = (ref, release, cluster, identity, settings)
        if key not in self._plans:
            layers = [*files, *values.layers]
            installation = (
                chart
                if isinstance(chart, NoChart)
                else Installation(chart, release.name, release.namespace, layers, values.flags, bool(files))
            )
            templates = (content for path, content in build.originals.items() if "templates/" in path)
            makes_roots = any(map(may_make_roots, templates)) or ASKS_FOR_ROOTS.search(repr(values.layers))
            self._plans[key] = _Plan(
                installation,
                values.gaps,
                request.written_name(around.known),
                definition,
                TextMatches(bool(makes_roots), frozenset(), frozenset()),
            )
        references, matches = (*request.sources, *holders_of(ref, body)), self._plans[key].matches
        return Job(ref, body, definition.file, key, build, matches, cluster, references, is_chart=True)

    def _own_chart(self, place: InRepository, beside: tuple[str, ...]) -> tuple[Files | NoChart, Build, str]:
        """A chart of this repository, the files that it is read from, and what changes when they do."""
        if (place, beside) not in self._own_charts:
            reader = NotingReader(place.artifact, Build(place.path))
            try:
                chart: Files | NoChart = chart_in(reader, place.path, beside)
            except NoChart as error:
                chart = error
            whole = repr(chart if isinstance(chart, NoChart) else sorted(chart.items()))
            self._own_charts[place, beside] = chart, reader.build, hashlib.sha256(whole.encode()).hexdigest()
        return self._own_charts[place, beside]

    def render(self, jobs: Iterable[Job]) -> None:
        distinct = {job.key: job for job in jobs}
        plans = {key: self._plans[key].installation for key in distinct}
        wanted = {key: each for key, each in plans.items() if isinstance(each, Installation)}
        results = {key: each for key, each in plans.items() if isinstance(each, NoChart)} | dict(
            zip(wanted, self._charts.render(wanted.values()), strict=True)
        )
        builds = {
            key: build
            for key, result in results.items()
            if isinstance(result, Rendered) and (build := _post_rendering(distinct[key].body, result))
        }
        self._kustomize.build_all(builds.values())
        for key, job in distinct.items():
            self.outputs[key] = self._output(job, results[key], builds.get(key))

    def _output(self, job: Job, rendered: Rendered | NoChart, post_rendering: Build | None) -> Output:
        plan = self._plans[job.key]
        if isinstance(rendered, NoChart):
            return Output(None, [job.unknown(Gap(Reason.CHART, str(rendered), ""))], plan.written_name)
        bodies = [each.body for each in rendered.manifests if not each.is_in_crds]
        if post_rendering:
            if isinstance(printed := self._kustomize.printed[post_rendering.digest], str):
                # kustomize's message can quote a Secret.
                failure = Gap(Reason.CHART, "its post-renderers fail on what its chart gives", "")
                return Output(None, [job.unknown(failure)], rendered.chart_name)
            bodies = [*(one for one in bodies if _skips_patches(job.body, one)), *map(read_printed, printed)]
        has_crds = text(job.body, "spec", "install", "crds") != "Skip"
        installed = [each.body for each in rendered.manifests if each.is_in_crds and has_crds]
        installed += [one for one in bodies if _is_lasting_hook(one)]
        installed += [_as_released(one, job) for one in bodies if not helm_marks(one, "hook")]
        objects = {(found := _object(one, job, plan.definition)).ref: found for one in installed}
        unknown = [*map(job.unknown, plan.gaps), *_unknowns(job, rendered, bodies)]
        return Output(objects, unknown, rendered.chart_name)


def _post_rendering(helm_release: Json, rendered: Rendered) -> Build | None:
    """The build that applies each post-renderer's patches in turn. Its images decide on no delete."""
    steps = [items(each, "kustomize", "patches") for each in items(helm_release, "spec", "postRenderers")]
    bodies = (each.body for each in rendered.manifests if not each.is_in_crds)
    distinct = {ref_of(one): one for one in bodies if not _skips_patches(helm_release, one)}
    if not (any(steps) and distinct):
        return None
    build = Build(str(len(steps) - 1), {"0/chart.yaml": b"\n---\n".join(map(as_file, distinct.values()))})
    for number, patches in enumerate(steps):
        settings = {
            "resources": [f"../{number - 1}" if number else "chart.yaml"],
            "patches": [{"patch": text(each, "patch"), "target": dig(each, "target")} for each in patches],
        }
        build.settings[f"{number}/kustomization.yaml"] = settings
        build.files[f"{number}/kustomization.yaml"] = as_file(settings)
    return build


def _skips_patches(helm_release: Json, body: Json) -> bool:
    return text(helm_release, "spec", "postRenderStrategy") == "nohooks" and bool(helm_marks(body, "hook"))


def _is_lasting_hook(body: Json) -> bool:
    is_created = any(event.endswith(("-install", "-upgrade")) for event in helm_marks(body, "hook"))
    stays = "hook-succeeded" not in helm_marks(body, "hook-delete-policy")
    return is_created and stays and ref_of(body).kind not in PASSING_HOOKS


def _as_released(body: Json, job: Job) -> Json:
    release, common = release_of(job.ref, job.body), mapping(job.body, "spec", "commonMetadata")
    own = {names.HELM_RELEASE_NAME: release.name, names.HELM_RELEASE_NAMESPACE: release.namespace}
    metadata = mapping(body, "metadata")
    labels = mapping(metadata, "labels") | mapping(common, "labels")
    annotations = mapping(metadata, "annotations") | mapping(common, "annotations") | own
    return body | {"metadata": metadata | {"labels": labels, "annotations": annotations}}


def _object(body: Json, job: Job, definition: Object) -> Object:
    """An object of the chart, whose body may have no namespace. Its place in Git is its HelmRelease's."""
    ref = ref_of(body)
    ref = ref._replace(namespace=ref.namespace or release_of(job.ref, job.body).namespace)
    return Object(ref, body, definition.file, definition.written, "", "", definition.file_content)


def _unknowns(job: Job, rendered: Rendered, bodies: list[Json]) -> Iterator[Unknown]:
    for template, kind, digest in rendered.lookups:
        detail = one_line(f"{template} ({digest}) of its chart asks the cluster, with lookup")
        yield Unknown(job.ref, Reason.CHART, detail, job.file, only_kind=kind)
    for body in bodies if not dig(job.body, "spec", "uninstall", "disableHooks") else ():
        hook = ref_of(body)
        if hook.kind in (refs.JOB, refs.POD) and helm_marks(body, "hook") & {"pre-delete", "post-delete"}:
            hook = hook._replace(namespace=hook.namespace or release_of(job.ref, job.body).namespace)
            detail = one_line(f"{hook} runs when {job.ref} is uninstalled, and may delete more")
            yield Unknown(job.ref, Reason.CHART, detail, job.file, hook)
