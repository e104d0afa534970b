"""Deletes that keep flowing in the background, each with a verdict that is known beforehand."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Self

from lab import verdicts
from lab.api import ApiError, Object, address
from lab.lab import Lab, unique
from lab.scenarios.objects import secret, wait_until_gone
from lab.standins.everything import CLUSTER_API_VERSION
from lab.standins.metadata import manifest
from lab.wait import wait_for


class Traffic:
    """Inside a `with`, keeps sending two deletes, and collects each wrong answer in `faults`.

    One deletes a Secret that nothing needs, and must be allowed. The other is a dry run on `held`, and must
    be denied.
    """

    def __init__(self, lab: Lab, held: Object) -> None:
        self._lab, self._held = lab, held
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._flow, name="traffic", daemon=True)
        self.rounds = 0
        self.wrongly_denied: list[str] = []
        self.wrongly_allowed: list[str] = []
        self.errors: list[str] = []

    def __enter__(self) -> Self:
        self._thread.start()
        self.wait_for_more()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self.wait_for_more()
        finally:
            self._stopped.set()
            self._thread.join()

    @property
    def faults(self) -> list[str]:
        return self.wrongly_denied + self.wrongly_allowed + self.errors

    def wait_for_more(self, rounds: int = 3) -> None:
        wanted = self.rounds + rounds
        wait_for(lambda: self.rounds >= wanted, "deletes to flow")

    def _flow(self) -> None:
        lab, namespace = self._lab, self._held["metadata"]["namespace"]
        while not self._stopped.wait(0.1):
            try:
                if denial := verdicts.delete(lab, lab.api.create(secret(unique("flow"), namespace))).denial:
                    self.wrongly_denied.append(denial)
                if not (answer := verdicts.ask(lab, self._held)).denial:
                    self.wrongly_allowed.append(answer.text or "allowed, with no warning")
            except ApiError as error:
                self.errors.append(str(error))
            self.rounds += 1


def bare_cluster(name: str, namespace: str) -> Object:
    """A Cluster with no parts, which is quick to come and go. It needs the Secret `<name>-ca`."""
    group = "cluster.x-k8s.io"
    spec = {
        "controlPlaneRef": {"apiGroup": f"controlplane.{group}", "kind": "KubeadmControlPlane", "name": name},
        "infrastructureRef": {"apiGroup": f"infrastructure.{group}", "kind": "AWSCluster", "name": name},
    }
    return manifest(f"{group}/{CLUSTER_API_VERSION}/Cluster", name, namespace, spec=spec)


@contextlib.contextmanager
def held_secret(lab: Lab) -> Iterator[Object]:
    """A Secret that the Cluster `prod` needs, in an enforced Namespace of its own."""
    namespace = lab.namespace("held", "enforce")
    cluster = lab.api.create(bare_cluster("prod", namespace))
    try:
        yield lab.api.create(secret("prod-ca", namespace))
    finally:
        # The guard may be down and failing closed, if a test has failed.
        with contextlib.suppress(ApiError):
            lab.api.delete(*address(cluster))


def release_secret(lab: Lab, held: Object) -> None:
    """End the hold on a `held_secret`, by deleting the Cluster that needs it."""
    cluster = bare_cluster("prod", held["metadata"]["namespace"])
    lab.api.delete(*address(cluster))
    wait_until_gone(lab, cluster)
