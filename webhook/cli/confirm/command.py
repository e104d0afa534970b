"""The arguments and help of `pruneguard confirm`."""

from typing import Annotated

import typer

from webhook.cli import options


def confirm(
    target: options.Target,
    namespace: options.Namespace = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why the loss is meant. It is asked for if left out.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Confirm without asking.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    profiles: options.Profiles = None,
    own_namespace: options.OwnNamespace = options.DEFAULT_OWN_NAMESPACE,
) -> None:
    """Accept that deleting an object destroys something protected.

    It shows what would be lost, asks, and sets the annotation pruneguard.io/confirm-delete. That covers
    only the objects that it has shown, for 24 hours. It deletes nothing itself, but a deletion that has
    been waiting for this goes on. On a kept volume, pv/NAME, it frees that volume now. On a root whose
    mass prune is held, it releases that prune.

    \b
    Examples:
      pruneguard confirm pvc/data -n shop
      pruneguard confirm release/db -n shop --reason "restored in eu-west" --yes
    """
    from webhook.cli.confirm.run import confirm_loss

    confirm_loss(options.Source(kubeconfig, context, namespace, profiles, own_namespace), target, reason, yes)
