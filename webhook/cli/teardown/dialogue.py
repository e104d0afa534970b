"""What `teardown` shows, checks and asks before it changes anything, and what it says if it stops early."""

import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import typer

from webhook.cli.exits import BAD_INPUT, FINDING, BadInput, fail, run_or_exit
from webhook.cli.options import Source
from webhook.cli.plan.output import read_plan
from webhook.cli.plan.text import show_plan
from webhook.cli.targets import resolve, split_target
from webhook.cli.teardown.run import Teardown
from webhook.cli.terminal import Terminal
from webhook.deployers.lookup import is_api_object
from webhook.formatting.commands import merge_patch, shell_word, target_word
from webhook.formatting.text import printable
from webhook.messages.plans import steps_by_hand
from webhook.planning.plan import Plan
from webhook.planning.suspension import UnsuspendedCatalog


class Agreement(NamedTuple):
    """What the user has agreed to on the command line."""

    yes: bool
    also: Sequence[str]  # Namespaces and CRDs outside the delete, as KIND/NAME
    partial: bool  # go on although what the user may not list could matter


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP like Ctrl-C, so that a cancelled CI job still lists the suspended roots."""
    numbers = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]
    unhandled = [one for one in numbers if signal.getsignal(one) is signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def _get_consent(plan: Plan, consent: Agreement, host: str) -> None:
    """Exits unless the user agrees to the plan."""
    graph, outside = plan.view.graph, plan.containers_outside
    if not consent.yes:
        if not sys.stdin.isatty():
            fail("nothing was deleted: there is no terminal to ask on, so pass --yes", BAD_INPUT)
        along = f", and also delete {', '.join(map(str, outside))}" if outside else ""
        if not typer.confirm(printable(f"Carry this out on {host}{along}?")):
            fail("nothing was deleted", FINDING)
        return
    try:
        named = {resolve(list(graph.kinds.values()), *split_target([word]), "") for word in consent.also}
    except BadInput as error:
        fail(f"--also: {error}", BAD_INPUT)
    if not named.issuperset(outside):
        flags = " ".join(f"--also {shell_word(target_word(graph, ref))}" for ref in outside)
        fail(
            "nothing was deleted: --yes alone does not agree to a Namespace or CRD outside the delete. "
            f"If that is meant, add: {flags}",
            BAD_INPUT,
        )


def tear_down(source: Source, words: Sequence[str], consent: Agreement, *, timeout: float) -> None:
    """Show the plan, check that it can be carried out, get the user's consent, and carry it out."""
    snapshot, plan = run_or_exit(read_plan(source, words, resumed=True))
    terminal = Terminal()
    show_plan(terminal, plan, snapshot.partial(), in_teardown=True)
    terminal.say()
    if isinstance(catalog := plan.view.catalog, UnsuspendedCatalog):
        for ref in sorted(catalog.undo.keys() & plan.taken.keys()):
            terminal.say(
                f"{ref} was suspended by an earlier teardown. It will be resumed, so that it prunes."
            )
    if plan.may_miss_something and not consent.partial:
        fail(
            "nothing was deleted: what you may not read could change the plan. "
            "Use an account that may, or pass --allow-partial",
            BAD_INPUT,
        )
    if plan.own_controller:
        fail("nothing was deleted: no safe order exists. The plan says what works instead", FINDING)
    if plan.unconfirmed:
        fail("nothing was deleted: it would destroy something protected, and that is not confirmed", FINDING)
    if steps_by_hand(plan):
        fail("nothing was deleted: first do what the plan leaves to be done by hand", FINDING)
    if plan.obstacles:
        fail(f"nothing was deleted: {plan.obstacles[0].advice}", FINDING)
    if not is_api_object(plan.root.ref) and not shutil.which("helm"):
        fail("a release is uninstalled with your own helm, and there is none on PATH", BAD_INPUT)
    host = snapshot.cache.api.credentials.host
    _get_consent(plan, consent, host)
    run = Teardown(source, host, plan, terminal, timeout)
    try:
        with _signals_interrupt():
            run_or_exit(run.carry_out())
    except typer.Exit:
        errors = Terminal(stderr=True)
        for ref, patch in run.suspended.items():
            errors.say(f"{ref} stays suspended. Run the teardown again to go on, or give it up with:")
            errors.commands("  ", [merge_patch(plan.view.graph, ref, patch)])
        raise
    terminal.say((f"{plan.root.ref} is gone, with all that it took.", "green"))
