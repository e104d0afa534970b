"""An Application's objects: how Argo CD marks them, lists them and tells which are its own."""

from lab.api import Api, Object, address
from lab.standins.metadata import marked

HOOK = "argocd.argoproj.io/hook"
TRACKING = "argocd.argoproj.io/tracking-id"
WAVE = "argocd.argoproj.io/sync-wave"


def annotation(obj: Object, key: str) -> str:
    return str(obj["metadata"].get("annotations", {}).get(key, ""))


def wave(obj: Object) -> int:
    return int(annotation(obj, WAVE) or 0)


def tracked(application: Object, obj: Object) -> Object:
    """The manifest as Argo CD applies it."""
    group, (_, name, namespace) = obj["apiVersion"].rpartition("/")[0], address(obj)
    home = namespace or application["spec"]["destination"].get("namespace", "")
    mark = f"{application['metadata']['name']}:{group}/{obj['kind']}:{home}/{name}"
    return marked(obj, "annotations", {TRACKING: mark})


def entry(obj: Object, **fields: object) -> Object:
    """The object as `status.resources` lists it."""
    (group, _, version), (_, name, namespace) = obj["apiVersion"].rpartition("/"), address(obj)
    listed = {"group": group, "version": version, "kind": obj["kind"], "namespace": namespace, "name": name}
    return {field: value for field, value in (listed | {"syncWave": wave(obj)} | fields).items() if value}


def own_objects(api: Api, application: Object) -> list[Object]:
    """The live objects that are tracked to the Application, and have no owner."""
    listed = application.get("status", {}).get("resources", [])
    found = (
        api.get(f"{one['kind']}.{one.get('group', '')}", one["name"], one.get("namespace")) for one in listed
    )
    return [
        obj
        for obj in filter(None, found)
        if annotation(obj, TRACKING).partition(":")[0] == application["metadata"]["name"]
        and not obj["metadata"].get("ownerReferences")
    ]


def has_option(obj: Object, option: str) -> bool:
    return option in map(str.strip, annotation(obj, "argocd.argoproj.io/sync-options").split(","))


def outlives(application: Object, obj: Object) -> bool:
    """Whether the Application's deletion leaves one of its own objects."""
    return (
        obj["kind"] == "CustomResourceDefinition"
        or obj["metadata"]["uid"] == application["metadata"]["uid"]
        or has_option(obj, "Delete=false")
        or annotation(obj, "helm.sh/resource-policy") == "keep"
    )
