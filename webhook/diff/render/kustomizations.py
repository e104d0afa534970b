"""Renders a Flux Kustomization: from its files and variables to the objects that it applies."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from webhook.diff.render import kustomize, substitution
from webhook.diff.render.documents import find_object, ref_of
from webhook.diff.render.inputs import Build, Gap, plan_build
from webhook.diff.render.jobs import Job, Output, Surroundings, TextMatches
from webhook.diff.render.mentions import matches_of
from webhook.diff.render.model import OWN, Object, Reason, Unknown, one_line
from webhook.diff.render.sources import Artifact, address, source_ref
from webhook.diff.render.substitution import ENCRYPTED, VARIABLE, Question, UnknownVariable, Variables
from webhook.graph.fields import Json, mapping, text, texts
from webhook.graph.refs import KUSTOMIZATION, SECRET, Ref
from webhook.manifests.documents import BadYaml, read_printed

_FLUX = "kustomize.toolkit.fluxcd.io"
_ORIGIN = "config.kubernetes.io/origin"
NAME_HASH = re.compile(r"-[2456789bcdfghkmt]{10}$")


@dataclass
class _Document:
    printed: str
    parts: list[str | Question] = field(default_factory=list)
    doubts: dict[str, list[UnknownVariable]] = field(default_factory=dict)  # by expression


class _Broken(Exception):
    """Flux would fail after kustomize has run."""


class KustomizationRenderer:
    """The `Renderer` of Flux's Kustomizations."""

    def __init__(self, *, fetch: bool) -> None:
        self._kustomize = kustomize.Kustomize(fetch=fetch)
        self._answers: dict[Question, str | None] = {}
        self._parsed: dict[str, Any] = {}
        self.outputs: dict[tuple[object, ...], Output] = {}
        self._plans: dict[tuple[Artifact | None, str], tuple[Build, TextMatches]] = {}
        self._fetch = fetch

    def job(self, ref: Ref, body: Json, definition: Object | None, around: Surroundings) -> Job:
        spec = mapping(body, "spec")
        source = source_ref(mapping(spec, "sourceRef"), ref.namespace)
        artifact, defined = around.artifact(source), around.known.get(source)
        written = json.dumps([spec, source, None if artifact else address(defined)])
        if (artifact, written) not in self._plans:
            self._plans[artifact, written] = self._plan(artifact, source, defined, spec)
        build, matches = self._plans[artifact, written]
        inherited = definition.unknown_body if definition else ""
        variables = substitution.variables_of(body, ref.namespace, inherited, around.known)
        file = definition.file if definition else around.entry
        key = (ref, written, file, inherited, build.digest, variables and variables.digest(matches.variables))
        references = (source, *substitution.holders_of(body, ref.namespace))
        return Job(
            ref, body, file, key, build, matches, cluster_of(ref, spec), references, variables, inherited
        )

    def _plan(
        self, artifact: Artifact | None, source: Ref, defined: Object | None, spec: Json
    ) -> tuple[Build, TextMatches]:
        paths = (source.path, text(spec, "path"), *texts(spec, "components"))
        if unresolved := next((path for path in paths if "${" in path), None):
            detail = f"its source or path depends on an unknown variable: {unresolved}"
            build = Build("", blocker=Gap(Reason.MISSING_VARIABLE, detail, ""))
        elif artifact is None:
            url, pinned = address(defined)
            where = f" ({' '.join(map(str, (url, *pinned.values())))})" if url else ""
            detail = f"its source, {source}{where}, is not known to be this repository"
            build = Build("", blocker=Gap(Reason.OTHER_SOURCE, detail, ""))
        else:
            build = plan_build(artifact, spec, fetch=self._fetch)
        return build, matches_of(build)

    def render(self, jobs: Iterable[Job]) -> None:
        distinct = list({job.key: job for job in jobs}.values())
        self._kustomize.build_all(job.build for job in distinct if not job.build.blocker)
        distinct = list(map(self._as_far_as_it_builds, distinct))
        documents = {job: list(self._documents(job)) for job in distinct}
        parts = (part for own in documents.values() for document in own for part in document.parts)
        questions = {part: None for part in parts if isinstance(part, Question) and part not in self._answers}
        self._answers |= substitution.evaluate(questions)
        for job, own in documents.items():
            self.outputs[job.key] = self._output(job, own)

    def _as_far_as_it_builds(self, job: Job) -> Job:
        """A URL that cannot be fetched from here, such as a private one, may still serve the deployer."""
        printed = self._kustomize.printed
        if isinstance(printed.get(job.build.digest), str) and (rest := job.build.without_urls()):
            self._kustomize.build_all([rest])
            if not isinstance(printed[rest.digest], str):
                return replace(job, build=rest)
        return job

    def _documents(self, job: Job) -> Iterator[_Document]:
        printed = self._kustomize.printed.get(job.build.digest)
        for document in map(_Document, printed if isinstance(printed, list) else ()):
            if job.variables is None or self._opts_out(document.printed):
                document.parts.append(document.printed)
            else:
                for place, part in enumerate(substitution.split_expressions(document.printed)):
                    question, doubts = substitution.examine(part, job.variables) if place % 2 else (None, [])
                    document.parts.append(question or part)
                    if doubts:
                        document.doubts[part] = doubts
            yield document

    def _opts_out(self, printed: str) -> bool:
        key = f"{_FLUX}/substitute"
        metadata = mapping(self._parse(printed), "metadata") if key in printed else {}
        return "disabled" in (text(metadata, "labels", key), text(metadata, "annotations", key))

    def _parse(self, document: str) -> Any:
        if document not in self._parsed:
            try:
                self._parsed[document] = read_printed(document)
            except BadYaml as error:
                self._parsed[document] = error
        return self._parsed[document]

    def _output(self, job: Job, documents: list[_Document]) -> Output:
        gaps = [job.unknown(gap) for gap in job.build.gaps]
        if job.build.blocker:
            return Output(None, [job.unknown(job.build.blocker)])
        if isinstance(failure := self._kustomize.printed[job.build.digest], str):
            if gaps:  # What was left out may be the cause, as when a patch is meant for it.
                detail = one_line(f"{gaps[0].detail}, and the rest does not build without it: {failure}")
                return Output(None, [gaps[0]._replace(detail=detail), *gaps[1:]])
            return Output(None, [job.unknown(Gap(Reason.BROKEN_BUILD, failure, ""))])
        objects = {}
        for document in documents:
            try:
                made = self._object(job, document)
            except _Broken as error:
                return Output(None, [job.unknown(Gap(Reason.BROKEN_BUILD, *error.args))])
            if ENCRYPTED in text(made.body, "kind") + made.ref.name + made.ref.namespace:
                detail = (
                    f"the kind or name of an object in {made.file} is encrypted ({_digest(document.printed)})"
                )
                gaps.append(job.unknown(Gap(Reason.ENCRYPTED, detail, made.file)))
            elif made.ref.kind != "Kustomization.kustomize.config.k8s.io":
                objects[made.ref] = made
                gaps += _unknowns(job, made, document)
        return Output(objects, gaps)

    def _object(self, job: Job, document: _Document) -> Object:
        printed = self._parse(document.printed)
        written = ref_of(printed)
        file = self._file_of(job, printed)
        pieces = [part if isinstance(part, str) else self._answers[part] for part in document.parts]
        if None in pieces:
            raise _Broken(
                f"{file}: {written} has a `${{` that is no valid substitution; escape it as `$${{`", file
            )
        body = self._parse("".join(piece or "" for piece in pieces))
        if isinstance(body, BadYaml):
            raise _Broken(f"{file}: {written} is not valid YAML after substitution: {body}", file)
        if not text(printed, "apiVersion"):
            raise _Broken(f"{file}: {written} has no apiVersion", file)
        if not (ref := ref_of(body)).name:
            raise _Broken(f"{file}: the name of {written} is empty, or is not text, after substitution", file)
        unknown_body = unknown_name = ""
        if job.variables and document.doubts:
            unknown_body = job.variables.digest(_names(document.doubts))
            if in_name := [expression for expression in document.doubts if expression in written.path]:
                unknown_name = job.variables.digest(_names(in_name))
        if not unknown_name and "${" in ref.path:
            unknown_name = job.inherited  # The parent left it in `targetNamespace`, a prefix or a patch.
        content = job.build.originals.get(file, b"")
        return Object(ref, _as_applied(body, job), file, written, unknown_body, unknown_name, content)

    def _file_of(self, job: Job, printed: Any) -> str:
        annotation = text(printed, "metadata", "annotations", _ORIGIN)
        origin = mapping(self._parse(annotation)) if annotation else {}
        if text(origin, "configuredBy", "kind").endswith("Transformer"):
            origin = {}  # kustomize credits the patch that replaced the annotation.
        path = kustomize.origin_in_artifact(job.build, text(origin, "path") or text(origin, "configuredIn"))
        if origin and path in job.build.origins and "repo" not in origin:
            return job.build.origins[path]
        # The object is from a remote base, or a patch has replaced all its annotations.
        ref, originals = ref_of(printed), job.build.originals
        files = [each.file for each in job.build.listings if each.has_objects]
        likely = [file for file in files if not origin and find_object(originals[file], ref)]
        return max(
            likely, key=lambda file: ref.name.encode() in originals[file], default=(*files, job.file)[0]
        )


def cluster_of(ref: Ref, spec: Json) -> str:
    remote = mapping(spec, "kubeConfig")
    name = text(remote, "secretRef", "name") or text(remote, "configMapRef", "name")
    return f"{ref.namespace}/{name}" if remote else OWN


def _names(expressions: Iterable[str]) -> set[str]:
    return {name for expression in expressions for name, _ in VARIABLE.findall(expression)}


def _digest(printed: str) -> str:
    """A short hash of a document's encrypted values, to tell one such object from another."""
    return hashlib.sha256("".join(re.findall(r"ENC\[.*", printed)).encode()).hexdigest()[:8]


def _as_applied(body: Json, job: Job) -> Json:
    common = mapping(job.body, "spec", "commonMetadata")
    owner = {f"{_FLUX}/name": job.ref.name, f"{_FLUX}/namespace": job.ref.namespace}
    metadata = dict(body["metadata"])
    if job.ref.kind != KUSTOMIZATION:  # The build is that of an Application's source.
        owner = {}
    metadata["labels"] = mapping(metadata, "labels") | owner | mapping(common, "labels")
    metadata["annotations"] = mapping(metadata, "annotations") | mapping(common, "annotations")
    if not job.build.keeps_origins:
        metadata["annotations"].pop(_ORIGIN, None)
    if not metadata["annotations"]:
        del metadata["annotations"]
    return {key: value for key, value in body.items() if key != "sops"} | {"metadata": metadata}


def _unknowns(job: Job, made: Object, document: _Document) -> Iterator[Unknown]:
    def unknown(reason: Reason, detail: str) -> Unknown:
        return Unknown(job.ref, reason, one_line(detail), made.file, made.ref)

    by_cause: dict[tuple[Reason, str], set[str]] = {}
    for doubt in (doubt for doubts in document.doubts.values() for doubt in doubts):
        assert job.variables
        by_cause.setdefault((doubt.reason, _why(doubt, job.variables)), set()).add(f"${{{doubt.variable}}}")
    for (reason, why), names in by_cause.items():
        yield unknown(reason, f"{made.ref} uses {', '.join(sorted(names))}, {why}")
    if job.inherited and made.unknown_name == job.inherited:
        yield unknown(Reason.MISSING_VARIABLE, f"{made.ref} is named by an unknown variable in {job.ref}")
    is_hashed = made.ref.kind == SECRET and NAME_HASH.search(made.ref.name)
    if is_hashed and any(ENCRYPTED in str(value) for value in substitution.data_of(made).values()):
        yield unknown(Reason.ENCRYPTED, f"the hash in the name of {made.ref} differs once it is decrypted")


def _why(doubt: UnknownVariable, variables: Variables) -> str:
    if value := variables.values.get(doubt.variable):
        state = "encrypted" if doubt.reason == Reason.ENCRYPTED else "set from an unknown variable"
        return f"{state} in {value.holder or 'postBuild.substitute'}"
    if not variables.absent:
        return "which nothing sets"
    holders = " or ".join(map(str, variables.absent))
    return f"which {holders}, not in Git, may set" + ("; the default is assumed" if doubt.has_default else "")
