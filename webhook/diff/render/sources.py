"""Which sources are this repository, and which of its files each hands to a root.

Under Flux those are the entry's source, any GitRepository with the same URL and ref, and an
ArtifactGenerator's copy of whole folders. So is a GitRepository that follows a branch at the checkout's
`origin`, unless the entry's source follows another there.
"""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from functools import cached_property

from webhook.diff.render.git import GitRevision, Repository, paths_under
from webhook.diff.render.ignore import IGNORE_FILE, ignorer
from webhook.diff.render.model import ARTIFACT_GENERATOR, GIT_REPOSITORY, Object, RenderError
from webhook.graph.fields import Json, items, mapping, text, texts
from webhook.graph.refs import Ref, group_kind

_EXTERNAL_ARTIFACT = "ExternalArtifact.source.toolkit.fluxcd.io"
_GIT_URL = "GitUrl"  # the kind of a source that is no object, and is named by its URL
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_VERSIONS = re.compile(r"refs/tags/|v?\d+\.[\dx*]|.*[*<>~^]")
_WHOLE_FOLDER = re.compile(r"@([^/]+)/(?:([^*?\[\]]+)/)?\*\*")


def source_ref(reference: Json, namespace: str) -> Ref:
    """What a `sourceRef` in that namespace names."""
    kind = group_kind("source.toolkit.fluxcd.io", text(reference, "kind"))
    return Ref(kind, text(reference, "namespace") or namespace, text(reference, "name"))


def git_ref(url: str, revision: str = "") -> Ref:
    """What a `repoURL` and a revision of Argo CD's name."""
    return Ref(_GIT_URL, _repository_at(url), revision)


def address(source: Object | None) -> tuple[str, Json]:
    """The repository and the branch, tag or commit that a source follows."""
    spec = mapping(source.body, "spec") if source else {}
    return _repository_at(text(spec, "url")), mapping(spec, "ref")


def _repository_at(url: str) -> str:
    """`HOST/PATH`, which is the same for every protocol, user and port."""
    bare = re.sub(r"^(?:\w+://)?(?:[^@/]*@)?|(?:\.git)?/?$", "", url.lower())
    return re.sub(r"^([^/:]+):\d+/" if "://" in url else r"^([^/:]+):/?", r"\1/", bare)


def _submodules(revision: GitRevision) -> dict[str, str]:
    return {path: f"a submodule at {commit[:10]}" for path, commit in revision.submodules.items()}


class Artifact:
    """A source's files. Like source-controller's archive, it holds no symbolic link."""

    def __init__(
        self,
        repository: Repository,
        revision: GitRevision,
        origins: Mapping[str, str],
        is_ignored: Callable[[str], bool],
        foreign: Mapping[str, str],
        written: Mapping[str, bytes] = {},
    ) -> None:
        self._repository, self._revision = repository, revision
        self._origins, self._ordered = origins, sorted(origins)  # by path in the artifact
        self._is_ignored, self._written = is_ignored, written
        self.foreign = foreign  # folders that another repository fills, each with a description

    def origin(self, path: str) -> str | None:
        """The path in the repository of the artifact's file, if there is such a file."""
        origin = self._origins.get(path)
        return None if origin is None or self._is_ignored(origin) else origin

    def read(self, path: str) -> bytes:
        if path in self._written:
            return self._written[path]
        origin = self._origins[path]
        return self._repository.read(self._revision.blobs[origin], origin)

    @property
    def folders(self) -> set[str]:
        """Those of the whole revision."""
        return self._revision.folders

    def with_files(self, written: Mapping[str, bytes]) -> "Artifact":
        """A new artifact, in which these files are added or replaced."""
        origins, written = {**self._origins, **{path: path for path in written}}, {**self._written, **written}
        return Artifact(self._repository, self._revision, origins, self._is_ignored, self.foreign, written)

    def files_under(self, folder: str) -> list[str]:
        return [path for path in paths_under(self._ordered, folder) if self.origin(path)]

    def has_folder(self, folder: str) -> bool:
        """Whether the artifact has the folder. It does even if all the folder's files are ignored."""
        paths = paths_under(self._ordered, folder)
        return bool(paths) and (any(map(self.origin, paths)) or not self._is_ignored(f"{folder}/"))

    def why_absent(self, path: str) -> str:
        if any(f"{path}/".startswith(f"{link}/") for link in self._revision.links):
            return "is behind a symbolic link, which Flux leaves out"
        if path in self._origins or paths_under(self._ordered, path):
            return "is left out by the source's ignore rules"
        return "does not exist"

    def copied(self, folders: list[tuple[str, str]]) -> "Artifact":
        """A new artifact, made by copying folders of this one. Each pair is a source and a destination."""
        origins, foreign = {}, {}
        for old, new in folders:
            start = 0 if old == "." else len(old) + 1
            for path in self.files_under(old):
                origins[posixpath.normpath(f"{new}/{path[start:]}")] = self._origins[path]
            for path, description in self.foreign.items():
                if old == "." or f"{path}/".startswith(f"{old}/"):
                    foreign[posixpath.normpath(f"{new}/{path[start:]}")] = description
        return Artifact(self._repository, self._revision, origins, lambda _: False, foreign)


class Sources:
    """Works out the artifact of each source, at one revision."""

    def __init__(self, repository: Repository, revision: GitRevision) -> None:
        self._repository, self._revision = repository, revision
        self._artifacts: dict[object, Artifact] = {}
        self._pinned: dict[str, Artifact | None] = {}

    @cached_property
    def whole(self) -> Artifact:
        """All the files, as Argo CD reads them. It follows symbolic links, which are not followed here."""
        revision = self._revision
        foreign = dict.fromkeys(sorted(revision.links), "a symbolic link") | _submodules(revision)
        return Artifact(
            self._repository, revision, {one: one for one in revision.paths}, lambda _: False, foreign
        )

    def artifact(self, source: Ref, own: list[Ref], known: Mapping[Ref, Object]) -> Artifact | None:
        """A source's files, or None for another repository. `own` are the sources known to be this one."""
        if source.kind == _GIT_URL:
            is_own = source._replace(name="") in (*own, git_ref(self._repository.origin))
            return self._at(source.name) if is_own and source.namespace else None
        if source.kind == _EXTERNAL_ARTIFACT:
            return self._generated(source, own, known)
        definition = known.get(source) if source.kind == GIT_REPOSITORY else None
        if source in own or (definition and self._is_own(definition, [known.get(each) for each in own])):
            return self._archive(mapping(definition.body, "spec") if definition else {})
        return None

    def _at(self, name: str) -> Artifact | None:
        """The files at a tag or a commit, if the clone has that. Any branch is taken to get the change."""
        if name not in self._pinned:
            try:
                commit = name if _COMMIT.fullmatch(name) else f"refs/tags/{name.removeprefix('refs/tags/')}"
                revision = self._repository.revision(self._repository.commit(commit))
                self._pinned[name] = Sources(self._repository, revision).whole
            except RenderError:
                self._pinned[name] = None if _COMMIT.fullmatch(name) or _VERSIONS.match(name) else self.whole
        return self._pinned[name]

    def _is_own(self, source: Object, own: list[Object | None]) -> bool:
        """Whether it follows the same ref as an `own` source of its URL, or else a branch of `origin`."""
        url, ref = address(source)
        if refs := [other_ref for other_url, other_ref in map(address, own) if other_url == url]:
            return ref in refs
        is_pinned = ref.keys() & {"tag", "semver", "commit"} or text(ref, "name").startswith("refs/tags/")
        return bool(url) and not is_pinned and url == _repository_at(self._repository.origin)

    def _archive(self, spec: Json) -> Artifact:
        key = json.dumps([spec.get(name) for name in ("ignore", "sparseCheckout", "include")])
        if key not in self._artifacts:
            revision = self._revision
            folders = [posixpath.normpath(folder) for folder in texts(spec, "sparseCheckout")] or ["."]
            origins = {path: path for folder in folders for path in paths_under(revision.paths, folder)}
            files = sorted((p for p in origins if posixpath.basename(p) == IGNORE_FILE), key=len)
            rules = [
                (
                    path.removesuffix(IGNORE_FILE),
                    self._repository.read(revision.blobs[path], path).decode(errors="replace"),
                )
                for path in files
            ]
            foreign = _submodules(revision)
            for each in items(spec, "include"):
                name = text(each, "repository", "name")
                foreign[posixpath.normpath(text(each, "toPath") or name)] = f"from GitRepository {name}"
            is_ignored = ignorer((*rules, ("", text(spec, "ignore"))))
            self._artifacts[key] = Artifact(self._repository, revision, origins, is_ignored, foreign)
        return self._artifacts[key]

    def _generated(self, source: Ref, own: list[Ref], known: Mapping[Ref, Object]) -> Artifact | None:
        """The artifact that an ArtifactGenerator makes. None unless it copies whole folders of one source."""
        found = [
            (generator, items(artifact, "copy"))
            for ref, generator in known.items()
            if (ref.kind, ref.namespace) == (ARTIFACT_GENERATOR, source.namespace)
            for artifact in items(generator.body, "spec", "artifacts")
            if text(artifact, "name") == source.name
        ]
        if len(found) != 1:
            return None
        generator, copies = found[0]
        aliases, folders = set(), []
        for copy in copies:
            whole = _WHOLE_FOLDER.fullmatch(text(copy, "from"))
            if not whole or copy.get("exclude") or copy.get("strategy", "Overwrite") != "Overwrite":
                return None
            aliases.add(whole[1])
            new = text(copy, "to").removeprefix("@artifact/")
            folders.append((posixpath.normpath(whole[2] or "."), posixpath.normpath(new)))
        inputs = [
            each for each in items(generator.body, "spec", "sources") if {text(each, "alias")} == aliases
        ]
        origin = source_ref(inputs[0], source.namespace) if inputs else source
        archive = None if origin.kind == _EXTERNAL_ARTIFACT else self.artifact(origin, own, known)
        if archive is None:
            return None
        key = (archive, *folders)
        if key not in self._artifacts:
            self._artifacts[key] = archive.copied(folders)
        return self._artifacts[key]
