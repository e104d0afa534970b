"""Commands that can be pasted into a shell, and text that stays text."""

import shlex

from webhook.graph.graph import Graph
from webhook.graph.refs import RELEASE, Ref


def printable(text: str) -> str:
    """RBAC names and annotations can hold line breaks and terminal escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def shell_word(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\x{byte:02x}"
        for byte in word.encode(errors="replace")
    )
    return f"$'{''.join(escaped)}'"


def resource_word(graph: Graph, kind: str) -> str:
    """The kind in lower case, with its group if kubectl could take it for another."""
    name, _, group = kind.lower().partition(".")
    clash = any(
        other.kind != kind
        and name in (other.kind.partition(".")[0].lower(), other.plural, *other.short_names)
        for other in tuple(graph.kinds.values())
    )
    return f"{name}.{group}" if clash and group else name


def kubectl(graph: Graph, verb: str, ref: Ref, *arguments: str) -> str:
    resource = resource_word(graph, ref.kind)
    target = [f"{resource}/{ref.name}"] if ref.name.startswith("-") else [resource, ref.name]
    where = ["-n", ref.namespace] if ref.namespace else []
    return " ".join(map(shell_word, ["kubectl", *where, verb, *target, *arguments]))


def delete_command(graph: Graph, ref: Ref) -> str:
    if ref.kind == RELEASE:
        return " ".join(map(shell_word, ["helm", "-n", ref.namespace, "uninstall", ref.name]))
    return kubectl(graph, "delete", ref)
