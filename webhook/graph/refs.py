"""How an object and a kind are named."""

import sys
from typing import NamedTuple

NAMESPACE = "Namespace"
SECRET = "Secret"
CONFIG_MAP = "ConfigMap"
SERVICE = "Service"
ACCOUNT = "ServiceAccount"
CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"
STORAGE_CLASS = "StorageClass.storage.k8s.io"
CSI_DRIVER = "CSIDriver.storage.k8s.io"
INGRESS_CLASS = "IngressClass.networking.k8s.io"
GATEWAY_CLASS = "GatewayClass.gateway.networking.k8s.io"
POD = "Pod"
JOB = "Job.batch"
REPLICA_SET = "ReplicaSet.apps"
LEASE = "Lease.coordination.k8s.io"
ROLE = "Role.rbac.authorization.k8s.io"
CLUSTER_ROLE = "ClusterRole.rbac.authorization.k8s.io"
ROLE_BINDING = "RoleBinding.rbac.authorization.k8s.io"
CLUSTER_ROLE_BINDING = "ClusterRoleBinding.rbac.authorization.k8s.io"
CRD = "CustomResourceDefinition.apiextensions.k8s.io"
API_SERVICE = "APIService.apiregistration.k8s.io"
VALIDATING_WEBHOOKS = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
MUTATING_WEBHOOKS = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
CLUSTER_SERVICE_VERSION = "ClusterServiceVersion.operators.coreos.com"
KUSTOMIZATION = "Kustomization.kustomize.toolkit.fluxcd.io"
RESOURCE_SET = "ResourceSet.fluxcd.controlplane.io"
HELM_RELEASE = "HelmRelease.helm.toolkit.fluxcd.io"
# Not an API kind: the graph derives one such node from the Secrets that record a Helm release.
RELEASE = "Release.helm.sh"

WORKLOADS = frozenset({"Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"})
ROLES = frozenset({ROLE, CLUSTER_ROLE})
BINDINGS = frozenset({ROLE_BINDING, CLUSTER_ROLE_BINDING})
REGISTRATIONS = frozenset({API_SERVICE, VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS})
# Objects of these kinds come and go all the time.
SHORT_LIVED = frozenset({POD, REPLICA_SET, JOB})
POLICY_REPORT = "PolicyReport.wgpolicyk8s.io"
CLUSTER_POLICY_REPORT = "ClusterPolicyReport.wgpolicyk8s.io"
# The graph leaves these kinds out: they change all the time, and nothing needs them in order to finish.
UNINDEXED = frozenset(
    {
        "Event",
        "Event.events.k8s.io",
        "Endpoints",
        "EndpointSlice.discovery.k8s.io",
        "ControllerRevision.apps",
        "Node",
        LEASE,
        POLICY_REPORT,
        CLUSTER_POLICY_REPORT,
    }
)


class Ref(NamedTuple):
    """The name of one object. `kind` is `Kind.group`, and `namespace` is empty if it is cluster-scoped."""

    kind: str
    namespace: str
    name: str

    @property
    def short_kind(self) -> str:
        return self.kind.partition(".")[0]

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{'Helm release' if self.kind == RELEASE else self.short_kind} {self.path}"


class ApiKind(NamedTuple):
    """A kind as the API server serves it."""

    kind: str
    version: str
    plural: str
    namespaced: bool
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] | None = None  # None if unknown, as for a manifest whose CRD is not at hand

    @property
    def group(self) -> str:
        return self.kind.partition(".")[2]

    @property
    def crd(self) -> Ref:
        """The CRD that defines the kind. For a built-in kind, no such object exists."""
        return Ref(CRD, "", f"{self.plural}.{self.group}")

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version


KUBE_SYSTEM = "kube-system"
# Kubernetes creates these, and does not work without them.
SYSTEM_NAMESPACE_REFS = tuple(
    Ref(NAMESPACE, "", name) for name in ("default", "kube-node-lease", "kube-public", KUBE_SYSTEM)
)


def group_kind(group: str, kind: str) -> str:
    """`("apps", "Deployment")` is `Deployment.apps`, the form that `Ref.kind` has."""
    return sys.intern(f"{kind}.{group}" if group else kind)


def kind_of(api_version: str, kind: str) -> str:
    """`("apps/v1", "Deployment")` is `Deployment.apps`."""
    return group_kind(api_version.rpartition("/")[0], kind)


def namespace_ref(name: str) -> Ref:
    return Ref(NAMESPACE, "", name)


def is_kubernetes_kind(kind: str) -> bool:
    """Whether the Kubernetes project defines the kind (Namespace, Ingress, Gateway), and not a vendor."""
    group = kind.partition(".")[2]
    return "." not in group or group.endswith(".k8s.io")
