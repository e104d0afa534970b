"""In place of Argo CD's repo-server: the revisions of each repository, and the manifests in a folder."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

import yaml

from lab.api import Object
from lab.flux.tree import Files, files_of
from lab.lab import unique

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class SourceError(Exception):
    """An Application's manifests cannot be had."""


class Git:
    def __init__(self, notify: Callable[[Object], None] = lambda _: None) -> None:
        self._notify = notify
        self._files: dict[tuple[str, str], Files] = {}
        self._heads: dict[str, str] = {}
        self._cached_heads: dict[str, str] = {}

    def push(self, url: str, revision: str, files: Files) -> None:
        self._files[url, revision] = files
        self._heads[url] = revision

    def commit(self, reader: Object, manifests: Iterable[Object]) -> None:
        """Replace all that an Application with a repository to itself reads. That need not exist yet."""
        source = reader["spec"]["source"]
        self.push(source["repoURL"], unique("commit"), files_of({source["path"]: list(manifests)}))
        self.head(source["repoURL"], fresh=True)
        self._notify(reader)

    def head(self, url: str, *, fresh: bool = False) -> str:
        """The newest revision that anybody has looked up. Only a `fresh` look finds a later one."""
        if url not in self._heads:
            raise SourceError("repository not found")
        if fresh or url not in self._cached_heads:
            self._cached_heads[url] = self._heads[url]
        return self._cached_heads[url]

    def folders(self, url: str, revision: str) -> set[PurePosixPath]:
        return {folder for path in self._files[url, revision] for folder in PurePosixPath(path).parents}

    def read(self, source: Object, revision: str) -> list[Object]:
        """The manifests of a directory, or the templates of a chart, which are not rendered."""
        url, folder = source["repoURL"], PurePosixPath(source["path"])
        if (url, revision) not in self._files:
            raise SourceError(f"unable to resolve '{revision}' to a commit SHA")
        if folder not in self.folders(url, revision):
            raise SourceError(f"{folder}: app path does not exist")
        if str(folder / "Chart.yaml") in self._files[url, revision]:
            folder /= "templates"
        depth = None if source.get("directory", {}).get("recurse") else 1
        texts = [
            text
            for name, text in sorted(self._files[url, revision].items())
            if folder in PurePosixPath(name).parents[:depth] and name.endswith((".yaml", ".yml", ".json"))
        ]
        try:
            return [obj for text in texts for obj in yaml.load_all(text, _LOADER) if obj]
        except yaml.YAMLError as error:
            raise SourceError(f"Failed to unmarshal: {error}") from None
