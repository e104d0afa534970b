"""The report of `diff` for a terminal."""

from webhook.cli.terminal import MAX_LINES, Piece, Terminal
from webhook.cli.trees import show_branch
from webhook.diff.predict.findings import cluster_in_words, findings_in, lines_to_copy, summary
from webhook.diff.predict.report import Deleted, Report
from webhook.diff.render.model import Unknown
from webhook.formatting.text import listing
from webhook.graph.refs import Ref

MAX_FINDINGS = 50
# From the mildest verdict to the worst.
_VERDICTS = {
    "allow": "would allow every delete",
    "warn": "would allow every delete, with a warning",
    "defer": "would put off some deletes until it is safe",
    "deny": "would refuse a delete",
}


def worst_verdict(report: Report) -> str | None:
    """None without a live cluster. A denial stands even if the user may not list everything."""
    if report.reviews is None:
        return None
    worst = max((one.verdict for one in report.reviews), key=list(_VERDICTS).index, default="allow")
    return "unknown" if report.may_miss_something and worst != "deny" else worst


def verdict_in_words(report: Report) -> str:
    """Empty without a live cluster."""
    verdict = worst_verdict(report)
    if verdict is None:
        return ""
    if verdict not in _VERDICTS:
        return "There is no verdict: what you may not read could change it."
    if report.webhook_registered is False:
        return f"pruneguard's webhook is not registered in this cluster. If it were, it {_VERDICTS[verdict]}."
    return f"pruneguard's webhook {_VERDICTS[verdict]}."


def marks_in(report: Report, cluster: str) -> dict[Ref, str]:
    """A word for the objects that stand out in a cluster's tree."""
    breaks = [one for one in report.breaks if one.cluster == cluster]
    marks = {one.provider: "needed" for one in breaks}
    return marks | {one.object: "lost" for one in report.loses if one.cluster == cluster}


def unknown_in_words(unknown: Unknown) -> str:
    """A doubt about a whole root does not name that itself."""
    detail = unknown.detail if unknown.object else f"{unknown.root}: {unknown.detail}"
    return f"{detail[:1].upper()}{detail[1:]}."


def distinct_parts(report: Report) -> list[tuple[list[str], Report]]:
    """Each report that deletes something, with the entry folders in which just that is deleted."""
    found: dict[tuple[Deleted, ...], tuple[list[str], Report]] = {}
    for entry, part in report.parts.items():
        found.setdefault(tuple(part.deletes), ([], part))[0].append(entry)
    return [each for each in found.values() or [([], report)] if each[1].trees]


def show(terminal: Terminal, report: Report) -> None:
    terminal.say((summary(report), "bold"))
    for entries, part in distinct_parts(report):
        if entries:
            terminal.say(f"In {listing(entries)}:")
        for cluster, tree in part.trees.items():
            if cluster:
                terminal.say(f"In {cluster_in_words(cluster)}:")
            marks: dict[Ref, Piece] = {
                ref: (f"  ({word})", "red") for ref, word in marks_in(part, cluster).items()
            }
            show_branch(terminal, tree, marks, "")
    findings = findings_in(report)
    for finding in findings[:MAX_FINDINGS]:
        terminal.say()
        terminal.remark(finding)
        if finding.fix:
            terminal.say(f"  {finding.fix}")
        for words, line in lines_to_copy(finding):
            terminal.say(f"  {words}")
            terminal.commands("    ", [line])
    terminal.more("", len(findings) - MAX_FINDINGS)
    for sentence in report.unused_confirmations:
        terminal.say()
        terminal.say((sentence, "yellow"))
    if report.untold:
        terminal.heading("Unknown:")
    for unknown in report.untold[:MAX_LINES]:
        terminal.say(f"  {unknown_in_words(unknown)} ", (f"({unknown.file})", "dim"))
    terminal.more("  ", len(report.untold) - MAX_LINES)
    if words := verdict_in_words(report):
        terminal.heading(words)
    for review in [one for one in report.reviews or () if one.message][:MAX_LINES]:
        for line in review.message:
            terminal.say(f"  {line}")
    terminal.partial(report.partial)
