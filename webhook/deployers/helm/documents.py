"""Parses the YAML in a release record in bounded time and memory, since any tenant can write one."""

import re
from collections.abc import Container, Iterator

from webhook.graph.fields import Json, items, mapping, text
from webhook.manifests.syntax import parse_yaml
from webhook.manifests.text import SEPARATOR, BadManifest
from webhook.manifests.values import Builder, Dialect, TooLarge, as_meant

MAX_DEPTH = 64
MAX_DOCUMENT_VALUES = 50_000
MAX_VALUES = 500_000

_HEADER = re.compile(r"^(?:apiVersion|kind|metadata):.*+(?:\n(?:[ \t#\r].*+|(?=\n)))*+", re.MULTILINE)
_KIND = re.compile(r"^kind:[ \t]*[\"']?(\w+)", re.MULTILINE)


class BadReleaseRecord(Exception):
    """Says why a release record is skipped. It never quotes the record, which holds Secrets."""


class DocumentReader:
    """Parses the manifests of one release record, within one budget of `MAX_VALUES` for all of them."""

    def __init__(self, full_kinds: Container[str]) -> None:
        self._full_kinds = full_kinds
        self._left = MAX_VALUES

    def objects(self, manifest: str) -> Iterator[Json]:
        """The objects in a manifest.

        An object whose kind is not in `full_kinds` may be cut down to `apiVersion`, `kind` and `metadata`.
        """
        start = 0
        for separator in SEPARATOR.finditer(manifest):
            yield from self._objects(manifest[start : separator.start()])
            start = separator.end()
        yield from self._objects(manifest[start:])

    def _objects(self, document: str) -> list[Json]:
        body = self._header(document) or self._load(document)
        found = items(body, "items") if text(body, "kind").endswith("List") else []
        return [one for one in found or [body] if text(one, "kind")]

    def _header(self, document: str) -> Json | None:
        """Parse only `apiVersion`, `kind` and `metadata`. None if the whole document has to be parsed.

        Most of a chart's bytes are CRDs and configuration, which would take seconds to parse.
        """
        kind = _KIND.search(document)
        if kind is None or kind[1] in self._full_kinds or kind[1].endswith("List"):
            return None
        lines = [found[0] for found, _ in zip(_HEADER.finditer(document), range(6), strict=False)]
        try:
            header = self._load("\n".join(lines))
        except BadReleaseRecord:
            return None  # the header may use an anchor from the rest of the document
        return header if text(header, "metadata", "name") else None

    def _load(self, document: str) -> Json:
        limit = min(self._left, MAX_DOCUMENT_VALUES)
        builder = Builder(Dialect(as_meant, limit, MAX_DEPTH, counts_aliased=True, reports_run_ons=False))
        try:
            # With the `---`, an empty document is a value too, so that there cannot be any number of those.
            documents = parse_yaml("---\n" + document.removeprefix("\ufeff"), builder)
        except TooLarge:
            raise BadReleaseRecord("its manifests are nested too deeply, or hold too many values") from None
        except BadManifest:
            raise BadReleaseRecord("a manifest in it is not YAML") from None
        finally:
            self._left -= min(builder.values, limit)
        return mapping(documents, "0")
