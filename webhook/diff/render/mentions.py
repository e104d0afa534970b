"""Searches a root's files as text, to tell without rendering it whether it can matter."""

import json
import re
from collections.abc import Collection
from functools import lru_cache

from webhook.diff.render.documents import searchable
from webhook.diff.render.inputs import Build
from webhook.diff.render.jobs import Job, TextMatches
from webhook.diff.render.substitution import VARIABLE

_EXTENDS_TREE = re.compile(
    r"""kustomize\.toolkit\.fluxcd\.io\\?/v\d|ArtifactGenerator|"""
    r"""kind["']?\s*:\s*["']?(?:Application|ResourceSet)"""
)
_ROOT_IN_TEMPLATE = re.compile(
    r"""kind["']?\s*:\s*["']?(?:Kustomization|HelmRelease|Application|ResourceSet)"""
)
# The values with which published charts, such as argocd-apps and flux2-sync, are asked for roots.
ASKS_FOR_ROOTS = re.compile(r"""repoURL|\bkustomization(?:s|list)?["']?\s*:""")
_DEFINES_CONTEXT = re.compile(
    r"""apiVersion["']?\s*:\s*["']?(?:v1\b|source\.toolkit)|configMapGenerator|secretGenerator"""
)
_NAME = re.compile(r"""name["']?\s*:\s*["']?([\w.-]+)""")
_NAME_PIECE = re.compile(r"""(?i:name(?:prefix|suffix)\W+?|\$\{\w+:?[-=+])(\w[\w.-]*)""")
_WORD = re.compile(r"\w[\w.-]*")


def may_mention(job: Job, names: Collection[str], kinds: Collection[str]) -> bool:
    """Whether a root may have an object of one of these kinds, or one that has or refers to such a name.

    A name can be put together, so a variable, a default, a prefix or a suffix within it counts too.
    """
    whole = "\n".join((json.dumps(job.body.get("spec")), *map(searchable, job.build.files.values())))
    values = job.variables.values if job.variables else {}
    pieces = {values[name].text for name in job.matches.variables if name in values}
    pieces |= set(_NAME_PIECE.findall(whole))
    words = set(_WORD.findall(whole))
    return not (words | pieces).isdisjoint(kinds) or any(
        words.issuperset(_WORD.findall(name)) or any(piece in name for piece in pieces if piece)
        for name in names
    )


@lru_cache(maxsize=4096)
def may_make_roots(template: bytes) -> bool:
    """Whether a chart's template may give a root, which then reads files that the chart does not."""
    return bool(_ROOT_IN_TEMPLATE.search(searchable(template)))


def matches_of(build: Build) -> TextMatches:
    each = [_matches_in(content) for content in build.files.values()]
    return TextMatches(
        any(matches.may_extend_tree for matches in each),
        frozenset().union(*(matches.names for matches in each)),
        frozenset().union(*(matches.variables for matches in each)),
    )


@lru_cache(maxsize=65536)
def _matches_in(content: bytes) -> TextMatches:
    whole = searchable(content)
    return TextMatches(
        bool(_EXTENDS_TREE.search(whole)),
        frozenset(_NAME.findall(whole) if _DEFINES_CONTEXT.search(whole) else ()),
        frozenset(name for name, _ in VARIABLE.findall(whole)),
    )
