"""Argo CD's ApplicationSet controller, with the list and Git directory generators and plain placeholders."""

import json
import re
from collections.abc import Iterator

import yaml

from lab.api import Api, ApiError, Object, address
from lab.argocd.objects import (
    APPLICATION,
    APPLICATION_SET,
    FINALIZER,
    INSTANCE,
    REFRESH,
    REFRESH_SET,
    annotation,
)
from lab.standins.argocd.cascade import HOOK_FINALIZERS
from lab.standins.argocd.git import Git
from lab.standins.loop import Key, Loop
from lab.standins.metadata import is_deleting, manifest, owner_reference, report

# Either `{{path.basename}}`, or Go's `{{ .path.basename }}`.
_PLACEHOLDER = re.compile(r"\{\{\s*\.?([\w.]+)\s*\}\}")
_OVERWRITTEN = ("labels", "annotations", "finalizers", "ownerReferences")


class ApplicationSetController:
    """Creates and overwrites a set's Applications, and then deletes those that it no longer generates."""

    def __init__(self, api: Api, instance: str | None = None, git: Git | None = None) -> None:
        self._api, self._instance, self._git = api, instance, git or Git()
        # An installation's account may read only its own Namespace, which has the instance's name.
        related = {APPLICATION: _owning_sets}
        self.loop = Loop(
            api, APPLICATION_SET, self._reconcile, related=related, namespace=instance, workers=2
        )

    def _reconcile(self, owner: Object) -> None:
        if owner["metadata"].get("labels", {}).get(INSTANCE) != self._instance or is_deleting(owner):
            return
        # Upstream gives up before it writes anything if the patch is not an Application.
        if not isinstance(yaml.safe_load(owner["spec"].get("templatePatch", "{}")), dict):
            return
        is_asked = annotation(owner, REFRESH_SET)
        try:
            self._generate(owner, [_render(owner, one) for one in self._parameters(owner)])
        except ApiError as error:
            report(self._api, owner, "ErrorOccurred", True, "ErrorOccurred", error.message)
            raise
        if is_asked:
            version = {"resourceVersion": owner["metadata"]["resourceVersion"]}
            self._api.patch(*address(owner), {"metadata": version | {"annotations": {REFRESH_SET: None}}})

    def _parameters(self, owner: Object) -> Iterator[Object]:
        for generator in owner["spec"]["generators"]:
            yield from generator.get("list", {}).get("elements", [])
            if git := generator.get("git"):
                revision = self._git.head(git["repoURL"], fresh=bool(annotation(owner, REFRESH_SET)))
                for folder in sorted(self._git.folders(git["repoURL"], revision)):
                    rules = [rule for rule in git["directories"] if ("/" / folder).match(f"/{rule['path']}")]
                    if rules and not any(rule.get("exclude") for rule in rules):
                        yield {"path": str(folder), "path.path": str(folder), "path.basename": folder.name}

    def _generate(self, owner: Object, wanted: list[Object]) -> None:
        policy = owner["spec"].get("syncPolicy", {}).get("applicationsSync", "sync")
        present = {obj["metadata"]["name"]: obj for obj in self._api.list(APPLICATION, address(owner)[2])}
        for obj in wanted:
            if not (live := present.pop(obj["metadata"]["name"], None)):
                self._api.create(obj)
            elif policy in ("sync", "create-update") and not is_deleting(live):
                self._overwrite(owner, live, obj)
        errors = []
        for obj in present.values() if policy in ("sync", "create-delete") else ():
            if address(owner)[1:] in (key[::-1] for key in _owning_sets(obj)) and not is_deleting(obj):
                try:
                    self._api.delete(*address(obj))
                except ApiError as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        names = {"group": "argoproj.io", "version": "v1alpha1", "kind": "Application"}
        resources = [names | {key: obj["metadata"][key] for key in ("name", "namespace")} for obj in wanted]
        report(self._api, owner, "ErrorOccurred", False, "ApplicationSetUpToDate", "", resources=resources)

    def _overwrite(self, owner: Object, live: Object, wanted: Object) -> None:
        old, new = live["metadata"], {field: wanted["metadata"].get(field) for field in _OVERWRITTEN}
        for field in ("labels", "annotations"):
            preserved = {REFRESH, *owner["spec"].get("preservedFields", {}).get(field, [])}
            kept = {key: value for key, value in old.get(field, {}).items() if key in preserved}
            new[field] = (new[field] or {}) | kept or None
        of_hooks = [
            name for name in old.get("finalizers", []) if name.startswith((*HOOK_FINALIZERS.values(),))
        ]
        new["finalizers"] = [*(new["finalizers"] or []), *of_hooks] or None
        if live["spec"] != wanted["spec"] or any(old.get(field) != new[field] for field in _OVERWRITTEN):
            self._api.update(live | {"metadata": old | new, "spec": wanted["spec"]})


def _render(owner: Object, parameters: Object) -> Object:
    text = _PLACEHOLDER.sub(
        lambda found: parameters.get(found[1], found[0]), json.dumps(owner["spec"]["template"])
    )
    template = json.loads(text)
    application = manifest(
        APPLICATION, template["metadata"]["name"], address(owner)[2], spec=template["spec"]
    )
    if not owner["spec"].get("syncPolicy", {}).get("preserveResourcesOnDeletion"):
        application["metadata"]["finalizers"] = [FINALIZER]
    application["metadata"] |= template["metadata"] | {"ownerReferences": [owner_reference(owner)]}
    return application


def _owning_sets(application: Object) -> list[Key]:
    owners = application["metadata"].get("ownerReferences", [])
    return [(address(application)[2], one["name"]) for one in owners if one["kind"] == "ApplicationSet"]
