"""Renders an ApplicationSet: from its generators and its template to the Applications that it owns."""

from collections.abc import Iterator
from typing import Any

from webhook.diff.render.argocd.generators import Generators, kind_of, parsed
from webhook.diff.render.guesses import for_each_folder
from webhook.diff.render.jobs import Job, Surroundings
from webhook.diff.render.model import Object
from webhook.diff.render.sets import Made, SetRenderer
from webhook.graph.fields import Json, dig, items, mapping, merged, text, texts
from webhook.graph.refs import Ref

API_VERSION = "argoproj.io/v1alpha1"
_CASCADES = "resources-finalizer.argocd.argoproj.io"


def cascades(application: Json) -> bool:
    """Whether it has the finalizer with which its deletion takes its objects."""
    return any(name.startswith(_CASCADES) for name in texts(application, "metadata", "finalizers"))


class ApplicationSetRenderer(SetRenderer):
    """The `Renderer` of ApplicationSets."""

    def job(self, ref: Ref, body: Json, definition: Object | None, around: Surroundings) -> Job:
        assert definition
        return self._job(ref, body, definition, around.files, lambda: _made(ref, body.get("spec"), around))


def _made(ref: Ref, spec: Any, around: Surroundings) -> Iterator[Made]:
    generators = Generators(mapping(spec), around)
    pairs = []
    for generator in map(mapping, items(spec, "generators")):
        own = _without_empty(mapping(generator, kind_of(generator), "template"))
        templates = [merged(mapping(spec, "template"), own), text(spec, "templatePatch")]
        pairs += [(templates, inputs) for inputs in generators.parameters(generator)]
    for (_, inputs), (template, patch) in zip(pairs, generators.fill(pairs), strict=True):
        body = _application(ref, spec, template, mapping(parsed(patch.encode(), "its templatePatch")))
        for one in for_each_folder([body], around.files.folders) if inputs.guessed else [body]:
            yield Made(one, inputs, cascades(one))


def _application(owner: Ref, spec: Json, template: Json, patch: Json) -> Json:
    preserves = dig(spec, "syncPolicy", "preserveResourcesOnDeletion")
    finalizers = texts(template, "metadata", "finalizers") or (() if preserves else (_CASCADES,))
    metadata = {
        "namespace": owner.namespace,
        "finalizers": [*finalizers, *texts(patch, "metadata", "finalizers")],
        # In a graph that is made from manifests, an object's UID is its `Ref` in words.
        "ownerReferences": [
            {"apiVersion": API_VERSION, "kind": owner.short_kind, "name": owner.name, "uid": str(owner)}
        ],
    }
    own = {"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata}
    return dict(merged(merged(template, patch), own))


def _without_empty(template: Json) -> Json:
    """A generator's template overrides the set's only with the fields that it fills."""
    return {
        key: _without_empty(one) if isinstance(one, dict) else one for key, one in template.items() if one
    }
