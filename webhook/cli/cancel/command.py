"""The arguments and help of `pruneguard cancel`."""

from typing import Annotated

import typer

from webhook.cli import options


def cancel(
    target: options.Target,
    namespace: options.Namespace = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be cancelled.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    own_namespace: options.OwnNamespace = options.DEFAULT_OWN_NAMESPACE,
) -> None:
    """Drop the deferred or pending delete of an object, or all those of a release or a Kustomization.

    The objects stay. It exits with 1 if there is no such delete.

    \b
    Examples:
      pruneguard cancel release/pixie -n pl
      pruneguard cancel deployment/olm-operator -n olm
    """
    from webhook.cli.cancel.run import cancel_deferrals
    from webhook.cli.exits import run_or_exit

    run_or_exit(
        cancel_deferrals(options.Source(kubeconfig, context, namespace, None, own_namespace), target, dry_run)
    )
