"""In place of a Git repository: the manifests that each Argo CD Application is to apply."""

from collections import Counter
from collections.abc import Callable, Iterable

from lab.api import Object
from lab.standins.loop import Key, key_of


class Git:
    def __init__(self, notify: Callable[[Key], None]) -> None:
        self._notify = notify
        self._manifests: dict[Key, list[Object]] = {}
        self._commits = Counter[Key]()

    def commit(self, reader: Object, manifests: Iterable[Object]) -> None:
        """Replace all that an Application reads. That need not exist yet."""
        self._manifests[key_of(reader)] = list(manifests)
        self._commits[key_of(reader)] += 1
        self._notify(key_of(reader))

    def revision(self, reader: Object) -> str:
        return str(self._commits[key_of(reader)])

    def read(self, reader: Object) -> list[Object]:
        return self._manifests.get(key_of(reader), [])
