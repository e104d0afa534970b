"""The `why` command."""

import typer

from webhook.cli import options


def why(
    target: options.Target,
    namespace: options.Namespace = None,
    output: options.Output = "text",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    profiles: options.Profiles = None,
    own_namespace: options.OwnNamespace = options.DEFAULT_OWN_NAMESPACE,
) -> None:
    """Say why a deletion is stuck, and what frees it.

    For a terminating Namespace or object, a release left uninstalling, or what a release has left behind.
    It changes nothing, and exits with 1 if it finds something.

    \b
    Examples:
      pruneguard why ns/px-operator
      pruneguard why cluster/prod -n org-acme
      pruneguard why release/virtual-node -n interlink -o json
    """
    from webhook.cli.why.output import report

    raise typer.Exit(
        report(options.Source(kubeconfig, context, namespace, profiles, own_namespace), target, output)
    )
