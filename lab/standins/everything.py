"""All the stand-ins together, as the demo and the end-to-end tests run them."""

from dataclasses import dataclass

from lab.api import Object
from lab.crds import cluster_api, ecosystems
from lab.flux.installation import Installation
from lab.lab import Lab
from lab.standins.argocd import ApplicationController, ApplicationSetController
from lab.standins.argocd.git import Git
from lab.standins.catalog import Catalog
from lab.standins.clusterapi.controller import ClusterApi
from lab.standins.giantswarm.organization import OrganizationOperator
from lab.standins.giantswarm.releases import AppOperator

CLUSTER_API_VERSION = "v1beta2"


@dataclass(frozen=True)
class StandIns:
    """What a scenario can steer."""

    flux: Installation
    argo_git: Git
    catalog: Catalog
    cluster_api: ClusterApi


_running: dict[Lab, StandIns] = {}


def crds() -> list[Object]:
    """The CRDs to install before the controller manager starts."""
    return [*cluster_api(CLUSTER_API_VERSION), *ecosystems()]


def start(lab: Lab) -> None:
    """Start the stand-ins. They stop with the lab."""
    # Under the name of whoever runs Helm, its deletes of a Cluster's parts would be taken for an uninstall's.
    clusters = ClusterApi(lab.api.with_token(lab.control_plane.tokens["cluster-api"]))
    argo, catalog = ApplicationController(lab.api), Catalog(lab)
    sets = ApplicationSetController(lab.api)
    for controller in (argo, sets, clusters, OrganizationOperator(lab.api), AppOperator(lab, catalog)):
        lab.cleanup.enter_context(controller.loop)
    _running[lab] = StandIns(Installation(lab, catalog), argo.git, catalog, clusters)
    lab.cleanup.callback(_running.pop, lab)


def of(lab: Lab) -> StandIns:
    """The stand-ins that were started for this lab."""
    return _running[lab]
