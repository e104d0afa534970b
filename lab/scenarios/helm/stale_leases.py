"""The stale-leases incident: Leases outlive an uninstall, and the reinstalled Pods cannot lead."""

from dataclasses import dataclass

from lab.lab import Lab, unique
from lab.scenarios.helm.chart import rendered
from lab.scenarios.helm.chartparts import account, deployment, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release, fixed_namespace
from lab.standins import elector
from lab.wait import wait_for


@dataclass(kw_only=True)
class StaleLeases(Release):
    """A release whose Pods elect leaders by Leases."""

    lease_count: int

    def holders(self) -> dict[str, str]:
        """Each Lease in the namespace, and the name of the Pod that holds it."""
        return {
            lease["metadata"]["name"]: lease["spec"].get("holderIdentity", "").partition("_")[0]
            for lease in self.lab.api.list("Lease", self.namespace)
        }

    def leads(self) -> bool:
        """Whether present Pods hold all of the release's Leases."""
        pods = {pod["metadata"]["name"] for pod in self.pods()}
        return sum(holder in pods for holder in self.holders().values()) == self.lease_count

    def wait_until_uninstalled(self) -> None:
        wait_for(
            lambda: not self.pods() and not self.remaining(), f"the objects and Pods of {self.name} to go"
        )


def set_up(lab: Lab, helm: int, mode: str | None = None) -> StaleLeases:
    """Install our own chart, whose Leases last longer than any test."""
    namespace, name = lab.namespace("stale-leases", mode), unique("verifier")
    leases = [f"{name}.{part}" for part in ("certificates", "policies", "keys")]
    env = {"LEASES": ",".join(leases), "CERTIFICATE_SECRET": f"{name}-tls", "LEASE_SECONDS": "3600"}
    rules = (
        rule("coordination.k8s.io", "leases", "get", "create", "update"),
        rule("", "secrets", "get", "update"),
    )
    manifests = [
        *account(name, namespace, *rules),
        manifest("v1", "Secret", f"{name}-tls", namespace),
        deployment(name, namespace, pod_spec(name, image=elector.IMAGE, env=env)),
    ]
    return _install(StaleLeases(lab, helm, name, namespace, manifests, lease_count=len(leases)))


def set_up_upstream(lab: Lab, helm: int, mode: str | None = None) -> StaleLeases:
    """Install the chart of Sigstore's policy-controller."""
    name, namespace = "policy-controller", fixed_namespace(lab, "cosign-system", mode)
    return _install(StaleLeases(lab, helm, name, namespace, rendered(name), lease_count=9))


def _install(release: StaleLeases) -> StaleLeases:
    release.install()
    release.wait_until_available()
    wait_for(release.leads, f"the Pods of {release.name} to lead")
    return release
