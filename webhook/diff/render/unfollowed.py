"""The folders that a ResourceSet's Kustomizations or Argo CD's Applications may apply.

Their templates and sources are not evaluated. Each folder that one of their paths can match is built as it
stands, to see what a change takes out of it.
"""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from webhook.diff.render.jobs import Output
from webhook.diff.render.kustomizations import KustomizationRenderer
from webhook.diff.render.model import ARGO_ROOTS, RESOURCE_SET, Object
from webhook.diff.render.templates import EXPRESSION, filled_in, text_of
from webhook.diff.render.tree import Tree
from webhook.graph.refs import KUSTOMIZATION

_READERS = (RESOURCE_SET, *ARGO_ROOTS)
_PATH = re.compile(r"""(?:^[ -]*|[{,] *)path: *["']?((?:<<.*?>>|\$?\{+.*?\}+|[^\s"',}])+)""", re.MULTILINE)


class FolderChange(NamedTuple):
    """A changed folder that `reader` may apply."""

    reader: Object
    folder: str
    removed: list[Object]  # empty if the folder does not build
    edited: list[tuple[Object, Object]]  # as in the base, and as in the head


def changed_folders(base: Tree, head: Tree, renderer: KustomizationRenderer) -> Iterator[FolderChange]:
    outputs = (node.output for node in base.nodes.values())
    queue = [(each, each) for output in outputs for each in _objects(output) if each.ref.kind in _READERS]
    seen: set[str] = set()
    # The objects in such a folder may name further folders. They count for the first reader.
    for reader, naming in queue:
        folders = sorted(set(_folders_named_by(naming, base)) - seen)
        seen.update(folders)
        pairs = [
            (
                renderer.plain_job(reader, folder, base.own_files),
                renderer.plain_job(reader, folder, head.own_files),
            )
            for folder in folders
        ]
        pairs = [(old, new) for old, new in pairs if old.key != new.key or old.matches.may_extend_tree]
        renderer.render(job for pair in pairs for job in pair if job.key not in renderer.outputs)
        for old, new in pairs:
            before, after = renderer.outputs[old.key], renderer.outputs[new.key]
            queue += [
                (reader, each) for each in _objects(before) if each.ref.kind in (*_READERS, KUSTOMIZATION)
            ]
            if old.key != new.key:
                is_broken = after.objects is None and old.build.folder in head.revision.folders
                kept = after.objects or {}
                removed = [] if is_broken else [each for each in _objects(before) if each.ref not in kept]
                edited = [(each, kept[each.ref]) for each in _objects(before) if each.ref in kept]
                yield FolderChange(reader, old.build.folder, removed, edited)


def _objects(output: Output | None) -> list[Object]:
    return list(((output and output.objects) or {}).values())


def _folders_named_by(reader: Object, tree: Tree) -> Iterator[str]:
    for written in _PATH.findall(text_of(reader)):
        for path in filled_in(written, reader):
            names = posixpath.normpath(EXPRESSION.sub("*", path).lstrip("/")).split("/")
            # A path that is all template would match every folder of the repository.
            if set(names) != {"*"}:
                yield from (
                    folder
                    for folder in tree.revision.folders
                    if len(own := folder.split("/")) == len(names) and all(map(fnmatchcase, own, names))
                )
