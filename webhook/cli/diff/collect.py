"""Checks the options of `diff`, and makes its prediction from Git alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from webhook.cli.exits import BadInput
from webhook.cli.options import Source
from webhook.diff.predict.confirmations import ConfirmValue, problem_with
from webhook.diff.predict.fleet import summed_up
from webhook.diff.predict.predict import predict
from webhook.diff.predict.report import Report
from webhook.diff.render.change import Change
from webhook.diff.render.model import (
    GIT_REPOSITORY,
    IncompleteClone,
    MissingProgram,
    RenderError,
    UnknownRevision,
)
from webhook.diff.render.sources import git_ref, source_ref
from webhook.graph.kinds import BUILT_IN
from webhook.graph.refs import ApiKind, Ref

if TYPE_CHECKING:
    from webhook.profiles.catalog import Catalog

_SOURCE_KINDS = ("GitRepository", "OCIRepository", "Bucket")


@dataclass(frozen=True)
class DiffArguments:
    """The command's arguments."""

    paths: Sequence[Path]
    base: str
    head: str | None
    sources: Sequence[str]
    confirms: Sequence[str]
    fetch: bool
    live: bool
    cluster: Source

    @property
    def entries(self) -> list[Path]:
        return list({path.resolve(): path for path in self.paths}.values())

    @property
    def named_sources(self) -> list[Ref]:
        return [_source(written) for written in self.sources]

    @property
    def confirmations(self) -> list[ConfirmValue]:
        for target in self.confirms:
            if problem := problem_with(target):
                raise BadInput(f"--confirm: {target!r} {problem}")
        return [ConfirmValue(target, "--confirm") for target in self.confirms]

    def change(self, entry: Path, kinds: Mapping[str, ApiKind] = BUILT_IN) -> Change:
        """The change between the two revisions. Raises `BadInput` or `RenderError`."""
        return Change(entry, self.base, self.head, sources=self.named_sources, kinds=kinds, fetch=self.fetch)

    def catalog(self) -> Catalog:
        from webhook.cli.own_profiles import load_catalog

        return load_catalog(self.cluster.profiles)


def from_git(request: DiffArguments) -> Report:
    if request.cluster.profiles:
        request.catalog()  # A broken profile is reported now, and not on the day that a change needs it.
    entries, catalog = request.entries, cache(request.catalog)
    parts = {}
    for entry in entries:
        try:
            part = predict(request.change(entry), catalog, request.confirmations)
        except RenderError as error:
            if len(entries) == 1 or isinstance(error, UnknownRevision | IncompleteClone | MissingProgram):
                raise
            part = Report("", None, no_answer=str(error))  # It must not hide the other clusters' findings.
        part.own_namespace = request.cluster.own_namespace
        parts[str(entry)] = part
    return summed_up(parts) if len(parts) > 1 else part


def _source(written: str) -> Ref:
    if ":" in written:
        return git_ref(written)
    *kind, namespace, name = written.split("/") if "/" in written else ("", "")
    if not (namespace and name) or (kind and "/".join(kind) not in _SOURCE_KINDS):
        raise BadInput(
            f"--source: {written!r} is not NAMESPACE/NAME, a URL, or KIND/NAMESPACE/NAME "
            f"with one of {', '.join(_SOURCE_KINDS)}"
        )
    return (
        source_ref({"kind": kind[0], "name": name}, namespace)
        if kind
        else Ref(GIT_REPOSITORY, namespace, name)
    )
