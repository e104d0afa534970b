"""Which controllers reconcile which objects, and the settings that they run with."""

from dataclasses import dataclass

from lab.api import Object
from lab.flux.objects import SHARD_LABEL
from lab.standins.loop import QUICK_RETRIES

VERSIONS = ("1.8", "1.9")
# Upstream has 4 workers and waits 30 s. These let scenarios run side by side, and quickly.
WORKERS = 16
DEPENDENCY_RETRY = 0.5


@dataclass(frozen=True)
class Shard:
    """One kustomize-controller and one helm-controller, which take the objects labelled with `key`."""

    # The version of kustomize-controller.
    version: str
    real: bool
    # None stands for the objects without the label.
    key: str | None
    # Upstream's --min-retry-delay and --max-retry-delay, in seconds. Its defaults are 0.75 and 900.
    retries: tuple[float, float] = QUICK_RETRIES
    # Upstream's --default-service-account.
    default_account: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {SHARD_LABEL: self.key} if self.key else {}

    @property
    def selector(self) -> str:
        return f"{SHARD_LABEL}={self.key}" if self.key else f"!{SHARD_LABEL}"

    def holds(self, obj: Object) -> bool:
        return bool(obj["metadata"].get("labels", {}).get(SHARD_LABEL) == self.key)
