"""All the stand-ins together, as the demo and the end-to-end tests run them."""

from lab.api import Object
from lab.lab import Lab


def crds() -> list[Object]:
    """The CRDs to install before the controller manager starts."""
    return []


def start(lab: Lab) -> None:
    """Start the stand-ins. They stop with the lab."""
