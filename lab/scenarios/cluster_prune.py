"""The cluster-prune incident: one Kustomization prunes a Cluster and the Organization that it lives in."""

from dataclasses import dataclass
from typing import Literal

from lab.api import Object
from lab.lab import MODE_LABEL, Lab, unique
from lab.scenarios import gitops
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import annotate, live, wait_until_gone, wait_until_present
from lab.standins.giantswarm.organization import ORGANIZATION
from lab.standins.metadata import manifest
from lab.wait import wait_for


@dataclass(frozen=True)
class ClusterPrune:
    """The objects of the incident. Deleting `root` sets it off."""

    lab: Lab
    # The first is the root, and each applies the next. The last applies the Organization and the cluster.
    kustomizations: list[Object]
    organization: Object
    namespace: Object
    cluster: WorkloadCluster

    @property
    def root(self) -> Object:
        return self.kustomizations[0]

    def remove_cluster_from_git(self) -> None:
        gitops.commit(self.lab, self.kustomizations[-1], [self.organization])

    def wait_until_gone(self) -> None:
        self.cluster.wait_until_gone()
        wait_until_gone(self.lab, *self.kustomizations, self.namespace, self.organization)


def cluster_prune(
    lab: Lab,
    mode: str | None = None,
    *,
    provider: str = "aws",
    nesting: int = 0,
    made_by: Literal["Kustomization", "App", "HelmRelease"] = "Kustomization",
    credentials_in_git: bool = False,
) -> ClusterPrune:
    """Set the incident up, until the cluster runs. `nesting` adds that many Kustomizations on top."""
    name = unique("acme")
    names = [f"{name}-fleet-{level}" for level in range(nesting)] + [name]
    chain = [gitops.kustomization(lab, each) for each in names]
    organization = manifest(ORGANIZATION, name, spec={})
    namespace = manifest("v1/Namespace", f"org-{name}")
    lab.api.create(chain[0])
    for parent, child in zip(chain, [*chain[1:], organization], strict=True):
        gitops.commit(lab, parent, [child])
    wait_until_present(lab, namespace)
    wait_for(lambda: live(lab, organization).get("status"), f"Organization {name} to have its Namespace")
    if mode:
        # The Organization's operator would remove a label.
        annotate(lab, namespace, MODE_LABEL, mode)

    cluster = WorkloadCluster(lab, f"org-{name}", provider=provider)
    cluster.create_prerequisites()
    contents = cluster.manifests
    if made_by != "Kustomization":
        contents = [gitops.installer(lab, made_by, cluster.name, cluster.namespace, contents)]
    gitops.commit(
        lab, chain[-1], [organization, *contents, *(cluster.credentials if credentials_in_git else [])]
    )
    if made_by != "Kustomization":
        gitops.wait_until_installed(lab, contents[0])
    cluster.wait_until_running()
    return ClusterPrune(lab, chain, organization, namespace, cluster)
