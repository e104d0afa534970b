"""Groups files into releases, and infers the namespace that each release is for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.deployers.helm.chart import Chart, events_of, ref_of
from webhook.graph.refs import Ref
from webhook.lint.reading import Manifest, ManifestFile
from webhook.profiles.catalog import Catalog

# A file, or a list of trees: the entries of a folder, or the command's arguments.
Tree = ManifestFile | Sequence["Tree"]

# The namespace of the objects that name none, while the real one is being inferred.
_UNSET = "?"


class Release(NamedTuple):
    """The files that are checked together, as one Helm release."""

    files: list[ManifestFile]
    split_reason: str = ""  # the conflict for which the input was split into several releases

    @property
    def manifests(self) -> list[Manifest]:
        return [manifest for file in self.files for manifest in file.manifests]


def releases_in(tree: Tree, split_reason: str = "") -> Iterator[Release]:
    """Yield the tree as one release, or split it into its branches if two files define an object differently.

    Two versions or environments of a chart would otherwise hide each other's defects.
    """
    release = Release([file for file in _files(tree) if file.manifests], split_reason)
    conflict = _conflict(release)
    if conflict and not isinstance(tree, ManifestFile):
        for branch in tree:
            yield from releases_in(branch, conflict)
    elif release.files:
        yield release


def _files(tree: Tree) -> Iterator[ManifestFile]:
    if isinstance(tree, ManifestFile):
        yield tree
    else:
        for branch in tree:
            yield from _files(branch)


def _conflict(release: Release) -> str:
    """Name two files that define one object differently. Empty if there are none."""
    seen: dict[tuple[Ref, frozenset[str]], Manifest] = {}
    for manifest in release.manifests:
        # A chart may define a hook once for each event.
        ref = ref_of(manifest.body, "", {})
        first = seen.setdefault((ref, events_of(manifest.body)), manifest)
        if first.file != manifest.file and first.body != manifest.body:
            return f"{first.file} and {manifest.file} define {ref} differently"
    return ""


def likely_namespace(release: Release, catalog: Catalog) -> str:
    """The namespace for the objects that name none: the one that resolves most references to and from them.

    It has to be inferred, because `helm template -n x` writes `x` only where a template asks for it.
    """
    for file in release.files:
        if file.namespace:
            return file.namespace
    chart = Chart.of((manifest.body for manifest in release.manifests), _UNSET, {})
    namespaces: dict[tuple[str, str], list[str]] = {}
    for ref, _ in chart.bodies():
        namespaces.setdefault((ref.kind, ref.name), []).append(ref.namespace)
    votes: Counter[str] = Counter()
    for ref, body in chart.bodies():
        placed = {**body, "metadata": {**body["metadata"], "namespace": ref.namespace}}
        for link in catalog.node(ref.kind, placed, chart.kinds).links:
            kind, wanted, name = link.target
            if wanted == _UNSET and not chart.defines(link.target):
                votes.update(namespaces.get((kind, name), ()))
            elif not chart.defines(link.target) and chart.defines(Ref(kind, _UNSET, name)):
                votes[wanted] += 1
    del votes[""]
    return votes.most_common(1)[0][0] if votes else "default"
