"""Stands in for the inputs of a set that Git does not show, such as a list of clusters or of pull requests.

The set's template is filled in once, with a placeholder for each such value. What that gives is a guess: its
removal is `unchecked` if it may hold data, and never a certain delete.
"""

import copy
import hashlib
import json
import posixpath
import re
from collections.abc import Iterable, Iterator

from webhook.graph.fields import Json, items, text

_PLACEHOLDER = re.compile(r"(\$\{unknown_\w*\})")
_FIELDS = re.compile(r"""((?:\.[A-Za-z_]\w*)+)(?: +"([^"]+)")?""")


def placeholder(name: str) -> str:
    """It looks like a variable that nothing sets, so a path or a name with one counts as unknown."""
    return "${unknown_" + re.sub(r"\W", "_", name, flags=re.ASCII) + "}"


def fingerprint(settings: object) -> str:
    """A short hash, by which the unknowns of two revisions show that a source of inputs has changed."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]


def completed(data: Json, actions: Iterable[str]) -> Json:
    """The data, with a placeholder for each field that these actions of a Go template read and it lacks."""
    paths = {
        (*chain.split(".")[1:], *([key] if key and "index" in action else []))
        for action in actions
        for chain, key in _FIELDS.findall(action)
    }
    data = copy.deepcopy(data)
    for *parents, last in sorted(paths, key=len, reverse=True):
        place = data
        for step in parents:
            place = found if isinstance(found := place.setdefault(step, {}), dict) else {}
        place.setdefault(last, placeholder(last))
    return data


def for_each_folder(bodies: list[Json], folders: Iterable[str]) -> list[Json]:
    """The bodies, once for each folder that a path with placeholders can be, which then have its names."""
    paths = (posixpath.normpath(path.lstrip("/")) for body in bodies for path in _paths_in(body))
    # A path that is all placeholders would match every folder.
    path = next(
        (one for one in paths if _PLACEHOLDER.search(one) and _PLACEHOLDER.sub("", one).strip("/")), ""
    )
    parts, found = _PLACEHOLDER.split(path), []
    pattern = "([^/]+)".join(map(re.escape, parts[::2]))
    for match in filter(None, (re.fullmatch(pattern, folder) for folder in sorted(folders) if path)):
        written = json.dumps(bodies)
        for name, value in zip(parts[1::2], match.groups(), strict=True):
            written = written.replace(name, json.dumps(value)[1:-1])
        for body in json.loads(written):
            if any(_paths_in(body)) and _PLACEHOLDER.search(text(body, "metadata", "name")):
                body["metadata"]["name"] += f"-{'-'.join(match.groups())}"
            found.append(body)
    return found or bodies


def _paths_in(body: Json) -> Iterator[str]:
    holders = (body.get("spec"), *items(body, "spec", "sources"))
    return (text(one, "path") or text(one, "source", "path") for one in holders)
