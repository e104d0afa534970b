"""A diagnosis in words, or as JSON."""

from collections.abc import Sequence

from webhook.cli.exits import FINDING, complete
from webhook.cli.options import Format, Source
from webhook.cli.terminal import MAX_LINES, Terminal, print_json, ref_json, refs_json
from webhook.cli.why.collect import Answer, inquire
from webhook.graph.fields import Json

_STATES = {
    "terminating": "is terminating",
    "uninstalling": "is uninstalling",
    "live": "is not being deleted",
    "gone": "is gone, but has left something behind",
}


def report(source: Source, words: Sequence[str], output: Format) -> int:
    answer = complete(inquire(source, words))
    if output is Format.JSON:
        print_json(_as_json(answer))
    else:
        _show(Terminal(), answer)
    return FINDING if answer.causes else 0


def _as_json(answer: Answer) -> Json:
    return {
        "root": ref_json(answer.root),
        "state": answer.state,
        "causes": [
            {
                "code": cause.code,
                "objects": refs_json(cause.objects),
                "message": cause.message,
                "repairs": [repair._asdict() for repair in cause.repairs],
            }
            for cause in answer.causes
        ],
        "reported": [
            {"object": ref_json(ref), "message": message}
            for ref, messages in sorted(answer.reported.items())
            for message in messages
        ],
        "partial": answer.partial,
    }


def _show(terminal: Terminal, answer: Answer) -> None:
    terminal.say((f"{answer.root} {_STATES[answer.state]}.", "bold"))
    if not answer.causes:
        is_live = answer.state == "live"
        terminal.say(
            "`pruneguard plan` shows what a delete would do." if is_live else "Nothing known holds it."
        )
    for cause in answer.causes[:MAX_LINES]:
        terminal.say()
        terminal.say((cause.message, "red"))
        for number, repair in enumerate(cause.repairs, 1):
            terminal.say(f"  {number}. ", (repair.action, "yellow" if repair.destructive else ""))
            terminal.commands("       ", repair.commands)
    terminal.more("", len(answer.causes) - MAX_LINES)
    if answer.reported:
        terminal.heading("Their conditions say:")
    for ref, messages in sorted(answer.reported.items()):
        for message in messages:
            terminal.say((f"  {ref}: {message}", "dim"))
    terminal.partial(answer.partial)
