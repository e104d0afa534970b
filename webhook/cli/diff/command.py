"""The arguments and help of `pruneguard diff`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from webhook.cli import options


def diff(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Each cluster's entry folder, such as clusters/prod."),
    ],
    base: Annotated[
        str, typer.Option(metavar="REF", help="What the change is merged into, such as origin/main.")
    ],
    head: Annotated[
        str | None, typer.Option(metavar="REF", help="The change; by default the working tree.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Read the cluster too, and give the webhook's verdict.")
    ] = False,
    output: Annotated[
        Literal["text", "json", "markdown", "sarif"],
        typer.Option("--output", "-o", help="The format of the report."),
    ] = "text",
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[KIND/]NS/NAME|URL",
            help="Another Flux source or repoURL that is this repository. Repeat it.",
        ),
    ] = None,
    confirm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND/NS/NAME",
            help="Accept a loss or an unchecked delete, as the trailer Confirm-Delete does. Repeat it.",
        ),
    ] = None,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Fetch charts, remote bases, and what a partial clone lacks.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    profiles: options.Profiles = None,
    own_namespace: options.OwnNamespace = options.DEFAULT_OWN_NAMESPACE,
) -> None:
    """Show what merging a change to a Flux or Argo CD repository would delete.

    It needs git, kustomize, flux and helm on the PATH, and no cluster. It changes nothing.

    \b
    Examples:
      pruneguard diff clusters/prod --base origin/main
      pruneguard diff clusters/* --base HEAD~ --head HEAD -o markdown
      pruneguard diff clusters/prod --base origin/main --live

    Exit status: 1 for a loss, an unchecked delete, a broken need or a risky move; 2 if it cannot tell.
    """
    from webhook.cli.diff.collect import DiffArguments
    from webhook.cli.diff.output import report

    cluster = options.Source(kubeconfig, context, None, profiles, own_namespace)
    request = DiffArguments(paths, base, head, source or [], confirm or [], fetch, live, cluster)
    raise typer.Exit(report(request, output))
