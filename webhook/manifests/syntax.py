"""The package's one reader of YAML and JSON. It keeps the line of every key."""

import json
import re
from typing import Any

import yaml

from webhook.manifests.text import SEPARATOR, BadManifest, line_at
from webhook.manifests.values import MAX_DEPTH, Builder, Dialect

_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_SPACE = re.compile(r"[ \t\n]*")
# Hints for common mistakes that the YAML parser's messages do not explain, by the pattern that shows each.
_HINTS = {
    r"^ *\t.*\Z": "indent with spaces, not tabs",
    r"^```": "remove the Markdown fence",
    r"^ *//": "`//` does not start a comment",
    r"[:-]\xa0|^ *\xa0": "there is a no-break space here or just above",
}
_MANIFESTS = Dialect()


def parse(text: str, dialect: Dialect = _MANIFESTS) -> list[Any]:
    """The documents in the text. Raises `BadManifest`."""
    if not _JSON_START.match(text):
        return parse_yaml(text, Builder(dialect))
    try:
        return _parse_json(text, Builder(dialect))
    except json.JSONDecodeError as error:
        try:
            return parse_yaml(text, Builder(dialect))  # JSON with comments, or with `---` between the objects
        except BadManifest:
            if SEPARATOR.search(text):
                raise
            problem = error.msg.removesuffix(" at").removesuffix(" starting")
            raise BadManifest(f"not valid JSON: {problem[0].lower()}{problem[1:]}", error.lineno) from None


def parse_yaml(text: str, builder: Builder) -> list[Any]:
    """Like `parse`, for YAML alone. The caller can read from `builder` how many values that took."""
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        problem = f"not valid YAML: it has the control character U+{ord(control[0]):04X}"
        raise BadManifest(problem, line_at(text, control.start()))
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            if isinstance(event, yaml.ScalarEvent):
                plain = event.implicit[0] or (event.tag or "").endswith((":int", ":bool", ":null", ":merge"))
                builder.scalar(line, event.value, plain=plain, anchor=event.anchor)
            elif isinstance(event, yaml.CollectionStartEvent):
                builder.begin(line, mapping=isinstance(event, yaml.MappingStartEvent), anchor=event.anchor)
            elif isinstance(event, yaml.CollectionEndEvent):
                builder.end(line)
            elif isinstance(event, yaml.AliasEvent):
                builder.alias(line, event.anchor or "")
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    return builder.documents


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> BadManifest:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    begun = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context} from line {begun})" if begun != line else ""
    lines = text.rstrip("\n").split("\n", line)[:line]
    near = "\n".join(lines[-3:])
    hint = next(
        (f"; {advice}" for pattern, advice in _HINTS.items() if re.search(pattern, near, re.MULTILINE)), ""
    )
    return BadManifest(f"not valid YAML: {error.problem}{context}{hint}", len(lines))


def _parse_json(text: str, builder: Builder) -> list[Any]:
    """Parse JSON token by token.

    The YAML parser accepts neither a stream of objects nor surrogate pairs, and `json` gives no line numbers.
    """
    _check_json(text)
    line = 1
    for found in _JSON_TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            line += 1
        elif token in "{[":
            builder.begin(line, mapping=token == "{")
        elif token in "}]":
            builder.end(line)
        elif token[0] == '"':
            builder.scalar(line, json.loads(token) if "\\" in token else token[1:-1], plain=False)
        else:
            builder.scalar(line, token, plain=True)
    return builder.documents


def _check_json(text: str) -> None:
    """Raise `JSONDecodeError` unless the text is a sequence of valid JSON values."""
    decoder, offset = json.JSONDecoder(parse_int=str), 0
    while (space := _SPACE.match(text, offset)) and space.end() < len(text):
        try:
            _, offset = decoder.raw_decode(text, space.end())
        except RecursionError:
            raise BadManifest(
                f"nested more than {MAX_DEPTH} levels deep", line_at(text, space.end())
            ) from None
