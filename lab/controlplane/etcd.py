"""The lab's etcd, and what an administrator does to its history."""

import base64
from pathlib import Path

import urllib3

from lab.api import Object
from lab.sandbox import free_port
from lab.wait import wait_for


class Etcd:
    """etcd's address and flags, and the calls that compact or bump its history."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.url = f"http://127.0.0.1:{free_port()}"
        peer = f"http://127.0.0.1:{free_port()}"
        self.flags = (
            f"--data-dir={folder}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={4 << 30}",
        )

    def advance(self) -> int:
        """Write a key that Kubernetes does not read, and return the new revision."""
        return int(self._call("put", {"key": base64.b64encode(b"lab").decode()})["header"]["revision"])

    def compact(self) -> None:
        self._call("compaction", {"revision": self.advance()})

    def bump(self, revision: int) -> None:
        """Move the revision ahead, as a restore with `etcdutl --bump-revision --mark-compacted` does."""
        while self.advance() <= revision:
            pass
        self.compact()

    def _call(self, method: str, body: Object) -> Object:
        def answer() -> Object | None:
            try:
                response = pool.request("POST", f"{self.url}/v3/kv/{method}", json=body)
            except urllib3.exceptions.HTTPError:
                return None
            return response.json() if response.status == 200 else None

        with urllib3.PoolManager(retries=False, timeout=10) as pool:
            return wait_for(answer, f"etcd to answer a {method}")
