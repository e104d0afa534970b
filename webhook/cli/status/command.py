"""The arguments and help of `pruneguard status`."""

import typer

from webhook.cli import options


def status(
    namespace: options.OnlyNamespace = None,
    output: options.Output = "text",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    profiles: options.Profiles = None,
    own_namespace: options.OwnNamespace = options.DEFAULT_OWN_NAMESPACE,
) -> None:
    """Show modes, what is stranded or held, deferred and pending deletes, and leftovers.

    It changes nothing. It exits with 1 if no replica is up, or there are stranded objects, leftovers,
    pending deletes that are held up, records that cannot be read,
    or deletes that audit mode would have refused in the last hour.

    \b
    Examples:
      pruneguard status
      pruneguard status -n org-acme -o json
    """
    from webhook.cli.status.output import report

    raise typer.Exit(report(options.Source(kubeconfig, context, namespace, profiles, own_namespace), output))
