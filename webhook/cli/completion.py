"""Shell completion: the `completion` command, and the kinds, names and namespaces that it offers."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:  # `--help` imports this module, so it imports little itself
    from webhook.cluster.api import Api

PROGRAM = "pruneguard"
VARIABLE = "_PRUNEGUARD_COMPLETE"  # the shell sets it when it asks for completions
WAIT_SECONDS = 3


def completion(
    shell: Annotated[
        Literal["bash", "zsh", "fish"], typer.Argument(help="The shell to print the script for.")
    ],
) -> None:
    """Print a shell's completion script.

    \b
    Examples:
      source <(pruneguard completion bash)
      pruneguard completion fish > ~/.config/fish/completions/pruneguard.fish
    """
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    typer.echo(get_completion_script(prog_name=PROGRAM, complete_var=VARIABLE, shell=shell))


def complete_target(ctx: typer.Context, incomplete: str) -> list[str]:
    """The words that can stand in KIND/NAME, or in KIND NAME."""
    from webhook.cli.targets import kind_words, object_names

    earlier = ctx.params.get("target") or ()
    word, slash, _ = incomplete.partition("/")

    async def offer(api: "Api") -> list[str]:
        namespace = ctx.params.get("namespace") or api.credentials.namespace
        if earlier:
            return await object_names(api, earlier[0], namespace) if len(earlier) == 1 else []
        if slash:
            return [f"{word}/{name}" for name in await object_names(api, word, namespace)]
        return await kind_words(api)

    return _from_cluster(ctx, offer)


def complete_namespace(ctx: typer.Context) -> list[str]:
    from webhook.cli.targets import object_names

    return _from_cluster(ctx, lambda api: object_names(api, "namespaces", ""))


def _from_cluster(ctx: typer.Context, offer: Callable[["Api"], Awaitable[list[str]]]) -> list[str]:
    """The completions that `offer` reads from the cluster.

    After any failure there are none, because an error message would land in the user's command line.
    """
    import asyncio
    import shlex

    from webhook.cli.exits import BadInput
    from webhook.cluster.api import Api
    from webhook.cluster.errors import ClusterError

    kubeconfig = Path(path).expanduser() if (path := ctx.params.get("kubeconfig")) else None

    async def ask() -> list[str]:
        async with asyncio.timeout(WAIT_SECONDS), Api.connect(kubeconfig, ctx.params.get("context")) as api:
            return await offer(api)

    try:
        # The shell inserts a word unquoted, and a Role's name can hold any character.
        return [word for word in asyncio.run(ask()) if shlex.quote(word) == word]
    except (BadInput, ClusterError, TimeoutError):
        return []
