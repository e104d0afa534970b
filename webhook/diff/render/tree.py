"""The roots that one revision's entry folder leads to, as far as they have been rendered."""

import posixpath
from collections.abc import Container, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from webhook.diff.render.argocd.entry import applies_entry, assumed_application
from webhook.diff.render.documents import ref_of
from webhook.diff.render.git import GitRevision, Repository
from webhook.diff.render.jobs import Job, Output, Renderer, Surroundings
from webhook.diff.render.model import (
    ARTIFACT_GENERATOR,
    GIT_REPOSITORY,
    HELM_CHART,
    HELM_REPOSITORY,
    INPUT_PROVIDER,
    OCI_REPOSITORY,
    OWN,
    Object,
    Reason,
    Unknown,
)
from webhook.diff.render.sources import Artifact, Sources, source_ref
from webhook.graph.fields import Json, mapping, text
from webhook.graph.refs import CONFIG_MAP, KUSTOMIZATION, SECRET, Ref

_DEFAULT_ROOT = Ref(KUSTOMIZATION, "flux-system", "flux-system")
DEFAULT_SOURCES = [Ref(kind, "flux-system", "flux-system") for kind in (GIT_REPOSITORY, OCI_REPOSITORY)]
# The kinds that decide what other roots apply.
_CONTEXT = (
    CONFIG_MAP,
    SECRET,
    GIT_REPOSITORY,
    OCI_REPOSITORY,
    ARTIFACT_GENERATOR,
    HELM_REPOSITORY,
    HELM_CHART,
    INPUT_PROVIDER,
)


@dataclass(eq=False)
class TreeNode:
    """A root in a `Tree`, below the one that applies it."""

    job: Job
    parent: "TreeNode | None"
    definition: Object | None
    output: Output | None  # None until it is rendered
    unknown: list[Unknown] = field(default_factory=list)  # about the roots that it applies

    @property
    def failure(self) -> Unknown | None:
        """Why its deployer could not build it, if it has been rendered."""
        cause = self.output.unknown[0] if self.output and self.output.objects is None else None
        return cause if cause and cause.reason == Reason.BROKEN_BUILD else None


class Tree:
    """One revision's roots: the one that applies the entry folder, those it applies, and so on.

    The caller repeats `walk`, rendering and `settle` until nothing changes.
    """

    def __init__(
        self,
        repository: Repository,
        revision: GitRevision,
        renderers: Mapping[str, Renderer],
        entry: str,
        sources: Sequence[Ref],
    ) -> None:
        self.revision, self.entry, self._renderers = revision, entry, renderers
        self._sources, self._named_sources = Sources(repository, revision), sources
        self._repository = repository
        self._rewound: dict[Ref, Sources] = {}
        self._assumed: dict[Ref, Object] = {}
        self._met: dict[Ref, Object] = {}
        self.own_sources: list[Ref] = []
        self.known: dict[Ref, Object] = {}
        self.nodes: dict[Ref, TreeNode] = {}
        self.is_for_argo_cd = False
        # The root that applies the entry, for when Git does not define it.
        self.live_root: Json | None = None
        # An earlier revision's roots, parents first. A walk follows these too, with those specs.
        self._outdated: Mapping[Ref, TreeNode] = {}

    def under_old_specs(self, outdated: Mapping[Ref, TreeNode]) -> Self:
        """A second tree of the same files, in which these roots are as an earlier revision has them."""
        other = copy(self)
        other._outdated = outdated
        return other

    @property
    def has_entry(self) -> bool:
        return self.entry in self.revision.folders

    def walk(self, earlier_sources: Sequence[Ref] = ()) -> None:
        """Find `nodes` anew, from the outputs that the renderer has by now.

        `earlier_sources` stood for this repository at the base. Each still does, unless this revision defines
        it.
        """
        self._met, self.known, self.own_sources = {}, dict(self._assumed), []
        find_root = self._root_application if self.is_for_argo_cd else self._root
        queue = [find_root()] if self.has_entry else []
        self.nodes = {node.job.ref: node for node in queue}
        self.own_sources += [ref for ref in earlier_sources if ref not in self.known]
        self._descend(queue)
        for ref, old in self._outdated.items():
            if ref not in self.nodes:
                self.nodes[ref] = self._node(ref, old.job.body, queue[0], old.definition)
                self._descend([self.nodes[ref]])

    def _descend(self, queue: list[TreeNode]) -> None:
        for node in queue:
            objects = (node.output and node.output.objects) or {}
            is_remote = node.job.cluster != OWN
            if not is_remote:
                context = {ref: each for ref, each in objects.items() if ref.kind in _CONTEXT}
                self._met |= context
                self.known |= context
            for ref, child in objects.items():
                if ref.kind in self._renderers:
                    queue += self._follow(node, child, is_remote)

    def settle(self) -> bool:
        """Whether the last walk found the same sources and variables that it had assumed.

        The next walk assumes those that it found.
        """
        refs = {
            *self._references(),
            *(ref for ref in self.known if ref.kind in (GIT_REPOSITORY, ARTIFACT_GENERATOR, INPUT_PROVIDER)),
        }
        settled = all(self._met.get(ref) == self._assumed.get(ref) for ref in refs)
        self._assumed = self._met
        return settled and not self._has_met_root()

    def _has_met_root(self) -> bool:
        """Whether the last walk began at an assumed Application, and has met the real one."""
        nodes = list(self.nodes.values())
        is_assumed = self.is_for_argo_cd and bool(nodes) and nodes[0].definition is None
        return is_assumed and self._root_application().definition is not None

    def rewind(self, root: Ref, commit: str) -> None:
        """From the next walk on, give one root the files of that commit."""
        self._rewound[root] = Sources(self._repository, self._repository.revision(commit))

    def wanted_names(self, charts: Container[Ref]) -> set[str]:
        """The names of the sources, ConfigMaps and Secrets that the roots refer to.

        Of the roots with a chart only these count, and only with what has not been rendered yet.
        """
        return {
            ref.name
            for root, node in self.nodes.items()
            for ref in node.job.references
            if not node.job.is_chart or (root in charts and ref not in self.known)
        }

    @property
    def files(self) -> Artifact:
        return self._sources.whole

    def _references(self) -> Iterator[Ref]:
        return (ref for node in self.nodes.values() for ref in node.job.references)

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

    def _root_application(self) -> TreeNode:
        """The Application that applies the entry: one that the last walk has met, or an assumed one."""
        self.own_sources = [*DEFAULT_SOURCES, *self._named_sources]
        around = self._surroundings(self._sources)
        definitions = (node.definition for node in self.nodes.values() if node.definition)
        if own := next((each for each in definitions if applies_entry(each, around)), None):
            return self._node(own.ref, own.body, None, own)
        assumed = self.live_root or assumed_application(self.entry)
        return self._node(ref_of(assumed), assumed, None, None)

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
            body = self._outdated[ref].job.body if ref in self._outdated else child.body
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
        renderer = self._renderers[ref.kind]
        job = renderer.job(ref, body, definition, self._surroundings(self._rewound.get(ref, self._sources)))
        return TreeNode(job, parent, definition, renderer.outputs.get(job.key))

    def _surroundings(self, sources: Sources) -> Surroundings:
        artifact = partial(sources.artifact, own=self.own_sources, known=self.known)
        return Surroundings(self.entry, self.known, artifact, sources.whole)


def _placed(ref: Ref, parent: Ref) -> Ref:
    return ref._replace(namespace=ref.namespace or parent.namespace)
