"""What `teardown` shows, checks and asks before it changes anything, and what it says if it stops early."""

import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer

from webhook.cli.options import Source
from webhook.cli.outcome import BAD_INPUT, FINDING, complete, fail
from webhook.cli.plan_report import read_plan
from webhook.cli.plan_text import show_plan
from webhook.cli.teardown_run import Run
from webhook.cli.terminal import Terminal
from webhook.graph.refs import RELEASE
from webhook.teardown.repairs import merge_patch
from webhook.teardown.suspension import Unsuspended


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """A cancelled CI job or a dropped connection must say what stays suspended, as Ctrl-C does."""
    numbers = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]
    unhandled = [one for one in numbers if signal.getsignal(one) is signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def tear_down(source: Source, words: Sequence[str], *, yes: bool, timeout: float) -> None:
    snapshot, plan = complete(read_plan(source, words, resumed=True))
    terminal = Terminal()
    show_plan(terminal, plan, snapshot.partial())
    terminal.say()
    if isinstance(catalog := plan.view.catalog, Unsuspended):
        for ref in sorted(catalog.undo.keys() & plan.taken.keys()):
            terminal.say(
                f"{ref} was suspended by an earlier teardown. It will be resumed, so that it prunes."
            )
    if plan.obstacles:
        fail(f"nothing was deleted: {plan.obstacles[0].advice}", FINDING)
    if plan.root.ref.kind == RELEASE and not shutil.which("helm"):
        fail("a release is uninstalled with your own helm, and there is none on PATH", BAD_INPUT)
    host = snapshot.mirror.api.credentials.host
    if not yes:
        if not sys.stdin.isatty():
            fail("nothing was deleted: there is no terminal to ask on, so pass --yes", BAD_INPUT)
        if not typer.confirm(f"Carry this out on {host}?"):
            fail("nothing was deleted", FINDING)
    run = Run(source, host, plan, terminal, timeout)
    try:
        with _signals_interrupt():
            complete(run.carry_out())
    except typer.Exit:
        errors = Terminal(stderr=True)
        for ref, patch in run.suspended.items():
            errors.say(f"{ref} stays suspended. Run the teardown again to go on, or give it up with:")
            errors.commands("  ", [merge_patch(plan.view.graph, ref, patch)])
        raise
    terminal.say((f"{plan.root.ref} is gone, with all that it took.", "green"))
