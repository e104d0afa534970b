"""Loopback plumbing: a Service's address, and a proxy that makes the API server misbehave."""

import asyncio
import contextlib
import random
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from lab.lab import Lab

Address = tuple[str, int]
Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter

_METHODS = (b"GET /", b"POST /", b"PUT /", b"PATCH /", b"DELETE /")
_THROTTLED = (
    b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
)


@contextlib.contextmanager
def _listen(
    address: Address, handle: Callable[[Reader, Writer], Awaitable[None]], tls: ssl.SSLContext | None = None
) -> Iterator[int]:
    """Serve on a thread of its own, and give the port."""

    async def connected(reader: Reader, writer: Writer) -> None:
        try:
            with contextlib.suppress(OSError, asyncio.CancelledError):
                await handle(reader, writer)
        finally:
            writer.transport.abort()

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        server = runner.run(asyncio.start_server(connected, *address, ssl=tls, backlog=1024))
        thread = threading.Thread(target=loop.run_forever, name=f"listen {address}", daemon=True)
        thread.start()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            loop.call_soon_threadsafe(server.close)
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


async def _copy(
    source: Reader, sink: Writer, passes: Callable[[bytes], Awaitable[bool]] | None = None
) -> None:
    with contextlib.suppress(OSError):
        while chunk := await source.read(1 << 16):
            if passes is None or await passes(chunk):
                sink.write(chunk)
                await sink.drain()


async def _until_either_ends(upstream: Writer, *directions: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(direction) for direction in directions]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        upstream.transport.abort()
        for task in tasks:
            task.cancel()


@contextlib.contextmanager
def service(address: Address, endpoints: Callable[[], Sequence[Address]]) -> Iterator[None]:
    """Forward a Service's address as kube-proxy does: each connection to one endpoint, with no retry."""

    async def forward(reader: Reader, writer: Writer) -> None:
        if ready := endpoints():
            answers, requests = await asyncio.open_connection(*random.choice(ready))
            await _until_either_ends(requests, _copy(reader, requests), _copy(answers, writer))

    with _listen(address, forward):
        yield


class FaultyProxy:
    """A proxy in front of the API server. It passes everything on until a test sets one of its faults."""

    def __init__(self, lab: Lab, stack: contextlib.ExitStack) -> None:
        self.stalled = False  # while set, a watch stops delivering for good, but stays open
        self.throttled = False  # every request is answered with 429
        self.offline = False  # every new request has its connection closed
        self.delay = 0.0  # seconds that each request but a watch is held back
        self.hanging: tuple[bytes, ...] = ()  # a request whose first line has one of these waits meanwhile
        self.throttled_requests = 0
        self._connections: set[asyncio.Task[None]] = set()
        self.swallowed = bytearray()  # what stalled watches have not delivered
        plane = lab.control_plane
        self._port = urlsplit(plane.url).port
        self._trust = ssl.create_default_context(cafile=plane.ca)
        identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        identity.load_cert_chain(plane.ca, plane.ca.with_suffix(".key"))
        self.url = (
            f"https://127.0.0.1:{stack.enter_context(_listen(('127.0.0.1', 0), self._relay, identity))}"
        )

    def kubeconfig(self, lab: Lab) -> Path:
        """pruneguard's kubeconfig, leading through this proxy."""
        path = lab.kubeconfig_for(lab.control_plane.tokens["pruneguard"])
        path.write_text(path.read_text().replace(lab.control_plane.url, self.url))
        return path

    def cut(self) -> None:
        """Close every open connection, as a load balancer does when it is replaced."""
        for task in tuple(self._connections):
            task.get_loop().call_soon_threadsafe(task.cancel)

    async def _relay(self, reader: Reader, writer: Writer) -> None:
        watching = dead = False
        task = asyncio.current_task()
        assert task
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

        async def asked(chunk: bytes) -> bool:
            nonlocal watching
            if chunk.startswith(_METHODS):
                line = chunk.partition(b"\r\n")[0]
                watching = b"watch=true" in line
                while any(part in line for part in self.hanging):  # noqa: ASYNC110 (set by another thread)
                    await asyncio.sleep(0.02)
                if self.throttled:
                    self.throttled_requests += 1
                    writer.write(_THROTTLED)
                if self.throttled or self.offline:
                    raise ConnectionAbortedError
                await asyncio.sleep(0 if watching else self.delay)
            return True

        async def answered(chunk: bytes) -> bool:
            nonlocal dead
            dead = dead or (watching and self.stalled)
            if dead:
                self.swallowed += chunk
            return not dead

        answers, requests = await asyncio.open_connection("127.0.0.1", self._port, ssl=self._trust)
        await _until_either_ends(requests, _copy(reader, requests, asked), _copy(answers, writer, answered))
