"""The listening socket, and uvicorn on it."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from webhook.controllers.settings import split_address

# The API server keeps a connection idle for 90 s, and a request fails if the server closes it first.
KEEP_ALIVE_SECONDS = 120


class CannotListen(Exception):
    pass


def bind(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError) as error:
        raise CannotListen(f"--listen {address}: {getattr(error, 'strerror', None) or error}") from None


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext) -> None:
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=3,
        )
        config.load()
        config.ssl = tls
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles them itself, so that it can drain first."""
        yield
