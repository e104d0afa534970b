"""The interface of a renderer, which works out the objects of one kind of root."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from webhook.diff.render.inputs import Build, Gap
from webhook.diff.render.model import OWN, Object, Unknown, one_line
from webhook.diff.render.sources import Artifact
from webhook.diff.render.substitution import Variables
from webhook.graph.fields import Json
from webhook.graph.refs import Ref


class TextMatches(NamedTuple):
    """What a text search finds in a build's files, unrendered. A false match only costs a needless build."""

    may_extend_tree: bool
    names: frozenset[str]  # of the ConfigMaps, Secrets and sources that it may define
    variables: frozenset[str]


@dataclass(eq=False)
class Job:
    """All that decides what one root applies."""

    ref: Ref
    body: Json
    file: str  # that defines it
    key: tuple[object, ...]  # equal for jobs that give the same result
    build: Build  # the files that it reads
    matches: TextMatches
    cluster: str = OWN
    references: tuple[Ref, ...] = ()  # its source, and then the ConfigMaps and Secrets that it reads
    variables: Variables | None = None
    inherited: str = ""  # the `unknown_body` of its own definition
    # A chart may have to be fetched, so it is rendered last, and only if it bears on the change.
    is_chart: bool = False

    def unknown(self, gap: Gap) -> Unknown:
        file = gap.file or self.file
        return Unknown(self.ref, gap.reason, one_line(gap.detail), file, is_generator=gap.is_generator)


class Output(NamedTuple):
    """What one root applies."""

    objects: dict[Ref, Object] | None  # None if it cannot be rendered; the first unknown says why
    unknown: list[Unknown]
    chart: str = ""  # as in `Root`
    deleted_hooks: frozenset[Ref] = frozenset()  # as in `Root`


class Surroundings(NamedTuple):
    """What one revision has that a root may read."""

    entry: str  # the entry folder
    known: Mapping[Ref, Object]  # the sources, ConfigMaps and Secrets that are rendered so far
    artifact: Callable[[Ref], Artifact | None]  # a source's files; None for another repository
    files: Artifact  # all of the revision, as Argo CD reads it


class Renderer(Protocol):
    """Both revisions use one renderer, so that what they share is rendered once."""

    outputs: dict[tuple[object, ...], Output]  # by `Job.key`

    def job(self, ref: Ref, body: Json, definition: Object | None, around: Surroundings) -> Job:
        """This is asked for every root in each round, also if the change does not reach it."""

    def render(self, jobs: Iterable[Job]) -> None:
        """Add these jobs' results to `outputs`."""
