"""The server's TLS context, which switches to a renewed certificate with no restart."""

import logging
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webhook.cluster.errors import ClusterError
from webhook.controllers.certs.certificates import Certificates
from webhook.controllers.certs.pki import Pair
from webhook.telemetry import metrics
from webhook.telemetry.log import log


class ServingContext:
    """Gives each TLS handshake the newest certificate that loads. Open connections are not disturbed."""

    def __init__(self, certs: Certificates) -> None:
        self._certs, self._last_tried = certs, certs.pair
        try:
            self.context = self._current = _load(self._last_tried)
        except ssl.SSLError as error:
            raise ClusterError(f"the serving certificate cannot be used: {error.reason}") from None
        self.context.sni_callback = self._select_certificate

    def _select_certificate(
        self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _base: object
    ) -> None:
        if self._certs.pair != self._last_tried:
            self._last_tried = self._certs.pair
            try:
                self._current = _load(self._last_tried)
            except OSError as error:
                log("certificate-refused", logging.ERROR, cause=str(error), effect="the last one is served")
        connection.context = self._current


def _load(pair: Pair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    with _temporary_file(pair.chain + b"\n" + pair.key) as path:
        context.load_cert_chain(path)
    metrics.CERTIFICATE_EXPIRY.set(pair.expires)
    return context


@contextmanager
def _temporary_file(content: bytes) -> Iterator[Path]:
    """A path from which `content` can be read, because `ssl` loads keys only from a path.

    The container's file system is read-only, so on Linux the file is in memory.
    """
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("pruneguard-tls"), "wb", buffering=0) as file:
            file.write(content)
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pair.pem")
            path.write_bytes(content)
            yield path
