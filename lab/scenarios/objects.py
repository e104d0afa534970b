"""Short ways to read and annotate an object by its manifest, and to wait for it to come or go."""

from lab.api import ApiError, Object, address
from lab.lab import Lab
from lab.standins.metadata import manifest
from lab.wait import wait_for


def shared_namespace(lab: Lab, name: str) -> str:
    """A controller's well-known Namespace, which all scenarios share and none labels."""
    lab.api.apply(manifest("v1/Namespace", name), manager="scenario")
    return name


def secret(name: str, namespace: str) -> Object:
    return manifest("v1/Secret", name, namespace, stringData={"value": "made up"})


def live(lab: Lab, obj: Object) -> Object:
    """The object as the API server has it now. It must exist."""
    return lab.api.require(*address(obj))


def exists(lab: Lab, obj: Object) -> bool:
    return lab.api.get(*address(obj)) is not None


def annotate(lab: Lab, obj: Object, key: str, value: str | None) -> None:
    lab.api.patch(*address(obj), {"metadata": {"annotations": {key: value}}})


def force_delete(lab: Lab, obj: Object) -> None:
    """Delete an object and strip its finalizers, as people do in the end."""
    try:
        lab.api.delete(*address(obj))
        lab.api.patch(*address(obj), {"metadata": {"finalizers": None}})
    except ApiError as error:
        if error.code != 404:
            raise


def wait_until_present(lab: Lab, *objects: Object) -> None:
    _wait(lab, objects, present=True)


def wait_until_gone(lab: Lab, *objects: Object) -> None:
    _wait(lab, objects, present=False)


def _wait(lab: Lab, objects: tuple[Object, ...], *, present: bool) -> None:
    def wait(obj: Object) -> None:
        what = f"{address(obj)} to {'appear' if present else 'go'}"
        wait_for(lambda: exists(lab, obj) == present, what, 90)

    for obj in objects:
        wait(obj)
