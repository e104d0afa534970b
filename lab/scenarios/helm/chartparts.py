"""Short ways to write the objects that our own charts are made of."""

from collections.abc import Mapping, Sequence
from typing import Any

from lab.api import Object
from lab.standins import metadata as standins

RBAC = "rbac.authorization.k8s.io"
IDLE_IMAGE = "lab.invalid/app"


def manifest(
    api_version: str, kind: str, name: str, namespace: str | None = None, **fields: object
) -> Object:
    return standins.manifest(f"{api_version}/{kind}", name, namespace, **fields)


def annotated(obj: Object, annotations: Mapping[str, str]) -> Object:
    metadata = obj["metadata"]
    return obj | {
        "metadata": metadata | {"annotations": {**(metadata.get("annotations") or {}), **annotations}}
    }


def hook(obj: Object, events: str, *, weight: int | None = None, policy: str | None = None) -> Object:
    annotations = {"helm.sh/hook": events}
    if weight is not None:
        annotations["helm.sh/hook-weight"] = str(weight)
    if policy:
        annotations["helm.sh/hook-delete-policy"] = policy
    return annotated(obj, annotations)


def rule(group: str, resource: str, *verbs: str) -> Object:
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def account(name: str, namespace: str, *rules: Object, cluster_wide: bool = False) -> list[Object]:
    """A ServiceAccount and, given rules, a role and a binding of the same name."""
    objects = [manifest("v1", "ServiceAccount", name, namespace)]
    if rules:
        role, scope = ("ClusterRole", None) if cluster_wide else ("Role", namespace)
        reference = {"apiGroup": RBAC, "kind": role, "name": name}
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": namespace}]
        objects += [
            manifest(f"{RBAC}/v1", role, name, scope, rules=list(rules)),
            manifest(f"{RBAC}/v1", f"{role}Binding", name, scope, roleRef=reference, subjects=subjects),
        ]
    return objects


def pod_spec(
    account_name: str = "default",
    *,
    image: str = IDLE_IMAGE,
    script: str | None = None,
    env: Mapping[str, str] | None = None,
    mounts: Sequence[Object] = (),
    **container_fields: object,
) -> Object:
    """A Pod of one container. `mounts` are Secrets, ConfigMaps and PersistentVolumeClaims."""
    container: Object = {"name": "main", "image": image, **container_fields}
    if script:
        container["command"] = ["sh", "-ec", script]
    if env:
        container["env"] = [{"name": name, "value": value} for name, value in env.items()]
    # The namespace controller waits half of this period before it looks again at a Namespace that had Pods.
    spec = {"serviceAccountName": account_name, "terminationGracePeriodSeconds": 2, "containers": [container]}
    if mounts:
        volumes = {f"volume-{number}": _volume(obj) for number, obj in enumerate(mounts)}
        spec["volumes"] = [{"name": name, **source} for name, source in volumes.items()]
        container["volumeMounts"] = [{"name": name, "mountPath": f"/mnt/{name}"} for name in volumes]
    return spec


def deployment(name: str, namespace: str, spec: Object) -> Object:
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    selector = {"matchLabels": {"app": name}}
    obj = manifest(
        "apps/v1", "Deployment", name, namespace, spec={"selector": selector, "template": template}
    )
    obj["metadata"]["labels"] = {"app": name}
    return obj


def job(name: str, namespace: str, spec: Object, pod_annotations: Mapping[str, str] | None = None) -> Object:
    """A Job that makes one attempt."""
    template: Object = {"spec": spec | {"restartPolicy": "Never"}}
    if pod_annotations:
        template["metadata"] = {"annotations": dict(pod_annotations)}
    return manifest("batch/v1", "Job", name, namespace, spec={"backoffLimit": 0, "template": template})


def crd(kind: str, group: str, version: str = "v1", scope: str = "Namespaced") -> Object:
    """A definition that accepts any fields."""
    plural = f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def without_descriptions(crds: Any) -> Any:
    """Descriptions are most of an upstream CRD's bytes, which each server and each command has to list."""
    if isinstance(crds, list):
        return [without_descriptions(one) for one in crds]
    if not isinstance(crds, dict):
        return crds
    # A `description` that is a mapping is the schema of a field of that name.
    kept = (key for key in crds if key != "description" or isinstance(crds[key], dict))
    return {key: without_descriptions(crds[key]) for key in kept}


def _volume(obj: Object) -> Object:
    source, field = {
        "Secret": ("secret", "secretName"),
        "ConfigMap": ("configMap", "name"),
        "PersistentVolumeClaim": ("persistentVolumeClaim", "claimName"),
    }[obj["kind"]]
    return {source: {field: obj["metadata"]["name"]}}
