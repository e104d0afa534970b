"""The CRDs of Cluster API, Flux, Giant Swarm and Argo CD: upstream's where present, else our own."""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from lab.api import Object

OWN_VARIABLE = "PRUNEGUARD_LAB_OWN_CRDS"
_UPSTREAM = Path(__file__).resolve().parents[2] / "shared" / "data" / "crds"
_FLUX_OPERATOR = "fluxcd.controlplane.io"
_FLUX_SOURCE = "source.toolkit.fluxcd.io"
_INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"


@dataclass(frozen=True)
class _Kind:
    name: str
    group: str
    # The last one is stored.
    versions: tuple[str, ...]
    short_names: tuple[str, ...] = ()
    scope: str = "Namespaced"
    status: bool = True

    @property
    def plural(self) -> str:
        name = self.name.lower()
        return f"{name[:-1]}ies" if name.endswith("y") else f"{name}es" if name.endswith("s") else f"{name}s"


_ECOSYSTEMS = (
    _Kind("AWSCluster", _INFRASTRUCTURE, ("v1beta2",)),
    _Kind("AWSClusterRoleIdentity", _INFRASTRUCTURE, ("v1beta2",), scope="Cluster", status=False),
    _Kind("AWSClusterStaticIdentity", _INFRASTRUCTURE, ("v1beta2",), scope="Cluster", status=False),
    _Kind("AzureCluster", _INFRASTRUCTURE, ("v1beta1",)),
    _Kind("AzureClusterIdentity", _INFRASTRUCTURE, ("v1beta1",)),
    _Kind("VSphereCluster", _INFRASTRUCTURE, ("v1beta1",)),
    _Kind("VSphereClusterIdentity", _INFRASTRUCTURE, ("v1beta1",), scope="Cluster"),
    _Kind("OpenStackCluster", _INFRASTRUCTURE, ("v1beta1",)),
    _Kind("HetznerCluster", _INFRASTRUCTURE, ("v1beta1",)),
    _Kind("Kustomization", "kustomize.toolkit.fluxcd.io", ("v1",), ("ks",)),
    _Kind("HelmRelease", "helm.toolkit.fluxcd.io", ("v2",), ("hr",)),
    _Kind("GitRepository", _FLUX_SOURCE, ("v1",), ("gitrepo",)),
    _Kind("HelmChart", _FLUX_SOURCE, ("v1",), ("hc",)),
    # Nothing in the lab reconciles these two, but Flux's real controllers do not start without them.
    _Kind("OCIRepository", _FLUX_SOURCE, ("v1",), ("ocirepo",)),
    _Kind("Bucket", _FLUX_SOURCE, ("v1",)),
    _Kind("ResourceSet", _FLUX_OPERATOR, ("v1",), ("rset",)),
    _Kind("FluxInstance", _FLUX_OPERATOR, ("v1",)),
    # The real Flux Operator does not start without these two.
    _Kind("ResourceSetInputProvider", _FLUX_OPERATOR, ("v1",), ("rsip",)),
    _Kind("FluxReport", _FLUX_OPERATOR, ("v1",)),
    _Kind("Organization", "security.giantswarm.io", ("v1alpha1",), ("org", "orgs"), scope="Cluster"),
    _Kind("App", "application.giantswarm.io", ("v1alpha1",)),
    _Kind("Application", "argoproj.io", ("v1alpha1",), ("app", "apps"), status=False),
    _Kind("ApplicationSet", "argoproj.io", ("v1alpha1",), ("appset", "appsets")),
    _Kind("AppProject", "argoproj.io", ("v1alpha1",), ("appproj", "appprojs"), status=False),
)


def ecosystems() -> list[Object]:
    """Every CRD but Cluster API's own."""
    return _definitions(_ECOSYSTEMS, "*")


def cluster_api(version: str) -> list[Object]:
    """The CRDs of a Cluster API release that stores `version`. Like upstream's, they also serve v1beta1."""
    versions = tuple(dict.fromkeys(("v1beta1", version)))
    kinds = (
        _Kind("Cluster", "cluster.x-k8s.io", versions, ("cl",)),
        _Kind("ClusterClass", "cluster.x-k8s.io", versions, ("cc",)),
        _Kind("Machine", "cluster.x-k8s.io", versions, ("ma",)),
        _Kind("MachineSet", "cluster.x-k8s.io", versions, ("ms",)),
        _Kind("MachineDeployment", "cluster.x-k8s.io", versions, ("md",)),
        _Kind("MachinePool", "cluster.x-k8s.io", versions, ("mp",)),
        _Kind("KubeadmControlPlane", "controlplane.cluster.x-k8s.io", versions, ("kcp",)),
    )
    return _definitions(kinds, f"capi-{version}")


def _definitions(kinds: tuple[_Kind, ...], folder: str) -> list[Object]:
    return [_upstream(kind, folder) or _own(kind) for kind in kinds]


def _upstream(kind: _Kind, folder: str) -> Object | None:
    if os.environ.get(OWN_VARIABLE):
        return None
    # controller-gen's file name, then Argo CD's.
    for name in (f"{kind.group}_{kind.plural}.yaml", f"{kind.name.lower()}-crd.yaml"):
        for path in _UPSTREAM.glob(f"{folder}/{name}"):
            loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
            definition: Object = yaml.load(path.read_bytes(), loader)
            return definition
    return None


def _own(kind: _Kind) -> Object:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    # Without this default, Flux's health checks take an object that no controller has seen for ready.
    unseen = {"properties": {"status": anything | {"default": {"observedGeneration": -1}}}}
    schema = anything | unseen if kind.group.endswith(".toolkit.fluxcd.io") else anything
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": kind.scope,
            "names": {"kind": kind.name, "plural": kind.plural, "shortNames": list(kind.short_names)},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == kind.versions[-1],
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": {"status": {}} if kind.status else {},
                }
                for version in kind.versions
            ],
        },
    }
