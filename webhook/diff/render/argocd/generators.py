"""The generators of an ApplicationSet, and the filling in of its templates with their parameters."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from webhook.diff.render.go_templates import NotEvaluated, actions_of, evaluate
from webhook.diff.render.guesses import completed, fingerprint, placeholder
from webhook.diff.render.jobs import Surroundings
from webhook.diff.render.sets import Inputs, selects
from webhook.diff.render.sources import Artifact, git_ref
from webhook.graph.fields import Json, dig, items, mapping, merged, text, texts
from webhook.manifests.documents import BadYaml, read_file

_ACTIONS = actions_of("{{", "}}")
_TAG = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)


def kind_of(generator: Any) -> str:
    return next((key for key in mapping(generator) if key != "selector"), "")


class Generators:
    """Those of one set. Without `goTemplate`, parameters are flat, with keys such as `path.basename`."""

    def __init__(self, spec: Json, around: Surroundings) -> None:
        self._is_go, self._around = spec.get("goTemplate") is True, around

    def parameters(self, generator: Json) -> list[Inputs]:
        """Raises `NotEvaluated`."""
        kind = kind_of(generator)
        settings = mapping(generator, kind)
        known = {"list": self._list, "git": self._git, "matrix": self._matrix, "merge": self._merge}
        found = known[kind](settings) if kind in known else [_guess(kind, settings)]
        if values := mapping(settings, "values"):
            filled = self.fill([(values, one) for one in found])
            found = [self._with(one, {"values": own}) for one, own in zip(found, filled, strict=True)]
        if selector := mapping(generator, "selector"):
            return [
                one._replace(guessed=f"{one.guessed} and a selector ({fingerprint(selector)})")
                if one.guessed
                else one
                for one in found
                if one.guessed or selects(selector, _flat(one.values))
            ]
        return found

    def fill(self, pairs: Sequence[tuple[Any, Inputs]]) -> list[Any]:
        """Each value, with every key and text in it taken for a template of its parameters."""
        templates = [(each, one) for value, one in pairs for each in _texts_in(value)]
        if not self._is_go:
            filled = iter([_with_tags_replaced(each, one) for each, one in templates])
            return [_with_texts(value, filled) for value, _ in pairs]
        data = [
            (each, completed(one.values, _ACTIONS.findall(each)) if one.guessed else one.values)
            for each, one in templates
        ]
        try:
            filled = iter(evaluate(_ACTIONS, data))
        except NotEvaluated as error:
            raise NotEvaluated(str(error), data) from None
        return [_with_texts(value, filled) for value, _ in pairs]

    def _with(self, inputs: Inputs, more: Json) -> Inputs:
        return inputs._replace(values=inputs.values | (more if self._is_go else _flat(more)))

    def _list(self, settings: Json) -> list[Inputs]:
        more = items(parsed(text(settings, "elementsYaml").encode(errors="replace"), "elementsYaml"))
        return [self._with(Inputs({}), mapping(one)) for one in (*items(settings, "elements"), *more)]

    def _git(self, settings: Json) -> list[Inputs]:
        files = self._around.artifact(git_ref(text(settings, "repoURL"), text(settings, "revision")))
        if files is None:
            return [_guess("git", settings)]
        prefix = text(settings, "pathParamPrefix")
        if patterns := items(settings, "directories"):
            folders = sorted(one for one in files.folders if "/." not in f"/{one}")
            return [
                Inputs(self._path(prefix, folder), files.files_under(folder)[0])
                for folder in _chosen(folders, patterns, by_segment=True)
            ]
        return [
            Inputs(self._with(Inputs({}), values).values | self._path(prefix, *posixpath.split(file)), file)
            for file in _chosen(files.files_under("."), items(settings, "files"), by_segment=False)
            for values in _values_in(files, file)
        ]

    def _path(self, prefix: str, folder: str, file: str = "") -> Json:
        folder = folder or "."
        names = {"basename": posixpath.basename(folder)} | ({"filename": file} if file else {})
        names |= {f"{key}Normalized": _normalized(name) for key, name in names.items()}
        if self._is_go:
            found = {"path": names | {"path": folder, "segments": folder.split("/")}}
            return {prefix: found} if prefix else found
        key = f"{prefix}.path" if prefix else "path"
        segments = {f"{key}[{place}]": name for place, name in enumerate(folder.split("/"))}
        return {key: folder} | segments | _flat({key: names})

    def _matrix(self, settings: Json) -> list[Inputs]:
        if len(children := items(settings, "generators")) != 2:
            raise NotEvaluated("its matrix does not have two generators")
        firsts, second = self.parameters(mapping(children[0])), mapping(children[1])
        # The second generator may read the first one's parameters. Its `values` may read its own too.
        kind = kind_of(second)
        values = mapping(second, kind, "values")
        seconds = self.fill([(merged(second, {kind: {"values": None}}), one) for one in firsts])
        found = [
            _joined(other, one)
            for one, generator in zip(firsts, seconds, strict=True)
            for other in self.parameters(generator)
        ]
        filled = self.fill([(values, one) for one in found])
        return [
            _joined(self._with(Inputs({}), {"values": own}), one) if values else one
            for one, own in zip(found, filled, strict=True)
        ]

    def _merge(self, settings: Json) -> list[Inputs]:
        def key(inputs: Inputs) -> str:
            return json.dumps([inputs.values.get(name) for name in texts(settings, "mergeKeys")])

        found, *overrides = [self.parameters(mapping(one)) for one in items(settings, "generators")] or [[]]
        for group in overrides:
            if any(one.guessed for one in (*found, *group)):  # Git does not show which of them match.
                found = [*found, *(_joined(one, other) for one in found for other in group)]
            else:
                by_key = {key(one): one for one in group}
                found = [_joined(one, by_key.get(key(one), Inputs({}))) for one in found]
        return found


def parsed(content: bytes, name: str) -> Any:
    """The first document."""
    try:
        return dig(read_file(content), "0")
    except BadYaml:
        raise NotEvaluated(f"{name} is not valid YAML") from None


def _guess(kind: str, settings: Json) -> Inputs:
    choice = {key: value for key, value in settings.items() if key not in ("values", "requeueAfterSeconds")}
    return Inputs({}, guessed=f"the generator {kind} ({fingerprint(choice)})")


def _joined(weaker: Inputs, stronger: Inputs) -> Inputs:
    guessed = " and ".join(dict.fromkeys(filter(None, (weaker.guessed, stronger.guessed))))
    return Inputs(merged(weaker.values, stronger.values), weaker.file or stronger.file, guessed)


def _chosen(paths: list[str], patterns: list[Any], *, by_segment: bool) -> Iterator[str]:
    """In a pattern for files, as in Git's own, `*` matches a slash too."""
    for path in paths:
        matching = [
            dig(one, "exclude") is True
            for one in patterns
            if fnmatchcase(path, pattern := text(one, "path").replace("[^", "[!"))
            and not (by_segment and path.count("/") != pattern.count("/"))
        ]
        if matching and not any(matching):
            yield path


def _values_in(files: Artifact, file: str) -> list[Json]:
    document = parsed(files.read(file), file)
    return list(map(mapping, document if isinstance(document, list) else [document]))


def _normalized(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def _flat(value: Any, path: str = "") -> dict[str, str]:
    if not isinstance(value, dict | list):
        return {path[1:]: value if isinstance(value, str) else json.dumps(value)}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: one for name, inner in pairs for key, one in _flat(inner, f"{path}.{name}").items()}


def _with_tags_replaced(template: str, inputs: Inputs) -> str:
    def value(tag: re.Match[str]) -> str:
        name = tag[1].strip()
        return str(inputs.values.get(name, placeholder(name) if inputs.guessed else tag[0]))

    return _TAG.sub(value, template)


def _texts_in(value: Any) -> Iterator[str]:
    """The keys and texts that have a template."""
    if isinstance(value, str) and "{{" in value:
        yield value
    elif isinstance(value, dict | list | tuple):
        for one in value.items() if isinstance(value, dict) else value:
            yield from _texts_in(one)


def _with_texts(value: Any, filled: Iterator[str]) -> Any:
    """The value, with the next of `filled` in the place of each that `_texts_in` gives."""
    if isinstance(value, dict):
        return {_with_texts(key, filled): _with_texts(one, filled) for key, one in value.items()}
    if isinstance(value, list):
        return [_with_texts(one, filled) for one in value]
    return next(filled) if isinstance(value, str) and "{{" in value else value
