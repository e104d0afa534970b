"""Finds the unchanged roots whose HelmReleases a change may reach all the same, through what they read."""

import json
import posixpath
from collections.abc import Iterator

from webhook.diff.render.documents import searchable
from webhook.diff.render.kustomizations import NAME_HASH
from webhook.diff.render.mentions import ASKS_FOR_ROOTS, may_make_roots, may_mention
from webhook.diff.render.model import HELM_CHART
from webhook.diff.render.tree import Tree
from webhook.graph.refs import CONFIG_MAP, SECRET, Ref


def roots_with_reached_releases(base: Tree, head: Tree) -> Iterator[Ref]:
    """A release reads its source, its ConfigMaps and Secrets, and perhaps a chart in this repository.

    One that makes roots may read any file through those.
    """
    files = {path for path, _ in base.revision.blobs.items() ^ head.revision.blobs.items()}
    has_chart = any(_is_in_chart(path, tree) for path in files for tree in (base, head))
    has_chart = has_chart or _has_chart_of_roots(head)
    changed = {
        ref
        for ref in base.known.keys() | head.known.keys()
        if ref.kind == HELM_CHART
        or (ref in base.known and base.known[ref].body) != (ref in head.known and head.known[ref].body)
    }
    holders = {NAME_HASH.sub("", ref.name) for ref in changed if ref.kind in (CONFIG_MAP, SECRET)}
    sources = {ref.name for ref in changed if ref.kind not in (CONFIG_MAP, SECRET)}
    file_names = set(map(posixpath.basename, files))
    for ref, node in head.nodes.items():
        job = node.job
        if node.output or job.is_chart:
            continue
        whole = "\n".join((json.dumps(job.body.get("spec")), *map(searchable, job.build.files.values())))
        names = (holders if "valuesFrom" in whole else set()) | sources
        if ("HelmRelease" in whole or "HelmChart" in whole) and (
            (has_chart and any(kind in whole for kind in ("GitRepository", "Bucket", "ExternalArtifact")))
            or ("valuesFile" in whole and any(name in whole for name in file_names))
            or ASKS_FOR_ROOTS.search(whole)
            or (names and may_mention(job, names, ()))
        ):
            yield ref


def _has_chart_of_roots(tree: Tree) -> bool:
    markers = (path for path in tree.revision.paths if f"/{path}".endswith("/Chart.yaml"))
    folders = (marker.removesuffix("Chart.yaml") + "templates" for marker in markers)
    return any(
        may_make_roots(tree.files.read(path)) for one in folders for path in tree.files.files_under(one)
    )


def _is_in_chart(path: str, tree: Tree) -> bool:
    parts = path.split("/")
    markers = ("/".join((*parts[:depth], "Chart.yaml")) for depth in range(len(parts)))
    return path.endswith(".tgz") or any(marker in tree.revision.blobs for marker in markers)
