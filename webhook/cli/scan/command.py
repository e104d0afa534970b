"""The arguments and help of `pruneguard scan`."""

from typing import Annotated, Literal

import typer

from webhook.cli import options


def scan(
    namespace: options.OnlyNamespace = None,
    output: Annotated[
        Literal["text", "json", "markdown"], typer.Option("--output", "-o", help="The format of the report.")
    ] = "text",
    show_all: Annotated[
        bool, typer.Option("--all", help="Show every entry, and who removes each finalizer.")
    ] = False,
    print_profile: Annotated[
        bool, typer.Option("--print-profile", help="Print only a profile for the inferred controllers.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    profiles: options.Profiles = None,
    own_namespace: options.OwnNamespace = options.DEFAULT_OWN_NAMESPACE,
) -> None:
    """Show what is stuck or at risk in this cluster today.

    It needs no webhook and only the right to list, and changes nothing.
    It exits with 1 on a finding, and with 2 if it finds none but may not read everything.

    \b
    Examples:
      pruneguard scan
      pruneguard scan -n org-acme --all
      pruneguard scan -o markdown > report.md
      pruneguard scan --print-profile > profiles/inferred.yaml
    """
    if print_profile and output != "text":
        raise typer.BadParameter(f"--print-profile prints YAML, so it does not go with -o {output}")
    from webhook.cli.scan import output as printing

    source = options.Source(kubeconfig, context, namespace, profiles, own_namespace)
    raise typer.Exit(printing.profile(source) if print_profile else printing.report(source, output, show_all))
