"""Finds the changed file, and its line, that explains why only one of two revisions has an object."""

import posixpath
from collections.abc import Iterator
from typing import Any

from webhook.diff.render.documents import find_object, line_of_entry, ref_of
from webhook.diff.render.ignore import IGNORE_FILE
from webhook.diff.render.inputs import Build, Listing
from webhook.diff.render.model import Object
from webhook.diff.render.overlay import FILE_NAMES
from webhook.diff.render.substitution import VARIABLE
from webhook.diff.render.tree import Tree, TreeNode
from webhook.formatting.remarks import Location
from webhook.graph.fields import dig, mapping, texts
from webhook.graph.refs import Ref
from webhook.manifests.documents import BadYaml, read_file

_NAMING_FIELDS = ("namespace", "targetNamespace", "namePrefix", "nameSuffix")


class Causes:
    """Finds the cause for each object that is in the tree `here` and not in `there`."""

    def __init__(self, here: Tree, there: Tree, changed_files: frozenset[str]) -> None:
        self._here, self._there, self._changed = here, there, changed_files
        self._asked: set[tuple[Ref, Ref]] = set()
        self._answers: dict[tuple[Ref, Ref | None], Location | None] = {}

    def of(self, node: TreeNode, found: Object) -> Location:
        """The likeliest cause for an object that `node` applies, or else the object's own place."""
        # All the objects of a root that is not there have one cause.
        key = (node.job.ref, found.ref if node.job.ref in self._there.nodes else None)
        if key not in self._answers:
            self._asked.clear()
            self._answers[key] = next(self._suspects(node, found, is_absent=True), None)
        return self._answers[key] or found.location

    def _suspects(self, node: TreeNode, found: Object, *, is_absent: bool) -> Iterator[Location]:
        """The changes that may explain why the object `is_absent` there, or else why its body differs.

        The likeliest comes first.
        """
        if (node.job.ref, found.ref) in self._asked:
            return
        self._asked.add((node.job.ref, found.ref))
        other = self._there.nodes.get(node.job.ref)
        if other is None:
            yield from self._of_definition(node, is_absent=True)
            return
        ours, theirs = node.job.build, other.job.build
        for listing in _listings_lost(ours, theirs, found):
            yield from self._of_listing(node, other, listing)
        if found.file in self._changed and _was_edited(found, theirs, is_absent):
            yield found.location
        in_question = found.written.path if is_absent else found.file_content.decode(errors="replace")
        yield from self._of_variables(node, other, {name for name, _ in VARIABLE.findall(in_question)})
        if _naming(node.job.body.get("spec")) != _naming(other.job.body.get("spec")):
            yield from self._of_definition(node, is_absent=False)
        yield from self._of_settings(ours, theirs, found)
        if node.job.body.get("spec") != other.job.body.get("spec"):
            yield from self._of_definition(node, is_absent=False)
        yield from self._of_variables(node, other, set(node.job.matches.variables))
        for ref in node.job.references if node.job.is_chart else ():
            yield from self._of_context(ref)
        files = (found.file, *ours.originals, *theirs.originals)
        yield from (Location(file) for file in files if file in self._changed)

    def _of_definition(self, node: TreeNode, *, is_absent: bool) -> Iterator[Location]:
        """Why the root itself is absent there, or has another spec."""
        if node.definition:
            yield from self._suspects(node.parent or node, node.definition, is_absent=is_absent)
            if node.definition.file in self._changed:
                yield node.definition.location

    def _of_context(self, ref: Ref) -> Iterator[Location]:
        """Why a source differs, or a ConfigMap or Secret that holds variables."""
        ours, theirs = self._here.known.get(ref), self._there.known.get(ref)
        if ours and (not theirs or ours.body != theirs.body):
            for node in self._here.nodes.values():
                if node.output and ref in (node.output.objects or ()):
                    yield from self._suspects(node, ours, is_absent=not theirs)
        elif theirs and not ours and theirs.file in self._changed:
            yield Location(theirs.file)

    def _of_variables(self, node: TreeNode, other: TreeNode, names: set[str]) -> Iterator[Location]:
        ours, theirs = (each.job.variables.values if each.job.variables else {} for each in (node, other))
        for name in sorted(names):
            if ours.get(name) != theirs.get(name):
                for value in filter(None, (ours.get(name), theirs.get(name))):
                    if value.holder:
                        yield from self._of_context(value.holder)
                yield from self._of_definition(node, is_absent=False)

    def _of_listing(self, node: TreeNode, other: TreeNode, listing: Listing) -> Iterator[Location]:
        """Why a file that is listed here is not listed there."""
        ours, theirs = node.job.build, other.job.build
        if listing.parent in self._changed:
            yield Location(listing.parent, line_of_entry(ours.originals[listing.parent], listing.written))
        from_spec = listing.written and not listing.parent
        moved = (ours.folder, node.job.references[:1]) != (theirs.folder, other.job.references[:1])
        is_unlisted = listing.written not in texts(other.job.body, "spec", "components")
        if moved or (from_spec and (is_unlisted or listing.file in self._there.revision.blobs)):
            yield from self._of_definition(node, is_absent=False)
        if listing.file in self._changed and listing.file not in self._there.revision.blobs:
            yield Location(listing.file)
        # Flux's scan no longer finds the file: it is ignored, or a kustomization.yaml has come above it.
        for file in sorted(self._changed):
            folder, name = posixpath.split(file)
            if name in (IGNORE_FILE, *FILE_NAMES) and listing.file.startswith(f"{folder}/".lstrip("/")):
                yield Location(file)
        for ref in self._here.known:
            if ref.kind.endswith("fluxcd.io"):
                yield from self._of_context(ref)

    def _of_settings(self, ours: Build, theirs: Build, found: Object) -> Iterator[Location]:
        """The changed kustomization.yaml files, patches and generators' data, the likeliest first."""
        ranked = []
        for listing in (*ours.listings, *theirs.listings):
            is_settings = posixpath.basename(listing.file) in FILE_NAMES
            if listing.file in self._changed and (is_settings or not listing.has_objects):
                versions = [build.originals.get(listing.file, b"") for build in (ours, theirs)]
                here, there = (set(version.splitlines()) for version in versions)
                renames = is_settings and len({_naming(_first(version)) for version in versions}) > 1
                is_above = found.file in ours.reached_from(
                    listing.parent if not is_settings else listing.file
                )
                names_it = any(found.written.name.encode() in line for line in here ^ there)
                ranked.append((not (renames and is_above), not names_it, not is_above, listing.file))
        for *_, file in sorted(ranked):
            yield Location(file)


def _listings_lost(ours: Build, theirs: Build, found: Object) -> list[Listing]:
    """The listings that lead to the object's file here and are not there, from the top down."""
    kept = {(listing.parent, listing.file) for listing in theirs.listings}
    lost = [
        listing
        for listing in ours.listings
        if (listing.parent, listing.file) not in kept and found.file in ours.reached_from(listing.file)
    ]
    below = {listing.file for listing in lost}
    # Where overlays share a base, the object's own is the one that names its namespace.
    namespace = found.ref.namespace.encode()
    return sorted(lost, key=lambda each: (each.parent in below, namespace not in ours.originals[each.file]))


def _was_edited(found: Object, theirs: Build, is_absent: bool) -> bool:
    here, there = (
        find_object(content, found.written)
        for content in (found.file_content, theirs.originals.get(found.file, b""))
    )
    is_generated = here is not None and "kind" not in here
    return ref_of(here) != ref_of(there) if is_absent and not is_generated else here != there


def _first(content: bytes) -> Any:
    try:
        return dig(read_file(content), "0")
    except BadYaml:
        return None


def _naming(settings: Any) -> str:
    return repr([mapping(settings).get(name) for name in _NAMING_FIELDS])
