"""A report in words: each finding with the file that caused it, and the safe way."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from webhook.diff.predict.confirmations import TRAILER, trailer_for
from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.report import (
    Broken,
    HeldPrune,
    Keep,
    Kept,
    Lost,
    Moved,
    Orphaned,
    Report,
    Trigger,
    Unchecked,
)
from webhook.diff.render.model import Unknown
from webhook.formatting.commands import shell_word
from webhook.formatting.remarks import Location, Remark, Severity
from webhook.formatting.text import counted, listing, size_in_words
from webhook.graph.names import DEFAULT_OWN_NAMESPACE
from webhook.graph.refs import HELM_RELEASE, Ref
from webhook.graph.syncs import APPLICATION, APPLICATION_SET

T = TypeVar("T")

# By each rule's id, which is public: what the rule finds, and general advice.
RULES = {
    "loss": (
        "Merging deletes what Git cannot bring back.",
        f"Keep it, or accept the loss with the commit trailer {TRAILER}.",
    ),
    "unchecked": (
        "Merging deletes something whose contents Git does not show.",
        f"Check what it holds, and accept the delete with the commit trailer {TRAILER}.",
    ),
    "chart": ("A release is upgraded, and its chart is not rendered.", "Pass --fetch, or check by hand."),
    "strand": ("Merging deletes what another object needs.", "Remove the dependent in an earlier commit."),
    "dangling": (
        "Merging deletes a dependency or a source that is still named.",
        "Remove the reference too.",
    ),
    "move": (
        "An object moves to another Kustomization, Application, set or release.",
        "Disable its pruning in an earlier commit.",
    ),
    "mass-prune": ("The cluster holds the prunes until they are confirmed.", "Confirm them after the merge."),
    "orphan": ("An object leaves Git, and stays in the cluster.", "See what it takes before you delete it."),
}
_IF_MEANT = "If that is meant, end a commit message of this change with:"
_STILL_ASKS = "Its data is protected, so the cluster will still ask for:"
_MAY_ASK = "The cluster may still ask for a confirmation, if that takes something protected."
_WILL_NOT_ASK = "The cluster will not ask again, unless it has labels that diff did not see."
_WHEN = {
    Trigger.ON_RESUME: " That happens once what applies it is resumed.",
    Trigger.RACE: " What applies it changes too, so that depends on which change is seen first.",
    Trigger.FORCED: " The API server refuses the edit, so force recreates it empty.",
    Trigger.SCALED_DOWN: " Its StatefulSet loses that replica, and has whenScaled: Delete.",
    Trigger.REINSTALLED: (
        " Flux uninstalls a release whose name, namespace or chart changes, "
        "or whose upgrade fails under the strategy uninstall."
    ),
    Trigger.REPLACED: " With Replace and Force, Argo CD creates it anew in each sync.",
    Trigger.HOOK: " It is a hook, which is deleted and created anew each time that it runs.",
}
_WHY_KEPT = {
    Kept.NO_PRUNE: "{} has prune: false",
    Kept.POLICY: "{} has deletionPolicy: Orphan",
    Kept.SUSPENDED: "{} is deleted while it is suspended",
    Kept.MARKED: "a mark tells {} not to prune",
    Kept.PARENT_STAYS: "{} stays too",
    Kept.UNTRACKED: "{} does not track it in the cluster",
    Kept.HOOK: "{} prunes no hook",
    Kept.EMPTY: "{} has nothing else, and lacks allowEmpty",
    Kept.DEFINITION: "the deletion of {} leaves CRDs",
    Kept.LEFT_BEHIND: "the uninstall of {} looks only in its new target namespace",
    Kept.NOT_IN_RELEASE: "Helm removes no hook and nothing from the folder crds of {}",
}
_WHY_KEPT_BY_ARGO_CD = {
    (APPLICATION, Kept.NO_PRUNE): "{} does not prune by itself",
    (APPLICATION, Kept.POLICY): "the deletion of {} does not cascade",
    **dict.fromkeys(
        ((APPLICATION_SET, why) for why in (Kept.NO_PRUNE, Kept.POLICY)),
        "the applicationsSync of {} deletes nothing",
    ),
}


def lines_to_copy(remark: Remark) -> list[tuple[str, str]]:
    """Each with the words that lead up to it."""
    asks = "If it is meant, run this after the merge:" if remark.rule == "mass-prune" else _STILL_ASKS
    return [pair for pair in ((_IF_MEANT, remark.trailer), (asks, remark.command)) if pair[1]]


def advice_on(remark: Remark) -> list[str]:
    """All of it, as plain sentences."""
    return list(filter(None, (remark.fix, *map(" ".join, lines_to_copy(remark)))))


def findings_in(report: Report) -> list[Remark]:
    """The report's findings, errors first. Objects that share a cause and a remedy share one."""
    if report.parts:
        return [_in_entries(remark, entries) for remark, entries in entries_by_finding(report).items()]
    strands = _grouped(
        (one for one in report.breaks if not one.dangling), lambda one: (one.path[0], one.allowed_because)
    )
    found = [
        *(_acceptable(_loss(one), [one], report) for one in report.loses),
        *(_acceptable(_unchecked(one), [one], report) for one in report.unchecked),
        *(_unseen_upgrade(one) for one in report.unknown if one.warns),
        *(_mass_prune(one, report) for one in report.mass_prunes),
        *map(_strand, strands),
        *(_dangling(one) for one in report.breaks if one.dangling),
        *(_risky_move(one, report) for one in report.moves if one.risks),
        *map(_plain_moves, _grouped((one for one in report.moves if not one.risks), lambda one: one[1:4])),
        *map(_orphans, _grouped(report.orphans, _orphan_group)),
    ]
    return sorted(found, key=_rank)


def entries_by_finding(fleet: Report) -> dict[Remark, list[str]]:
    """The findings of several entry folders, errors first, each once and with the folders that have it."""
    found: dict[Remark, list[str]] = {}
    for entry, part in fleet.parts.items():
        for remark in findings_in(part):
            found.setdefault(remark, []).append(entry)
    return {remark: found[remark] for remark in sorted(found, key=_rank)}


def _in_entries(remark: Remark, entries: list[str]) -> Remark:
    return remark._replace(message=f"In {listing(entries)}: {remark.message}")


def _rank(finding: Remark) -> int:
    return ("error", "warning", "note").index(finding.severity)


def summary(report: Report) -> str:
    """One sentence, such as `Merging deletes 14 objects, loses 2 for good and moves 1.`

    It says that nothing is deleted only if nothing is unknown.
    """
    stranded = {one.dependent for one in report.breaks if not (one.dangling or one.allowed_because)}
    counts = {
        "loses {} for good": len(report.loses),
        "strands {}": len(stranded),
        "leaves {} dangling": len({one.dependent for one in report.breaks if one.dangling}),
        "moves {}": len(report.moves),
        "orphans {}": len(report.orphans),
    }
    parts = [words.format(count) for words, count in counts.items() if count]
    doubts = [f"{counted(len(report.unchecked), 'delete')} could not be checked"] if report.unchecked else []
    if report.unknown or report.may_miss_something or (report.parts and report.no_answer):
        doubts.append("some of its effects are unknown")
    if report.deletes or not doubts:
        parts.insert(0, f"deletes {counted(len(report.deletes), 'object') if report.deletes else 'nothing'}")
    if not parts:
        lead = "Merging may destroy data:" if report.unchecked else "No delete was found in this change, but"
        return f"{lead} {listing(doubts)}."
    return f"Merging {'; '.join((listing(parts, len(parts)), *doubts))}."


def _grouped(entries: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return iter(groups.values())


def cluster_in_words(cluster: str) -> str:
    is_kubeconfig = cluster.count("/") == 1
    return f"the cluster {'of kubeconfig ' if is_kubeconfig else ''}{cluster}".rstrip()


def _deployer(root: Ref) -> str:
    return "Argo CD" if root.kind in (APPLICATION, APPLICATION_SET) else "Flux"


def _named(ref: Ref, cluster: str) -> str:
    return f"{ref} in {cluster_in_words(cluster)}" if cluster else str(ref)


def _with_size(lost: Lost) -> str:
    return _named(lost.object, lost.cluster) + (
        f" ({size_in_words(lost.loss.size)})" if lost.loss.size else ""
    )


def _through(path: Sequence[Ref]) -> str:
    return f" It goes with {' > '.join(map(str, path[:-1]))}." if len(path) > 1 else ""


def _loss(lost: Lost) -> Remark:
    message = f"{_with_size(lost)} is deleted, and with it {lost.loss.what}."
    message += _through(lost.path) + _WHEN.get(lost.trigger, "")
    if lost.trigger is Trigger.EDITED:
        message = f"{_with_size(lost)} now tells its operator to destroy {lost.loss.what}."
        keep = "To keep it, undo that edit."
    elif lost.trigger in (Trigger.FORCED, Trigger.REINSTALLED):
        keep = "To keep it, undo that edit, and copy the data to a new object instead."
    elif lost.trigger is Trigger.SCALED_DOWN:
        keep = "To keep it, set whenScaled: Retain."
    elif lost.trigger is Trigger.REPLACED:
        keep = "To keep it, take Force=true off it, in Git and in the cluster."
    elif lost.trigger is Trigger.HOOK:
        # Argo CD runs Helm's install hooks in each sync.
        is_helms = lost.keep[0].mark == PRUNERS[HELM_RELEASE].keep_mark
        unhook = "remove its annotation argocd.argoproj.io/hook or helm.sh/hook"
        keep = f"To keep it, {'have the hook run only on install' if is_helms else unhook}."
    else:
        groups = _grouped(lost.keep, lambda one: one.mark)
        marks = (f"{listing([one.object for one in group])} with {group[0].mark}" for group in groups)
        keep = f"To keep it, annotate {', and '.join(marks)} in an earlier commit."
    return Remark("loss", "error", lost.object, message, keep, location=lost.cause)


def _unchecked(entry: Unchecked) -> Remark:
    where = f"In {cluster_in_words(entry.cluster)}, " if entry.cluster else ""
    advice = _two_commits(entry.keep[0]) if entry.keep else "Check whether that destroys data."
    message = f"{where}{entry.unknown.detail}."
    return Remark("unchecked", "error", entry.object, message, advice, location=entry.cause)


def _unseen_upgrade(unknown: Unknown) -> Remark:
    message = f"{unknown.root} changes, and may drop objects: {unknown.detail}."
    return Remark("chart", "warning", unknown.root, message, location=Location(unknown.file))


def _mass_prune(held: HeldPrune, report: Report) -> Remark:
    message = f"{held.words}. That meets the mass-prune limit, so the cluster holds those deletes."
    command = _confirm(held.root, report)
    return Remark("mass-prune", "warning", held.root, message, location=held.cause, command=command)


def _confirm(ref: Ref, report: Report) -> str:
    """The command names the kind with its group: Git does not show which others of that name there are."""
    kind, namespace, name = ref
    words = ["pruneguard", "confirm", f"{kind.lower()}/{name}", *(["-n", namespace] if namespace else [])]
    if report.own_namespace != DEFAULT_OWN_NAMESPACE:
        words += ["--pruneguard-namespace", report.own_namespace]
    return " ".join(map(shell_word, words))


def _acceptable(error: Remark, entries: Sequence[Lost | Unchecked], report: Report) -> Remark:
    """The error with the way to accept it, or a warning if all its entries are accepted."""
    command = _confirm(error.ref, report) if any(each.consent.is_asked_for for each in entries) else ""
    if not all(each.consent.reason for each in entries):
        return error._replace(trailer=trailer_for(error.ref, report.namesakes), command=command)
    message = f"{error.message} Confirmed: {entries[0].consent.reason}"
    quiet = "" if command else _MAY_ASK if error.rule == "unchecked" else _WILL_NOT_ASK
    return error._replace(severity="warning", message=message, fix=quiet, command=command)


def _strand(group: list[Broken]) -> Remark:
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
    severity: Severity = "warning" if first.allowed_because else "error"
    return Remark("strand", severity, first.dependent, message, advice, location=first.cause)


def _dangling(broken: Broken) -> Remark:
    message = (
        f"{_named(broken.dependent, broken.cluster)} stops reconciling. "
        f"It loses {broken.provider}, which {broken.reason}."
    )
    advice = f"Remove or replace that reference in the same commit, or keep {broken.provider}."
    return Remark("dangling", "error", broken.dependent, message, advice, location=broken.cause)


def _route(move: Moved, verb: str) -> str:
    if move.old == move.new and move.old.kind == HELM_RELEASE:
        return f"{verb} to a new release of {move.old}"
    if move.old == move.new:
        return f"{verb} within {move.old}, which may read the new files before it has its new spec"
    return f"{verb} from {move.old} to {move.new}"


def _two_commits(moving: Keep) -> str:
    ref, mark = moving
    return f"Use two commits: annotate {ref} with {mark} first, and move it once that is applied."


def _risky_move(move: Moved, report: Report) -> Remark:
    is_itself = [risk.object for risk in move.risks] == [move.object]
    lost = move.risks[0].loss.what if is_itself else listing([_with_size(risk) for risk in move.risks])
    message = (
        f"{_named(move.object, move.cluster)} {_route(move, 'moves')}. "
        f"{_deployer(move.old)} may delete it before it creates it again, and with it {lost}."
    )
    if move.enforced:
        message += " That is in enforce mode, so pruneguard holds the delete for the hand-over."
        return Remark("move", "warning", move.object, message, location=move.cause)
    error = Remark(
        "move", "error", move.object, message, _two_commits(move.risks[0].keep[0]), location=move.cause
    )
    return _acceptable(error, move.risks, report)


def _plain_moves(group: list[Moved]) -> Remark:
    first, subject = group[0], listing([one.object for one in group])
    message = f"{subject} {_route(first, 'move' if group[1:] else 'moves')}."
    if not first.pruned:
        return Remark(
            "move", "note", first.object, f"{message} Nothing is pruned meanwhile.", location=first.cause
        )
    message += f" {_deployer(first.old)} may delete first, and create again later."
    advice = (
        f"To avoid that, annotate what moves with {PRUNERS[first.old.kind].keep_mark} in an earlier commit."
    )
    return Remark("move", "warning", first.object, message, advice, location=first.cause)


def _orphan_group(one: Orphaned) -> Hashable:
    return one.root, one.why, bool(one.takes), tuple(ref for ref in one.takes if ref != one.object)


def _orphans(group: list[Orphaned]) -> Remark:
    first = group[0]
    subject = f"{listing([one.object for one in group])} {'stay' if group[1:] else 'stays'}"
    where, why = (
        cluster_in_words(first.cluster),
        _WHY_KEPT_BY_ARGO_CD.get((first.root.kind, first.why), _WHY_KEPT[first.why]),
    )
    message = f"{subject} in {where}, because {why.format(first.root)}."
    others = [ref for ref in first.takes if ref != first.object]
    if others:
        advice = f"Deleting it by hand also deletes {listing(others)}, which may destroy data for good."
    elif first.takes:
        advice = "Deleting it by hand may destroy data for good."
    else:
        advice = "Delete by hand what is not wanted."
    if first.takes and (first.root.kind, first.why) in (
        (APPLICATION, Kept.NO_PRUNE),
        (APPLICATION, Kept.EMPTY),
    ):
        advice += " So does a sync with pruning."
    return Remark("orphan", "note", first.object, message, advice, location=first.cause)
