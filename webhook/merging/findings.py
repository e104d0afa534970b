"""A report in words: each finding with the file that caused it, and the safe way."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from webhook.formatting.text import counted, listing, size_in_words
from webhook.gitops.model import Location
from webhook.graph import names
from webhook.graph.refs import Ref
from webhook.merging.report import Broken, Kept, Lost, Moved, Orphaned, Report, Trigger

T = TypeVar("T")
Level = Literal["error", "warning", "note"]

# By each rule's id, which is public: what the rule finds, and general advice.
RULES = {
    "loss": (
        "Merging deletes what Git cannot bring back.",
        "Keep it, or confirm the loss in an earlier commit.",
    ),
    "strand": ("Merging deletes what another object needs.", "Remove the dependent in an earlier commit."),
    "dangling": (
        "Merging deletes a dependency or a source that is still named.",
        "Remove the reference too.",
    ),
    "move": ("An object moves to another Kustomization.", "Disable its pruning in an earlier commit."),
    "orphan": ("An object leaves Git, and stays in the cluster.", "Delete it by hand if it is not wanted."),
}
_KEEP = "kustomize.toolkit.fluxcd.io/prune: disabled"
_CONFIRM = f'{names.CONFIRM_DELETE}: "{names.REASON_PLACEHOLDER}"'
_WHEN = {
    Trigger.ON_RESUME: " That happens once its Kustomization is resumed.",
    Trigger.RACE: " Its Kustomization changes too, so that depends on which Flux sees first.",
    Trigger.FORCED: " An immutable field changes, so force recreates it empty.",
    Trigger.REINSTALLED: " Flux uninstalls a release whose name, namespace or chart changes.",
}
_WHY_KEPT = {
    Kept.NO_PRUNE: "{} has prune: false",
    Kept.POLICY: "{} has deletionPolicy: Orphan",
    Kept.SUSPENDED: "{} is deleted while it is suspended",
    Kept.MARKED: "a mark tells {} not to prune",
    Kept.PARENT_STAYS: "{} stays too",
    Kept.UNTRACKED: "{} does not track it in the cluster",
}


class Finding(NamedTuple):
    """One thing to tell a reviewer. An `error` makes the command exit with 1."""

    rule: str
    level: Level
    object: Ref
    cause: Location
    message: str
    advice: tuple[str, ...]


def findings_in(report: Report) -> list[Finding]:
    """The report's findings, errors first. Objects that share a cause and a remedy share one."""
    strands = _grouped(
        (one for one in report.breaks if not one.dangling), lambda one: (one.path[0], one.allowed_because)
    )
    found = [
        *map(_loss, report.loses),
        *map(_strand, strands),
        *(_dangling(one) for one in report.breaks if one.dangling),
        *map(_risky_move, (one for one in report.moves if one.risks)),
        *map(_plain_moves, _grouped((one for one in report.moves if not one.risks), lambda one: one[1:4])),
        *map(_orphans, _grouped(report.orphans, lambda one: (one.kustomization, one.why))),
    ]
    return sorted(found, key=lambda finding: ("error", "warning", "note").index(finding.level))


def summary(report: Report) -> str:
    """One sentence, such as `Merging deletes 14 objects, loses 2 for good and moves 1.`"""
    stranded = {one.dependent for one in report.breaks if not (one.dangling or one.allowed_because)}
    counts = {
        "loses {} for good": len(report.loses),
        "strands {}": len(stranded),
        "leaves {} dangling": len({one.dependent for one in report.breaks if one.dangling}),
        "moves {}": len(report.moves),
        "orphans {}": len(report.orphans),
    }
    if report.deletes:
        first = f"deletes {counted(len(report.deletes), 'object')}"
    else:
        first = "deletes nothing" + (" that is known" if report.unknown or report.may_miss_something else "")
    parts = [first, *(words.format(count) for words, count in counts.items() if count)]
    return f"Merging {listing(parts, len(parts))}."


def _grouped(entries: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return iter(groups.values())


def _named(ref: Ref, cluster: str) -> str:
    return f"{ref} in the cluster of kubeconfig {cluster}" if cluster else str(ref)


def _with_size(loss: Lost) -> str:
    return _named(loss.object, loss.cluster) + (f" ({size_in_words(loss.size)})" if loss.size else "")


def _through(path: Sequence[Ref]) -> str:
    return f" It goes with {' > '.join(map(str, path[:-1]))}." if len(path) > 1 else ""


def _loss(loss: Lost) -> Finding:
    message = f"{_with_size(loss)} is deleted, and with it {loss.what}."
    message += _through(loss.path) + _WHEN.get(loss.trigger, "")
    if loss.confirmation:
        return Finding(
            "loss", "warning", loss.object, loss.cause, f"{message} Confirmed: {loss.confirmation}", ()
        )
    if loss.trigger in (Trigger.FORCED, Trigger.REINSTALLED):
        keep = "To keep it, undo that edit, and copy the data to a new object instead."
    else:
        keep = f"To keep it, annotate {listing(loss.keep)} with {_KEEP} in an earlier commit."
    # A release, and what a controller has created, are not in Git.
    root = loss.object if loss.trigger is Trigger.REINSTALLED else loss.path[0]
    meant = f"If the loss is meant, annotate {root} with {_CONFIRM} in an earlier commit."
    return Finding("loss", "error", loss.object, loss.cause, message, (keep, meant))


def _strand(group: list[Broken]) -> Finding:
    first = group[0]
    dependents = list(dict.fromkeys(one.dependent for one in group))
    rest = (
        f", as {'is' if len(dependents) == 2 else 'are'} {listing(dependents[1:])}" if dependents[1:] else ""
    )
    verb = "may be" if first.allowed_because else "is"
    used_by = f", a part of {first.needed}" if first.needed != first.provider else ""
    message = (
        f"{_named(first.dependent, first.cluster)} {verb} stranded{rest}. "
        f"It loses {first.provider}{used_by}, which {first.reason}.{_through(first.path)}"
    )
    if first.dependent_goes:
        advice = f"Use two commits: remove {listing(dependents)} first, and the rest once that has gone."
    else:
        advice = (
            f"Keep {first.needed}, or remove {listing(dependents)} in an earlier commit and let that finish."
        )
    level: Level = "warning" if first.allowed_because else "error"
    return Finding("strand", level, first.dependent, first.cause, message, (advice,))


def _dangling(broken: Broken) -> Finding:
    message = (
        f"{_named(broken.dependent, broken.cluster)} stops reconciling. "
        f"It loses {broken.provider}, which {broken.reason}."
    )
    advice = f"Remove or replace that reference in the same commit, or keep {broken.provider}."
    return Finding("dangling", "error", broken.dependent, broken.cause, message, (advice,))


def _route(move: Moved, verb: str) -> str:
    if move.old == move.new:
        return f"{verb} within {move.old}, which may read the new files before it has its new spec"
    return f"{verb} from {move.old} to {move.new}"


def _risky_move(move: Moved) -> Finding:
    is_itself = [risk.object for risk in move.risks] == [move.object]
    lost = move.risks[0].what if is_itself else listing([_with_size(risk) for risk in move.risks])
    message = (
        f"{_named(move.object, move.cluster)} {_route(move, 'moves')}. "
        f"Flux may delete it before it creates it again, and with it {lost}."
    )
    if move.enforced:
        message += " That is in enforce mode, so pruneguard holds the delete for the hand-over."
    advice = f"Use two commits: annotate {move.object} with {_KEEP} first, and move it once that is applied."
    level: Level = "error" if move.fails else "warning"
    return Finding("move", level, move.object, move.cause, message, () if move.enforced else (advice,))


def _plain_moves(group: list[Moved]) -> Finding:
    first, subject = group[0], listing([one.object for one in group])
    message = f"{subject} {_route(first, 'move' if group[1:] else 'moves')}."
    if not first.pruned:
        return Finding(
            "move", "note", first.object, first.cause, f"{message} Nothing is pruned meanwhile.", ()
        )
    message += " Flux may delete first, and create again later."
    advice = f"To avoid that, annotate what moves with {_KEEP} in an earlier commit."
    return Finding("move", "warning", first.object, first.cause, message, (advice,))


def _orphans(group: list[Orphaned]) -> Finding:
    first = group[0]
    subject = f"{listing([one.object for one in group])} {'stay' if group[1:] else 'stays'}"
    where = f"the cluster of kubeconfig {first.cluster}" if first.cluster else "the cluster"
    message = f"{subject} in {where}, because {_WHY_KEPT[first.why].format(first.kustomization)}."
    return Finding(
        "orphan", "note", first.object, first.cause, message, ("Delete by hand what is not wanted.",)
    )
