"""Finding every file that one build reads, without running it.

kustomize later gets a copy of these files and no others. So a change to any other file cannot reach the
build, and a path that leaves the repository or a URL is caught here, before kustomize could follow it.
"""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from webhook.diff.render import overlay
from webhook.diff.render.documents import find_object, ref_of
from webhook.diff.render.model import Reason
from webhook.diff.render.overlay import FILE_NAMES, inside, kustomization_files
from webhook.diff.render.sources import Artifact
from webhook.graph.fields import Json, dig, items, mapping, text, texts
from webhook.manifests.documents import BadYaml, read_file

_URL = re.compile(r"https?://", re.IGNORECASE)
_GIT_URL = re.compile(r"git::|\w+://|[a-z][a-z0-9-]*@|github\.com[:/]", re.IGNORECASE)
_LOCAL_URL = re.compile(r"(?:git::)?file://", re.IGNORECASE)
_GENERATORS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}
_FIELDS_WITH_FILES = ("patches", "patchesJson6902", "replacements", *_GENERATORS)
_PATCH_FIELDS = ("patches", "patchesJson6902", "patchesStrategicMerge")
_PLUGIN_FIELDS = ("generators", "transformers", "validators")
_MAX_DEPTH = 100


class Gap(NamedTuple):
    """Something that a build lacks. An empty `file` means the one that defines the Flux Kustomization."""

    reason: Reason
    detail: str
    file: str
    is_generator: bool = False  # all that is missing is a ConfigMap or a Secret


class Listing(NamedTuple):
    """A mention of `file` in `parent`, by their paths in the repository.

    A folder counts as its kustomization.yaml.
    """

    parent: str  # empty where Flux lists the file: by its scan of the folder, or from its spec
    written: str  # empty for Flux's scan
    file: str
    has_objects: bool  # not a patch, or a generator's data


@dataclass(eq=False)
class Build:
    """The input of one run of kustomize: the files that it reads, and what they lack."""

    folder: str
    files: dict[str, bytes] = field(default_factory=dict)  # for kustomize, by path in the artifact
    origins: dict[str, str] = field(default_factory=dict)  # their paths in the repository
    originals: dict[str, bytes] = field(default_factory=dict)  # as written, by path in the repository
    settings: dict[str, Json] = field(default_factory=dict)  # of each kustomization.yaml; the top one is last
    listings: list[Listing] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)  # left out, so that the rest can be built
    blocker: Gap | None = None  # why nothing can be built
    keeps_origins: bool = False  # Flux, too, would apply kustomize's origin annotations
    plan_offline: "Callable[[], Build] | None" = None  # set if kustomize is to fetch the URLs in it

    def without_urls(self) -> "Build | None":
        """The build with a gap in the place of each URL that it fetches. None if that is no help."""
        offline = self.plan_offline and self.plan_offline()
        if not offline or offline.blocker:
            return None
        urls = [gap for gap in offline.gaps if gap.reason is Reason.REMOTE_BASE]
        offline.gaps = [*urls, *self.gaps]
        return offline if urls else None

    @cached_property
    def _by_parent(self) -> dict[str, list[Listing]]:
        listings: dict[str, list[Listing]] = {}
        for listing in self.listings:
            listings.setdefault(listing.parent, []).append(listing)
        return listings

    def reached_from(self, *files: str) -> set[str]:
        """These files, and all that they list, to any depth."""
        reached, queue = set(files), list(files)
        for parent in queue:
            for listing in self._by_parent.get(parent, ()):
                if listing.file not in reached:
                    reached.add(listing.file)
                    queue.append(listing.file)
        return reached

    def part(self, top: str, settings: Json) -> "Build":
        """A smaller build, with `settings` in its `top` kustomization.yaml and only the files they list."""
        entries = {inside(self.folder, entry) for entry in texts(settings, "resources")}
        paths = {path for entry in entries for path in (entry, *(f"{entry}/{name}" for name in FILE_NAMES))}
        patches = (
            each.file for each in self._by_parent.get(self.origins.get(top, ""), ()) if not each.has_objects
        )
        needed = self.reached_from(*(self.origins[path] for path in paths & self.origins.keys()), *patches)
        files = {path: self.files[path] for path, origin in self.origins.items() if origin in needed}
        own = {path: self.settings[path] for path in files.keys() & self.settings.keys()}
        return Build(self.folder, files | {top: as_file(settings)}, settings=own | {top: settings})

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.folder, self.gaps, self.blocker, self.keeps_origins)).encode())
        for path, content in sorted(self.files.items()):
            origin = self.origins.get(path, "")
            original = self.originals.get(origin, b"")
            digest.update(repr((path, origin, len(content), len(original))).encode() + content + original)
        return digest.hexdigest()


class NotingReader:
    """The `Folders` of an artifact. It notes in a build each file that is read."""

    def __init__(self, artifact: Artifact, build: Build) -> None:
        self._artifact, self.build = artifact, build
        self.files_under, self.origin = artifact.files_under, artifact.origin

    def read(self, path: str) -> bytes:
        content = self.build.originals[self.origin(path) or path] = self._artifact.read(path)
        return content


def plan_build(artifact: Artifact, spec: Json, *, fetch: bool) -> Build:
    """Collect the files that a Flux Kustomization with this `spec` reads from its source."""
    # Flux confines the path to the artifact, as if that were the root of a file system.
    folder = posixpath.normpath(f"/{text(spec, 'path').lstrip('/')}")[1:] or "."
    collector = _Collector(artifact, Build(folder), fetch)
    collector.add_top(spec)
    build = collector.build
    build.plan_offline = partial(plan_build, artifact, spec, fetch=False) if fetch else None
    for path, settings in build.settings.items():
        if build.gaps and not build.blocker:
            _drop_patches_for_gaps(build, posixpath.dirname(path), settings)
        # The file is written anew as JSON, so that kustomize cannot parse out of it a path that was not seen.
        build.files[path] = as_file(settings)
    return build


def as_file(settings: Json) -> bytes:
    return json.dumps(settings, ensure_ascii=False).encode(errors="replace")


def _drop_patches_for_gaps(build: Build, folder: str, settings: Json) -> None:
    """Drop each patch whose object may be in a part that is left out, such as a remote base.

    With no `target`, such a patch would fail the build.
    """

    def read(content: bytes) -> list[Any]:
        try:
            return read_file(content)
        except BadYaml:
            return []

    def is_needed(patch: Any) -> bool:
        if dig(patch, "target") is not None:
            return True
        entry = patch if isinstance(patch, str) else text(patch, "path") or text(patch, "patch")
        refs = [ref_of(each) for each in read(build.files.get(inside(folder, entry), entry.encode()))]
        files = (build.originals[each.file] for each in build.listings if each.has_objects)
        return not refs or any(find_object(content, ref) for content in files for ref in refs)

    for key in ("patches", "patchesStrategicMerge"):
        if patches := items(settings, key):
            settings[key] = list(filter(is_needed, patches))


class _Collector:
    """Follows a kustomization.yaml through all that it lists, and fills a `Build`."""

    def __init__(self, artifact: Artifact, build: Build, fetch: bool) -> None:
        self._artifact, self.build, self._fetch = artifact, build, fetch
        self._open: list[str] = []  # the folders from the top down to the one being read
        self._done: set[tuple[str, str | None]] = set()
        self._from_spec: tuple[str, ...] = ()

    def add_top(self, spec: Json) -> None:
        artifact, folder = self._artifact, self.build.folder
        if self._is_foreign(folder, ""):
            self.build.blocker = self.build.gaps.pop()
            return
        if not artifact.has_folder(folder):
            self._block(f"its path {folder} {artifact.why_absent(folder)}", "")
            return
        if kustomization_files(artifact, folder):
            path, settings = self._read_settings(folder)
            self.build.listings.append(Listing("", "", self.build.origins[path], True))
        else:
            path, settings = inside(folder, FILE_NAMES[0]), overlay.generated(artifact, folder)
            for other in artifact.foreign:
                if folder == "." or other.startswith(f"{folder}/"):
                    self._is_foreign(other, "")
        self._from_spec = texts(spec, "components")
        if any(map(_GIT_URL.match, self._from_spec)):
            self._block("its components must be local", "")
        settings = overlay.edited(settings, spec, artifact, folder)
        self.build.keeps_origins = overlay.ORIGINS in settings["buildMetadata"]
        if not self.build.keeps_origins:
            settings["buildMetadata"].append(overlay.ORIGINS)
        self._add_settings(path, settings, None)

    def _read_settings(self, folder: str) -> tuple[str, Json]:
        path, *others = kustomization_files(self._artifact, folder)
        origin = self._copy(path)
        if others:
            self._block(f"{folder} has more than one kustomization file", origin)
        documents = self._documents(self.build.originals[origin], origin) or [{}]
        if not isinstance(documents[0], dict):
            self._block(f"{origin} is not a mapping", origin)
        return path, overlay.respelled(mapping(documents[0]))

    def _add_settings(self, path: str, settings: Json, plugin_root: str | None) -> None:
        """Add a kustomization.yaml, and all that it lists.

        If its resources configure plugins, `plugin_root` is the folder that their paths count from.
        """
        folder, origin = posixpath.dirname(path) or ".", self.build.origins.get(path, "")
        self._open.append(folder)
        for key in ("resources", "bases", "components"):
            if entries := items(settings, key):
                settings[key] = [each for each in entries if self._add_base(each, origin, plugin_root)]
        for key in _PLUGIN_FIELDS:
            for entry in texts(settings, key):
                if self._is_inline(entry):
                    self._add_plugin_files(entry.encode(), origin, folder)
                elif not self._add_base(entry, origin, folder):
                    self.build.blocker = self.build.blocker or self.build.gaps[-1]
        for key, kind in _GENERATORS.items():
            if entries := items(settings, key):
                settings[key] = [each for each in entries if not self._leave_out(each, kind, origin)]
        for key in _PATCH_FIELDS:
            if entries := items(settings, key):
                settings[key] = [each for each in entries if not self._leave_out_patch(each, origin)]
        holders = [
            settings.get("openapi"),
            *(each for key in _FIELDS_WITH_FILES for each in items(settings, key)),
        ]
        for entry in (
            *texts(settings, "crds"),
            *texts(settings, "configurations"),
            *(each for each in texts(settings, "patchesStrategicMerge") if not self._is_inline(each)),
            *(each for holder in holders for each in _named_files(holder)),
        ):
            self._add_data(entry, origin, folder)
        for chart in (*items(settings, "helmCharts"), *items(settings, "helmChartInflationGenerator")):
            name = f"{text(chart, 'name') or text(chart, 'chartName')} {text(chart, 'version')}".strip()
            self.build.gaps.append(
                Gap(Reason.CHART, f"kustomize would need Helm for the chart {name}", origin)
            )
        for key in ("helmCharts", "helmChartInflationGenerator"):
            if key in settings:
                settings[key] = []
        if plugin_root and settings.keys() & {*_FIELDS_WITH_FILES, *_PLUGIN_FIELDS, "patchesStrategicMerge"}:
            detail = (
                f"{origin} rewrites the settings of plugins, so the files that they read cannot be checked"
            )
            self.build.blocker = self.build.blocker or Gap(Reason.UNCHECKED_PATHS, detail, origin)
        self._open.pop()
        self.build.settings[path] = settings

    def _add_base(self, entry: Any, parent: str, plugin_root: str | None) -> bool:
        """Add a listed file or folder of objects. False if it has to be left out."""
        if not isinstance(entry, str):
            return True  # kustomize will say what is wrong.
        path = inside(self._open[-1], entry)
        is_file = self._artifact.origin(path) is not None
        if _URL.match(entry) or (not is_file and _GIT_URL.match(entry) and not _LOCAL_URL.match(entry)):
            if not self._fetch:
                self.build.gaps.append(Gap(Reason.REMOTE_BASE, f"{shown_url(entry)} was not fetched", parent))
            return self._fetch
        if self._escapes(entry, path, parent):
            return True
        if self._is_foreign(path, parent):
            return False
        files = [path] if is_file else kustomization_files(self._artifact, path)
        if not files:
            self._block_absent(entry, path, parent)
            return True
        from_spec = len(self._open) == 1 and entry in self._from_spec
        listed = ("", entry) if from_spec else (parent, entry if parent else "")
        self.build.listings.append(Listing(*listed, self._copy(files[0]), plugin_root is None))
        if is_file and plugin_root:
            self._add_plugin_files(self.build.files[path], self.build.origins[path], plugin_root)
        elif path in self._open or len(self._open) > _MAX_DEPTH:
            self._block(f"{parent} lists {entry}, which leads back to it", parent)
        elif not is_file and (path, plugin_root) not in self._done:
            self._done.add((path, plugin_root))
            self._add_settings(*self._read_settings(path), plugin_root)
        return True

    def _leave_out(self, generator: Any, kind: str, parent: str) -> bool:
        """Note a generator whose data is at a URL as a gap, so that it does not hide the rest of the build.

        False for any other, and for one that alters another's object, whose name's hash would then be wrong.
        """
        entries = list(_named_files(generator))
        urls = [shown_url(entry) for entry in entries if _URL.match(entry)]
        if self._fetch or not urls or text(generator, "behavior") in ("merge", "replace"):
            return False
        detail = f"{', '.join(urls)} was not fetched for {kind} {text(generator, 'name')}"
        self.build.gaps.append(Gap(Reason.REMOTE_BASE, detail, parent, is_generator=True))
        for entry in entries:
            if not _URL.match(entry):
                self._add_data(entry, parent, self._open[-1])
        return True

    def _leave_out_patch(self, patch: Any, parent: str) -> bool:
        """Note a patch at a URL as a gap, so that it does not hide the rest of the build."""
        entry = patch if isinstance(patch, str) else text(patch, "path")
        if self._fetch or not _URL.match(entry):
            return False
        self.build.gaps.append(Gap(Reason.REMOTE_BASE, f"{shown_url(entry)} was not fetched", parent))
        return True

    def _add_plugin_files(self, content: bytes, origin: str, folder: str) -> None:
        for entry in _named_files(self._documents(content, origin)):
            if not self._is_inline(entry):
                self._add_data(entry, origin, folder)

    def _add_data(self, entry: str, parent: str, folder: str) -> None:
        """Add a patch, a generator's data or the like. If that is out of reach, nothing is built."""
        path = inside(folder, entry)
        if _URL.match(entry):
            if not self._fetch:
                gap = Gap(Reason.REMOTE_BASE, f"{shown_url(entry)} was not fetched", parent)
                self.build.blocker = self.build.blocker or gap
        elif self._escapes(entry, path, parent):
            return
        elif self._is_foreign(path, parent):
            self.build.blocker = self.build.blocker or self.build.gaps[-1]
        elif self._artifact.origin(path):
            self.build.listings.append(Listing(parent, entry, self._copy(path), False))
        else:
            self._block_absent(entry, path, parent)

    def _copy(self, path: str) -> str:
        origin = self.build.origins[path] = self._artifact.origin(path) or path
        self.build.originals[origin] = self._artifact.read(path)
        self.build.files.setdefault(path, self.build.originals[origin])
        return origin

    def _documents(self, content: bytes, origin: str) -> list[Any]:
        try:
            return read_file(content)
        except BadYaml as error:
            self._block(f"{origin}: {error}", origin)
            return []

    def _is_inline(self, entry: str) -> bool:
        """Whether an entry is YAML, and not a path. Some of kustomize's fields take either."""
        path = inside(self._open[-1], entry)
        return bool(re.search(r"kind\"?:", entry)) and not _URL.match(entry) and not _is_outside(path)

    def _escapes(self, entry: str, path: str, parent: str) -> bool:
        escapes = _is_outside(path) or bool(_LOCAL_URL.match(entry))
        if escapes:
            self._block(f"{parent or 'it'} lists {entry}, which is outside the repository", parent)
        return escapes

    def _is_foreign(self, path: str, parent: str) -> bool:
        """Whether another repository, such as a submodule, supplies the path. If so, note that as a gap."""
        for folder, description in self._artifact.foreign.items():
            if f"{path}/".startswith(f"{folder}/"):
                self.build.gaps.append(Gap(Reason.OTHER_SOURCE, f"{folder} is {description}", parent))
                return True
        return False

    def _block_absent(self, entry: str, path: str, parent: str) -> None:
        is_folder = self._artifact.has_folder(path)
        why = "has no kustomization.yaml" if is_folder else self._artifact.why_absent(path)
        self._block(f"{parent or 'it'} lists {entry}, which {why}", parent)

    def _block(self, detail: str, file: str) -> None:
        self.build.blocker = self.build.blocker or Gap(Reason.BROKEN_BUILD, detail, file)


def _is_outside(path: str) -> bool:
    return f"{path}/".startswith(("/", "../"))


def _named_files(holder: Any) -> Iterator[str]:
    """The files that a patch, a replacement, a generator or a built-in plugin's settings name."""
    if isinstance(holder, list):
        for each in holder:
            yield from _named_files(each)
    for key, value in mapping(holder).items():
        name = key.casefold()
        if name in ("replacements", "items"):
            yield from _named_files(value)
        elif name in ("path", "paths", "targetfilepath", "files", "envs", "env"):
            for entry in value if isinstance(value, list) else [value]:
                if isinstance(entry, str) and entry:
                    yield entry.split("=", 1)[-1] if name == "files" else entry


def shown_url(url: str) -> str:
    """The URL without its login."""
    return re.sub(r"(?<=://)[^/@]*@", "", url)
