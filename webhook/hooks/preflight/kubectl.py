"""Works out which API requests the kubectl commands in a container make, as far as they can be parsed."""

import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from webhook.graph.fields import Json, items, text, texts
from webhook.graph.kinds import kind_called
from webhook.graph.refs import ApiKind

UNKNOWN = "?"  # a name or a namespace that only the shell knows
MAX_SCRIPT = 64 * 1024

_SHELLS = frozenset({"sh", "bash", "ash", "dash", "zsh"})
_BRANCHES = frozenset({"if", "case", "while", "until", "function", "||", "()", "&&"})
_PREFIXES = frozenset({"if", "then", "else", "elif", "do", "while", "until", "!", "{", "exec", "time"})
# A command with one of these flags is not judged. With the first group, it may use another cluster or
# identity, or change nothing. With the second, its arguments do not show which resources it touches.
_OTHER_ACCESS_FLAGS = (
    "--kubeconfig",
    "--context",
    "--server",
    "-s",
    "--token",
    "--as",
    "--dry-run",
    "--local",
)
_UNREADABLE_FLAGS = ("-f", "--filename", "-k", "--kustomize", "--raw", "--subresource")
_FLAGS_WITH_VALUE = frozenset(
    {"-n", "--namespace", "-l", "--selector", "--field-selector", "-o", "--output", "-p", "--patch"}
    | {"--type", "--timeout", "--request-timeout", "--for", "--grace-period", "--replicas", "--template"}
    | {"--patch-file", "--sort-by", "--field-manager", "-c", "--container", "-v", "--cache-dir"}
)
# The RBAC verbs that each command needs for a named object. With no name, `list` replaces `get`.
_VERBS = {
    "get": ("get",),
    "describe": ("get",),
    "delete": ("delete",),
    "patch": ("get", "patch"),
    "label": ("get", "patch"),
    "annotate": ("get", "patch"),
    "wait": ("get", "list", "watch"),
    "scale": ("get",),
    "create": ("create",),
    "rollout status": ("get", "list", "watch"),
    "rollout restart": ("get", "patch"),
}


class Call(NamedTuple):
    """The access that one kubectl command needs to one resource."""

    command: str  # such as `kubectl delete`
    kind: ApiKind
    resource: str
    verbs: tuple[str, ...]
    waiting: tuple[str, ...]  # further verbs, used only to wait for a deleted object to go
    namespace: str  # empty for all namespaces, or for a cluster-scoped kind
    name: str
    certain: bool  # the command always runs as parsed: no branch skips it or handles its failure


def calls(container: Json, namespace: str, kinds: Mapping[str, ApiKind]) -> Iterator[Call]:
    """The calls of the kubectl commands in a container's `command` and `args`. `namespace` is the Pod's."""
    if any(text(variable, "name") == "KUBECONFIG" for variable in items(container, "env")):
        return
    argv = [*texts(container, "command"), *texts(container, "args")]
    if not texts(container, "command") and "kubectl" in text(container, "image").rpartition("/")[2]:
        argv.insert(0, "kubectl")
    for words, certain in _commands(argv):
        if words and words[0].rpartition("/")[2] == "kubectl":
            yield from _calls(words[1:], namespace, kinds, certain)


def _commands(argv: list[str]) -> Iterator[tuple[list[str], bool]]:
    """The words of each command that `argv` runs, through `sh -c` too, and whether it is certain to run."""
    if not argv or argv[0].rpartition("/")[2] not in _SHELLS:
        yield argv, True
        return
    script = next((text for flag, text in pairwise(argv) if re.fullmatch(r"-[a-z]*c[a-z]*", flag)), "")
    if "KUBECONFIG" in script or "set-context" in script or len(script) > MAX_SCRIPT:
        return
    # The lexer would drop the line break after a comment, and join two commands.
    script = re.sub(r"(?m)(^|[ \t])#.*$", "", script.replace("\\\n", " "))
    # Replace each command substitution by a variable, which counts as one unknown word.
    script = re.sub(r"\$\([^()]*\)|`[^`]*`", "$_", script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        return
    # Stop at a here-document, whose lines need not be commands.
    tokens = tokens[: tokens.index("<<")] if "<<" in tokens else tokens
    certain = _BRANCHES.isdisjoint(token.strip() for token in tokens)
    words: list[str] = []
    for token in (*tokens, ";"):
        if token and not token.strip("();<>|&\n"):
            redirected = token[0] in "<>" and words and words[-1] in ("1", "2")
            yield words[:-1] if redirected else words, certain
            words = []
        elif words or token not in _PREFIXES:
            words.append(token)


def _split(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """Split a command's words into its arguments, and its flags with their values."""
    arguments, flags, rest = [], {}, iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if not word.startswith("-"):
            arguments.append(word)
        elif not word.startswith("--") and len(flag) > 2:
            flags[word[:2]] = word[2:]
        else:
            flags[flag] = value if equals else next(rest, "") if flag in _FLAGS_WITH_VALUE else "true"
    return arguments, flags


def _calls(words: list[str], namespace: str, kinds: Mapping[str, ApiKind], certain: bool) -> Iterator[Call]:
    """The calls that one kubectl command makes. `words` are those after `kubectl`."""
    arguments, flags = _split(words)
    length = 2 if arguments[:1] == ["rollout"] else 1
    action, arguments = " ".join(arguments[:length]), arguments[length:]
    if (
        action not in _VERBS
        or not arguments
        or any(flag in flags for flag in (*_OTHER_ACCESS_FLAGS, *_UNREADABLE_FLAGS))
    ):
        return
    if action in ("label", "annotate"):
        arguments = [word for word in arguments if "=" not in word and not word.endswith("-")]
    # A variable among the arguments may hold flags, such as another namespace.
    if any(word.startswith("$") for word in arguments):
        certain, namespace = False, UNKNOWN
    namespace = _literal(flags.get("-n") or flags.get("--namespace") or namespace)
    if "-A" in flags or flags.get("--all-namespaces") == "true":
        namespace = ""
    waits = action == "delete" and flags.get("--wait") != "false"
    for word, name in _targets(arguments[:1] if action == "create" else arguments):
        if kind := kind_called(word, kinds):
            verbs = _VERBS[action]
            if not name and action != "create":
                verbs = tuple(dict.fromkeys(("list", *(verb for verb in verbs if verb != "get"))))
            waiting = tuple(verb for verb in ("list", "watch") if waits and verb not in verbs)
            where = namespace if kind.namespaced else ""
            call = Call(f"kubectl {action}", kind, kind.plural, verbs, waiting, where, name, certain)
            yield call
            if action == "scale":
                yield call._replace(resource=f"{kind.plural}/scale", verbs=("patch",))


def _targets(arguments: list[str]) -> list[tuple[str, str]]:
    """The kinds and names in kubectl's arguments, which are written `a/x b/y` or `a,b x y`."""
    if not arguments or "/" in arguments[0]:
        return [(kind, _literal(name)) for kind, _, name in (word.partition("/") for word in arguments)]
    return [
        (kind, _literal(name)) for kind in arguments[0].split(",")[:16] for name in arguments[1:17] or [""]
    ]


def _literal(word: str) -> str:
    """The word if it is a plain name, or `UNKNOWN` if the shell would expand it."""
    return word if re.fullmatch(r"[\w.:-]{0,253}", word) else UNKNOWN
