"""The objects through which Flux, Giant Swarm and Argo CD deploy, each with what it deploys.

Each Kustomization here has a repository to itself, and the stand-in for kustomize-controller 1.8 reconciles
it. For commits that span Kustomizations, and for the other versions of Flux, see `lab.flux.repository`.
"""

from collections.abc import Sequence

from lab.api import Object, address
from lab.flux.objects import HELM_RELEASE, HOME
from lab.flux.tree import files_of
from lab.lab import Lab, unique
from lab.scenarios.objects import live, shared_namespace
from lab.standins import everything
from lab.standins.argocd import APPLICATION, FINALIZER, PROJECT
from lab.standins.catalog import FIRST_VERSION
from lab.standins.giantswarm.releases import APP
from lab.standins.kustomize import KUSTOMIZATION, entry_of, inventory
from lab.standins.metadata import manifest
from lab.wait import wait_for


def kustomization(lab: Lab, name: str, namespace: str | None = None, **spec: object) -> Object:
    """A Kustomization that prunes, by default in flux-system. It is not created yet."""
    namespace = namespace or shared_namespace(lab, HOME)
    source = {"kind": "GitRepository", "name": f"{namespace}.{name}", "namespace": HOME}
    defaults = {"interval": "10m", "retryInterval": "1s", "prune": True, "sourceRef": source}
    return manifest(KUSTOMIZATION, name, namespace, spec=defaults | spec)


def commit(lab: Lab, reader: Object, manifests: Sequence[Object]) -> None:
    """Replace what a Kustomization has in Git, and wait until its inventory says so."""
    sources, name = everything.of(lab).flux.sources, reader["spec"]["sourceRef"]["name"]
    sources.push(name, files_of({".": manifests}))
    lab.api.apply(sources.git_repository(name, HOME))
    wanted = {entry_of(obj)["id"] for obj in manifests}

    def is_applied() -> bool:
        current = live(lab, reader)
        has_run = "inventory" in current.get("status", {})
        return has_run and {entry["id"] for entry in inventory(current)} == wanted

    wait_for(is_applied, f"Kustomization {reader['metadata']['name']} to apply its commit")


def deploy(lab: Lab, manifests: Sequence[Object], namespace: str | None = None, **spec: object) -> Object:
    """Create a Kustomization of these manifests."""
    reader = kustomization(lab, unique("apps"), namespace, **spec)
    lab.api.create(reader)
    commit(lab, reader, manifests)
    return reader


def installer(lab: Lab, kind: str, name: str, namespace: str, manifests: Sequence[Object]) -> Object:
    """An App or a HelmRelease of a chart with these manifests. It is not created yet."""
    chart = unique("chart")
    everything.of(lab).catalog.publish(chart, manifests)
    if kind == "App":
        return app(name, namespace, chart, {"inCluster": True})
    source = {"chart": chart, "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
    no_wait = {action: {"disableWait": True} for action in ("install", "upgrade")}
    spec = {"interval": "10m", "chart": {"spec": source}, **no_wait}
    return manifest(HELM_RELEASE, name, namespace, spec=spec)


def app(name: str, namespace: str, chart: str, kubeconfig: Object) -> Object:
    source = {"catalog": "charts", "name": chart, "version": FIRST_VERSION}
    return manifest(APP, name, namespace, spec=source | {"namespace": namespace, "kubeConfig": kubeconfig})


def wait_until_installed(lab: Lab, release: Object) -> None:
    def is_installed() -> bool:
        status = live(lab, release).get("status", {})
        return bool(status.get("history")) or status.get("release", {}).get("status") == "deployed"

    wait_for(is_installed, f"{release['kind']} {release['metadata']['name']} to be installed")


def argo_manifests(
    namespace: str, finalizer: str | None = FINALIZER, **fields: object
) -> tuple[Object, Object]:
    """An Argo CD Application and its AppProject, not created yet. With no policy, it asks for one sync."""
    name = unique("apps")
    project = manifest(PROJECT, name, namespace, spec={"sourceRepos": ["*"]})
    spec = {
        "project": name,
        "source": {"repoURL": f"https://git.example/{name}", "path": name},
        "destination": {"server": "https://kubernetes.default.svc"},
    }
    created = manifest(APPLICATION, name, namespace, spec=spec | fields)
    created["metadata"]["finalizers"] = [finalizer] if finalizer else []
    if "syncPolicy" not in fields:
        created["operation"] = {"sync": {}}
    return created, project


def application(
    lab: Lab,
    namespace: str,
    manifests: Sequence[Object],
    *,
    finalizer: str | None = FINALIZER,
    **spec: object,
) -> tuple[Object, Object]:
    """Create an Argo CD Application of these manifests, and return it with its AppProject."""
    created, project = argo_manifests(namespace, finalizer, **spec)
    everything.of(lab).argo_git.commit(created, manifests)
    lab.api.create(project)
    lab.api.create(created)
    wait_for_sync(lab, created)
    return created, project


def wait_for_sync(lab: Lab, application: Object, phase: str = "Succeeded") -> None:
    def has_ended() -> bool:
        status = (lab.api.get(*address(application)) or {}).get("status", {})
        return bool(status.get("operationState", {}).get("phase") == phase)

    wait_for(has_ended, f"a sync of {address(application)} that has {phase}")
