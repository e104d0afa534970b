"""A chart as files in memory, read from an archive or from a folder of a repository."""

import io
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from webhook.graph.fields import Json, items, mapping, text
from webhook.manifests.documents import BadYaml, read_file

# By path from the chart's folder. Only a values file can lie outside that folder.
Files = Mapping[str, bytes]

MAX_BYTES = 100 << 20  # Helm's own limit for an unpacked chart
_MAX_DEPTH = 10


class NoChart(Exception):
    """A chart cannot be had, or does not render. The text names the cause, and holds no value."""


class TooLarge(NoChart):
    def __init__(self) -> None:
        super().__init__(f"its chart unpacks to more than {MAX_BYTES >> 20} MiB")


class Folders(Protocol):
    """A repository's regular files, by their paths from its root. An `Artifact` is one."""

    def files_under(self, folder: str) -> list[str]: ...

    def origin(self, path: str) -> str | None:
        """None if there is no such file."""

    def read(self, path: str) -> bytes: ...


def chart_in(folders: Folders, path: str, values_files: Iterable[str] = ()) -> Files:
    """The chart in a folder or an archive of a repository, with its `file://` dependencies.

    It also has those of the `values_files` that exist. Their paths count from the chart's folder.
    """
    path = posixpath.normpath(f"/{path.lstrip('/')}")[1:] or "."
    beside = {name: posixpath.normpath(f"{path}/{name}") for name in values_files}
    found = {posixpath.normpath(n): folders.read(p) for n, p in beside.items() if folders.origin(p)}
    return {**_collected(folders, path, 0), **found}


def _collected(folders: Folders, path: str, depth: int) -> Files:
    if folders.origin(path):
        return unpacked(folders.read(path))
    if not folders.origin(posixpath.normpath(f"{path}/Chart.yaml")):
        raise NoChart(f"the repository has no chart at {path}")
    if depth > _MAX_DEPTH:
        raise NoChart(f"the dependencies of the chart at {path} have no end")
    start = 0 if path == "." else len(path) + 1
    files = _with_subcharts_unpacked({each[start:]: folders.read(each) for each in folders.files_under(path)})
    for dependency in list(missing_dependencies(files)):
        if (url := text(dependency, "repository")).startswith("file://"):
            folder = posixpath.normpath(posixpath.join(path, url.removeprefix("file://")))
            files |= as_subchart(_collected(folders, folder, depth + 1), files)
    return files


def unpacked(archive: bytes, depth: int = 0) -> Files:
    """The regular files in a packaged chart."""
    files, left = {}, MAX_BYTES
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as package:
            for member in package:
                if (left := left - member.size - tarfile.BLOCKSIZE) < 0 or depth > _MAX_DEPTH:
                    raise TooLarge
                if member.isfile() and (content := package.extractfile(member)):
                    files[posixpath.normpath(member.name.partition("/")[2])] = content.read()
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        raise NoChart("its chart is not a gzipped tar archive") from None
    files.pop(".helmignore", None)  # It has had its say when the chart was packaged.
    return _with_subcharts_unpacked(files, depth)


def packed(files: Files) -> bytes:
    """An archive that `unpacked` reads."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as package:
        for path, content in sorted(files.items()):
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(content)
            package.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def _with_subcharts_unpacked(files: dict[str, bytes], depth: int = 0) -> dict[str, bytes]:
    for path in [each for each in files if posixpath.dirname(each) == "charts" and each.endswith(".tgz")]:
        files |= as_subchart(unpacked(files.pop(path), depth + 1), files)
        if sum(map(len, files.values())) > MAX_BYTES:
            raise TooLarge
    return files


def as_subchart(subchart: Files, parent: Files) -> Files:
    """A chart's files, in a new folder of its parent. Helm does not go by that folder's name."""
    folder = "charts/" + re.sub(
        r"[^a-zA-Z0-9]", "-", text(settings_in(subchart, "Chart.yaml"), "name") or "-"
    )
    while f"{folder}/Chart.yaml" in parent:
        folder += "-"
    return {f"{folder}/{path}": subchart[path] for path in subchart if is_inside(path)}


def is_inside(path: str) -> bool:
    return not path.startswith("/") and not {"..", "."} & set(path.split("/"))


def settings_in(files: Files, path: str) -> Json:
    """The mapping in one of a chart's YAML files. Empty if there is no such file."""
    try:
        return mapping(read_file(files.get(path, b"")), "0")
    except BadYaml:
        raise NoChart(f"{path} of its chart is not valid YAML") from None


def missing_dependencies(files: Files) -> Iterator[Json]:
    """Those that the chart's folder `charts` lacks, at the versions of its lock file if it has one."""
    subcharts = (
        path for path in files if path.startswith("charts/") and path.split("/")[2:] == ["Chart.yaml"]
    )
    present = {text(settings_in(files, path), "name") for path in subcharts}
    lists = ("Chart.lock", "requirements.lock", "Chart.yaml", "requirements.yaml")
    listed = next(filter(None, (items(settings_in(files, path), "dependencies") for path in lists)), [])
    distinct = {(text(each, "name"), str(mapping(each).get("version"))): mapping(each) for each in listed}
    return (each for (name, _), each in distinct.items() if name not in present)
