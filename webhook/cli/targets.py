"""Turns KIND/NAME on the command line into an object's ref, as kubectl does, and lists the choices."""

import difflib
from collections import Counter
from collections.abc import Sequence

from webhook.cli.exits import BadInput
from webhook.cluster.api import Api
from webhook.cluster.discovery import SECRETS, discover
from webhook.graph.fields import text
from webhook.graph.refs import RELEASE, ApiKind, Ref

_RELEASE_WORDS = ("release", "releases", RELEASE.lower())


def split_target(words: Sequence[str]) -> tuple[str, str]:
    """The kind and the name, from `KIND/NAME` or `KIND NAME`."""
    parts = words[0].split("/") if len(words) == 1 else list(words)
    if len(parts) != 2 or not all(parts) or any("/" in part for part in parts):
        raise BadInput(f"name one object, as KIND/NAME or KIND NAME; got {' '.join(words)!r}")
    return parts[0], parts[1]


def resolve(kinds: Sequence[ApiKind], word: str, name: str, namespace: str) -> Ref:
    """The ref for a kind as the user wrote it. `release` always means a Helm release."""
    if word.lower() in _RELEASE_WORDS:
        return Ref(RELEASE, namespace, name)
    kind = _kind_named(kinds, word)
    return Ref(kind.kind, namespace if kind.namespaced else "", name)


async def kind_words(api: Api) -> list[str]:
    """One word for each of the cluster's kinds, with its group where another kind has the same name."""
    kinds = await discover(api)
    uses = Counter(_full_names(kind)[0] for kind in kinds)
    names = (_full_names(kind)[0] if uses[_full_names(kind)[0]] == 1 else kind.kind.lower() for kind in kinds)
    return sorted({_RELEASE_WORDS[0], *names})


async def object_names(api: Api, word: str, namespace: str) -> list[str]:
    """The names of the objects of a kind, as the user wrote it."""
    if word.lower() in _RELEASE_WORDS:
        records = await api.list_all(SECRETS, namespace, metadata_only=True, labels="owner=helm")
        return sorted({text(record, "metadata", "labels", "name") for record in records})
    objects = await api.list_all(_kind_named(await discover(api), word), namespace, metadata_only=True)
    return [text(one, "metadata", "name") for one in objects]


def _full_names(kind: ApiKind) -> tuple[str, str]:
    return kind.kind.partition(".")[0].lower(), kind.plural


def _kind_named(kinds: Sequence[ApiKind], word: str) -> ApiKind:
    resource, _, qualifier = word.lower().partition(".")
    named = [kind for kind in kinds if resource in _full_names(kind)]
    short = [kind for kind in kinds if resource in kind.short_names]
    # As for kubectl, a full name beats a short one, and the core group needs no naming.
    for candidates in (named, short):
        exact = [kind for kind in candidates if kind.group in (qualifier, _without_version(qualifier))]
        found = exact or [kind for kind in candidates if kind.group.startswith(qualifier)]
        if len(found) == 1:
            return found[0]
        if found:
            choices = ", ".join(sorted(f"{kind.plural}.{kind.group}" for kind in found))
            raise BadInput(f"{word!r} could be any of {choices}: add the group")
    close = difflib.get_close_matches(resource, [one for kind in kinds for one in _full_names(kind)], 1, 0.8)
    hint = f"; did you mean {close[0]!r}?" if close and close[0] != resource else ""
    raise BadInput(f"the cluster has no kind {word!r}{hint}")


def _without_version(qualifier: str) -> str:
    """The group in `v1.apps`, as kubectl accepts `deployments.v1.apps`."""
    version, _, group = qualifier.partition(".")
    return group if version[:1] == "v" and version[1:2].isdigit() else qualifier
