"""The shipped chart, installed unmodified by real Helm, with a process behind each of its Pods."""

import contextlib
import json
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from lab.api import ApiError, Object, address
from lab.lab import Lab, Result, unique
from lab.shipped import network
from lab.shipped.replica import Replica
from lab.standins.kubelet.container import Container
from lab.standins.kubelet.node import Kubelet
from lab.standins.kubelet.podlogs import serve_logs
from lab.standins.loop import Key, Loop, key_of
from lab.standins.metadata import condition, is_deleting, manifest, marked
from lab.wait import wait_for

CHART = Path(__file__).resolve().parents[2] / "deploy" / "chart"
CONFIGURATIONS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
POLICIES = ("ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy")


class Shipped:
    """An installation of the chart. Use it in a `with`, and call `deploy`.

    With `faulty`, its servers reach the API server through `proxy`, on which a test can cause faults.
    """

    def __init__(self, lab: Lab, helm: int, *, faulty: bool = False) -> None:
        self.lab, self.helm = lab, helm
        self.namespace = unique("pruneguard")
        self.runs: list[Replica] = []
        self.cleanup = contextlib.ExitStack()
        self.proxy = network.FaultyProxy(lab, self.cleanup) if faulty else None
        self._endpoints: dict[Key, network.Address] = {}
        self._routed = False

    def __enter__(self) -> Self:
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.lab.api.create(marked(manifest("v1/Namespace", self.namespace), "labels", restricted))
        Kubelet.of(self.lab).register("pruneguard", self._run)
        self.cleanup.enter_context(serve_logs(self.lab))
        pods = Loop(self.lab.api, "Pod", self._track, gone=self._untrack, namespace=self.namespace)
        self.cleanup.enter_context(pods)
        self.cleanup.callback(self._remove)
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    @property
    def replicas(self) -> list[Replica]:
        """The servers that the Service sends reviews to."""
        return [run for run in self.runs if run.running and (run.host, run.port) in self._endpoints.values()]

    def deploy(self, values: Object | None = None, *, wait: bool = True) -> None:
        """Install, or upgrade with these values beside the earlier ones."""
        file = self.lab.sandbox.path("values.json")
        file.write_text(json.dumps(values or {}))
        self._helm("upgrade", CHART, "--install", "--reuse-values", "--values", file)
        if not self._routed:
            spec = self.lab.api.require("Service", "pruneguard", self.namespace)["spec"]
            front = spec["clusterIP"], spec["ports"][0]["port"]
            self.cleanup.enter_context(network.service(front, lambda: list(self._endpoints.values())))
            self._routed = True
        if wait:
            self.wait_until_serving()

    def uninstall(self) -> Result:
        return self._helm("uninstall")

    def wait_until_serving(self) -> None:
        """Wait until a roll-out has ended, earlier replicas have gone, and the API server gets answers."""
        try:
            wait_for(self._is_rolled_out, "pruneguard's roll-out", 120)
            before = self.metric("pruneguard_reviews_total")
            wait_for(lambda: self._is_called(before), "the API server to call pruneguard")
        except TimeoutError as error:
            output = "\n".join(run.container.output()[-1500:] for run in self.runs[-3:])
            raise TimeoutError(f"{error}:\n{output}") from None

    def leader(self) -> Replica:
        leaders = wait_for(lambda: [r for r in self.replicas if r.metric("pruneguard_leader")], "a leader")
        return leaders[0]

    def metric(self, name: str, /, **labels: str) -> float:
        return sum(replica.metric(name, **labels) for replica in self.replicas)

    def logs(self, event: str) -> list[Object]:
        """The log lines of this event, from every container that has run."""
        return [line for run in self.runs for line in run.logs(event)]

    def webhooks(self) -> dict[str, Object]:
        live = (self.lab.api.require(kind, "pruneguard") for kind in CONFIGURATIONS)
        return {webhook["name"]: webhook for configuration in live for webhook in configuration["webhooks"]}

    def failed_calls(self) -> float:
        """How often the API server, by its own count, got no answer from a webhook."""
        names = ("apiserver_admission_webhook_fail_open_count", "apiserver_admission_webhook_rejection_count")
        lines = self.lab.api.request("GET", "/metrics").data.decode().splitlines()
        families = text_string_to_metric_families("\n".join(line for line in lines if line.startswith(names)))
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.labels["name"].endswith("pruneguard.io")
            and sample.labels.get("error_type") != "no_error"
        )

    def _helm(self, verb: str, *args: str | Path) -> Result:
        return self.lab.helm(self.helm, verb, "pruneguard", *args, "--namespace", self.namespace)

    def _run(self, container: Container) -> int:
        self.runs.append(replica := Replica(container, (self.proxy or self.lab.control_plane).url))
        return replica.run()

    def _track(self, pod: Object) -> None:
        selector = self.lab.api.get("Service", "pruneguard", self.namespace) or {"spec": {"selector": {}}}
        selected = selector["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        runs = [run for run in self.runs if run.name == pod["metadata"]["name"]]
        if runs and selected and condition(pod, "Ready").get("status") == "True" and not is_deleting(pod):
            self._endpoints[key_of(pod)] = runs[-1].host, runs[-1].port
        else:
            self._untrack(key_of(pod))

    def _untrack(self, key: Key) -> None:
        self._endpoints.pop(key, None)

    def _is_rolled_out(self) -> bool:
        deployment = self.lab.api.require("Deployment", "pruneguard", self.namespace)
        status, wanted = deployment.get("status", {}), deployment["spec"]["replicas"]
        counts = [status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")]
        counts += [len(self.replicas), sum(run.running for run in self.runs)]
        return status.get("observedGeneration") == deployment["metadata"]["generation"] and set(counts) == {
            wanted
        }

    def _is_called(self, reviews_before: float) -> bool:
        try:
            self.lab.api.delete("ClusterRole", "view", dry_run=True)
        except ApiError:
            return False
        return self.metric("pruneguard_reviews_total") > reviews_before

    def _remove(self) -> None:
        """Remove the installation by force, so that a failed test leaves nothing in the next one's way."""
        api = self.lab.api
        for kind in CONFIGURATIONS:
            api.delete(kind, "pruneguard")
        api.delete("Deployment", "pruneguard", self.namespace)
        for kind in ("ClusterRoleBinding", "ClusterRole", *POLICIES):
            for obj in api.list(kind, labels="app.kubernetes.io/name=pruneguard"):
                api.delete(*address(obj))
        for run in self.runs:
            run.container.stopping.set()
            if run.running:
                run.kill()
        api.delete("Namespace", self.namespace)
