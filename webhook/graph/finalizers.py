"""What the name of a finalizer says about who removes it."""

import re
from functools import lru_cache

# Operator frameworks give every operator that is built with them a finalizer in the framework's domain.
_FRAMEWORKS = ("kopf.zalando.org/", "helm.sdk.operatorframework.io/", "wrangler.cattle.io/")
# These are in Kubernetes' domain, but CSI's sidecars and the snapshot controller remove them.
_STORAGE_ADD_ONS = ("snapshot.storage.", "groupsnapshot.storage.", "provisioner.", "external-provisioner.")
_KUBERNETES_OWN = ("orphan", "foregroundDeletion", "kubernetes", "networking.k8s.io/service-cidr-finalizer")
# Parts of a domain name that many projects share, as in `kueue.x-k8s.io` and `acme.co.uk`.
_SHARED_LABELS = ("k8s", "x-k8s", "co", "com", "finalizer", "finalizers")


@lru_cache(maxsize=1024)
def is_kubernetes_own(finalizer: str) -> bool:
    """Whether Kubernetes' own controllers remove the finalizer, so that it needs no workload."""
    domain = finalizer.partition("/")[0]
    in_own_domain = f".{domain}".endswith((".kubernetes.io", ".apiextensions.k8s.io"))
    return finalizer in _KUBERNETES_OWN or (in_own_domain and not finalizer.startswith(_STORAGE_ADD_ONS))


def is_anonymous(finalizer: str) -> bool:
    """Whether the name says nothing of a project: it has no domain, or that of an operator framework."""
    return finalizer.startswith(_FRAMEWORKS) or not re.search(r"[./]", finalizer)


@lru_cache(maxsize=1024)
def project_of(name: str) -> str:
    """The word for the project in an API group or a finalizer: `rook` for `ceph.rook.io/protection`."""
    labels = name.partition("/")[0].lower().split(".")
    if labels[-2:] in (["k8s", "io"], ["kubernetes", "io"]):
        return labels[0]
    # Amazon's projects are under `k8s.aws`, so there the top-level domain is the name.
    if len(labels) > 1 and labels[-1] != "aws" and labels[-2] not in ("finalizer", "finalizers"):
        labels.pop()
    return next((label for label in reversed(labels) if label not in _SHARED_LABELS), labels[0])


def mentions(finalizer: str, project: str) -> bool:
    """Whether the project's word is one of the words of the finalizer."""
    return re.search(rf"(?<![a-z0-9]){re.escape(project)}(?![a-z0-9])", finalizer.lower()) is not None
