"""The report of `diff` as Markdown that fits a pull request's comment."""

from collections.abc import Iterable, Iterator

from webhook.cli.diff.text import distinct_parts, marks_in, unknown_in_words, verdict_in_words
from webhook.cli.trees import Flowchart
from webhook.diff.predict.findings import findings_in, lines_to_copy, summary
from webhook.diff.predict.report import Report
from webhook.formatting.markdown import code_span, inline
from webhook.formatting.remarks import Remark
from webhook.formatting.text import counted, listing

# GitHub refuses a comment of more than 65,536 characters. Each part has its share, in bytes.
_FINDINGS, _DIAGRAM, _DELETES, _UNKNOWN, _REVIEWS = 24_000, 10_000, 12_000, 8_000, 6_000
_NOTICES = 2_000
_MAX_EDGES = 60  # a larger diagram is drawn too small to read


def as_markdown(report: Report) -> str:
    blocks = [f"### pruneguard: {summary(report)}"]
    if findings := findings_in(report):
        blocks.append(_fitted(list(map(_finding, findings)), _FINDINGS))
    notices = [
        *report.unused_confirmations,
        *([f"No answer: {report.no_answer}."] if report.no_answer else []),
    ]
    if notices:
        blocks.append(_fitted([f"- **Warning:** {inline(one)}" for one in notices], _NOTICES))
    parts = distinct_parts(report)
    if parts:
        blocks.append("\n".join(["```mermaid", *_diagram(parts[0][1]), "```"]))
    deletes = [
        f"- {inline(str(one.object))}, with {inline(str(one.parent))}"
        + (f", in {inline(listing(entries))}" if entries else "")
        for entries, part in parts
        for one in part.deletes
    ]
    blocks += _folded(f"{counted(len(report.deletes), 'object')} to be deleted", deletes, _DELETES)
    unknown = [f"- {inline(f'{unknown_in_words(one)} ({one.file})')}" for one in report.untold]
    blocks += _folded(f"{len(unknown)} unknown, and not taken for safe", unknown, _UNKNOWN)
    if words := verdict_in_words(report):
        blocks.append(f"**{words}**")
    messages = [
        f"- {inline(' '.join(map(str.strip, one.message)))}" for one in report.reviews or () if one.message
    ]
    blocks += _folded("What the webhook would say", messages, _REVIEWS)
    if report.partial:
        blocks.append("This answer is partial: not everything in the cluster could be read.")
    head = report.head[:10] if report.head else "the working tree"
    source = "Git alone" if report.reviews is None else "Git and the live cluster"
    blocks.append(f"<sub>From {report.base[:10]} to {head}, by {source}.</sub>")
    return "\n\n".join(blocks)


def _finding(finding: Remark) -> str:
    first = f"- **{finding.severity.capitalize()} ({finding.rule})** in {inline(str(finding.location))}"
    steps = [inline(finding.fix)] if finding.fix else []
    steps += [f"{words} {code_span(line)}" for words, line in lines_to_copy(finding)]
    return "\n".join([f"{first}: {inline(finding.message)}", *(f"  - {step}" for step in steps)])


def _fitted(entries: list[str], budget: int) -> str:
    """As many list items as fit, and a count of the rest."""
    for count, entry in enumerate(entries):
        budget -= len(entry.encode(errors="replace")) + 1
        if budget < 0:
            return "\n".join([*entries[:count], f"- and {len(entries) - count} more, which `-o json` lists"])
    return "\n".join(entries)


def _folded(title: str, entries: list[str], budget: int) -> Iterator[str]:
    if entries:
        yield f"<details><summary>{title}</summary>\n\n{_fitted(entries, budget)}\n\n</details>"


def _diagram(report: Report) -> Iterable[str]:
    """The Mermaid diagram of the first cluster in which something is deleted."""
    cluster, tree = next(iter(report.trees.items()))
    marks = marks_in(report, cluster)
    names = {ref: f"{ref} - {word}" for ref, word in marks.items()} | {tree.node.ref: "This change"}
    chart = Flowchart(names)
    chart.add_tree(tree, _MAX_EDGES, _DIAGRAM - 3_500, "More is deleted than can be drawn.")
    needs = dict.fromkeys((one.dependent, one.provider) for one in report.breaks if one.cluster == cluster)
    chart.add_needs(list(needs), _MAX_EDGES // 6, _DIAGRAM - 2_500)
    chart.highlight(ref for ref, word in marks.items() if word == "lost")
    return chart.lines
