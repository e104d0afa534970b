"""The Kubernetes API client. It returns plain JSON, as the official client's models cost time and memory."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from webhook import __version__
from webhook.cluster.credentials import Credentials, load_credentials
from webhook.cluster.errors import ApiError, Unreachable, tolerating
from webhook.graph.fields import Json, items, namespace_and_name, resource_version, text
from webhook.graph.refs import ApiKind

T = TypeVar("T")

FIELD_MANAGER = "pruneguard"
REQUEST_SECONDS = 30
THROTTLED_TRIES = 4
JSON = "application/json"
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"


def path_of(kind: ApiKind, namespace: str = "", name: str = "") -> str:
    """The URL path of an object, or of its collection if `name` is empty."""
    path = f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.version}"
    if namespace and kind.namespaced:
        path += f"/namespaces/{_segment(namespace)}"
    return f"{path}/{kind.plural}/{_segment(name)}" if name else f"{path}/{kind.plural}"


def _segment(name: str) -> str:
    """Quote a name for a URL. Names come from reviews and users' objects, and must not reach another path."""
    if name in (".", "..") or "/" in name or "%" in name:
        raise ApiError(404, f"{name!r} cannot be the name of an object")
    return quote(name, safe="", errors="replace")


class Page(msgspec.Struct):
    """One page of a list. Items are decoded one by one: a decoded page takes ten times its size in memory."""

    metadata: Json
    items: list[msgspec.Raw] | None = None

    @property
    def version(self) -> int:
        return resource_version({"metadata": self.metadata})

    @property
    def is_last(self) -> bool:
        return not text(self.metadata, "continue")

    def take_objects(self) -> Iterator[Json]:
        """The page's objects, once only: the page is emptied, to free it while the next is awaited."""
        taken, self.items = self.items or [], None
        return (msgspec.json.decode(item, type=Json) for item in taken)


class Api:
    """A session with one API server. A call raises `ApiError` for an error status, or else `Unreachable`."""

    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession) -> None:
        self.credentials = credentials
        self._session = session

    @classmethod
    @asynccontextmanager
    async def connect(cls, kubeconfig: Path | None = None, context: str | None = None) -> AsyncIterator[Self]:
        credentials = await load_credentials(kubeconfig, context)
        async with aiohttp.ClientSession(
            # No limit on connections, because each watch keeps one open.
            connector=aiohttp.TCPConnector(ssl=credentials.tls, limit=0, keepalive_timeout=60),
            # Compression costs both ends more than it saves inside a cluster.
            headers={"User-Agent": f"pruneguard/{__version__}", "Accept-Encoding": "identity"},
        ) as session:
            yield cls(credentials, session)

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = self.credentials
        if authorization := await credentials.authorization():
            headers["Authorization"] = authorization
        try:
            async with self._session.request(
                method,
                credentials.host + path,
                headers=headers,
                proxy=credentials.proxy,
                server_hostname=credentials.server_name,
                **options,
            ) as response:
                if response.status >= 300:
                    raise await _error_of(response)
                yield response
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            cause = " ".join(str(error).split()) or "no answer in time"
            raise Unreachable(f"cannot reach the cluster at {credentials.host}: {cause}") from None

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        accept: str = JSON,
        content_type: str = JSON,
    ) -> Json:
        data = None if body is None else msgspec.json.encode(body)
        return await self._call(
            Json, method, path, {"Accept": accept, "Content-Type": content_type}, query, data
        )

    async def _call(
        self,
        shape: type[T],
        method: str,
        path: str,
        headers: dict[str, str],
        query: Mapping[str, str] | None,
        data: bytes | None = None,
    ) -> T:
        """Send a request and decode its response as `shape`. A 429 (overloaded) is retried a few times."""
        timeout = aiohttp.ClientTimeout(total=REQUEST_SECONDS, sock_connect=5)
        tries = 0
        while True:
            try:
                async with self._open(
                    method, path, headers, params=query, data=data, timeout=timeout
                ) as answer:
                    return msgspec.json.decode(await answer.read(), type=shape)
            except ApiError as error:
                tries += 1
                if error.code != 429 or tries == THROTTLED_TRIES:
                    raise
                await asyncio.sleep(error.retry_after or 1)

    async def get(
        self, kind: ApiKind, namespace: str, name: str, *, metadata_only: bool = False
    ) -> Json | None:
        """The object, or None if it does not exist."""
        if name and (namespace or not kind.namespaced):
            with tolerating(404):
                path = path_of(kind, namespace, name)
                return await self.request("GET", path, accept=METADATA if metadata_only else JSON)
        return None

    async def find(self, kind: ApiKind, namespace: str, name: str, *, metadata_only: bool) -> Json | None:
        """Like `get`, but by listing with a field selector, so that it needs only the right to list.

        pruneguard does not have `get` on every resource, which would include nodes/proxy and pods/exec.
        """
        escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
        query = {"fieldSelector": f"metadata.name={escaped}"}
        accept = METADATA_LIST if metadata_only else JSON
        if name and kind.namespaced == bool(namespace):
            with tolerating(400):  # no object can have that name
                listed = await self.request("GET", path_of(kind, namespace), query=query, accept=accept)
                return next(iter(items(listed, "items")), None)
        return None

    async def pages(
        self,
        kind: ApiKind,
        namespace: str = "",
        *,
        metadata_only: bool = False,
        labels: str = "",
        size: int = 500,
    ) -> AsyncGenerator[Page, None]:
        """A consistent list, a page at a time. Items carry no `kind` or `apiVersion`."""
        query = {"limit": str(size), "labelSelector": labels}
        accept = METADATA_LIST if metadata_only else JSON
        while True:
            page = await self._call(Page, "GET", path_of(kind, namespace), {"Accept": accept}, query)
            yield page
            if page.is_last:
                return
            query["continue"] = text(page.metadata, "continue")

    async def list_all(
        self, kind: ApiKind, namespace: str = "", *, metadata_only: bool = False, labels: str = ""
    ) -> list[Json]:
        pages = self.pages(kind, namespace, metadata_only=metadata_only, labels=labels)
        return [item async for page in pages for item in page.take_objects()]

    async def watch(
        self,
        kind: ApiKind,
        namespace: str,
        query: Mapping[str, str],
        *,
        metadata_only: bool,
        idle_seconds: float,
    ) -> AsyncGenerator[Json, None]:
        """Yield watch events until the server ends the watch. After `idle_seconds` with no data, it fails."""
        async with self._open(
            "GET",
            path_of(kind, namespace),
            {"Accept": METADATA if metadata_only else JSON},
            params={"watch": "true", "allowWatchBookmarks": "true", **query},
            timeout=aiohttp.ClientTimeout(sock_connect=5, sock_read=idle_seconds),
        ) as response:
            pending = bytearray()
            async for chunk in response.content.iter_any():
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in filter(None, lines):
                        yield msgspec.json.decode(line, type=Json)

    async def create(self, kind: ApiKind, body: Json) -> Json:
        path = path_of(kind, text(body, "metadata", "namespace"))
        return await self.request(
            "POST", path, _with_type_meta(kind, body), query={"fieldManager": FIELD_MANAGER}
        )

    async def replace(self, kind: ApiKind, body: Json) -> Json:
        return await self.request(
            "PUT",
            path_of(kind, *namespace_and_name(body)),
            _with_type_meta(kind, body),
            query={"fieldManager": FIELD_MANAGER},
        )

    async def patch(
        self,
        kind: ApiKind,
        namespace: str,
        name: str,
        changes: Json,
        subresource: str = "",
        *,
        dry_run: bool = False,
    ) -> Json:
        """A JSON merge patch."""
        return await self.request(
            "PATCH",
            path_of(kind, namespace, name) + (f"/{subresource}" if subresource else ""),
            changes,
            query={"fieldManager": FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {}),
            content_type="application/merge-patch+json",
        )

    async def delete(
        self,
        kind: ApiKind,
        namespace: str,
        name: str,
        *,
        uid: str,
        version: int | None = None,
        propagation: str = "Background",
        dry_run: bool = False,
    ) -> bool:
        """Delete exactly that object. False if it has gone, been replaced, or is no longer at `version`."""
        preconditions = {"uid": uid} if version is None else {"uid": uid, "resourceVersion": str(version)}
        dry = ["All"] if dry_run else []
        options = {"preconditions": preconditions, "propagationPolicy": propagation, "dryRun": dry}
        with tolerating(404, 409):
            await self.request("DELETE", path_of(kind, namespace, name), options, accept=METADATA)
            return True
        return False


def _with_type_meta(kind: ApiKind, body: Json) -> Json:
    return {**body, "apiVersion": kind.api_version, "kind": kind.kind.partition(".")[0]}


async def _error_of(response: aiohttp.ClientResponse) -> ApiError:
    try:
        message = text(msgspec.json.decode(await response.read()), "message")
    except msgspec.DecodeError:
        message = ""
    wait = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, min(float(wait), 10) if wait.isdecimal() else 0)
