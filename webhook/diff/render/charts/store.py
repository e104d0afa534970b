"""Fetches charts from Helm repositories, OCI registries and Git, and keeps them on disk by their digests.

`helm` and `git` do the fetching, with the user's own logins and configuration.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from webhook.diff.render.charts.files import (
    MAX_BYTES,
    Files,
    NoChart,
    TooLarge,
    as_subchart,
    chart_in,
    is_inside,
    missing_dependencies,
    packed,
    unpacked,
)
from webhook.diff.render.charts.programs import Failed, run
from webhook.graph.fields import text

_EXACT = re.compile(r"v?\d+\.\d+\.\d+(?:[-+][\w.+-]+)?|sha256:\w+")
_COMMIT_OR_TAG = re.compile(r"[0-9a-f]{40,64}|refs/tags/.+")
_CREDENTIALS = re.compile(r"""(?<=://)[^/\s]*@|\?[^\s"']+""")
_CAUSE = re.compile(r"^(?:Error|fatal(?: error)?|error): (.*)", re.MULTILINE)
_GIT = {"GIT_ALLOW_PROTOCOL": "https:http:ssh", "GIT_DIR": "git", "GIT_WORK_TREE": "."}
# Helm's own rules pick the highest tag in a range.
_NEWEST = """{{ $best := "" }}{{ range .Values.tags }}{{ if semverCompare $.Values.range . }}
{{ if or (not $best) (gt ((semver .).Compare (semver ($best | default .))) 0) }}{{ $best = . }}{{ end }}
{{ end }}{{ end }}tag: {{ $best }}"""


class Published(NamedTuple):
    """A chart in a Helm repository, or under an `oci://` URL."""

    repository: str
    name: str  # empty if an `oci://` URL ends with it
    version: str = ""  # or a range, or an OCI digest; empty for the newest
    plain_http: bool = False

    def __str__(self) -> str:
        return f"{self.repository.rstrip('/')}/{self.name}".rstrip("/") + f" {self.version}".rstrip()


class InGit(NamedTuple):
    """A chart in another Git repository."""

    url: str
    revision: str  # a commit, or a ref as `git fetch` takes it
    path: str
    tags: str = ""  # a range of versions, which counts instead of `revision`

    def __str__(self) -> str:
        return f"{self.path} in {self.url} at {self.tags or self.revision}"


class Store:
    """Gives each chart once in a run, also to several threads.

    An exact version, a tag or a commit comes from the cache if it is there, even without `fetch`. A range or
    a branch is asked for in every run.
    """

    def __init__(self, *, fetch: bool) -> None:
        self._fetch = fetch
        self._asked: dict[str, Future[Files]] = {}

    def files(self, chart: Published | InGit | Files, values_files: tuple[str, ...] = ()) -> Files:
        """The chart with all its dependencies. Raises `NoChart`."""
        if isinstance(chart, Published):
            return self._once(chart, chart, bool(_EXACT.fullmatch(chart.version)), partial(_pull, chart))
        if isinstance(chart, InGit):
            is_fixed = bool(_COMMIT_OR_TAG.fullmatch(chart.revision)) and not chart.tags
            chart = self._once(chart, (chart, values_files), is_fixed, partial(_clone, chart, values_files))
        return self._completed(chart)

    def _completed(self, chart: Files) -> Files:
        files = dict(chart)
        for marker in [path for path in chart if re.fullmatch(r"(?:charts/[^/]+/)*Chart\.yaml", path)]:
            folder = marker.removesuffix("Chart.yaml")
            own = {path.removeprefix(folder): chart[path] for path in chart if path.startswith(folder)}
            for each in missing_dependencies(own):
                found = Published(text(each, "repository"), text(each, "name"), str(each.get("version", "")))
                files |= {folder + path: one for path, one in as_subchart(self.files(found), files).items()}
        return files

    def _once(self, chart: object, key: object, is_fixed: bool, download: Callable[[Path], bytes]) -> Files:
        name = _digest(json.dumps(key).encode())
        mine: Future[Files] = Future()
        if self._asked.setdefault(name, mine) is mine:
            try:
                mine.set_result(self._load(_CREDENTIALS.sub("", str(chart)), name, is_fixed, download))
            except Exception as error:
                mine.set_exception(error)
        return self._asked[name].result()

    def _load(self, shown: str, name: str, is_fixed: bool, download: Callable[[Path], bytes]) -> Files:
        if is_fixed and (archive := _cached(name)):
            return unpacked(archive)
        if not self._fetch:
            raise NoChart(f"its chart, {shown}, is fetched only with --fetch")
        with tempfile.TemporaryDirectory(prefix="pruneguard-") as folder:
            try:
                archive = download(Path(folder))
            except Failed as error:
                cause = _CREDENTIALS.sub("", "".join(_CAUSE.findall(str(error))[:1])).replace(folder, "")
                raise NoChart(f"its chart, {shown}, could not be fetched: {cause[:300]}") from None
        files = unpacked(archive)
        if is_fixed:
            _keep(name, archive)
        return files


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pruneguard", "charts")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _cached(name: str) -> bytes | None:
    """None too for an archive that does not match its digest, as after a write that was cut short."""
    with suppress(OSError, ValueError):
        digest = (cache_folder() / name).read_text()
        archive = (cache_folder() / f"{digest}.tgz").read_bytes()
        return archive if _digest(archive) == digest else None
    return None


def _keep(name: str, archive: bytes) -> None:
    with suppress(OSError):  # A home that cannot be written only costs the next run a download.
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        (cache_folder() / f"{_digest(archive)}.tgz").write_bytes(archive)
        (cache_folder() / name).write_text(_digest(archive))


def _pull(chart: Published, folder: Path) -> bytes:
    url, version = chart.repository.rstrip("/"), [f"--version={chart.version}"]
    if url.startswith("oci://"):
        url = f"{url}/{chart.name}".rstrip("/")
        where = ["--", f"{url}@{chart.version}"] if ":" in chart.version else [*version, "--", url]
    elif not url.startswith(("http://", "https://")) or not re.fullmatch(r"\w[\w.-]*", chart.name):
        raise Failed("Error: that is not a chart under an http, https or oci URL")
    elif added := _added_as(url, folder):
        run(folder, "helm", "repo", "update", "--repository-cache=.", "--", added)
        where = [*version, "--repository-cache=.", "--", f"{added}/{chart.name}"]
    else:
        # Helm would look through the index of each added repository, and fail if one is not on disk.
        where = [*version, f"--repo={url}", "--repository-config=none", "--", chart.name]
    run(folder, "helm", "pull", f"--plain-http={chart.plain_http}", *where)
    return b"".join(path.read_bytes() for path in folder.glob("*.tgz"))


def _added_as(url: str, folder: Path) -> str:
    """The name from `helm repo add`, if any. Only under that name does Helm use a repository's login."""
    added = json.loads(run(folder, "helm", "repo", "list", "--output=json") or "[]")
    return next((text(each, "name") for each in added if text(each, "url").rstrip("/") == url), "")


def _clone(chart: InGit, values_files: tuple[str, ...], folder: Path) -> bytes:
    git = partial(run, folder, "git", environment=_GIT)
    git("init", "--template=")
    revision = chart.revision
    if chart.tags:
        tags = git("ls-remote", "--tags", "--refs", "--", chart.url).decode(errors="replace")
        revision = f"refs/tags/{_newest(re.findall('refs/tags/(.*)', tags), chart.tags, folder)}"
    # Git keeps the download as one file, so the limit on a file's size bounds it.
    git("-c", "fetch.unpackLimit=1", "fetch", "--depth=1", "--no-tags", "--", chart.url, revision)
    return packed(chart_in(_Commit(git), chart.path, values_files))


def _newest(tags: list[str], wanted: str, folder: Path) -> str:
    (folder / "tags/templates").mkdir(parents=True)
    (folder / "tags/Chart.yaml").write_text("{apiVersion: v2, name: tags, version: 1.0.0}")
    (folder / "tags/templates/newest.yaml").write_text(_NEWEST)
    versions = [tag for tag in tags if re.fullmatch(r"v?\d+\.\d+\.\d+(?:[-+][0-9A-Za-z.+-]+)?", tag)]
    (folder / "tags/values.yaml").write_text(json.dumps({"tags": versions, "range": wanted}))
    if not (tag := run(folder, "helm", "template", "./tags").decode().rpartition("tag:")[2].strip()):
        raise Failed("Error: no tag is in that range")
    return tag


class _Commit:
    """The `Folders` of the commit that has just been fetched."""

    def __init__(self, git: Callable[..., bytes]) -> None:
        self._git, self._left = git, MAX_BYTES
        listed = os.fsdecode(git("ls-tree", "-rz", "FETCH_HEAD"))
        self._blobs = {path: blob for blob, path in re.findall(r"100\d+ blob (\w+)\t([^\0]+)\0", listed)}

    def files_under(self, folder: str) -> list[str]:
        inside = (path for path in self._blobs if folder == "." or path.startswith(f"{folder}/"))
        return list(filter(is_inside, inside))

    def origin(self, path: str) -> str | None:
        return path if path in self._blobs else None

    def read(self, path: str) -> bytes:
        content = self._git("cat-file", "blob", self._blobs[path])
        self._left -= len(content)
        if self._left < 0:
            raise TooLarge
        return content
