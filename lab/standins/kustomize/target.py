"""The cluster as a Kustomization sees it: through one identity and one list of kinds."""

from lab.api import Api, ApiError, Object
from lab.discovery import Resource
from lab.standins.kustomize.entries import Entry

MANAGER = "kustomize-controller"


class Target:
    """`kinds` caches discovery. A kind in it whose CRD has gone is "not found", and any other is an error."""

    def __init__(self, api: Api, kinds: dict[str, Resource]) -> None:
        self._api = api
        self._kinds = kinds

    def get(self, entry: Entry) -> Object | None:
        try:
            return self._send("GET", entry)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def apply(self, obj: Object, *, dry_run: bool = False) -> Object:
        options = {"force": "true", "dryRun": "All" if dry_run else None}
        return self._send("PATCH", Entry.of(obj), obj, "apply-patch+yaml", fieldManager=MANAGER, **options)

    def patch(self, entry: Entry, operations: list[Object]) -> None:
        self._send("PATCH", entry, operations, "json-patch+json", fieldManager=MANAGER)

    def delete(self, entry: Entry) -> None:
        """With no precondition, so whatever has that name by now goes. "Not found" is an error."""
        self._send("DELETE", entry, {"propagationPolicy": "Background"})

    def _send(
        self, method: str, entry: Entry, body: object = None, media: str = "json", **query: str | None
    ) -> Object:
        kind = f"{entry.api_version}/{entry.kind}"
        if kind not in self._kinds:
            if not self._api.discovery.serves(kind):
                raise ApiError(0, f'no matches for kind "{entry.kind}" in version "{entry.api_version}"')
            self._kinds[kind] = self._api.discovery.resolve(kind)
        if self._kinds[kind].namespaced and not entry.namespace:
            raise ApiError(0, "namespace not specified")
        path = self._kinds[kind].path(entry.namespace, entry.name)
        headers = {"Content-Type": f"application/{media}"}
        answer: Object = self._api.request(method, path, body, query, headers).json()
        return answer
