"""Parses and evaluates the field paths, templates and conditions that profiles are written in."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StrictBool, StrictStr
from pydantic.alias_generators import to_camel

from webhook.graph.fields import dig, text

_STEP = r"[\w-]+|\[[^\[\]{}]+\]"
_PATH = re.compile(r"[\w-]+(?:\.[\w-]+|\[[^\[\]{}]+\])*")
_FIELD = re.compile(r"\{([^{}]*)\}")


class Strict(BaseModel):
    """The base of every part of a profile: immutable, with camelCase keys, and no unknown key allowed."""

    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel)

    def paths(self) -> Iterator[tuple[str, ...]]:
        """The field paths that this part of a profile reads, with those of the parts directly in it."""
        return (path for _, part in self if isinstance(part, Strict) for path in part.paths())


@cache
def steps(path: str) -> tuple[str, ...]:
    """Split a field path into its keys. `metadata.labels[a.b/c]` has three."""
    if not _PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a field path such as spec.secretRef.name or metadata.labels[a/b]")
    return tuple(step.strip("[]") for step in re.findall(_STEP, path))


@cache
def _pieces(template: str) -> tuple[str | tuple[str, ...], ...]:
    """Split a template into its literal text (strings) and its field paths (tuples)."""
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
    """Let a profile write a single value where a list is expected."""
    return value if isinstance(value, list) else [value]


Path = Annotated[StrictStr, AfterValidator(_valid_path)]
# Alternative templates. The first one whose fields are all set is used.
Templates = Annotated[
    tuple[Annotated[StrictStr, AfterValidator(_valid_template)], ...], BeforeValidator(as_list)
]


def fill(templates: tuple[str, ...], body: Any) -> str:
    """Fill in the first template whose fields are all set in `body`. Empty if there is none."""
    for template in templates:
        parts = [piece if isinstance(piece, str) else text(body, *piece) for piece in _pieces(template)]
        if all(parts):
            return "".join(parts)
    return ""


def template_paths(templates: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (piece for template in templates for piece in _pieces(template) if not isinstance(piece, str))


class Test(Strict):
    """An expected value that is not a literal, such as `{exists: true}` or `{contains: x}`."""

    exists: StrictBool | None = None
    contains: StrictStr | None = None
    exactly: StrictStr | None = None  # text in this letter case
    any: dict[Path, StrictBool | StrictStr] | None = None  # the fields of at least one entry of a list


Value = Test | StrictBool | StrictStr | None
# The values that a field is expected to have. Any one of them matches.
Expected = Annotated[tuple[Value, ...], BeforeValidator(as_list)]
# Mappings of field paths to expected values. The condition is met if all fields of any one mapping match.
Condition = Annotated[tuple[dict[Path, Expected], ...], BeforeValidator(as_list)]


def matches(found: Any, expected: tuple[Value, ...]) -> bool:
    """Whether a field has one of the expected values.

    Text ignores case, and `false` matches an unset field.
    """
    return any(_is(found, value) for value in expected)


def _is(found: Any, value: Value) -> bool:
    if isinstance(value, Test):
        if value.exactly is not None:
            return bool(found == value.exactly)
        if value.any is not None:
            fields = {path: (expected,) for path, expected in value.any.items()}
            return isinstance(found, list) and any(is_met((fields,), entry) for entry in found)
        if value.contains is None:
            return (found is not None) == (value.exists is not False)
        listed = [part.strip() for part in found.split(",")] if isinstance(found, str) else found
        return isinstance(listed, list) and value.contains in listed
    if isinstance(value, str):
        return isinstance(found, str) and found.lower() == value.lower()
    return found is value or (value is False and found is None)


def is_met(condition: tuple[Mapping[str, tuple[Value, ...]], ...], body: Any) -> bool:
    return any(
        all(matches(dig(body, *steps(path)), expected) for path, expected in fields.items())
        for fields in condition
    )
