"""Running kustomize on planned builds: in parallel, and many to one process where that changes nothing.

A small build spends most of its time parsing Kubernetes' schema, which any strategic-merge patch needs, and a
large one comparing every object with every other. So small builds are joined and large ones are cut up.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from webhook.diff.render.charts.programs import bounded
from webhook.diff.render.documents import searchable
from webhook.diff.render.inputs import Build
from webhook.diff.render.model import MissingProgram, RenderError
from webhook.diff.render.overlay import ORIGINS, inside
from webhook.graph.fields import Json, dig, items, texts
from webhook.manifests.documents import alias_problem

# A build's documents, or why it failed.
Printed = list[str] | str

_TIMEOUT = 300
_BATCH_FILES = 250
_PART_FILES = 64
_SPLITTABLE_FIELDS = {
    *("apiVersion", "kind", "metadata", "buildMetadata", "resources", "namespace", "patches", "images"),
    *("labels", "commonLabels", "commonAnnotations"),
}
_BATCHABLE_FIELDS = {
    *_SPLITTABLE_FIELDS,
    *("bases", "components", "patchesStrategicMerge", "patchesJson6902", "replicas"),
    *("configMapGenerator", "secretGenerator", "generatorOptions"),
}
# Renames, and the references in which kustomize follows a change of namespace.
_NEEDS_REFERENCES = re.compile(rb"/metadata/name\b|/kind\b|NameChange|KindChange|subjects|clientConfig|\0")
_MEMBER = re.compile(r"^apiVersion: pruneguard-member(\d+)/v0\napiVersionAsWritten:", re.MULTILINE)
_MEMBER_FOLDER = re.compile(r"pruneguard-member\d+/source/")
# kustomize wraps a cause in every step that led to it, and tries each file as a folder too.
_NOISE = re.compile(
    r"^Error: |accumulating (?:resources|components): |accumulateDirectory: |loader\.New |"
    r"accumulation err='[^=]*?(?:must resolve to a file|is a directory)': |"
    r"recursed accumulation of path '.*?': |accumulation err='|': must build at directory: .*"
)
_IDENTITY = re.compile(r"^(?:apiVersion|kind): .*|^metadata:\n(?: .*\n|\n)*", re.MULTILINE)


class Kustomize:
    """Runs builds, and remembers what each has printed."""

    def __init__(self, *, fetch: bool) -> None:
        self._fetch = fetch
        self.printed: dict[str, Printed] = {}  # by each build's digest

    def build_all(self, builds: Iterable[Build]) -> None:
        new = [build for build in builds if build.digest not in self.printed]
        self.printed |= {build.digest: problem for build in new for problem in _alias_problems(build)}
        parts = {build: _parts(build, self._fetch) for build in new if build.digest not in self.printed}
        self._run_all(part for own in parts.values() for part in own)
        for build, own in parts.items():
            if len(own) > 1 and (whole := _joined([self.printed[part.digest] for part in own])) is not None:
                self.printed[build.digest] = whole
        self._run_all(parts)  # builds whose parts failed or overlap are run again, uncut

    def _run_all(self, builds: Iterable[Build]) -> None:
        distinct = list({each.digest: each for each in builds if each.digest not in self.printed}.values())
        if not distinct:
            return
        runner = _Runner(self._fetch)
        workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        pool = ThreadPoolExecutor(workers)
        try:
            for result in pool.map(runner.build, _batches(distinct, workers, self._fetch)):
                self.printed |= result
        finally:
            pool.shutdown(cancel_futures=True)


def origin_in_artifact(build: Build, origin: str) -> str:
    """The file that an origin annotation's path names."""
    in_batch = _MEMBER_FOLDER.match(origin)
    return origin[in_batch.end() :] if in_batch else inside(build.folder, origin)


def _alias_problems(build: Build) -> Iterator[str]:
    """kustomize expands aliases without limit, in files and in the YAML that its settings hold as text."""
    for path, content in build.files.items():
        settings = build.settings.get(path)
        for source in _texts_in(settings) if settings else [searchable(content)]:
            if problem := alias_problem(source):
                yield f"{build.origins.get(path, 'a patch')}: {problem}"


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _parts(build: Build, fetch: bool) -> list[Build]:
    """A large build, cut along its top list of resources. A part that a commit leaves alone is built once."""
    count = 1 << (len(build.files) // _PART_FILES).bit_length()
    path, top = next(reversed(build.settings.items()))
    entries = texts(top, "resources")
    if count == 1 or not _acts_on_each_object(top) or not _can_share_process(build, fetch):
        return [build]
    groups: dict[int, list[str]] = {}
    for entry in entries:
        groups.setdefault(zlib.crc32(entry.encode(errors="replace")) % count, []).append(entry)
    if len(groups) < 2 or len(entries) != len(items(top, "resources")):
        return [build]
    return [build.part(path, top | {"resources": group}) for _, group in sorted(groups.items())]


def _acts_on_each_object(settings: Json) -> bool:
    targeted = all(dig(patch, "target") is not None for patch in items(settings, "patches"))
    return targeted and settings.keys() <= _SPLITTABLE_FIELDS


def _joined(parts: list[Printed]) -> list[str] | None:
    """The documents of a build's parts together. None if a part has failed, or two have the same object."""
    if any(isinstance(part, str) for part in parts):
        return None
    documents = [document for part in parts for document in part]
    identities = set()
    for document in documents:
        head = "\n".join(_IDENTITY.findall(document))
        identities.add(tuple(re.findall(r"^(?:apiVersion|kind|  name|  namespace): .*", head, re.MULTILINE)))
    return documents if len(identities) == len(documents) else None


def _batches(builds: list[Build], workers: int, fetch: bool) -> list[list[Build]]:
    shared = [build for build in builds if _can_share_process(build, fetch)]
    files = sum(len(build.files) for build in shared)
    count = min(len(shared), workers * (files // (_BATCH_FILES * workers) + 1))
    alone = [[build] for build in set(builds).difference(shared)]
    return [*(shared[start::count] for start in range(count)), *alone]


def _can_share_process(build: Build, fetch: bool) -> bool:
    """Whether the build gives the same result when it is joined with others, or cut up.

    It may not if it needs name hashes or rewritten references. kustomize adds those at the very end, across
    all that one process has built.
    """
    if build.keeps_origins or any(map(_NEEDS_REFERENCES.search, build.files.values())):
        return False
    return all(
        settings.keys() <= _BATCHABLE_FIELDS
        and settings.get("buildMetadata", [ORIGINS]) == [ORIGINS]
        and not _adds_hashes(settings)
        and not (fetch and _may_fetch(settings))
        for settings in build.settings.values()
    )


def _adds_hashes(settings: Json) -> bool:
    generators = (*items(settings, "configMapGenerator"), *items(settings, "secretGenerator"))
    return not dig(settings, "generatorOptions", "disableNameSuffixHash") and not all(
        dig(generator, "options", "disableNameSuffixHash") for generator in generators
    )


def _may_fetch(settings: Json) -> bool:
    return bool(re.search(r"://|@|github\.com", json.dumps(settings)))


class _Runner:
    def __init__(self, fetch: bool) -> None:
        program = shutil.which("kustomize")
        if not program:
            raise MissingProgram("kustomize", "render Kustomizations")
        self._program = str(Path(program).absolute())
        # Without a PATH kustomize finds no git to clone with. GOGC trades memory for speed.
        self._environment = {**(os.environ if fetch else {"PATH": ""}), "GOGC": "400"}
        self._fetch = fetch
        if fetch:  # Git then keeps a download as one file, so the limit on a file's size bounds it.
            inherited = os.environ.get("GIT_CONFIG_PARAMETERS", "")
            self._environment["GIT_CONFIG_PARAMETERS"] = f"{inherited} 'fetch.unpackLimit=1'".lstrip()

    def build(self, batch: list[Build]) -> dict[str, Printed]:
        try:
            with tempfile.TemporaryDirectory(prefix="pruneguard-") as name:
                root = Path(name).resolve()
                if len(batch) == 1:
                    _write(root, batch[0].files)
                    fetches = self._fetch and any(map(_may_fetch, batch[0].settings.values()))
                    return {batch[0].digest: self._run(root, batch[0].folder, fetches=fetches)}
                _write(root, _batch_files(batch))
                printed = self._run(root, ".")
        except OSError as error:
            raise RenderError(f"cannot run kustomize: {error}") from None
        if isinstance(printed, list) and all(map(_MEMBER.search, printed)):
            return _by_member(batch, printed)
        # One broken build fails the whole process.
        half = len(batch) // 2
        return self.build(batch[:half]) | self.build(batch[half:])

    def _run(self, root: Path, folder: str, *, fetches: bool = False) -> Printed:
        # Flux lifts the same restriction, and enables no plugins either.
        command = [self._program, "build", "--load-restrictor=LoadRestrictionsNone", str(root / folder)]
        command = bounded(*command) if fetches else command
        try:
            done = subprocess.run(
                command, cwd=root, env=self._environment, capture_output=True, timeout=_TIMEOUT, check=False
            )
        except subprocess.TimeoutExpired:
            raise RenderError(f"kustomize did not finish within {_TIMEOUT} s") from None
        if done.returncode == 0:
            documents = re.split(r"^---\n", done.stdout.decode(errors="replace"), flags=re.MULTILINE)
            return [document for document in documents if document]
        said = done.stderr.decode(errors="replace").replace(f"{root}/", "").replace(str(root), ".")
        cause = _NOISE.sub("", " ".join(said[max(said.find("Error: "), 0) :].split()))
        return (
            f"{cause[:150]} ... {cause[-250:]}"
            if len(cause) > 400
            else cause or f"kustomize exited with {done.returncode}"
        )


def _write(root: Path, files: dict[str, bytes]) -> None:
    for folder in {path.rpartition("/")[0] for path in files}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (root / path).write_bytes(content)


def _batch_files(batch: list[Build]) -> dict[str, bytes]:
    """The files that join several builds into one.

    Each build's objects get an apiVersion of their own, so that two builds may have the same object.
    """
    members = [f"pruneguard-member{number}" for number in range(len(batch))]
    files = {"kustomization.yaml": json.dumps({"resources": members, "buildMetadata": [ORIGINS]}).encode()}
    for member, build in zip(members, batch, strict=True):
        disguise = [
            {"op": "move", "from": "/apiVersion", "path": "/apiVersionAsWritten"},
            {"op": "add", "path": "/apiVersion", "value": f"{member}/v0"},
        ]
        patch = {"patch": json.dumps(disguise), "target": {}}
        wrapper = {"resources": [f"source/{build.folder}"], "patches": [patch]}
        files[f"{member}/kustomization.yaml"] = json.dumps(wrapper).encode()
        files |= {f"{member}/source/{path}": content for path, content in build.files.items()}
    return files


def _by_member(batch: list[Build], printed: list[str]) -> dict[str, Printed]:
    documents: list[list[str]] = [[] for _ in batch]
    for document in printed:
        member = _MEMBER.search(document)
        assert member
        documents[int(member[1])].append(document.replace(member[0], "apiVersion:", 1))
    return {build.digest: own for build, own in zip(batch, documents, strict=True)}
