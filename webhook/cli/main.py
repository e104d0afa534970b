"""The `pruneguard` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from typing import Annotated

import typer

from webhook import __version__
from webhook.cli.cancel.command import cancel
from webhook.cli.completion import VARIABLE, completion
from webhook.cli.confirm.command import confirm
from webhook.cli.diff.command import diff
from webhook.cli.lint.command import lint
from webhook.cli.options import ClusterCommand
from webhook.cli.plan.command import plan
from webhook.cli.restore.command import restore
from webhook.cli.retire.command import retire
from webhook.cli.scan.command import scan
from webhook.cli.serve import serve
from webhook.cli.status.command import status
from webhook.cli.teardown.command import teardown
from webhook.cli.why.command import why

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"pruneguard {__version__}")
        raise typer.Exit


def _show_help(context: typer.Context, wanted: bool) -> None:
    if wanted:
        typer.echo(context.get_help())
        raise typer.Exit


# `--help` is declared here, in place of Typer's own flag. Whenever that flag is not given, Typer imports
# pydantic to parse it, which took half the time of `plan --help`.
@app.callback(add_help_option=False)
def pruneguard(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    _help: Annotated[
        bool,
        typer.Option("--help", "-h", callback=_show_help, is_eager=True, help="Show this message and exit."),
    ] = False,
) -> None:
    """Make Kubernetes teardown finish.

    \b
    Examples:
      pruneguard scan
      pruneguard plan ks/acme -n flux-system
      pruneguard why ns/px-operator
      helm template ./chart | pruneguard lint -

    Exit status: 0 nothing wrong; 1 a finding or a refusal; 2 bad usage, bad input or no cluster.
    """


app.command(cls=ClusterCommand)(scan)
app.command(cls=ClusterCommand)(plan)
app.command(cls=ClusterCommand)(why)
app.command(cls=ClusterCommand)(teardown)
app.command(cls=ClusterCommand)(status)
app.command(cls=ClusterCommand)(confirm)
app.command(cls=ClusterCommand)(restore)
app.command(cls=ClusterCommand)(cancel)
app.command(cls=ClusterCommand)(diff)
app.command()(lint)
app.command()(serve)
app.command(cls=ClusterCommand)(retire)
app.command()(completion)


def main() -> None:
    """Run the command. A usage error is printed as one line, like any bad input; Typer would print four."""
    if VARIABLE in os.environ:
        from typer.completion import completion_init  # type: ignore[attr-defined]

        completion_init()
    try:
        sys.exit(app(standalone_mode=False, complete_var=VARIABLE))
    except typer.Abort:
        sys.exit(1)
    except typer.TyperException as error:
        from webhook.formatting.text import printable

        message = error.format_message()
        is_help = len(sys.argv) == 1
        typer.echo(message if is_help else f"pruneguard: {printable(message)}", err=True)
        sys.exit(2)
