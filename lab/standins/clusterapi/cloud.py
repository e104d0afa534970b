"""In place of a cloud account: what each cluster has running, and costs money."""

import threading

from lab.standins.loop import Key


class Cloud:
    """The cloud resources of every cluster, in memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._resources: set[tuple[Key, str]] = set()

    def start(self, cluster: Key, resource: str) -> None:
        with self._lock:
            self._resources.add((cluster, resource))

    def stop(self, cluster: Key, resource: str) -> None:
        with self._lock:
            self._resources.discard((cluster, resource))

    def running(self, cluster: Key) -> list[str]:
        with self._lock:
            return sorted(resource for owner, resource in self._resources if owner == cluster)
