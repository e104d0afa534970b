"""Takes Kubernetes' own controllers away for a while."""

import contextlib
from collections.abc import Iterator

from lab.lab import Lab


@contextlib.contextmanager
def controllers_stopped(lab: Lab) -> Iterator[None]:
    """Inside the `with`, no Namespace is emptied and no garbage is collected."""
    lab.control_plane.stop_controllers()
    try:
        yield
    finally:
        lab.control_plane.start_controllers()
