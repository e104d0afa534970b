"""A diagnosis in words, or as JSON."""

from collections.abc import Sequence

from webhook.cli.exits import FINDING, run_or_exit
from webhook.cli.options import Source
from webhook.cli.restore.listing import TITLE, kept_row
from webhook.cli.terminal import MAX_LINES, Terminal, cause_json, print_json, ref_json
from webhook.cli.why.collect import Diagnosis, collect_diagnosis
from webhook.graph.fields import Json

_STATES = {
    "terminating": "is terminating",
    "uninstalling": "is uninstalling",
    "live": "is not being deleted",
    "gone": "is gone, but has left something behind",
}


def report(source: Source, words: Sequence[str], output: str) -> int:
    """Print the diagnosis, and return the exit status."""
    diagnosis = run_or_exit(collect_diagnosis(source, words))
    if output == "json":
        print_json(_as_json(diagnosis))
    else:
        _show(Terminal(), diagnosis)
    return FINDING if diagnosis.causes else 0


def _as_json(diagnosis: Diagnosis) -> Json:
    return {
        "root": ref_json(diagnosis.root),
        "state": diagnosis.state,
        "causes": [cause_json(cause) for cause in diagnosis.causes],
        "reported": [
            {"object": ref_json(ref), "message": message}
            for ref, messages in sorted(diagnosis.reported.items())
            for message in messages
        ],
        "keptVolumes": [kept_row(one).fields for one in diagnosis.kept],
        "partial": diagnosis.partial,
    }


def _show(terminal: Terminal, diagnosis: Diagnosis) -> None:
    terminal.say((f"{diagnosis.root} {_STATES[diagnosis.state]}.", "bold"))
    if not diagnosis.causes and diagnosis.state != "gone":
        is_live = diagnosis.state == "live"
        terminal.say(
            "`pruneguard plan` shows what a delete would do." if is_live else "Nothing known holds it."
        )
    for cause in diagnosis.causes[:MAX_LINES]:
        terminal.say()
        terminal.say((cause.message, "red"))
        for number, repair in enumerate(cause.repairs, 1):
            terminal.say(f"  {number}. ", (repair.action, "yellow" if repair.destructive else ""))
            terminal.commands("       ", repair.commands)
    terminal.more("", len(diagnosis.causes) - MAX_LINES)
    if diagnosis.kept:
        terminal.heading(f"{TITLE}:")
    for row in map(kept_row, diagnosis.kept[:MAX_LINES]):
        terminal.say(f"  {row.head}")
        terminal.commands("    ", row.details)
    terminal.more("  ", len(diagnosis.kept) - MAX_LINES)
    if diagnosis.reported:
        terminal.heading("Their conditions say:")
    for ref, messages in sorted(diagnosis.reported.items()):
        for message in messages:
            terminal.say((f"  {ref}: {message}", "dim"))
    terminal.partial(diagnosis.partial)
