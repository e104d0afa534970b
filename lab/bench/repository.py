"""Generates a Flux repository of many Kustomizations, whose last commit changes one app.

The layout is the usual one of a large cluster: a folder for each namespace and a Kustomization for each app,
with defaults patched in from above, shared components, and variables inline and from a ConfigMap.
"""

import argparse
import os
import subprocess
from pathlib import Path
from typing import Any

import yaml

ENTRY = "clusters/main"
APPS_PER_NAMESPACE = 10

_FLUX = "kustomize.toolkit.fluxcd.io/v1"
_HELM = "helm.toolkit.fluxcd.io/v2"
_SOURCE = "source.toolkit.fluxcd.io/v1"

Files = dict[str, dict[str, Any]]


def generate(
    folder: Path, kustomizations: int, *, remove: bool = False, patches: bool = True, index: str = ""
) -> None:
    """`HEAD` gives the first app a new image or, with `remove`, drops it and its claim.

    `patches` make kustomize parse Kubernetes' schema in each build, which is most of a small build's time.
    With `index`, the URL of a Helm repository, each release has the chart `app` from there.
    """
    if kustomizations < 2:
        raise ValueError("there must be at least two Kustomizations: one applies the others")
    files = _shared(patches)
    apps = [f"app-{number}" for number in range(kustomizations - 1)]
    for start in range(0, len(apps), APPS_PER_NAMESPACE):
        files |= _namespace(f"team-{start // APPS_PER_NAMESPACE}", apps[start : start + APPS_PER_NAMESPACE])
    if index:
        _use_index(files, index)
    folder.mkdir(parents=True)
    _git(folder, "init", "--initial-branch=main")
    _git(folder, "remote", "add", "origin", "https://example.com/fleet.git")
    _commit(folder, files, "Add the cluster")
    if remove:
        path = "apps/team-0/kustomization.yaml"
        files[path]["resources"].remove("app-0/ks.yaml")
    else:
        path = "apps/team-0/app-0/app/release.yaml"
        files[path]["spec"]["values"]["image"]["tag"] = "1.0.1"
    _commit(folder, {path: files[path]}, "Change one app")


def change_service(folder: Path) -> None:
    """Add a commit that reaches no chart."""
    service = _object("v1", "Service", "app-0", spec={"ports": [{"port": 8080}]})
    _commit(folder, {"apps/team-0/app-0/app/service.yaml": service}, "Change one Service")


def _use_index(files: Files, url: str) -> None:
    for path, body in files.items():
        name = body.get("metadata", {}).get("name")
        if body["kind"] == "OCIRepository":
            files[path] = _object(_SOURCE, "HelmRepository", name, spec={"interval": "1h", "url": url})
        elif body["kind"] == "HelmRelease":
            source = body["spec"].pop("chartRef") | {"kind": "HelmRepository"}
            body["spec"]["chart"] = {"spec": {"chart": "app", "version": "1.0.0", "sourceRef": source}}


def _object(api_version: str, kind: str, name: str, namespace: str = "", **rest: Any) -> dict[str, Any]:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def _settings(**fields: Any) -> dict[str, Any]:
    return {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", **fields}


def _kustomization(name: str, path: str, **spec: Any) -> dict[str, Any]:
    source = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
    spec |= {"interval": "1h", "path": f"./{path}", "prune": True, "sourceRef": source}
    return _object(_FLUX, "Kustomization", name, "flux-system", spec=spec)


def _patch(api_version: str, kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    target = {"group": api_version.partition("/")[0], "kind": kind}
    return {"patch": yaml.safe_dump(_object(api_version, kind, "any", spec=spec)), "target": target}


def _shared(patches: bool) -> Files:
    for_releases = _patch(_HELM, "HelmRelease", {"install": {"crds": "CreateReplace"}})
    defaults = _patch(_FLUX, "Kustomization", {"patches": [for_releases]})
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "${SIZE:=1Gi}"}}}
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    return {
        f"{ENTRY}/apps.yaml": _kustomization("apps", "apps", patches=[defaults] if patches else []),
        "components/volume/kustomization.yaml": component | {"resources": ["claim.yaml"]},
        "components/volume/claim.yaml": _object("v1", "PersistentVolumeClaim", "${APP}", spec=claim),
        "components/settings/kustomization.yaml": component | {"resources": ["settings.yaml"]},
        "components/settings/settings.yaml": _object(
            "v1", "ConfigMap", "settings", data={"DOMAIN": "example.com"}
        ),
    }


def _namespace(namespace: str, apps: list[str]) -> Files:
    files = {
        f"apps/{namespace}/namespace.yaml": _object("v1", "Namespace", namespace),
        f"apps/{namespace}/kustomization.yaml": _settings(
            namespace=namespace,
            components=["../../components/settings"],
            resources=["namespace.yaml", *(f"{app}/ks.yaml" for app in apps)],
        ),
    }
    for number, app in enumerate(apps):
        files |= _app(namespace, app, has_volume=number % 2 == 0, has_generator=number == 5)
    return files


def _app(namespace: str, app: str, *, has_volume: bool, has_generator: bool) -> Files:
    folder = f"apps/{namespace}/{app}"
    spec: dict[str, Any] = {
        "targetNamespace": namespace,
        "postBuild": {
            "substitute": {"APP": app},
            "substituteFrom": [{"kind": "ConfigMap", "name": "settings"}],
        },
    }
    if has_volume:
        spec["components"] = ["../../../../components/volume"]
    settings = _settings(resources=["release.yaml", "chart.yaml", "service.yaml"])
    if has_generator:
        settings["configMapGenerator"] = [{"name": app, "literals": ["mode=production"]}]
    values = {"image": {"repository": f"example.com/{app}", "tag": "1.0.0"}, "host": "${APP}.${DOMAIN}"}
    release = {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": app}, "values": values}
    chart = {"interval": "1h", "url": "oci://example.com/charts/app", "ref": {"tag": "1.0.0"}}
    return {
        f"{folder}/ks.yaml": _kustomization(app, f"{folder}/app", **spec),
        f"{folder}/app/kustomization.yaml": settings,
        f"{folder}/app/release.yaml": _object(_HELM, "HelmRelease", app, spec=release),
        f"{folder}/app/chart.yaml": _object(_SOURCE, "OCIRepository", app, spec=chart),
        f"{folder}/app/service.yaml": _object("v1", "Service", app, spec={"ports": [{"port": 80}]}),
    }


def _commit(folder: Path, files: Files, subject: str) -> None:
    for path, body in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(yaml.safe_dump(body))
    _git(folder, "add", "--all")
    _git(folder, "commit", "--message", subject)
    _git(folder, "repack", "-ad")  # as in a clone


def _git(folder: Path, *arguments: str) -> None:
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.com")
    environment = {"PATH": os.environ["PATH"]}  # none of the user's settings or hooks
    subprocess.run(
        ["git", *identity, *arguments], cwd=folder, env=environment, capture_output=True, check=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m lab.bench.repository", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to create the repository")
    parser.add_argument("kustomizations", type=int, help="how many it defines")
    parser.add_argument("--remove", action="store_true", help="the last commit removes the app")
    parser.add_argument("--no-patches", action="store_true", help="leave out the patched-in defaults")
    options = parser.parse_args()
    try:
        generate(
            options.folder, options.kustomizations, remove=options.remove, patches=not options.no_patches
        )
    except (ValueError, FileExistsError) as error:
        parser.error(str(error))
