"""Which files Flux leaves out of an artifact, by `.sourceignore` files and a GitRepository's `ignore`.

The patterns look like Git's, but Flux matches them differently: one that matches a folder matches all below
it, a later one can bring back a file in an ignored folder, and `**` never tries a second place.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

IGNORE_FILE = ".sourceignore"
_ALWAYS_IGNORED = ".git/ .gitignore .gitmodules .gitattributes"
# source-controller drops this list as soon as a repository has one pattern of its own.
_IGNORED_BY_DEFAULT = (
    "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml .gitlab-ci.yml "
    "appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml "
    ".sops.yaml .flux.yaml"
)
_IN_CLASS = r"(?:\\.|[^\\\]-])"
_RANGE = re.compile(rf"({_IN_CLASS})(?:-({_IN_CLASS}))?")
_TOKEN = re.compile(rf"\[\^?+(?:{_IN_CLASS}(?:-{_IN_CLASS})?)+\]|\\.|.")
_NOTHING = "(?!)"


class _Pattern(NamedTuple):
    expression: re.Pattern[str]  # for a path in which a slash follows every name
    only_folders: bool
    ignores: bool


@lru_cache(maxsize=8)
def ignorer(rules: tuple[tuple[str, str], ...]) -> Callable[[str], bool]:
    """The test of whether a path is ignored. A folder's path ends in a slash.

    Each rule is a folder with the text of its patterns. The last pattern that matches decides.
    """
    own = [pattern for folder, lines in rules for pattern in _patterns(folder, lines.split("\n"))]
    built_in = _ALWAYS_IGNORED if own else f"{_ALWAYS_IGNORED} {_IGNORED_BY_DEFAULT}"
    patterns = [*_patterns("", built_in.split()), *own][::-1]

    @cache
    def is_ignored(path: str) -> bool:
        names = path.removesuffix("/") + "/"
        for pattern in patterns:
            found = pattern.expression.match(names)
            if found and not (pattern.only_folders and found.end() > len(path)):
                return pattern.ignores
        return False

    return is_ignored


def _patterns(folder: str, lines: list[str]) -> Iterator[_Pattern]:
    """As for Flux, a malformed pattern matches nothing, and a byte order mark is part of the first."""
    for line in (each.removesuffix("\r") for each in lines):
        if line.strip() and not line.startswith("#"):
            written = (line if line.endswith("\\ ") else line.rstrip(" ")).removeprefix("!")
            expression = re.compile(re.escape(folder) + _path_expression(written.removesuffix("/")))
            yield _Pattern(expression, written.endswith("/"), not line.startswith("!"))


def _path_expression(pattern: str) -> str:
    if "/" not in pattern:
        return _at_any_depth(_name_expression(pattern))
    steps, before = [], ""
    for name in pattern.split("/"):
        if name not in ("", "**"):
            step = _NOTHING if "**" in name else _name_expression(name)
            steps.append(_at_any_depth(step) if before == "**" else step)
        before = name
    return "".join(steps) or _NOTHING


def _at_any_depth(name: str) -> str:
    return f"(?>(?:[^/]+/)*?{name})"


def _name_expression(glob: str) -> str:
    """One name, in the syntax of Go's `filepath.Match`. Each star but the last takes as little as it can."""
    runs = [""]
    for token in _TOKEN.findall(glob):
        if token == "*":
            runs.append("")
        else:
            runs[-1] += _character_expression(token)
    runs[-1] += "/"
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:])


def _character_expression(token: str) -> str:
    if not token.startswith("[") or token == "[":
        return {"?": "[^/]", "[": _NOTHING, "\\": _NOTHING}.get(token, re.escape(token[-1]))
    ends = ((low[-1], (high or low)[-1]) for low, high in _RANGE.findall(token[1:-1].removeprefix("^")))
    ranges = "|".join(f"[{re.escape(low)}-{re.escape(high)}]" for low, high in ends if low <= high)
    return f"(?{'!' if token[1] == '^' else '='}{ranges or _NOTHING})[^/]"
