"""Renders a ResourceSet of the Flux Operator: from its inputs and templates to its objects."""

import itertools
import json
import re
import sys
import zlib
from collections.abc import Iterator, Mapping

import yaml

from webhook.diff.render.go_templates import NotEvaluated, actions_of, evaluate
from webhook.diff.render.guesses import completed, fingerprint, for_each_folder
from webhook.diff.render.jobs import Job, Surroundings
from webhook.diff.render.model import INPUT_PROVIDER, Object
from webhook.diff.render.sets import Inputs, Made, SetRenderer, selects
from webhook.graph.fields import Json, dig, items, mapping, text
from webhook.graph.refs import Ref
from webhook.manifests.documents import BadYaml, read_file

OPERATOR = "fluxcd.controlplane.io"
_ACTIONS = actions_of("<<", ">>")
_MAX_PERMUTATIONS = 10_000  # the operator's own limit


class ResourceSetRenderer(SetRenderer):
    """The `Renderer` of ResourceSets."""

    def job(self, ref: Ref, body: Json, definition: Object | None, around: Surroundings) -> Job:
        assert definition
        spec, providers = mapping(body, "spec"), _providers(ref, body, around.known)
        reads = (around.files, fingerprint([(one, found and found.body) for one, found in providers.items()]))
        job = self._job(ref, body, definition, reads, lambda: _made(ref, spec, providers, around))
        # An annotation says for a ResourceSet what this field says for Flux's own kinds.
        job.body = body | {"spec": spec | {"suspend": _is_disabled(body)}}
        return job


def _is_disabled(body: Json) -> bool:
    return text(body, "metadata", "annotations", f"{OPERATOR}/reconcile").lower() == "disabled"


def _providers(ref: Ref, body: Json, known: Mapping[Ref, Object]) -> dict[Ref, Object | None]:
    """Those that it names or selects, in the operator's order. None for one that is not in Git."""
    found = set()
    for entry in items(body, "spec", "inputsFrom"):
        if name := text(entry, "name"):
            found.add(Ref(INPUT_PROVIDER, ref.namespace, name))
            continue
        nearby = (each for one, each in known.items() if one[:2] == (INPUT_PROVIDER, ref.namespace))
        selector = mapping(entry, "selector")
        selected = {
            each.ref for each in nearby if selects(selector, mapping(each.body, "metadata", "labels"))
        }
        found |= selected or {Ref(INPUT_PROVIDER, ref.namespace, "*")}
    return {one: known.get(one) for one in sorted(found)}


def _exported(ref: Ref, provider: Object | None) -> Inputs:
    spec = mapping(provider.body, "spec") if provider else {}
    values = mapping(spec, "defaultValues")
    if provider and spec.get("type") == "Static":
        # The real id is a hash of the provider's UID, and lasts as long as its name does.
        return Inputs(values | {"id": f"id-of-{ref.name}"}, provider.file)
    choice = [spec.get(name) for name in ("type", "url", "filter", "selectors")]
    return Inputs(values, guessed=f"{ref} ({fingerprint(choice)})")


def _inputs(ref: Ref, spec: Json, providers: Mapping[Ref, Object | None]) -> list[Inputs]:
    # The operator documents only that each `id` is unique, so it is taken to change with the input's place.
    own = [
        Inputs({"id": _id(f"{ref.path}/{n}")} | mapping(one)) for n, one in enumerate(items(spec, "inputs"))
    ]
    groups = {
        origin: [one._replace(values=one.values | {"provider": _described(origin)}) for one in group]
        for origin, group in (
            {ref: own} | {one: [_exported(one, providers[one])] for one in providers}
        ).items()
    }
    if text(spec, "inputStrategy", "name") != "Permute":
        return [one for group in groups.values() for one in group] or [Inputs({})]
    keeps_empty = dig(spec, "inputStrategy", "includeEmptyProviders")
    scoped = [
        [("_".join(re.findall(r"[a-z0-9]+", origin.name.lower())), *each) for each in enumerate(group)]
        for origin, group in groups.items()
        if group or keeps_empty
    ]
    return [
        Inputs(
            {name: one.values for name, _, one in row}
            | {"id": _id("/".join(f"{name}={place}" for name, place, _ in row))},
            guessed=" and ".join(one.guessed for _, _, one in row if one.guessed),
        )
        for row in itertools.islice(itertools.product(*scoped), _MAX_PERMUTATIONS)
    ]


def _id(written: str) -> str:
    return str(zlib.adler32(written.encode(errors="replace")))


def _described(origin: Ref) -> Json:
    kind, namespace, name = origin
    return {
        "apiVersion": f"{OPERATOR}/v1",
        "kind": kind.partition(".")[0],
        "name": name,
        "namespace": namespace,
    }


def _templates(spec: Json) -> Iterator[str]:
    """The operator writes each of `resources` as YAML, and takes that text for the template."""
    for step in (spec, *items(spec, "steps")):
        for resource in json.loads(json.dumps(items(step, "resources"))):
            yield yaml.safe_dump(resource, width=sys.maxsize, allow_unicode=True)
        yield text(step, "resourcesTemplate")


def _made(ref: Ref, spec: Json, providers: Mapping[Ref, Object | None], around: Surroundings) -> list[Made]:
    templates, inputs = list(filter(None, _templates(spec))), _inputs(ref, spec, providers)
    actions = [action for template in templates for action in _ACTIONS.findall(template)]
    data = [{"inputs": completed(one.values, actions) if one.guessed else one.values} for one in inputs]
    try:
        filled = iter(evaluate(_ACTIONS, [(template, one) for one in data for template in templates]))
        rows = [
            [mapping(body) for _ in templates for body in read_file(next(filled).encode(errors="replace"))]
            for _ in inputs
        ]
    except NotEvaluated as error:
        raise NotEvaluated(str(error), data) from None
    except BadYaml:
        raise NotEvaluated("its template does not give valid YAML", data) from None
    return [
        Made(_as_applied(body, ref, spec), one)
        for one, bodies in zip(inputs, rows, strict=True)
        for body in (for_each_folder(bodies, around.files.folders) if one.guessed else bodies)
        if body and not _is_disabled(body)
    ]


def _as_applied(body: Json, ref: Ref, spec: Json) -> Json:
    metadata, common = mapping(body, "metadata"), mapping(spec, "commonMetadata")
    owner = {f"resourceset.{OPERATOR}/name": ref.name, f"resourceset.{OPERATOR}/namespace": ref.namespace}
    labels = mapping(metadata, "labels") | owner | mapping(common, "labels")
    annotations = mapping(metadata, "annotations") | mapping(common, "annotations")
    return body | {"metadata": metadata | {"labels": labels, "annotations": annotations}}
