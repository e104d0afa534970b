"""The orphaned-finalizer incident: OLM is uninstalled before it has finalized a ClusterServiceVersion."""

from dataclasses import dataclass

from lab.api import Object, address
from lab.lab import Lab, unique
from lab.scenarios.helm.chart import rendered
from lab.scenarios.helm.chartparts import (
    account,
    crd,
    deployment,
    manifest,
    pod_spec,
    rule,
    without_descriptions,
)
from lab.scenarios.helm.release import Release, fixed_namespace
from lab.standins import olm
from lab.wait import wait_for


@dataclass(kw_only=True)
class OrphanedFinalizer(Release):
    """A release that installs OLM, and an operator through OLM."""

    # Both belong to the chart: OLM runs in the first, and the ClusterServiceVersion is in the second.
    olm_namespace: str
    operator_namespace: str

    def versions(self) -> list[Object]:
        return self.lab.api.list(olm.CSV, self.operator_namespace)


def set_up(lab: Lab, helm: int, mode: str | None = None) -> OrphanedFinalizer:
    """Install our own chart. Its OLM watches only its own operator's Namespace."""
    namespace, name = lab.namespace("orphaned-finalizer", mode), unique("tracer")
    home, operators = f"{name}-olm", f"{name}-operator"
    crds = [crd(kind, olm.GROUP, "v1alpha1") for kind in ("ClusterServiceVersion", "Subscription")]
    lab.install_crds(obj for obj in crds if not lab.api.get(*address(obj)))
    subscription = {"name": name, "source": "catalog", "sourceNamespace": operators}
    manifests = [
        manifest("v1", "Namespace", home),
        manifest("v1", "Namespace", operators),
        *account(home, home, rule("*", "*", "*"), cluster_wide=True),
        manifest(f"{olm.GROUP}/v1alpha1", "Subscription", name, operators, spec=subscription),
    ]
    for program in ("olm", "catalog"):
        spec = pod_spec(home, image=olm.IMAGE, command=[f"/bin/{program}", "--watchedNamespaces", operators])
        manifests.append(deployment(f"{program}-operator", home, spec))
    return _install(
        OrphanedFinalizer(
            lab, helm, name, namespace, manifests, olm_namespace=home, operator_namespace=operators
        )
    )


def set_up_upstream(lab: Lab, helm: int, mode: str | None = None) -> OrphanedFinalizer:
    """Install Pixie's chart. Its OLM watches every Namespace, so it finalizes for any other OLM too."""
    namespace, home, operators = fixed_namespace(lab, "pl", mode), "olm", "px-operator"
    wait_for(
        lambda: not lab.api.get("Namespace", home) and not lab.api.get("Namespace", operators),
        "the Namespaces of an earlier Pixie to go",
    )
    manifests, crds = rendered("pixie"), without_descriptions(rendered("pixie.crds"))
    # Helm 4 would conflict with our own small OLM definitions, and Vizier's is not among the rendered ones.
    lab.install_crds([*crds, crd("Vizier", "px.dev", "v1alpha1")])
    return _install(
        OrphanedFinalizer(
            lab, helm, "pixie", namespace, manifests, crds, olm_namespace=home, operator_namespace=operators
        )
    )


def _install(release: OrphanedFinalizer) -> OrphanedFinalizer:
    release.install()
    release.wait_until_available()
    release.extras += wait_for(
        lambda: [obj for obj in release.versions() if olm.FINALIZER in obj["metadata"].get("finalizers", [])],
        "OLM to add its finalizer",
    )
    return release
