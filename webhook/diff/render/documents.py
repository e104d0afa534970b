"""Finds objects, and their lines, in a repository's files."""

import re
from typing import Any

from webhook.graph.fields import items, mapping, namespace_and_name, text
from webhook.graph.refs import NAMESPACE, Ref, kind_of
from webhook.manifests.documents import BadYaml, read_file
from webhook.manifests.text import BadManifest, decode
from webhook.manifests.values import LocatedMapping


def searchable(content: bytes) -> str:
    """A file's text, without any bytes that cannot be decoded."""
    try:
        return decode(content)
    except BadManifest:
        return content.decode(errors="ignore")


def ref_of(body: Any) -> Ref:
    kind = kind_of(text(body, "apiVersion"), text(body, "kind"))
    return Ref(kind, *namespace_and_name(body))


def objects_in(document: Any) -> list[Any]:
    """The items of a list, or else the document itself. A custom kind's name may end in `List` too."""
    is_list = text(document, "kind").endswith("List") and "items" in mapping(document)
    return items(document, "items") if is_list else [document]


def find_object(content: bytes, ref: Ref) -> LocatedMapping | None:
    """The document in a file that most likely became `ref`, which may have a prefix or a new namespace."""
    try:
        documents = [each for each in read_file(content) if isinstance(each, LocatedMapping)]
    except BadYaml:
        return None
    for document in list(documents):
        for key in ("items", "configMapGenerator", "secretGenerator"):
            if isinstance(parts := document.get(key), list):
                documents += [part for part in parts if isinstance(part, LocatedMapping)]

    def name(document: LocatedMapping) -> str:
        return text(document, "metadata", "name") or text(document, "name")

    alike = [each for each in documents if each.get("kind", ref.short_kind) == ref.short_kind and name(each)]
    return max(
        # kustomize renames a Namespace to the `namespace` of its kustomization.yaml.
        [each for each in alike if name(each) in ref.name or ref.kind == NAMESPACE],
        key=lambda each: (
            name(each) in ref.name,
            len(name(each)),
            text(each, "metadata", "namespace") == ref.namespace,
        ),
        default=None,
    )


def line_of_object(content: bytes, ref: Ref) -> int:
    found = find_object(content, ref)
    return found.line if found else 0


def line_of_entry(content: bytes, entry: str) -> int:
    """The line of a kustomization.yaml that lists a path."""
    listed = re.compile(rf"""^[^#]*?(?<![^\s\[,"'=]){re.escape(entry)}(?![^\s\],}}"'])""")
    lines = enumerate(searchable(content).split("\n"), 1)
    found = [(not line.lstrip().startswith("-"), number) for number, line in lines if listed.match(line)]
    return min(found)[1] if found else 0
