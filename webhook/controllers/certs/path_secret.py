"""The secret in the registered paths, by which a review shows that the API server sent it.

The API server does not authenticate to webhooks by default. It does post to whatever path the webhook
configuration names, and tenants cannot read that configuration.
"""

import hashlib
import hmac
import time
from collections.abc import Callable

# How long the previous secret is still accepted. The leader registers a new one within a second, and each API
# server then has to see that.
PREVIOUS_SECONDS = 60


class PathSecret:
    """The current and the previous secret.

    Each is derived from the serving key, so all replicas agree on it, and it changes with the certificate.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.current = ""
        self._clock = clock
        self._previous, self._previous_until = "", 0.0

    def derive_from(self, serving_key: bytes) -> None:
        secret = hmac.new(serving_key, b"pruneguard review path", hashlib.sha256).hexdigest()[:32]
        if secret != self.current:
            self._previous, self._previous_until = self.current, self._clock() + PREVIOUS_SECONDS
            self.current = secret

    def accepts(self, offered: str) -> bool:
        if not offered or not offered.isascii():
            return False
        return hmac.compare_digest(offered, self.current) or (
            hmac.compare_digest(offered, self._previous) and self._clock() < self._previous_until
        )
