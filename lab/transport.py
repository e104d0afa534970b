"""HTTPS to the API server: requests, errors, warnings and watch streams."""

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

Object = dict[str, Any]
Query = Mapping[str, str | None]


class ApiError(Exception):
    """A request failed. The code is 0 if no answer came."""

    def __init__(self, code: int, message: str, reason: str = "") -> None:
        super().__init__(f"{code} {reason}: {message}")
        self.code = code
        self.message = message
        self.reason = reason


class Watch:
    """A stream of (event type, object), which any thread may stop."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()

    def __iter__(self) -> Iterator[tuple[str, Object]]:
        with contextlib.suppress(urllib3.exceptions.HTTPError, OSError):
            for line in self._response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    def stop(self) -> None:
        # urllib3 raises these when the stream has ended already.
        with contextlib.suppress(ValueError, RuntimeError, OSError):
            self._response.shutdown()


class Transport:
    """Connections to the API server, and the token that is sent on them."""

    def __init__(self, url: str, ca: Path, token: str, pool: urllib3.PoolManager | None = None) -> None:
        self.url = url
        self.ca = ca
        self.token = token
        self._pool = pool or urllib3.PoolManager(ca_certs=str(ca), maxsize=128, retries=False)
        self._thread = threading.local()

    @property
    def warnings(self) -> list[str]:
        """The warnings that came with this thread's last answer, be it a success or a refusal."""
        return getattr(self._thread, "warnings", [])

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        try:
            response = self._pool.request(
                method,
                f"{self.url}{path}?{urlencode(given)}",
                body=None if body is None else json.dumps(body).encode(),
                headers={
                    "Authorization": f"Bearer {self.token}",
                    "Content-Type": "application/json",
                    "User-Agent": "lab",
                    **(headers or {}),
                },
                timeout=urllib3.Timeout(connect=10, read=None if stream else 60),
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, str(error), "Unreachable") from error
        # Each header is `299 - "text"`, in UTF-8 that http.client has read as Latin-1.
        self._thread.warnings = [
            json.loads(header.split(" ", 2)[2].encode("latin-1"), strict=False)
            for header in response.headers.getlist("Warning")
        ]
        if response.status >= 400:
            raise _error(response)
        return response

    def close(self) -> None:
        self._pool.connection_from_url(self.url).close()
        self._pool.clear()


def _error(response: urllib3.BaseHTTPResponse) -> ApiError:
    try:
        status = json.loads(response.data)
    except ValueError:
        return ApiError(response.status, response.data.decode(errors="replace").strip())
    return ApiError(response.status, status.get("message", ""), status.get("reason", ""))
