"""Reads a repository's files, with their lines, and the documents that kustomize prints."""

import re
from functools import lru_cache
from typing import Any

from webhook.manifests.syntax import parse
from webhook.manifests.text import BadManifest, decode
from webhook.manifests.values import AliasesTooLarge, Dialect, as_go_reads

_ANCHOR = re.compile(r"(?<![^\s\[{,:])&[\w-]")
_PRINTED = Dialect(as_go_reads, reports_run_ons=False)


class BadYaml(Exception):
    """The text is not YAML. The message never quotes it, as it may hold Secrets."""


@lru_cache(maxsize=4096)
def read_file(content: bytes) -> list[Any]:
    """A file's documents, which are shared and must not be changed."""
    try:
        return [document for document in parse(decode(content)) if document is not None]
    except BadManifest as error:
        raise BadYaml(f"line {error.line}: {error}" if error.line else str(error)) from None


@lru_cache(maxsize=4096)
def alias_problem(source: str) -> str:
    """Why YAML is too large to expand, or "". Any other fault is left for its reader to name."""
    try:
        if _ANCHOR.search(source):
            parse(source)
    except AliasesTooLarge as error:
        return f"line {error.line}: {error}"
    except BadManifest:
        pass
    return ""


def read_printed(document: str) -> Any:
    """Parse one document that kustomize has printed, before or after substitution."""
    try:
        first, *others = parse(document, _PRINTED) or [None]
    except BadManifest as error:
        raise BadYaml(str(error).removeprefix("not valid YAML: ")) from None
    if others:
        raise BadYaml("it has become several documents")
    return first
