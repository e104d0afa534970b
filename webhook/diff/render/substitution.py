"""Flux's post-build variables: what Git shows of their values, and their evaluation by `flux envsubst`."""

import base64
import hashlib
import json
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from webhook.diff.render.model import MissingProgram, Object, Reason, RenderError
from webhook.graph.fields import Json, dig, items, mapping, text
from webhook.graph.refs import CONFIG_MAP, Ref

ENCRYPTED = "ENC[AES256_GCM,"
VARIABLE = re.compile(r"\$\{#?(\w+)(?=(=|:[-=?+])?)")  # The second group is set if it has a default.
_TOKEN = re.compile(r"\$\$|\$\{|\}")
_LINE_BREAK = "\x1e"  # `flux envsubst` reads line by line, and YAML has no such character.
_ENVIRONMENT_BYTES = 100_000


class Value(NamedTuple):
    """One variable's value, and the ConfigMap or Secret that holds it."""

    text: str  # if it is unknown, some text that changes when the value does
    holder: Ref | None  # None for `postBuild.substitute`
    unknown: Reason | None = None


class Variables(NamedTuple):
    """The post-build variables of one Kustomization."""

    values: dict[str, Value]
    absent: tuple[Ref, ...]  # ConfigMaps and Secrets that Git does not have

    def digest(self, names: Iterable[str]) -> str:
        """A hash that changes whenever the value of one of these variables may have."""
        state = [(name, self.values.get(name) or self.absent) for name in sorted(names)]
        return hashlib.sha256(repr(state).encode()).hexdigest()


class UnknownVariable(NamedTuple):
    """A variable whose value Git does not show."""

    variable: str
    reason: Reason
    has_default: bool  # which is then used


class Question(NamedTuple):
    """What to ask `flux envsubst`: an expression, with the values of those of its variables that are set."""

    expression: str
    values: tuple[tuple[str, str], ...]


def holders_of(kustomization: Json, namespace: str) -> list[Ref]:
    references = items(kustomization, "spec", "postBuild", "substituteFrom")
    return [Ref(text(each, "kind"), namespace, text(each, "name")) for each in references]


def variables_of(
    kustomization: Json, namespace: str, inherited: str, known: Mapping[Ref, Object]
) -> Variables | None:
    """A Kustomization's variables, or None if Flux substitutes nothing in it.

    `inherited` is the `unknown_body` of the Kustomization's own definition.
    """
    post_build = mapping(kustomization, "spec", "postBuild")
    values: dict[str, Value] = {}
    absent = []
    for ref in holders_of(kustomization, namespace):
        if holder := known.get(ref):
            values |= {name: _value(data, ref, holder.unknown_body) for name, data in data_of(holder).items()}
        else:
            absent.append(ref)
    values |= {
        name: _value(data, None, inherited) for name, data in mapping(post_build, "substitute").items()
    }
    if values or absent or dig(post_build, "substituteStrategy") == "Always":
        return Variables(values, tuple(absent))
    return None


def data_of(holder: Object) -> Json:
    data = mapping(holder.body, "data")
    if holder.ref.kind == CONFIG_MAP:
        return data
    return {name: _decoded(str(value)) for name, value in data.items()} | mapping(holder.body, "stringData")


def _decoded(value: str) -> str:
    try:
        return value if ENCRYPTED in value else base64.b64decode(value).decode(errors="replace")
    except ValueError:
        return value


def _value(data: object, holder: Ref | None, inherited: str) -> Value:
    written = data if isinstance(data, str) else "" if data is None else json.dumps(data)
    if ENCRYPTED in written:
        return Value(written, holder, Reason.ENCRYPTED)
    if inherited and "${" in written:
        return Value(written + inherited, holder, Reason.MISSING_VARIABLE)
    return Value(written.replace("\n", ""), holder)


def split_expressions(document: str) -> list[str]:
    """Split a document: plain text at the even places, and `$$` or a whole `${...}` at the odd ones."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(document) if "$" in document else ():
        if depth == 0 and token[0] != "}":
            parts.append(document[start : token.start()])
            start = token.start()
        elif depth == 0:
            continue
        depth += {"${": 1, "}": -1, "$$": 0}[token[0]]
        if depth == 0:
            parts.append(document[start : token.end()])
            start = token.end()
    return [*parts, document[start:], *([""] if depth else [])]


def examine(expression: str, variables: Variables) -> tuple[Question | None, list[UnknownVariable]]:
    """The question that evaluates an expression, and its unknown variables.

    The question is None if the expression has to stay as written.
    """
    values, doubts = {}, []
    for name, default in VARIABLE.findall(expression):
        value = variables.values.get(name)
        if value and value.unknown:
            doubts.append(UnknownVariable(name, value.unknown, False))
        elif value:
            values[name] = value.text
        elif variables.absent:
            doubts.append(UnknownVariable(name, Reason.ABSENT_VARIABLES, bool(default)))
        elif not default:
            doubts.append(UnknownVariable(name, Reason.MISSING_VARIABLE, False))
    can_ask = all(doubt.has_default for doubt in doubts)
    return Question(expression, tuple(values.items())) if can_ask else None, doubts


def evaluate(questions: Iterable[Question]) -> dict[Question, str | None]:
    """The value of each expression, or None where Flux rejects it. One process answers many."""
    answers: dict[Question, str | None] = {}
    for batch in _batches(questions):
        while batch:
            lines = _envsubst(batch)
            # It stops at the first line that it rejects.
            answers |= zip(batch, [*lines, None], strict=False)
            batch = batch[len(lines) + 1 :]
    return answers


def _batches(questions: Iterable[Question]) -> Iterator[list[Question]]:
    batch: list[Question] = []
    size = 0
    for question in questions:
        size += sum(len(name) + len(value) + 20 for name, value in question.values)
        if size > _ENVIRONMENT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(question)
    yield batch


def _envsubst(batch: list[Question]) -> list[str]:
    program = shutil.which("flux")
    if not program:
        raise MissingProgram("flux", "substitute the variables of `postBuild`")
    lines = ["\n"]  # Its echo shows that the program works.
    environment: dict[str, str] = {}
    for number, (expression, values) in enumerate(batch):
        # Each line gets variables of its own.
        renamed = re.sub(r"(\$\{#?)(?=\w)", rf"\g<1>v{number}_", expression)
        lines.append(renamed.replace("\n", _LINE_BREAK) + "\n")
        environment |= {f"v{number}_{name}": value for name, value in values}
    try:
        done = subprocess.run(
            [program, "envsubst"],
            input="".join(lines).encode(),
            env=environment,
            capture_output=True,
            check=False,
        )
    except (OSError, ValueError) as error:
        raise RenderError(f"cannot run `flux envsubst`: {error}") from None
    if not done.stdout.startswith(b"\n"):
        said = done.stderr.decode(errors="replace")[:200]
        raise RenderError(f"`flux envsubst` does not work; install a current flux: {said}")
    answers = done.stdout.decode(errors="replace").split("\n")[1:-1]
    return [answer.replace(_LINE_BREAK, "\n") for answer in answers]
