"""The contents of a commit: as a scenario writes them, as files, and as an archive."""

import io
import json
import posixpath
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lab.api import Object

# A folder with the manifests in it, or a file with its text.
Tree = Mapping[str, Sequence[Object] | str]
Files = dict[str, str]


def documents(manifests: Iterable[Object]) -> str:
    """YAML documents in JSON's syntax, in which no parser takes a string for a number or a date."""
    return "\n---\n".join(json.dumps(obj, indent=1) for obj in manifests)


def files_of(tree: Tree) -> Files:
    """A folder's manifests become its file `manifests.yaml`, so an empty list keeps the folder in Git."""
    files = {}
    for path, content in tree.items():
        if isinstance(content, str):
            files[posixpath.normpath(path)] = content
        else:
            files[posixpath.normpath(f"{path}/manifests.yaml")] = documents(content)
    return files


def write(files: Files, folder: Path) -> None:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def archive(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for path, text in files.items():
            data, member = text.encode(), tarfile.TarInfo(path)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
