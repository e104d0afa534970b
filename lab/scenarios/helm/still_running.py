"""A release that is uninstalled while its Pod is slow to stop, and perhaps while a hook still runs."""

from dataclasses import dataclass

from lab.api import Object, address
from lab.lab import Lab, unique
from lab.scenarios.helm.chartparts import account, deployment, hook, job, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.standins.kubelet.node import HOLD
from lab.wait import wait_for


@dataclass(kw_only=True)
class StillRunning(Release):
    """A release with one Deployment, whose Pod stays terminating until the test releases it."""

    workload: Object
    account: Object  # the workload's
    hook_needs: list[Object]

    def pod(self) -> Object:
        """The workload's Pod. Once deleted it stays terminating, until `kubelet.release(pod)`."""
        [pod] = self.lab.api.list("Pod", self.namespace, labels=f"app={self.name}")
        return pod

    def finish_hook(self) -> bool:
        """Let the hook run its command, and say whether that did its work."""
        [pod] = self.lab.api.list("Pod", self.namespace, labels="job-name")
        self.kubelet.release(pod)

        def has_ended() -> bool:
            live = self.lab.api.get(*address(pod))
            return live is None or live["status"]["phase"] in ("Succeeded", "Failed")

        wait_for(has_ended, "the hook to end")
        return self.lab.api.get("ConfigMap", "migrated", self.namespace) is not None


def set_up(lab: Lab, helm: int, mode: str | None = None, *, with_hook: bool = False) -> StillRunning:
    """Install the release. With `with_hook`, Helm is killed while its hook runs, as by a CI time limit."""
    namespace, name = lab.namespace("still-running", mode), unique("shop")
    sign_off = {"preStop": {"exec": {"command": ["kubectl", "auth", "whoami"]}}}
    workload = deployment(name, namespace, pod_spec(name, lifecycle=sign_off))
    [identity] = account(name, namespace)
    manifests, needs = [workload, identity, manifest("v1", "ConfigMap", "unused", namespace)], []
    if with_hook:
        mounts = [manifest("v1", kind, "migrate", namespace) for kind in ("Secret", "ConfigMap")]
        needs = [*account("migrate", namespace, rule("", "configmaps", "create")), *mounts]
        spec = pod_spec("migrate", script="kubectl create configmap migrated", mounts=mounts)
        manifests += [*needs, hook(job("migrate", namespace, spec, {HOLD: "true"}), "post-install")]
    release = StillRunning(
        lab, helm, name, namespace, manifests, workload=workload, account=identity, hook_needs=needs
    )
    if with_hook:
        install = lab.start_helm(helm, "install", name, release.chart, "-n", namespace)
        wait_for(
            lambda: lab.api.list("Pod", namespace, labels="job-name", fields="status.phase=Running"),
            "the hook to start",
        )
        install.kill()
    else:
        release.install()
    release.wait_until_available()
    release.kubelet.linger(release.pod())
    return release
