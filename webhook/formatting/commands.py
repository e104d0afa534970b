"""Commands for users to paste into a shell, with every name quoted, and for the cluster that they chose."""

import json
import math
import shlex
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import yaml

from webhook.graph.graph import Graph
from webhook.graph.names import DEFAULT_OWN_NAMESPACE
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import RELEASE, Ref

# Up to this many objects get a command each. More share commands, so that a screenful covers them all.
MAX_SEPARATE = 5
NAMES_PER_COMMAND = 200
# When Flux applies an object, it removes every field whose manager's name starts with `kubectl`. This flag
# gives kubectl another name, so that a label or an annotation stays.
KEPT_BY_FLUX = "--field-manager=pruneguard"
# Each of these programs also takes `--kubeconfig`.
_CONTEXT_FLAGS = {
    "kubectl": "--context",
    "flux": "--context",
    "pruneguard": "--context",
    "helm": "--kube-context",
}
_cluster: ContextVar[tuple[Path | None, str | None]] = ContextVar("cluster", default=(None, None))


@contextmanager
def suggesting_for(kubeconfig: Path | None, context: str | None) -> Iterator[None]:
    """Within this, every suggested command names that kubeconfig and that context."""
    before = _cluster.set((kubeconfig, context))
    try:
        yield
    finally:
        _cluster.reset(before)


def with_cluster(command: str) -> str:
    """One program's command, with the flags of `suggesting_for`. An unknown program gets none."""
    if context_flag := _CONTEXT_FLAGS.get(command.partition(" ")[0]):
        flags = zip(("--kubeconfig", context_flag), _cluster.get(), strict=True)
        return command + "".join(f" {flag}={shell_word(str(value))}" for flag, value in flags if value)
    return command


def command_line(*words: str) -> str:
    """These words as one command, quoted, and for the chosen cluster."""
    return with_cluster(" ".join(map(shell_word, words)))


def shell_word(word: str) -> str:
    """One word, quoted for a shell. Control characters are written as `$'\\x0a'`, so it stays on one line."""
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
    """The command `kubectl VERB` for one object."""
    return _kubectl(graph, verb, [ref], arguments)


def kubectl_for_all(graph: Graph, verb: str, refs: Iterable[Ref], *arguments: str) -> tuple[str, ...]:
    """As few commands as cover the objects: one for each kind and namespace, unless that is too long."""
    alike: dict[tuple[str, str], list[Ref]] = {}
    for ref in refs:
        alike.setdefault((ref.kind, ref.namespace), []).append(ref)
    return tuple(
        _kubectl(graph, verb, group[start : start + NAMES_PER_COMMAND], arguments)
        for group in alike.values()
        for start in range(0, len(group), NAMES_PER_COMMAND)
    )


def _kubectl(graph: Graph, verb: str, refs: Sequence[Ref], arguments: Sequence[str]) -> str:
    """One kubectl command for objects that are all of one kind and in one namespace."""
    resource, names = resource_word(graph, refs[0].kind), [ref.name for ref in refs]
    looks_like_flag = any(name.startswith("-") for name in names)
    targets = [f"{resource}/{name}" for name in names] if looks_like_flag else [resource, *names]
    where = ["-n", refs[0].namespace] if refs[0].namespace else []
    # A label has to last even if Flux adopts its object later. An annotation is for a delete that is near.
    is_tracked = (node.targets(LinkType.TRACKED_BY) for node in graph.find(refs))
    if verb == "label" or (verb == "annotate" and any(is_tracked)):
        arguments = [KEPT_BY_FLUX, *arguments]
    return command_line("kubectl", *where, verb, *targets, *arguments)


def delete_commands(graph: Graph, refs: Sequence[Ref], *flags: str) -> tuple[str, ...]:
    """The `kubectl delete` commands for some API objects. A Helm release is not one."""
    if len(refs) <= MAX_SEPARATE:
        return tuple(kubectl(graph, "delete", ref, *flags) for ref in refs)
    return kubectl_for_all(graph, "delete", refs, *flags)


def target_word(graph: Graph, ref: Ref) -> str:
    """`KIND/NAME`, as pruneguard's own commands take it.

    They read `release` as a Helm release, so a custom kind of that name is written with its group.
    """
    if ref.kind == RELEASE:
        return f"release/{ref.name}"
    resource = resource_word(graph, ref.kind)
    return f"{ref.kind.lower() if resource == 'release' else resource}/{ref.name}"


def pruneguard_command(graph: Graph, verb: str, ref: Ref, own_namespace: str) -> str:
    """The command `pruneguard VERB` for one object. `own_namespace` is where pruneguard is installed."""
    words = ["pruneguard", verb, target_word(graph, ref), *(["-n", ref.namespace] if ref.namespace else [])]
    if own_namespace != DEFAULT_OWN_NAMESPACE:
        words += ["--pruneguard-namespace", own_namespace]
    return command_line(*words)


def helm(release: Ref, *arguments: str) -> str:
    """The release's name comes last, so that a revision can follow it."""
    return " ".join(
        [command_line("helm", "-n", release.namespace), *map(shell_word, [*arguments, release.name])]
    )


def merge_patch(graph: Graph, ref: Ref, patch: object, *flags: str) -> str:
    """The `kubectl patch` command that applies a JSON merge patch to one object."""
    return kubectl(
        graph, "patch", ref, *flags, "--type=merge", "-p", json.dumps(patch, separators=(",", ":"))
    )


def unquoted(value: object) -> str:
    """A patch as one line of YAML, with no double quotes. Helm escapes those when it prints a denial."""
    return yaml.safe_dump(value, default_flow_style=True, width=math.inf).strip()


def finalizer_removal(node: Node, finalizers: Container[str]) -> list[dict[str, str]]:
    """A JSON patch that removes these finalizers. It fails if they have moved since the object was read."""
    return [
        operation
        for index, name in reversed(list(enumerate(node.finalizers)))
        if name in finalizers
        for operation in (
            {"op": "test", "path": f"/metadata/finalizers/{index}", "value": name},
            {"op": "remove", "path": f"/metadata/finalizers/{index}"},
        )
    ]
