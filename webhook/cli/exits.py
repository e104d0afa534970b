"""The commands' exit statuses, and the one-line message of a command that cannot do its work."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NoReturn, TypeVar

import typer

from webhook.cluster.errors import ClusterError
from webhook.formatting.text import printable

T = TypeVar("T")

FINDING = 1
BAD_INPUT = 2
INTERRUPTED = 130


class BadInput(Exception):
    """The command's arguments or files cannot be used. It exits with 2."""


class Refused(Exception):
    """The input was good, but the work cannot go on. The command exits with 1."""


def fail(message: object, status: int) -> NoReturn:
    typer.echo(f"pruneguard: {printable(str(message))}", err=True)
    raise typer.Exit(status)


def run_or_exit(work: Coroutine[Any, Any, T]) -> T:
    """Run a command's coroutine. On an expected error, print one line and exit with its status."""
    try:
        return asyncio.run(work)
    except (BadInput, ClusterError) as error:
        fail(error, BAD_INPUT)
    except Refused as error:
        fail(error, FINDING)
    except KeyboardInterrupt:
        fail("interrupted", INTERRUPTED)
