"""Which cluster a Kustomization deploys to: Flux's own, or another one through a kubeconfig."""

from webhook.diff.render.model import Kustomization, Side
from webhook.graph.fields import mapping, text

OWN = ""


def cluster_of(kustomization: Kustomization) -> str:
    """`OWN`, or the namespace and name of the kubeconfig's Secret or ConfigMap."""
    remote = mapping(kustomization.body, "spec", "kubeConfig")
    name = text(remote, "secretRef", "name") or text(remote, "configMapRef", "name")
    return f"{kustomization.ref.namespace}/{name}" if remote else OWN


def applied_in(side: Side, cluster: str) -> list[Kustomization]:
    return [each for each in side.kustomizations.values() if cluster_of(each) == cluster]
