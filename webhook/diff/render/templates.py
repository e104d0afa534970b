"""What shows of a ResourceSet's or an ApplicationSet's templates without evaluating them."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from webhook.diff.render.model import Object
from webhook.graph.fields import Json, dig, items, mapping
from webhook.graph.refs import kind_of
from webhook.manifests.documents import BadYaml, read_printed

EXPRESSION = re.compile(r"<<.*?>>|\{\{.*?\}\}|\$\{.*?\}")
_PLAIN_INPUT = re.compile(r"<<-? *inputs\.(\w+) *(?:\| *quote *)?-?>>")
# An action that decides on whole objects, as it stands before the start of one.
_CONDITION = re.compile(
    r"<<-? *(?:if|else|range|with)\b.*>>(?=(?:\s|<<[^>\n]*>>|#.*$)*+(?:---|apiVersion:|kind:))", re.MULTILINE
)
_LINE_OF_ACTIONS = re.compile(r"^ *<<.*>> *$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(<<-? *\$(\w+) *:?=.*?>>)")
# The fields that decide which objects a template gives, as opposed to what is in them.
_NAMING = re.compile(
    r"^(?:metadata|  (?:name|namespace|releaseName|targetNamespace|storageNamespace)| {2,4}path| {6}chart):.*"
    r"|^ *\S*/reconcile:.*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Template:
    """One object's template. Two are equal if they agree in what decides which objects they give."""

    kind: str
    naming: tuple[str, ...]
    source: str = field(compare=False)

    @property
    def body(self) -> Json | None:
        """The object with every branch taken, and a word for each value. None if that is no manifest."""
        try:
            body = read_printed(EXPRESSION.sub("any", _LINE_OF_ACTIONS.sub("", self.source)))
        except BadYaml:
            return None
        return body if mapping(body, "metadata") else None


def text_of(root: Object) -> str:
    """Its spec as YAML, followed by each text in it that holds templates."""
    spec = mapping(root.body, "spec")
    return "\n".join((_dumped(spec), *map(str, _values_of("resourcesTemplate", spec))))


def filled_in(written: str, root: Object) -> set[str]:
    """What a text becomes with each of a ResourceSet's inputs. Other expressions stay as written."""
    inputs = items(root.body, "spec", "inputs")
    if not inputs or dig(root.body, "spec", "inputsFrom"):
        return {written}
    return {_with_input(written, mapping(each)) for each in inputs}


def _with_input(written: str, values: Json) -> str:
    return _PLAIN_INPUT.sub(lambda found: str(values.get(found[1], found[0])), written)


def dropped_templates(old: Object, new: Object) -> list[Template]:
    """The templates of a set that give fewer or other objects after an edit to it."""
    kept = Counter(_templates(new))
    lost_source = _input_sources(old) - _input_sources(new) or _filters(new) - _filters(old)
    dropped = [each for each, count in Counter(_templates(old)).items() if lost_source or kept[each] < count]
    return dropped + _losing_names(old, _inputs(old), _inputs(new))


def dropped_with_provider(root: Object, old: Object, new: Object | None) -> list[Template]:
    """The same for a ResourceSet, if a ResourceSetInputProvider is edited or removed."""
    sources = items(root.body, "spec", "inputsFrom") if root.ref.namespace == old.ref.namespace else []
    if not any(dig(each, "selector") or dig(each, "name") == old.ref.name for each in sources):
        return []
    before, after = (mapping(each and each.body, "spec") for each in (old, new))
    # These decide what a provider that is not static finds.
    if new is None or any(before.get(key) != after.get(key) for key in ("type", "url", "filter")):
        return list(_templates(root))
    return _losing_names(root, [before.get("defaultValues")], [after.get("defaultValues")])


def _losing_names(root: Object, before: list[Any], after: list[Any]) -> list[Template]:
    """The templates for which the inputs no longer have values that they took a name from."""
    found = []
    for template in _templates(root):
        words = set(re.findall(r"[\w-]+", " ".join(EXPRESSION.findall(" ".join(template.naming)))))
        names = set(_names(before, words))
        # A name that no input shows, such as the `id` that the operator adds, may differ for each.
        is_fewer = len(after) < len(before) and (not after or ("inputs" in words and not names))
        if is_fewer or names - set(_names(after, words)):
            found.append(template)
    return found


def _names(inputs: Any, words: set[str]) -> Iterator[str]:
    """What the inputs have under these keys, at any depth: of a collection, each key or plain item."""
    own = {key: value for key, value in mapping(inputs).items() if key in words}
    if plain := {key: value for key, value in own.items() if not isinstance(value, dict | list)}:
        yield json.dumps(plain, sort_keys=True)
    for key, value in own.items():
        members = (*mapping(value), *items(value))
        yield from (json.dumps([key, each]) for each in members if not isinstance(each, dict))
    for each in (*mapping(inputs).values(), *items(inputs)):
        yield from _names(each, words)


def _inputs(root: Object) -> list[Any]:
    spec = mapping(root.body, "spec")
    listed = (each for elements in _values_of("elements", spec.get("generators")) for each in items(elements))
    return [*items(spec, "inputs"), *listed]


def _input_sources(root: Object) -> set[str]:
    """Where else its inputs come from."""
    generators = [each for each in items(root.body, "spec", "generators") if "list" not in mapping(each)]
    sources = (*items(root.body, "spec", "inputsFrom"), *(sorted(mapping(each)) for each in generators))
    paths = _values_of("path", generators)
    return {json.dumps(each, sort_keys=True) for each in (*sources, *paths)} - _filters(root)


def _filters(root: Object) -> set[str]:
    """The selectors and the excluded folders that narrow what its generators find."""
    generators = items(root.body, "spec", "generators")
    folders = (each for listed in _values_of("directories", generators) for each in items(listed))
    excluded = (dig(each, "path") for each in folders if dig(each, "exclude"))
    return {json.dumps(each, sort_keys=True) for each in (*excluded, *_values_of("selector", generators))}


def _templates(root: Object) -> Iterator[Template]:
    spec = mapping(root.body, "spec")
    listed = [each for holder in (spec, *items(spec, "steps")) for each in items(holder, "resources")]
    if "template" in spec:
        listed.append(
            {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"} | mapping(spec, "template")
        )
    for source in (*map(_dumped, listed), *map(str, _values_of("resourcesTemplate", spec))):
        conditions = _CONDITION.findall(source)
        variables = _ASSIGNMENT.findall(source)
        for document in re.split(r"^---.*", source, flags=re.MULTILINE):
            fields = dict(re.findall(r"""^(apiVersion|kind): *["']?([^\s"']+)""", document, re.MULTILINE))
            if "kind" in fields:
                naming = sorted(line.strip() for line in _NAMING.findall(document))
                used = " ".join((*naming, *conditions))
                naming += [action for action, name in variables if re.search(rf"\${name}\b", used)]
                yield Template(
                    kind_of(fields.get("apiVersion", ""), fields["kind"]), (*naming, *conditions), document
                )


def _values_of(key: str, value: Any) -> Iterator[Any]:
    """The values of a key, at any depth."""
    if key in mapping(value):
        yield value[key]
    for each in (*mapping(value).values(), *items(value)):
        yield from _values_of(key, each)


def _dumped(value: Any) -> str:
    # Through JSON, as PyYAML does not dump the reader's subclass of dict.
    return yaml.safe_dump(json.loads(json.dumps(value)), width=math.inf)
