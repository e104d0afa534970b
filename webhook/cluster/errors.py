"""The errors that talking to a cluster can raise."""

from collections.abc import Iterator
from contextlib import contextmanager


class ClusterError(Exception):
    """The base of these errors. Its text is one line that names the cause, fit to show to a user."""


class BadKubeconfig(ClusterError):
    """There is no kubeconfig, or it cannot be used."""


class Unreachable(ClusterError):
    """The API server gave no usable response: the connection failed or timed out, or the body is not JSON."""


class ApiError(ClusterError):
    """The API server answered with the HTTP error status `code`."""

    def __init__(self, code: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(" ".join(message.split()) or f"the API server answered {code}")
        self.code = code
        self.retry_after = retry_after


@contextmanager
def tolerating(*codes: int) -> Iterator[None]:
    """Like `contextlib.suppress`, for an `ApiError` with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise
