"""How long `pruneguard scan` takes on a large cluster, beside the server's start-up."""

import re
import time
from typing import NamedTuple

from lab.api import Object, address
from lab.bench.report import TIMES, InvalidRun, Row, ratio
from lab.guard import EXECUTABLE
from lab.lab import Lab
from lab.scenarios.helm.chartparts import account, deployment, pod_spec, rule
from lab.standins.clusterapi.providers import GROUP as INFRASTRUCTURE
from lab.standins.clusterapi.state import GROUP
from lab.standins.metadata import manifest

# With these, a scan also has to work out what each controller's Namespace would strand: every tenant.
_CONTROLLERS = {
    "capi": GROUP,
    "capi-kubeadm-control-plane": f"controlplane.{GROUP}",
    "capa": INFRASTRUCTURE,
}
_NAMESPACE = "controllers"


class TimedScan(NamedTuple):
    """One run of the command, from its launch to its exit."""

    objects: int
    seconds: float

    def beside(self, start_up: float) -> Row:
        return Row(
            f"`pruneguard scan` of {self.objects:,} objects",
            f"at most 1.5 {TIMES} the server's start-up",
            f"{self.seconds:.1f} s: {ratio(self.seconds, start_up)} the start-up ({start_up:.1f} s)",
            self.seconds <= 1.5 * start_up,
        )


def timed_scan(lab: Lab, objects: int) -> TimedScan:
    """Scan the fleet with no webhook in place, so that every tenant is a finding."""
    lab.api.apply(manifest("v1/Namespace", _NAMESPACE))
    controllers = [
        lab.api.create(obj) for name, group in _CONTROLLERS.items() for obj in _controller(name, group)
    ]
    launched = time.monotonic()
    result = lab.run(EXECUTABLE, "scan", check=False, timeout=600)
    seconds = time.monotonic() - launched
    for obj in controllers:
        lab.api.delete(*address(obj))
    scanned = re.match(r"Scanned ([\d,]+) objects", result.stdout)
    count = int(scanned[1].replace(",", "")) if scanned else 0
    if count < objects or f"Namespace {_NAMESPACE} would strand" not in result.stdout:
        raise InvalidRun(f"the scan of {objects:,} objects printed:\n{result.stdout}{result.stderr}")
    return TimedScan(count, seconds)


def _controller(prefix: str, group: str) -> list[Object]:
    name = f"{prefix}-controller-manager"
    rights = account(name, _NAMESPACE, rule(group, "*", "update"), cluster_wide=True)
    return [*rights, deployment(name, _NAMESPACE, pod_spec(name, image=f"lab.invalid/{prefix}"))]
