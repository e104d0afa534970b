"""Argo CD's ApplicationSet controller, with the list generator and `{{key}}` in a template."""

import json

import yaml

from lab.api import Api, Object, address
from lab.standins.argocd.applications import APPLICATION, FINALIZER, PRE_DELETE
from lab.standins.loop import Key, Loop
from lab.standins.metadata import is_deleting, manifest, owner_reference

APPLICATION_SET = "argoproj.io/v1alpha1/ApplicationSet"


class ApplicationSetController:
    """Creates each Application of a set, owns it, and overwrites its spec, annotations and finalizers."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.loop = Loop(api, APPLICATION_SET, self._reconcile, related={APPLICATION: _owning_sets})

    def _reconcile(self, owner: Object) -> None:
        # Upstream gives up before it writes anything if the patch is not an Application.
        if is_deleting(owner) or not isinstance(
            yaml.safe_load(owner["spec"].get("templatePatch", "{}")), dict
        ):
            return
        elements = [one for generator in owner["spec"]["generators"] for one in generator["list"]["elements"]]
        for wanted in (_render(owner, element) for element in elements):
            live = self._api.get(*address(wanted))
            if live is None:
                self._api.create(wanted)
            elif not is_deleting(live):
                kept = [name for name in live["metadata"].get("finalizers", []) if name == PRE_DELETE]
                metadata = wanted["metadata"] | {"finalizers": [FINALIZER, *kept], "annotations": {}}
                self._api.update(live | {"metadata": live["metadata"] | metadata, "spec": wanted["spec"]})


def _render(owner: Object, element: Object) -> Object:
    text = json.dumps(owner["spec"]["template"])
    for key, value in element.items():
        text = text.replace(f"{{{{{key}}}}}", value)
    template = json.loads(text)
    application = manifest(
        APPLICATION, template["metadata"]["name"], address(owner)[2], spec=template["spec"]
    )
    application["metadata"] |= {"finalizers": [FINALIZER], "ownerReferences": [owner_reference(owner)]}
    return application


def _owning_sets(application: Object) -> list[Key]:
    owners = application["metadata"].get("ownerReferences", [])
    return [(address(application)[2], one["name"]) for one in owners if one["kind"] == "ApplicationSet"]
