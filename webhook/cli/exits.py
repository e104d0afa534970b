"""How a command that reads a cluster ends: an exit status, and one line if it could not do its work."""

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
    pass


class Refused(Exception):
    """The input was good, but the work cannot go on."""


def fail(message: object, status: int) -> NoReturn:
    typer.echo(f"pruneguard: {printable(str(message))}", err=True)
    raise typer.Exit(status)


def run_or_exit(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except (BadInput, ClusterError) as error:
        fail(error, BAD_INPUT)
    except Refused as error:
        fail(error, FINDING)
    except KeyboardInterrupt:
        fail("interrupted", INTERRUPTED)
