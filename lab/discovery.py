"""Resolves the name of a kind to where the API server serves it."""

import threading
from dataclasses import dataclass
from urllib.parse import quote

from lab.transport import ApiError, Transport

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class UnknownKind(ApiError):
    """The API server has never served a kind of this name."""

    def __init__(self, kind: str) -> None:
        super().__init__(404, f"the server has no kind {kind}", "UnknownKind")


@dataclass(frozen=True)
class Resource:
    """Where the API server serves one kind."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None, name: str | None = None, subresource: str | None = None) -> str:
        parts = ["apis" if "/" in self.api_version else "api", self.api_version]
        if self.namespaced and namespace:
            parts += ["namespaces", namespace]
        elif self.namespaced and name:
            raise ValueError(f"{self.kind} {name} needs a namespace")
        parts += [self.plural, quote(name or "", safe=""), subresource or ""]
        return "/" + "/".join(part for part in parts if part)


class Discovery:
    """Finds a kind by `Deployment`, `Deployment.apps` or `apps/v1/Deployment`. A core kind is also `Pod.`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._lock = threading.Lock()
        self._documents: dict[str, tuple[str, dict[str, Resource]]] = {}
        self._served: dict[str, Resource] = {}
        # Kinds that have gone stay known, so that only a misspelt kind is an error.
        self._known: dict[str, Resource] = {}

    def resolve(self, kind: str) -> Resource:
        if kind not in self._served:
            self.refresh()
        if kind not in self._known:
            raise UnknownKind(kind)
        return self._known[kind]

    def serves(self, kind: str) -> bool:
        self.refresh()
        return kind in self._served

    def refresh(self) -> None:
        with self._lock:
            self._served = self._read("/apis") | self._read("/api")
            self._known |= self._served

    def _read(self, path: str) -> dict[str, Resource]:
        tag, names = self._documents.get(path, ("", {}))
        response = self._transport.request("GET", path, headers={"Accept": _AGGREGATED, "If-None-Match": tag})
        if response.status == 304:
            return names
        names = {}
        # Groups and versions come in order of preference.
        for group in response.json()["items"]:
            group_name = group["metadata"].get("name", "")
            for version in group.get("versions", []):
                api_version = f"{group_name}/{version['version']}".lstrip("/")
                for entry in version.get("resources", []):
                    kind = (entry.get("responseKind") or {}).get("kind")
                    resource = Resource(
                        api_version, kind or "", entry["resource"], entry["scope"] != "Cluster"
                    )
                    for name in (kind, f"{kind}.{group_name}", f"{api_version}/{kind}") if kind else ():
                        names.setdefault(name, resource)
        self._documents[path] = (response.headers.get("ETag", ""), names)
        return names
