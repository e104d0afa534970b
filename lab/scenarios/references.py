"""A referenced object goes first: a GitOps object, and something that it names and cannot finish without."""

from dataclasses import dataclass

from lab.api import Object
from lab.lab import Lab, unique
from lab.scenarios import gitops
from lab.scenarios.objects import secret
from lab.standins.metadata import manifest

_RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Reference:
    """A dependent, and the provider that it names."""

    dependent: Object
    provider: Object
    # What the dependent deployed in this cluster, and should take along.
    deployed: tuple[Object, ...] = ()


def remote_kustomization(lab: Lab, namespace: str, kubeconfig: Object | None = None) -> Reference:
    kubeconfig = kubeconfig or _kubeconfig(lab, namespace)
    remote = {"secretRef": {"name": kubeconfig["metadata"]["name"]}}
    return Reference(gitops.deploy(lab, [_settings("default")], namespace, kubeConfig=remote), kubeconfig)


def remote_app(lab: Lab, namespace: str, kubeconfig: Object | None = None) -> Reference:
    kubeconfig = kubeconfig or _kubeconfig(lab, namespace)
    remote = {"inCluster": False, "secret": kubeconfig["metadata"]}
    app = gitops.app(unique("ingress"), namespace, "ingress", remote)
    lab.api.create(app)
    gitops.wait_until_installed(lab, app)
    return Reference(app, kubeconfig)


def impersonating_kustomization(lab: Lab, namespace: str) -> Reference:
    name, settings = unique("deployer"), _settings(namespace)
    account = manifest("v1/ServiceAccount", name, namespace)
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", **account["metadata"]}
    lab.api.create(account)
    lab.api.create(manifest(f"{_RBAC}/v1/RoleBinding", name, namespace, roleRef=role, subjects=[subject]))
    return Reference(gitops.deploy(lab, [settings], namespace, serviceAccountName=name), account, (settings,))


def argo_application(lab: Lab, namespace: str) -> Reference:
    settings = _settings(namespace)
    application, project = gitops.application(lab, namespace, [settings])
    return Reference(application, project, (settings,))


def _kubeconfig(lab: Lab, namespace: str) -> Object:
    kubeconfig = secret(unique("edge-access"), namespace)
    lab.api.create(kubeconfig)
    return kubeconfig


def _settings(namespace: str) -> Object:
    return manifest("v1/ConfigMap", unique("settings"), namespace)
