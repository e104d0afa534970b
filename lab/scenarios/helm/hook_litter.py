"""The hook-litter incident: finished hook Jobs, their Pods and a failed test Pod outlive their release."""

from dataclasses import dataclass

from lab.lab import Lab, unique
from lab.scenarios.helm.chart import rendered
from lab.scenarios.helm.chartparts import account, annotated, deployment, hook, job, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release, fixed_namespace, names
from lab.standins.kubelet.node import FAIL


@dataclass(kw_only=True)
class HookLitter(Release):
    """A release whose hooks and test have run, and are still there."""

    jobs: list[str]
    test_pod: str
    # Hooks that hold data, as `Kind/name`: nobody but their owner may remove them.
    data: frozenset[str] = frozenset()

    def leftovers(self) -> set[str]:
        """The release's objects and Pods that still exist, as `Kind/name`, except those in `data`."""
        return names(self.remaining() + self.pods()) - self.data


def set_up(lab: Lab, helm: int, mode: str | None = None) -> HookLitter:
    """Install our own chart, and run its test, which fails."""
    namespace, name = lab.namespace("hook-litter", mode), unique("shop")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    data = [
        manifest("v1", "PersistentVolumeClaim", "database", namespace, spec=claim),
        manifest("v1", "Secret", "database-password", namespace, stringData={"password": "example"}),
    ]
    setup_account = account("setup", namespace, rule("", "configmaps", "get"))
    test = manifest(
        "v1", "Pod", "smoke-test", namespace, spec=pod_spec(script="exit 1") | {"restartPolicy": "Never"}
    )
    manifests = [
        deployment(name, namespace, pod_spec(mounts=data)),
        *(hook(obj, "pre-install", weight=-5) for obj in data),
        *(hook(obj, "pre-install,pre-upgrade", weight=-5) for obj in setup_account),
        hook(
            job("migrate", namespace, pod_spec("setup", script="true", mounts=data)),
            "pre-install,pre-upgrade",
        ),
        hook(job("seed", namespace, pod_spec("setup", script="true")), "post-install"),
        hook(test, "test", policy="hook-succeeded"),
    ]
    jobs, kept = ["migrate", "seed"], frozenset(names(data))
    return _install(
        HookLitter(lab, helm, name, namespace, manifests, jobs=jobs, test_pod="smoke-test", data=kept)
    )


def set_up_upstream(lab: Lab, helm: int, mode: str | None = None) -> HookLitter:
    """Install StackStorm's chart, and run its test, which is made to fail."""
    name = fixed_namespace(lab, "stackstorm", mode)
    manifests = [annotated(obj, {FAIL: "true"}) if obj["kind"] == "Pod" else obj for obj in rendered(name)]
    jobs = [obj["metadata"]["name"] for obj in manifests if obj["kind"] == "Job"]
    return _install(HookLitter(lab, helm, name, name, manifests, jobs=jobs, test_pod="stackstorm-st2tests"))


def _install(release: HookLitter) -> HookLitter:
    release.install()
    release.run("test", check=False)
    return release
