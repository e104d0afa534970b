"""The Kustomizations that one revision's entry folder leads to, as far as they have been rendered."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from webhook.diff.render.documents import ref_of, searchable
from webhook.diff.render.git import GitRevision, Repository
from webhook.diff.render.inputs import Build, Gap, plan_build
from webhook.diff.render.model import (
    ARTIFACT_GENERATOR,
    GIT_REPOSITORY,
    OCI_REPOSITORY,
    Object,
    Reason,
    Unknown,
)
from webhook.diff.render.objects import Job, Output, Renderer
from webhook.diff.render.sources import Artifact, Sources, address, source_ref
from webhook.diff.render.substitution import VARIABLE, holders_of, variables_of
from webhook.graph.fields import Json, mapping, text, texts
from webhook.graph.refs import CONFIG_MAP, KUSTOMIZATION, SECRET, Ref

_DEFAULT_ROOT = Ref(KUSTOMIZATION, "flux-system", "flux-system")
DEFAULT_SOURCES = [Ref(kind, "flux-system", "flux-system") for kind in (GIT_REPOSITORY, OCI_REPOSITORY)]
# The kinds that decide what other Kustomizations apply.
_CONTEXT = (CONFIG_MAP, SECRET, GIT_REPOSITORY, OCI_REPOSITORY, ARTIFACT_GENERATOR)
_EXTENDS_TREE = re.compile(
    r"""kustomize\.toolkit\.fluxcd\.io\\?/v\d|ArtifactGenerator|kind["']?\s*:\s*["']?Application"""
)
_DEFINES_CONTEXT = re.compile(
    r"""apiVersion["']?\s*:\s*["']?(?:v1\b|source\.toolkit)|configMapGenerator|secretGenerator"""
)
_NAME = re.compile(r"""name["']?\s*:\s*["']?([\w.-]+)""")
_NAME_PIECE = re.compile(r"""(?i:name(?:prefix|suffix)\W+?|\$\{\w+:?[-=+])(\w[\w.-]*)""")
_WORD = re.compile(r"\w[\w.-]*")


class TextMatches(NamedTuple):
    """What a text search finds in a build's files, unrendered. A false match only costs a needless build."""

    may_extend_tree: bool
    names: frozenset[str]  # of the ConfigMaps, Secrets and sources that it may define
    variables: frozenset[str]


@dataclass(eq=False)
class TreeNode:
    """A Flux Kustomization in a `Tree`, below the one that applies it."""

    job: Job
    parent: "TreeNode | None"
    definition: Object | None
    matches: TextMatches
    output: Output | None  # None until it is rendered
    unknown: list[Unknown] = field(default_factory=list)  # about the Kustomizations that it applies

    @property
    def failure(self) -> Unknown | None:
        """Why Flux could not build it, if it has been rendered."""
        cause = self.output.unknown[0] if self.output and self.output.objects is None else None
        return cause if cause and cause.reason == Reason.BROKEN_BUILD else None

    def may_mention(self, names: Collection[str], kinds: Collection[str]) -> bool:
        """Whether it may have an object of one of these kinds, or one that has or refers to such a name.

        A name can be put together, so a variable, a default, a prefix or a suffix within it counts too.
        """
        job = self.job
        whole = "\n".join((json.dumps(job.body.get("spec")), *map(searchable, job.build.files.values())))
        values = job.variables.values if job.variables else {}
        pieces = {values[name].text for name in self.matches.variables if name in values}
        pieces |= set(_NAME_PIECE.findall(whole))
        words = set(_WORD.findall(whole))
        return not (words | pieces).isdisjoint(kinds) or any(
            words.issuperset(_WORD.findall(name)) or any(piece in name for piece in pieces if piece)
            for name in names
        )


class Tree:
    """One revision's Kustomizations: the one that applies the entry folder, those it applies, and so on.

    The caller repeats `walk`, rendering and `settle` until nothing changes.
    """

    def __init__(
        self,
        repository: Repository,
        revision: GitRevision,
        renderer: Renderer,
        entry: str,
        sources: Sequence[Ref],
        *,
        fetch: bool,
    ) -> None:
        self.revision, self.entry, self._renderer, self._fetch = revision, entry, renderer, fetch
        self._sources, self._named_sources = Sources(repository, revision), sources
        self._repository = repository
        self._rewound: dict[Ref, Sources] = {}
        self._plans: dict[tuple[Artifact | None, str], tuple[Build, TextMatches]] = {}
        self._assumed: dict[Ref, Object] = {}
        self._met: dict[Ref, Object] = {}
        self.own_sources: list[Ref] = []
        self.known: dict[Ref, Object] = {}
        self.nodes: dict[Ref, TreeNode] = {}
        # The Kustomization that applies the entry, for when Git does not define it.
        self.live_root: Json | None = None
        # An earlier revision's Kustomizations, parents first. A walk follows these too, with those specs.
        self.outdated: dict[Ref, TreeNode] = {}

    @property
    def has_entry(self) -> bool:
        return self.entry in self.revision.folders

    def walk(self, earlier_sources: Sequence[Ref] = ()) -> None:
        """Find `nodes` anew, from the outputs that the renderer has by now.

        `earlier_sources` stood for this repository at the base. Each still does, unless this revision defines
        it.
        """
        self._met, self.known, self.own_sources = {}, dict(self._assumed), []
        queue = [self._root()] if self.has_entry else []
        self.nodes = {node.job.ref: node for node in queue}
        self.own_sources += [ref for ref in earlier_sources if ref not in self.known]
        self._descend(queue)
        for ref, old in self.outdated.items():
            if ref not in self.nodes:
                self.nodes[ref] = self._node(ref, old.job.body, queue[0], old.definition)
                self._descend([self.nodes[ref]])

    def _descend(self, queue: list[TreeNode]) -> None:
        for node in queue:
            objects = (node.output and node.output.objects) or {}
            is_remote = bool(mapping(node.job.body, "spec", "kubeConfig"))
            if not is_remote:
                context = {ref: each for ref, each in objects.items() if ref.kind in _CONTEXT}
                self._met |= context
                self.known |= context
            for ref, child in objects.items():
                if ref.kind == KUSTOMIZATION:
                    queue += self._follow(node, child, is_remote)

    def settle(self) -> bool:
        """Whether the last walk found the same sources and variables that it had assumed.

        The next walk assumes those that it found.
        """
        refs = {
            *self._references(),
            *(ref for ref in self.known if ref.kind in (GIT_REPOSITORY, ARTIFACT_GENERATOR)),
        }
        settled = all(self._met.get(ref) == self._assumed.get(ref) for ref in refs)
        self._assumed = self._met
        return settled

    def rewind(self, kustomization: Ref, commit: str | None) -> None:
        """From the next walk on, give one Kustomization the files of an earlier commit. None undoes that."""
        earlier = commit and Sources(self._repository, self._repository.revision(commit))
        self._rewound[kustomization] = earlier or self._sources

    def wanted_names(self) -> set[str]:
        """The names of the sources, ConfigMaps and Secrets that the Kustomizations refer to."""
        return {ref.name for ref in self._references()}

    def job_for(self, reader: Object, folder: str) -> Job:
        """A plain build of one of this repository's folders, on behalf of an object that names it."""
        spec = {"path": folder}
        build = self._plan(
            self._sources.artifact(self.own_sources[0], self.own_sources, {}), reader.ref, spec
        )
        return Job(reader.ref, {"spec": spec}, reader.file, build, None, (build.digest,), reader.ref, "")

    def _references(self) -> Iterator[Ref]:
        for node in self.nodes.values():
            yield node.job.source
            yield from holders_of(node.job.body, node.job.ref.namespace)

    def _root(self) -> TreeNode:
        """The Kustomization that applies the entry folder.

        The folder is first built under an assumed one. If that shows the real one, as after `flux bootstrap`,
        that is used.
        """
        source = {"kind": "GitRepository", "name": "flux-system"}
        assumed: Json = {
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
            "kind": "Kustomization",
            "metadata": {"name": _DEFAULT_ROOT.name, "namespace": _DEFAULT_ROOT.namespace},
            "spec": {"path": self.entry, "prune": True, "sourceRef": source},
        }
        self.own_sources = [*DEFAULT_SOURCES, *self._named_sources]
        if self.live_root:
            assumed = self.live_root
            self.own_sources.insert(
                0, source_ref(mapping(assumed, "spec", "sourceRef"), ref_of(assumed).namespace)
            )
        plain = self._node(ref_of(assumed), assumed, None, None)
        objects = (plain.output and plain.output.objects) or {}
        own = [each for ref, each in objects.items() if ref.kind == KUSTOMIZATION and self._is_entry(each)]
        definition = next((each for each in own if each.ref == _DEFAULT_ROOT), own[0] if own else None)
        definition = definition or objects.get(_DEFAULT_ROOT)
        if definition is None:
            return plain
        spec, ref = mapping(definition.body, "spec"), _placed(definition.ref, _DEFAULT_ROOT)
        self.own_sources = [source_ref(mapping(spec, "sourceRef"), ref.namespace), *self._named_sources]
        body = definition.body | {"spec": spec | ({"path": self.entry} if own else {})}
        return self._node(ref, body, None, definition)

    def _is_entry(self, kustomization: Object) -> bool:
        """Whether it applies the entry folder. `flux-system` is taken to if its path has a variable."""
        path = posixpath.normpath(text(kustomization.body, "spec", "path").lstrip("/"))
        if "${" in path and kustomization.ref == _DEFAULT_ROOT:
            return True
        source = source_ref(mapping(kustomization.body, "spec", "sourceRef"), kustomization.ref.namespace)
        return path == self.entry and (self.entry != "." or source in self.own_sources)

    def _follow(self, parent: TreeNode, child: Object, is_remote: bool) -> list[TreeNode]:
        ref = _placed(child.ref, parent.job.ref)
        if is_remote:
            detail = f"{ref} runs in another cluster, with that cluster's sources"
            parent.unknown.append(
                Unknown(parent.job.ref, Reason.OTHER_CLUSTER, detail, child.file, child.ref)
            )
            return []
        first = self.nodes.get(ref)
        if first is None:
            body = self.outdated[ref].job.body if ref in self.outdated else child.body
            self.nodes[ref] = self._node(ref, body, parent, child)
            return [self.nodes[ref]]
        is_own_definition = first is parent and first.parent is None
        if not is_own_definition and first.job.body.get("spec") != child.body.get("spec"):
            detail = f"{ref} is defined twice, with different specs; the one in {first.job.file} was rendered"
            parent.unknown.append(
                Unknown(parent.job.ref, Reason.DEFINED_TWICE, detail, child.file, child.ref)
            )
        return []

    def _node(self, ref: Ref, body: Json, parent: TreeNode | None, definition: Object | None) -> TreeNode:
        spec = mapping(body, "spec")
        source = source_ref(mapping(spec, "sourceRef"), ref.namespace)
        artifact = self._rewound.get(ref, self._sources).artifact(source, self.own_sources, self.known)
        written = json.dumps([spec, source, None if artifact else address(self.known.get(source))])
        if (artifact, written) not in self._plans:
            build = self._plan(artifact, source, spec)
            self._plans[artifact, written] = build, _matches_of(build)
        build, matches = self._plans[artifact, written]
        inherited = definition.unknown_body if definition else ""
        variables = variables_of(body, ref.namespace, inherited, self.known)
        file = definition.file if definition else self.entry
        key = (ref, written, file, inherited, build.digest, variables and variables.digest(matches.variables))
        job = Job(ref, body, file, build, variables, key, source, inherited)
        return TreeNode(job, parent, definition, matches, self._renderer.outputs.get(key))

    def _plan(self, artifact: Artifact | None, source: Ref, spec: Json) -> Build:
        paths = (source.path, text(spec, "path"), *texts(spec, "components"))
        if unresolved := next((path for path in paths if "${" in path), None):
            detail = f"its source or path depends on an unknown variable: {unresolved}"
            return Build("", blocker=Gap(Reason.MISSING_VARIABLE, detail, ""))
        if artifact is None:
            url, pinned = address(self.known.get(source))
            where = f" ({' '.join(map(str, (url, *pinned.values())))})" if url else ""
            detail = f"its source, {source}{where}, is not known to be this repository"
            return Build("", blocker=Gap(Reason.OTHER_SOURCE, detail, ""))
        return plan_build(artifact, spec, fetch=self._fetch)


def may_extend_tree(job: Job) -> bool:
    return _matches_of(job.build).may_extend_tree


def _placed(ref: Ref, parent: Ref) -> Ref:
    return ref._replace(namespace=ref.namespace or parent.namespace)


def _matches_of(build: Build) -> TextMatches:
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
