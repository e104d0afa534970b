"""Lists Kubernetes' own kinds, for when there is no cluster to ask, and resolves kubectl's kind names."""

from collections.abc import Mapping

from webhook.graph.refs import ApiKind, group_kind

# Group and version, then the namespaced and the cluster-scoped kinds, each with its short name.
_TABLE = {
    ("", "v1"): (
        "ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits PersistentVolumeClaim:pvc Pod:po "
        "ReplicationController:rc ResourceQuota:quota Secret Service:svc ServiceAccount:sa",
        "Namespace:ns Node:no PersistentVolume:pv",
    ),
    ("apps", "v1"): ("DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts", ""),
    ("batch", "v1"): ("CronJob:cj Job", ""),
    ("autoscaling", "v2"): ("HorizontalPodAutoscaler:hpa", ""),
    ("policy", "v1"): ("PodDisruptionBudget:pdb", ""),
    ("coordination.k8s.io", "v1"): ("Lease", ""),
    ("networking.k8s.io", "v1"): ("Ingress:ing NetworkPolicy:netpol", "IngressClass"),
    ("rbac.authorization.k8s.io", "v1"): ("Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("apiextensions.k8s.io", "v1"): ("", "CustomResourceDefinition:crd:crds"),
    ("apiregistration.k8s.io", "v1"): ("", "APIService"),
    ("admissionregistration.k8s.io", "v1"): (
        "",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
    ),
    ("storage.k8s.io", "v1"): ("", "CSIDriver StorageClass:sc VolumeAttachment"),
    ("scheduling.k8s.io", "v1"): ("", "PriorityClass:pc"),
    ("node.k8s.io", "v1"): ("", "RuntimeClass"),
    ("certificates.k8s.io", "v1"): ("", "CertificateSigningRequest:csr"),
    ("flowcontrol.apiserver.k8s.io", "v1"): ("", "FlowSchema PriorityLevelConfiguration"),
}


def plural_of(name: str) -> str:
    """The resource that a kind such as `NetworkPolicy` is usually served as."""
    word = name.lower()
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return f"{word[:-1]}ies"
    if word.endswith("ss"):
        return f"{word}es"
    return word if word.endswith("s") else f"{word}s"


def _kind(group: str, version: str, entry: str, namespaced: bool) -> ApiKind:
    name, *short_names = entry.split(":")
    return ApiKind(group_kind(group, name), version, plural_of(name), namespaced, tuple(short_names))


BUILT_IN: Mapping[str, ApiKind] = {
    kind.kind: kind
    for (group, version), scopes in _TABLE.items()
    for namespaced, entries in zip((True, False), scopes, strict=True)
    for kind in (_kind(group, version, entry, namespaced) for entry in entries.split())
}


def kind_called(word: str, kinds: Mapping[str, ApiKind]) -> ApiKind | None:
    """The first kind that kubectl would take `deploy`, `deployments.apps` or `Deployment.v1.apps` for."""
    name, _, suffix = word.lower().partition(".")
    for kind in kinds.values():
        names = (kind.plural, kind.kind.partition(".")[0].lower(), *kind.short_names)
        if name in names and suffix in ("", kind.group, f"{kind.version}.{kind.group}"):
            return kind
    return None
