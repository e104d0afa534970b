"""What rendering returns, and what it raises."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from webhook.diff.render.documents import line_of_object
from webhook.formatting.remarks import Location
from webhook.graph.fields import Json
from webhook.graph.refs import Ref, is_kubernetes_kind

HELM_CHART = "HelmChart.source.toolkit.fluxcd.io"
HELM_REPOSITORY = "HelmRepository.source.toolkit.fluxcd.io"
GIT_REPOSITORY = "GitRepository.source.toolkit.fluxcd.io"
OCI_REPOSITORY = "OCIRepository.source.toolkit.fluxcd.io"
INPUT_PROVIDER = "ResourceSetInputProvider.fluxcd.controlplane.io"
ARTIFACT_GENERATOR = "ArtifactGenerator.source.extensions.fluxcd.io"

OWN = ""  # the cluster that the entry folder is for


def is_custom(kind: str) -> bool:
    """Whether the kind is neither Kubernetes' nor Flux's, so that an unknown operator may act on it."""
    return not is_kubernetes_kind(kind) and not kind.endswith(".toolkit.fluxcd.io")


def one_line(text: str) -> str:
    """The text on one line, without the terminal controls that a repository's text may hold."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


class RenderError(Exception):
    """Nothing can be compared. The text is one line that names the cause."""

    def __init__(self, cause: str) -> None:
        super().__init__(one_line(cause))


class UnknownRevision(RenderError):
    """The repository has no such commit."""


class IncompleteClone(RenderError):
    """A shallow or partial clone lacks a commit or a file."""


class MissingProgram(RenderError):
    def __init__(self, program: str, purpose: str) -> None:
        super().__init__(f"{program} is not on the PATH; install it to {purpose}")


class BrokenBuild(RenderError):
    """The change leaves a root that its deployer could not build."""


class Reason(StrEnum):
    """Why something is unknown."""

    OTHER_SOURCE = "other-source"
    OTHER_CLUSTER = "other-cluster"
    REMOTE_BASE = "remote-base"
    CHART = "chart"
    MISSING_VARIABLE = "missing-variable"
    ABSENT_VARIABLES = "absent-variables"  # their ConfigMap or Secret is not in Git
    ENCRYPTED = "encrypted"
    BROKEN_BUILD = "broken-build"
    DEFINED_TWICE = "defined-twice"
    UNCHECKED_PATHS = "unchecked-paths"
    FORCED = "forced"  # Flux recreates the object if the API server refuses the edit
    TEMPLATE = "template"  # a set's inputs or template, a plugin or Jsonnet
    NOT_IN_GIT = "not-in-git"  # only the cluster knows


class Unknown(NamedTuple):
    """Something that Git does not show."""

    root: Ref
    reason: Reason
    detail: str  # one line, with no value of a variable
    file: str
    object: Ref | None = None  # without one, the root may have objects that are not listed
    is_generator: bool = False  # all that is not listed is a ConfigMap or a Secret
    only_kind: str = ""  # it only casts doubt on the removal of an object of this kind, given with no group
    is_guess: bool = False  # the object, or else each of the root's, may not exist at all
    warns: bool = False  # it is told as a warning: a release is upgraded, and its chart is not rendered

    @property
    def subject(self) -> Ref:
        return self.object or self.root


@dataclass(frozen=True)
class Object:
    """One object, as its deployer would apply it. An expression with an unknown variable stays as written."""

    ref: Ref
    body: Json = field(repr=False)
    file: str
    written: Ref  # before substitution
    # Hashes of the unknown variables that the body uses, and that the name or namespace uses. Empty if none.
    unknown_body: str = field(repr=False)
    unknown_name: str = field(repr=False)
    file_content: bytes = field(repr=False)

    @property
    def identity(self) -> tuple[Ref, str]:
        """What is equal for the same object on both sides.

        `ref` is not enough, as an unknown `${NAME}` in it may differ between Kustomizations.
        """
        return self.ref, self.unknown_name if "${" in self.ref.path else ""

    @cached_property
    def location(self) -> Location:
        return Location(self.file, line_of_object(self.file_content, self.written))


class Root(NamedTuple):
    """A deployer's root at one revision, such as a Flux Kustomization, with the objects that it applies."""

    ref: Ref
    body: Json
    cluster: (
        str  # that it deploys to: `OWN`, the namespace and name of a kubeconfig, or Argo CD's name for it
    )
    parent: Ref | None  # the root that applies it; None for the entry's
    definition: Object | None  # its manifest; None for the entry's if Git lacks that, and `body` is assumed
    changed: bool  # the change can reach it, or it is on one side only
    objects: Mapping[Ref, Object] | None  # None if it was not rendered, or cannot be
    unknown: tuple[Unknown, ...]
    chart: str = ""  # the name of its chart, if that is known; for an Application, a word for each release
    is_chart: bool = False  # all that it applies comes from charts
    deleted_hooks: frozenset[Ref] = frozenset()  # not in `objects`: each sync deletes them once it succeeds

    @property
    def gaps(self) -> list[Unknown]:
        """The reasons why it may have objects of any kind beside `objects`."""
        return [each for each in self.unknown if not (each.object or each.is_generator or each.only_kind)]


class Side(NamedTuple):
    """One of the two revisions: the base or the head."""

    commit: str | None  # None for the working tree
    roots: Mapping[Ref, Root]  # parents come first

    def roots_in(self, cluster: str) -> list[Root]:
        return [each for each in self.roots.values() if each.cluster == cluster]

    def objects(self, cluster: str | None = None) -> Iterator[Object]:
        """All that is rendered for one cluster, or for any."""
        for root in self.roots.values() if cluster is None else self.roots_in(cluster):
            yield from (root.objects or {}).values()


class Difference(NamedTuple):
    """An object that a root has on one side only. Another root may have it on the other."""

    root: Ref
    object: Object
    cause: Location  # a changed file; the line counts on the side that has the object
    doubt: Unknown | None  # why it may be on the other side after all


class Comparison(NamedTuple):
    """The two revisions, and the objects that only one of them has."""

    base: Side
    head: Side
    removed: list[Difference]  # none has a doubt
    maybe_removed: list[Difference]  # each has one
    added: list[Difference]
    # From both sides: those that the change touches, and each root that cannot be rendered.
    unknown: list[Unknown]
    changed_files: frozenset[str]
