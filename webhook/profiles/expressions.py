"""The field paths, templates and conditions that profiles are written in."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StrictBool, StrictStr
from pydantic.alias_generators import to_camel

from webhook.graph.fields import dig, text

_STEP = r"[\w-]+|\[[^\[\]{}]+\]"
_PATH = re.compile(r"[\w-]+(?:\.[\w-]+|\[[^\[\]{}]+\])*")
_FIELD = re.compile(r"\{([^{}]*)\}")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel)


@cache
def steps(path: str) -> tuple[str, ...]:
    """`metadata.labels[a.b/c]` is three steps."""
    if not _PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a field path such as spec.secretRef.name or metadata.labels[a/b]")
    return tuple(step.strip("[]") for step in re.findall(_STEP, path))


@cache
def _pieces(template: str) -> tuple[str | tuple[str, ...], ...]:
    pieces = _FIELD.split(template)
    if any("{" in literal or "}" in literal for literal in pieces[::2]):
        raise ValueError(f"{template!r} has an unmatched brace")
    return tuple(steps(piece) if at % 2 else piece for at, piece in enumerate(pieces) if piece or at % 2)


def _valid_path(path: str) -> str:
    steps(path)
    return path


def _valid_template(template: str) -> str:
    _pieces(template)
    return template


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Path = Annotated[StrictStr, AfterValidator(_valid_path)]
# The first of them whose fields are all set counts.
Templates = Annotated[
    tuple[Annotated[StrictStr, AfterValidator(_valid_template)], ...], BeforeValidator(as_list)
]


def fill(templates: tuple[str, ...], body: Any) -> str:
    for template in templates:
        parts = [piece if isinstance(piece, str) else text(body, *piece) for piece in _pieces(template)]
        if all(parts):
            return "".join(parts)
    return ""


def template_paths(templates: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (piece for template in templates for piece in _pieces(template) if not isinstance(piece, str))


class Test(Strict):
    exists: StrictBool | None = None
    contains: StrictStr | None = None


Value = Test | StrictBool | StrictStr | None
# Any one of these.
Expected = Annotated[tuple[Value, ...], BeforeValidator(as_list)]
# Any one mapping, all of whose fields are as expected.
Condition = Annotated[tuple[dict[Path, Expected], ...], BeforeValidator(as_list)]


def matches(found: Any, expected: tuple[Value, ...]) -> bool:
    return any(_is(found, value) for value in expected)


def _is(found: Any, value: Value) -> bool:
    if isinstance(value, Test):
        if value.contains is None:
            return (found is not None) == (value.exists is not False)
        listed = [part.strip() for part in found.split(",")] if isinstance(found, str) else found
        return isinstance(listed, list) and value.contains in listed
    if isinstance(value, str):
        return isinstance(found, str) and found.lower() == value.lower()
    return found is value or (value is False and found is None)


def is_met(condition: tuple[dict[str, tuple[Value, ...]], ...], body: Any) -> bool:
    return any(
        all(matches(dig(body, *steps(path)), expected) for path, expected in fields.items())
        for fields in condition
    )
