"""Changes the Cluster API release of a running lab."""

from lab import crds
from lab.api import address
from lab.lab import Lab
from lab.scenarios.objects import force_delete, wait_until_gone
from lab.scenarios.outage import controllers_stopped
from lab.wait import wait_for


def remove_cluster_api(lab: Lab) -> None:
    """Delete the CRDs, and by force whatever instances earlier scenarios have left."""
    definitions = crds.cluster_api("v1beta1")
    kinds = [f"{crd['spec']['names']['kind']}.{crd['spec']['group']}" for crd in definitions]

    def is_empty() -> bool:
        for kind in kinds:
            instances = lab.api.list(kind)
            for obj in instances:
                force_delete(lab, obj)
            # Clusters come first, and their ClusterClasses are held until they have all gone.
            if instances:
                return False
        return True

    wait_for(is_empty, "Cluster API's objects to go")
    for definition in definitions:
        lab.api.delete(*address(definition))
    wait_until_gone(lab, *definitions)
    wait_for(lambda: not any(map(lab.api.discovery.serves, kinds)), "Cluster API to leave discovery")


def install_cluster_api(lab: Lab, version: str, *, only: bool = False) -> None:
    """Install or upgrade to the release that stores `version`. With `only`, it serves no older one."""
    definitions = crds.cluster_api(version)
    for served in (served for crd in definitions for served in crd["spec"]["versions"]):
        served["served"] &= served["name"] == version or not only
    # A running garbage collector would take up to 30 s to notice.
    with controllers_stopped(lab):
        lab.install_crds(definitions)
