"""The hook-account incident: a cleanup Job and a terminating Pod lose their ServiceAccount."""

from dataclasses import dataclass
from typing import Literal

from lab.api import Object
from lab.lab import Lab, Result, unique
from lab.scenarios.helm.chart import rendered
from lab.scenarios.helm.chartparts import RBAC, account, deployment, hook, job, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release, fixed_namespace
from lab.wait import wait_for

# missing-account: the pre-delete Job shares the workload's account, which a failed attempt has deleted.
# missing-verbs: it has an account of its own, which may not list or watch.
# late-account: its account is a hook of a higher weight.
# post-delete: it runs after the uninstall has deleted the workload's account.
Variant = Literal["missing-account", "missing-verbs", "late-account", "post-delete", "fixed"]


@dataclass(kw_only=True)
class HookAccount(Release):
    """A release whose workload registers a Node, and whose delete hook is to remove that Node."""

    account: str
    job: str
    # The Node that the workload has registered, and that the Job is to delete.
    node: str

    def linger(self) -> Object:
        """Make the workload's Pod slow to terminate, until `kubelet.release(pod)`, and return it."""
        [pod] = self.pods()
        self.kubelet.linger(pod)
        return pod

    def fail_uninstall(self) -> Result:
        """Uninstall as the namespace's administrator, who may not delete the ClusterRole.

        Helm deletes all the rest, exits with 1, and leaves the release `uninstalling`.
        """
        user = unique("tenant")
        subjects = [{"apiGroup": RBAC, "kind": "User", "name": user}]

        def binding(kind: str, namespace: str | None, role: str) -> Object:
            reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
            return manifest(f"{RBAC}/v1", kind, user, namespace, roleRef=reference, subjects=subjects)

        grants = [
            manifest(f"{RBAC}/v1", "ClusterRole", user, rules=[rule("*", "*", "get", "list", "watch")]),
            binding("ClusterRoleBinding", None, user),
            binding("RoleBinding", self.namespace, "cluster-admin"),
        ]
        self.extras += map(self.lab.api.create, grants)
        question = ("auth", "can-i", "delete", "secrets", "-n", self.namespace, "--as", user)
        wait_for(lambda: self.lab.kubectl(*question, check=False).returncode == 0, f"the rights of {user}")
        return self.uninstall("--kube-as-user", user, check=False)

    def hold_node(self, held: bool = True) -> None:
        """Put a finalizer on the Node, so that `kubectl delete` has to wait for it, or take that off."""
        finalizers = ["lab.pruneguard.io/drain"] if held else None
        self.lab.api.patch("Node", self.node, None, {"metadata": {"finalizers": finalizers}})

    def job_logs(self) -> str:
        pods = self.lab.api.list("Pod", self.namespace, labels=f"job-name={self.job}")
        return "".join(map(self.kubelet.logs, pods))


def set_up(lab: Lab, helm: int, mode: str | None = None, variant: Variant = "missing-account") -> HookAccount:
    """Install our own chart. Its Pod uses its token as it stops, and gets an Event if that fails."""
    namespace, name = lab.namespace("hook-account", mode), unique("agent")
    cleanup = f"{name}-cleanup"
    verbs = ["get", "delete"] + ([] if variant == "missing-verbs" else ["list", "watch"])
    sign_off = {"preStop": {"exec": {"command": ["kubectl", "auth", "whoami"]}}}
    manifests = [
        *account(name, namespace, rule("", "nodes", "get", "list", "watch", "delete"), cluster_wide=True),
        deployment(name, namespace, pod_spec(name, lifecycle=sign_off)),
    ]
    policy = "before-hook-creation,hook-succeeded"
    shares_account = variant in ("missing-account", "post-delete")
    if not shares_account:
        own = account(cleanup, namespace, rule("", "nodes", *verbs), cluster_wide=True)
        weight = 5 if variant == "late-account" else -5
        manifests += [hook(obj, "pre-delete", weight=weight, policy=policy) for obj in own]
    spec = pod_spec(
        name if shares_account else cleanup, script=f"kubectl delete node {name} --ignore-not-found"
    )
    event = "post-delete" if variant == "post-delete" else "pre-delete"
    manifests.append(hook(job(cleanup, namespace, spec), event, policy=policy))
    return _install(HookAccount(lab, helm, name, namespace, manifests, account=name, job=cleanup, node=name))


def set_up_upstream(
    lab: Lab,
    helm: int,
    mode: str | None = None,
    variant: Literal["missing-account", "missing-verbs", "fixed"] = "missing-account",
) -> HookAccount:
    """Install interLink's chart."""
    name, namespace = "virtual-node", fixed_namespace(lab, "interlink", mode)
    manifests = rendered(f"interlink-{variant}")
    return _install(
        HookAccount(
            lab, helm, name, namespace, manifests, account=name, job=f"{name}-node-cleanup", node=name
        )
    )


def _install(release: HookAccount) -> HookAccount:
    release.extras.append(release.lab.api.apply(manifest("v1", "Node", release.node)))
    release.install()
    release.wait_until_available()
    return release
