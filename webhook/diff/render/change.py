"""A change to a GitOps repository: two revisions, rendered as far as the change reaches or in full."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from webhook.diff.render.argocd.applications import ApplicationRenderer
from webhook.diff.render.argocd.entry import is_for_argo_cd
from webhook.diff.render.argocd.sets import ApplicationSetRenderer
from webhook.diff.render.charts.helm import Charts
from webhook.diff.render.comparison import compare, is_changed
from webhook.diff.render.git import GitRevision, Message, Repository, paths_under
from webhook.diff.render.jobs import Renderer
from webhook.diff.render.kustomizations import NAME_HASH, KustomizationRenderer
from webhook.diff.render.mentions import may_mention
from webhook.diff.render.model import BrokenBuild, Comparison, Difference, Object, RenderError
from webhook.diff.render.release_inputs import release_of
from webhook.diff.render.release_reach import roots_with_reached_releases
from webhook.diff.render.releases import ReleaseRenderer
from webhook.diff.render.resource_sets import ResourceSetRenderer
from webhook.diff.render.tree import Tree, TreeNode
from webhook.graph.fields import Json, dig, text
from webhook.graph.kinds import BUILT_IN
from webhook.graph.refs import CRD, HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET, ApiKind, Ref, namespace_ref
from webhook.graph.syncs import APPLICATION, APPLICATION_SET

# Each level of roots takes a round, and so does each link in a chain of variables.
_MAX_ROUNDS = 100
_MAX_REWINDS = 10


class Change:
    """Two revisions of a GitOps repository, which its methods render and compare.

    `entry` is the cluster's entry folder. A `head` of None is the working tree. `base` is compared with the
    result of merging the head into it.
    `sources` names further sources that stand for this repository. `kinds` says which kinds have no
    namespace. `fetch` allows charts, remote bases, and a partial clone's downloads.

    Any call may raise `RenderError`. No process or temporary file lasts between calls.
    """

    def __init__(
        self,
        entry: Path,
        base: str,
        head: str | None = None,
        *,
        sources: Sequence[Ref] = (),
        kinds: Mapping[str, ApiKind] = BUILT_IN,
        fetch: bool = False,
    ) -> None:
        self._repository = repository = Repository(entry.resolve(), fetch=fetch)
        kustomizations, charts = KustomizationRenderer(fetch=fetch), Charts(fetch=fetch)
        # By the kind of root. Each rendered object of such a kind is followed.
        self._renderers: dict[str, Renderer] = {
            KUSTOMIZATION: kustomizations,
            HELM_RELEASE: ReleaseRenderer(charts),
            RESOURCE_SET: ResourceSetRenderer(),
            APPLICATION: ApplicationRenderer(kustomizations, charts, fetch=fetch),
            APPLICATION_SET: ApplicationSetRenderer(),
        }
        self._kinds = kinds
        self._wanted: set[Ref] = set()
        self._going: set[Ref] = set()  # what may be deleted
        self._may_take_any = False
        self._reached: set[Ref] = set()  # the roots with a chart whose sources and values are wanted
        self._untried: dict[Ref, list[str]] = {}  # the commits that `_rewind_repaired` has left
        start, end = repository.commit(base), None if head is None else repository.commit(head)
        tip = end or repository.commit("HEAD")
        self._commits = (start, tip)
        # A head that was named and lies behind the base is a rollback, and is compared as it is.
        if repository.merge_base(start, tip) not in (None, start, end):
            after = repository.merged(start, end)
        else:
            after = repository.revision(end) if end else repository.working_tree()
        before = repository.revision(start)
        folder = entry.resolve().relative_to(repository.root).as_posix()
        self._base, self._head = (
            Tree(repository, one, self._renderers, _entry_in(one, other, folder), sources)
            for one, other in ((before, after), (after, before))
        )
        if not self._head.has_entry:
            raise RenderError(f"the entry {folder} is not a folder with files in {self._head.revision}")
        try:
            self.is_for_argo_cd = is_for_argo_cd(
                *((one.files, one.entry) for one in (self._head, self._base))
            )
        finally:
            repository.close()
        self._base.is_for_argo_cd = self._head.is_for_argo_cd = self.is_for_argo_cd

    def render_changed(self) -> Comparison:
        """Compare the revisions. A root that the change cannot reach may have no `objects`."""
        return self._render(self._head)

    def render_all(self) -> Comparison:
        """Compare, and render the unchanged roots too, but not their charts. Nothing is built twice."""
        return self._render(self._head, everything=True)

    def render_mentions(self, objects: Iterable[Ref], kinds: Collection[str]) -> Comparison:
        """Compare, and also render each unchanged root that may have or name one of `objects`.

        So is each that may have an object of one of `kinds`, which are given without their groups.
        """
        names = {NAME_HASH.sub("", ref.name) for ref in objects}
        unrendered = (node for node in self._base.nodes.values() if node.output is None)
        self._wanted |= {node.job.ref for node in unrendered if may_mention(node.job, names, kinds)}
        return self._render(self._head)

    def include_charts_under(self, going: Iterable[Ref]) -> None:
        """From now on, also render the unchanged charts that the deletes of these objects may take."""
        self._going.update(going)
        # Any chart may hold instances of a CRD, which go with it or lose their operator.
        self._may_take_any = any(ref.kind == CRD for ref in self._going)

    def removed_under_old_specs(self, roots: Collection[Ref]) -> list[Difference]:
        """What these roots lose if they read the head's files with the base's specs.

        One that has left Git but still runs does that for good. Any other does until its parent updates it.
        """
        outdated = {
            ref: node
            for ref, node in self._base.nodes.items()
            if ref in roots and self._reads_changed_file(node)
        }
        if not outdated:
            return []
        found = self._render(self._head.under_old_specs(outdated))
        # Flux prunes only after an apply that succeeds.
        pruning = outdated.keys() - {each.root for each in found.added if self._is_rejected(each.object)}
        return [each for each in found.removed if each.root in pruning]

    def _is_rejected(self, found: Object) -> bool:
        """Whether the API server is sure to refuse the object: it lacks a namespace, or a substitution."""
        kind, namespace, name = found.ref
        known = self._kinds.get(kind)
        needs_namespace = known.namespaced if known else kind.endswith(".toolkit.fluxcd.io")
        # Roles and bindings may have nearly any name.
        is_misnamed = "${" in name and not kind.endswith(".rbac.authorization.k8s.io")
        return (needs_namespace and not namespace) or (is_misnamed and not found.unknown_name)

    def _reads_changed_file(self, node: TreeNode) -> bool:
        before, after = self._base.revision.blobs, self._head.revision.blobs
        if node.job.ref.kind == APPLICATION_SET:  # Its generators see files come and go.
            return before != after
        return any(before.get(file) != after.get(file) for file in node.job.build.originals)

    def apply_entry_with(self, root: Json) -> None:
        """Use a live Kustomization or Application for the entry, where Git does not define one."""
        self._base.live_root = self._head.live_root = root

    def base_contains(self, commit: str) -> bool:
        """Whether a commit is the base, or one of its ancestors."""
        return self._repository.is_ancestor(commit, self._base.revision.commit or "HEAD")

    def messages(self) -> list[Message]:
        """The messages of the commits that the change brings."""
        return self._repository.messages(*self._commits)

    def is_unchanged_since(self, file: str, lines: str, other_file: str) -> bool:
        """Whether the base's history shows that such `lines` of a file are as old as another file."""
        last = self._repository.history(self._commits[0], file, lines)[:1]
        first = self._repository.history(self._commits[0], other_file)[-1:]
        return bool(last and first) and self._repository.is_ancestor(last[0], first[0])

    @property
    def entry(self) -> str:
        """The base's entry folder, from the repository's root."""
        return self._base.entry

    def _render(self, head: Tree, *, everything: bool = False) -> Comparison:
        # Under an old spec a root may name files that have gone, which is no fault of the change.
        is_merged = head is self._head
        try:
            for _ in range(_MAX_ROUNDS):
                if not (unrendered := self._unrendered(head, everything)):
                    if not self._base.settle() & head.settle() or (is_merged and self._rewind_repaired()):
                        continue
                    if is_merged:
                        self._raise_if_broken()
                    unrendered = self._reached_charts(head)
                    if self._want_what_charts_read(head, unrendered):
                        continue
                    if not unrendered:
                        return compare(self._base, head, self._kinds)
                for kind, renderer in self._renderers.items():
                    renderer.render(node.job for node in unrendered if node.job.ref.kind == kind)
        finally:
            self._repository.close()
        raise RenderError(
            "the Kustomizations or Applications have no end: each leads to a new one, or to other variables"
        )

    def _unrendered(self, head: Tree, everything: bool) -> list[TreeNode]:
        """The roots to render next.

        Those that may define roots, sources or variables come first. Only once both trees are
        complete is it known which others the change reaches.
        """
        self._base.walk()
        head.walk(self._base.own_sources)
        nodes = [node for tree in (self._base, head) for node in tree.nodes.values() if not node.job.is_chart]
        names = self._base.wanted_names(self._reached) | head.wanted_names(self._reached)
        self._wanted |= {
            node.job.ref
            for node in nodes
            if node.parent is None
            or node.job.build.blocker
            or node.job.matches.may_extend_tree
            or not names.isdisjoint(node.job.matches.names)
        }
        unrendered = [node for node in nodes if node.output is None]
        if not any(node.job.ref in self._wanted for node in unrendered):
            refs = (node.job.ref for node in nodes)
            self._wanted |= {ref for ref in refs if everything or is_changed(ref, self._base, head)}
        return [node for node in unrendered if node.job.ref in self._wanted]

    def _reached_charts(self, head: Tree) -> list[TreeNode]:
        """The unrendered roots with a chart that changes, may make further roots, or may be deleted."""
        return [
            node
            for tree in (self._base, head)
            for ref, node in tree.nodes.items()
            if node.job.is_chart and node.output is None
            if self._may_take_any
            or node.job.matches.may_extend_tree
            or is_changed(ref, self._base, head)
            or self._may_go(node)
        ]

    def _may_go(self, node: TreeNode) -> bool:
        ref = node.job.ref
        spaces = [ref.namespace, text(node.job.body, "spec", "destination", "namespace")]
        if ref.kind == HELM_RELEASE:
            spaces.append(release_of(ref, node.job.body).namespace)
        takers = (ref, *map(namespace_ref, spaces))
        return not self._going.isdisjoint(takers) or (node.parent is not None and self._may_go(node.parent))

    def _want_what_charts_read(self, head: Tree, charts: list[TreeNode]) -> bool:
        """Ask for the sources and values of these roots, and for further releases. True if any is new."""
        roots = set(roots_with_reached_releases(self._base, head)) - self._wanted
        reached = {node.job.ref for node in charts} - self._reached
        self._wanted |= roots
        self._reached |= reached
        return bool(roots or reached)

    def _rewind_repaired(self) -> bool:
        """Try earlier files for each root that builds only in the head. True if any was tried.

        The cluster has what it last built, so the repair prunes all that has left Git since then.
        """
        tried = False
        for ref, node in self._base.nodes.items():
            repaired = self._head.nodes.get(ref)
            if not node.failure or (repaired and repaired.failure):
                continue
            if ref not in self._untried:
                builds = (node.job.build, *([repaired.job.build] if repaired else []))
                paths = {path for build in builds for path in (build.folder or ".", *build.originals)}
                earlier = self._repository.before_changes(self._commits[0], paths, _MAX_REWINDS)
                self._untried[ref] = [*earlier, self._commits[0]]  # if none builds, it is the base's own
            if self._untried[ref]:
                self._base.rewind(ref, self._untried[ref].pop(0))
                tried = True
        return tried

    def _raise_if_broken(self) -> None:
        """Raise if the head's entry, or a root that the change reaches, does not build.

        Any other broken build is only reported as unknown.
        """
        for ref, node in self._head.nodes.items():
            is_applied = is_changed(ref, self._base, self._head) and not dig(node.job.body, "spec", "suspend")
            if (cause := node.failure) and (is_applied or node.parent is None):
                raise BrokenBuild(f"{ref} does not build in {self._head.revision}: {cause.detail}")


def _entry_in(revision: GitRevision, other: GitRevision, entry: str) -> str:
    """The entry folder in one revision, which is another folder if the change moves it.

    That is the one whose files, which the other revision lacks, have most names in common with the entry's.
    """
    if entry in revision.folders:
        return entry
    names = [path.removeprefix(entry) for path in paths_under(other.paths, entry)]
    own = sorted(revision.blobs.keys() - other.blobs.keys())
    folders = Counter(path.removesuffix(name) for path in own for name in names if path.endswith(name))
    return max(folders, key=folders.__getitem__, default=entry)
