"""Objects and counts in words, and users' text made safe to print."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

MAX_LISTED = 3
WARNING_WIDTH = 120  # Kubernetes asks that a line of an admission warning be no longer


def printable(text: str) -> str:
    """The text with its control characters escaped.

    RBAC names and annotations can hold line breaks and terminal escapes.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def shortened(message: str, limit: int) -> str:
    """Cut a message to `limit`, at the end of a line: half a command could name another object."""
    if len(message) <= limit:
        return message
    return message[: limit + 1].rpartition("\n")[0] or message[:limit]


def listing(things: Sequence[object], limit: int = MAX_LISTED) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    words = [str(thing) for thing in things[: limit + 1]]
    if len(things) > len(words):
        words[-1] = f"{len(things) - limit} more"
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def counted(count: int, kind: str) -> str:
    """`1 Secret`, `2 Ingresses` or `3 NetworkPolicies`."""
    if count == 1:
        return f"1 {kind}"
    if kind.endswith("y") and kind[-2:-1] not in "aeiou":
        return f"{count} {kind[:-1]}ies"
    return f"{count} {kind}{'es' if kind.endswith(('s', 'x')) else 's'}"


def size_in_words(size: int) -> str:
    """Bytes as Kubernetes writes them: `100Gi`, or `1.5Ti`."""
    power = min(max(size.bit_length() - 1, 0) // 10, 6)
    return f"{size / 1024**power:.1f}".removesuffix(".0") + ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")[power]


def timestamp(seconds: float) -> str:
    """`2026-01-31T12:00:00Z`, as Kubernetes writes a time."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def tally(counts: Mapping[str, int]) -> str:
    """`3 Machines, 1 Secret`."""
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    return ", ".join(counted(count, kind) for kind, count in ranked)
