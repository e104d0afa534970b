"""The `plan` command."""

from typing import Annotated, Literal

import typer

from webhook.cli import options


def plan(
    target: options.Target,
    namespace: options.Namespace = None,
    output: Annotated[
        Literal["text", "json", "mermaid"], typer.Option("--output", "-o", help="The format of the report.")
    ] = "text",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    profiles: options.Profiles = None,
    own_namespace: options.OwnNamespace = options.DEFAULT_OWN_NAMESPACE,
) -> None:
    """Show what a delete destroys, takes and breaks, and the safe order.

    It changes nothing, and judges as enforce mode would, whatever the labels.
    It exits with 1 if the delete would be refused, and with 2 if you may not list enough to tell.

    \b
    Examples:
      pruneguard plan ks/acme -n flux-system
      pruneguard plan release/pixie -n pl -o json
      pruneguard plan namespace org-acme -o mermaid
    """
    from webhook.cli.plan.output import report

    raise typer.Exit(
        report(options.Source(kubeconfig, context, namespace, profiles, own_namespace), target, output)
    )
