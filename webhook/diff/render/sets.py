"""What the renderers of ApplicationSets and ResourceSets share: both fill in templates with inputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from webhook.diff.render.documents import ref_of
from webhook.diff.render.go_templates import NotEvaluated
from webhook.diff.render.guesses import fingerprint
from webhook.diff.render.inputs import Build
from webhook.diff.render.jobs import Job, Output, TextMatches
from webhook.diff.render.model import Object, Reason, Unknown, one_line
from webhook.graph.fields import Json, items, mapping, text, texts
from webhook.graph.refs import Ref

_MATCHES = TextMatches(may_extend_tree=True, names=frozenset(), variables=frozenset())


class Inputs(NamedTuple):
    """The values with which a template is filled in once."""

    values: Json
    file: str = ""  # that they come from, unless the set itself has them
    guessed: str = ""  # what gives the rest of them, in words, if Git does not show that


class Made(NamedTuple):
    """One object of a set."""

    body: Json
    inputs: Inputs
    takes_data: bool = True  # false if its deletion is known to take nothing


class SetRenderer:
    """A `Renderer` that has each result as soon as it has the job, as any set may lead to further roots."""

    def __init__(self) -> None:
        self.outputs: dict[tuple[object, ...], Output] = {}
        self._keys: dict[object, tuple[object, ...]] = {}

    def render(self, jobs: Iterable[Job]) -> None:
        """There is nothing left to do."""

    def _job(
        self, ref: Ref, body: Json, definition: Object, reads: object, make: Callable[[], Iterable[Made]]
    ) -> Job:
        """`make` is called once for each spec and each value of what it `reads` beside that."""
        spec = fingerprint(body.get("spec"))
        if (ref, spec, reads) not in self._keys:
            try:
                made = list(make())
                output, result = _output(ref, definition, made), fingerprint([one[:2] for one in made])
            except NotEvaluated as error:
                cause = Unknown(ref, Reason.TEMPLATE, one_line(str(error.args[0])), definition.file)
                output, result = Output(None, [cause]), fingerprint(error.args)
            self._keys[ref, spec, reads] = (ref, spec, result)
            self.outputs.setdefault((ref, spec, result), output)
        return Job(ref, body, definition.file, self._keys[ref, spec, reads], Build(""), _MATCHES)


def _output(root: Ref, definition: Object, made: list[Made]) -> Output:
    objects: dict[Ref, Object] = {}
    unknown: dict[Unknown, None] = {}
    for body, inputs, takes_data in made:
        if not ((ref := ref_of(body)).name and text(body, "kind")):
            raise NotEvaluated("its template gives an object with no kind or name")
        if ref in objects:
            continue
        file, content = (inputs.file, b"") if inputs.file else (definition.file, definition.file_content)
        unknown_body = "guessed" if inputs.guessed else definition.unknown_body
        objects[ref] = Object(ref, body, file, definition.written, unknown_body, "", content)
        if inputs.guessed:
            detail = one_line(f"{ref} is made from {inputs.guessed}, which Git does not show")
            unknown[Unknown(root, Reason.TEMPLATE, detail, definition.file, ref, is_guess=True)] = None
        if inputs.guessed and takes_data:
            detail = one_line(f"it has inputs from {inputs.guessed}, which Git does not show")
            unknown[Unknown(root, Reason.TEMPLATE, detail, definition.file)] = None
    return Output(objects, list(unknown))


def selects(selector: Json, labels: Mapping[str, object]) -> bool:
    """Whether a label selector matches."""
    return mapping(selector, "matchLabels").items() <= labels.items() and all(_terms(selector, labels))


def _terms(selector: Json, labels: Mapping[str, object]) -> Iterator[bool]:
    for term in items(selector, "matchExpressions"):
        key, operator = text(term, "key"), text(term, "operator")
        holds = labels.get(key) in texts(term, "values") if operator.endswith("In") else key in labels
        yield holds == (operator in ("In", "Exists"))
